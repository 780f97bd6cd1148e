/*
 * The hosts that run.sh makes. `near` (192.0.2.1) and `far` (192.0.2.2) share a wire, and both have
 * a docker0 at 172.17.0.1. `twin` has the address of `far`, and no way to either.
 */
#ifndef TEST_AUTO_SCENE_H
#define TEST_AUTO_SCENE_H

#include "test/common/network.h"

/* Opens a side there, on this adapter. The thread stays there. */
void open_at(struct side *side, enum host host, char *name);

/* The endpoint's named attribute, or "". */
const char *transport_of(const struct side *side);
/* Both ends say that they have this transport, and a message goes each way. */
void expect_transport(const struct side *active, const struct side *passive, const char *name);

#endif
