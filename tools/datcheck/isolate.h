/* Runs a function in a process group of its own, so that it can only fail itself. */
#ifndef DATCHECK_ISOLATE_H
#define DATCHECK_ISOLATE_H

/* The caller frees both strings. */
struct outcome {
	char *failures; /* one to a line; empty if it passed */
	char *output;	/* its stdout and stderr */
	double seconds;
};

/* No process of the group outlives this call, even if datcheck is interrupted. */
struct outcome run_isolated(void (*body)(void), unsigned int timeout_seconds);

#endif
