#ifndef DATRUN_DATRUN_H
#define DATRUN_DATRUN_H

#include <stdbool.h>

/* datrun's own failures, as env and timeout number them. */
enum {
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* environment.c */

/* Sets what the user has not. `adapter` is NULL unless the user has named one. */
void choose_dat(const char *adapter, const char *mark_path);
/* Prints what may have kept the job from DAT. */
void explain_choices(void);

/* job.c */

struct outcome {
	int status;  /* as waitpid gives it */
	bool marked; /* a rank on another host has reported a connection */
};

struct outcome run_job(char *const command[]);

#endif
