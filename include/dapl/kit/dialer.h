/* Making a TCP connection from the adapter's address without blocking. */
#ifndef DAPL_KIT_DIALER_H
#define DAPL_KIT_DIALER_H

#include <dapl/provider.h>

struct dialer;

/* Gets the connected socket, or -1 and what to report. It is never called from dialer_start. */
typedef void dialled_func(struct dialer *dialer, int fd, enum dapl_report failure);

/* A zeroed one is stopped. */
struct dialer {
	struct dapl_ia *ia;
	dialled_func *done;
	union dapl_address to;
	union dapl_address alternative; /* may be set after the start: refused tries take turns */
	struct dapl_watch watch;
	struct dapl_timer timer;
	uint64_t give_up; /* on a missing listener */
	unsigned int redials;
	int error; /* that connect() gave at once */
	int protocol;
};

DAT_RETURN dialer_start(struct dialer *dialer, struct dapl_ia *ia, const union dapl_address *to,
			dialled_func *done);
/* The same with a protocol of socket(), such as Multipath TCP, if the host has it. */
DAT_RETURN dialer_start_with(struct dialer *dialer, struct dapl_ia *ia,
			     const union dapl_address *to, int protocol, dialled_func *done);
/* The listener has hung up on the socket, as on a caller that is slow. False if too often. */
bool dialer_redial(struct dialer *dialer);
/* Follows a start that has succeeded. It may call `done`. */
void dialer_proceed(struct dialer *dialer);
void dialer_stop(struct dialer *dialer);

#endif
