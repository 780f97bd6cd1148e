/* Processes of several users, who meet in a directory. */
#ifndef TEST_USERS_USERS_H
#define TEST_USERS_USERS_H

#include "test/common/traffic.h"

#define QUAL 7000

/* Makes one with a name that is longer than a socket's can be, and sets NUDAPL_SHM_DIR. */
const char *new_directory(mode_t mode);

struct person {
	pid_t pid;
	int channel;
};

/*
 * Forks a process that runs `body` as that user, and exits. Start it before anything is opened.
 * tell(), hear() and meet() go to the last one started or turned to.
 */
struct person start_as(uid_t user, void (*body)(void));
void turn_to(struct person person);
void await_success(struct person person);
void kill_person(struct person person);

void listen_on_qual(struct side *side);
/* As the client, to whoever listens on QUAL. */
void call_qual(DAT_EVENT_NUMBER outcome);

/* Whether a line of this process's memory map has these words. */
bool has_mapped(pid_t pid, const char *words);

#endif
