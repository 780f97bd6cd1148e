/* A caller that is not our library, and so can send and share anything. */
#ifndef TEST_SHM_CALLER_H
#define TEST_SHM_CALLER_H

#include "providers/shm/message.h"
#include "providers/shm/shm.h"
#include "tools/datcheck/fixture.h"

struct stranger {
	int socket, life, alerts;
	int fds[SHM_FD_COUNT];
	struct shm_message hello, request;
	/* The server's, once it has sent them. */
	struct shm_home *home;
	struct shm_hints *hints;
	struct shm_board *board;
	int home_fd;
	struct shm_segment *segment;
	uint32_t link_id;
};

/* Connects to the server's socket, and has a good hello and a good request ready. */
struct stranger call(void);
/* The envelope has to be closed. */
struct envelope expect_message(const struct stranger *self, enum shm_message_type type);
void say_hello(struct stranger *self);
/* Sends the request, and has the endpoint accept it. */
void be_accepted(struct stranger *self, DAT_EP_HANDLE ep);
void say_ready(const struct stranger *self);
/* Rings the bell of its link, as if that were in the first lane. */
void ring(const struct stranger *self);
void hang_up(struct stranger *self);

#endif
