/* A caller that is not our library, and so can send and share anything. */
#ifndef TEST_SHM_CALLER_H
#define TEST_SHM_CALLER_H

#include "providers/shm/message.h"
#include "providers/shm/shm.h"
#include "tools/datcheck/fixture.h"

struct stranger {
	int socket, bell;
	int fds[SHM_FD_COUNT];
	struct shm_message request;
};

/* Connects to the server's socket, and has a good request ready. */
struct stranger call(void);
void hang_up(struct stranger *self);

#endif
