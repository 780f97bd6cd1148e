/*
 * Network namespaces as hosts. The variables NEAR_NETWORK, FAR_NETWORK and TWIN_NETWORK name their
 * files. A socket, and an adapter's threads, stay in the network where they were made.
 */
#ifndef TEST_COMMON_NETWORK_H
#define TEST_COMMON_NETWORK_H

#include "tools/datcheck/fixture.h"

enum host {
	NEAR,
	FAR,
	TWIN,
};

/* Makes this thread's network that host. Returns a descriptor of it, which has to stay open. */
int name_this_host(enum host host);
void go_to(enum host host);

/* Runs a shell command there, which has to succeed, and goes to NEAR. $n is 1 on NEAR, 2 on FAR. */
void on(enum host host, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Opens the server on FAR, where it listens, and the client on NEAR. */
void open_across(void);

#endif
