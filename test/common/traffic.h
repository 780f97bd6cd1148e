/* Checked transfers between a case and its peer, large enough to leave the ring if they can. */
#ifndef TEST_COMMON_TRAFFIC_H
#define TEST_COMMON_TRAFFIC_H

#include "tools/datcheck/fixture.h"

#define LARGE ((1U << 20) + 3)

/* The peer's and the case's part of a write, read and send. The peer makes no call meanwhile. */
void serve_transfers(void);
void make_transfers(void);

/* Has process_vm_readv and process_vm_writev fail in every thread of this process from now on. */
void forbid_cross_memory(void);
/* The same with this verdict of seccomp's. */
void filter_cross_memory(uint32_t verdict);

/* For root. */
#define ANOTHER_USER 65533
#define THIRD_USER 65532
void become_user(uid_t someone);
void become_another_user(void);

#endif
