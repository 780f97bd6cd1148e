/* A listening socket, and the connections it has taken whose request is not yet complete. */
#ifndef DAPL_KIT_LISTENER_H
#define DAPL_KIT_LISTENER_H

#include <dapl/kit/backoff.h>
#include <dapl/kit/list.h>
#include <dapl/provider.h>

/* Debian's tools connect a moment before they listen, so a missing listener is tried again. */
#define LISTENER_GRACE DAPL_MILLISECONDS(100)
#define LISTENER_RETRY DAPL_MILLISECONDS(5)

/*
 * A caller that sends no whole request is dropped after CALLER_TIME. A listener holds CALLERS_MAX
 * of them, or a share of ulimit -n if that is less. While it has no room, new callers wait in the
 * kernel, and the oldest makes way for them once it has had CALLER_GRACE.
 */
#define CALLER_TIME DAPL_MILLISECONDS(10000)
#define CALLER_GRACE DAPL_MILLISECONDS(500)
#define CALLERS_MAX 512
#define CALLERS_SHARE 4
size_t listener_room(void);

/* A caller of ours that was dropped, because its process was slow, calls again this often. */
#define REDIALS_MAX 32

/* The first member of a provider's request. It is allocated zeroed, with `size` bytes. */
struct caller {
	struct dapl_ia *ia;
	struct listener *listener; /* NULL once the request is complete */
	struct dapl_watch watch;
	struct dapl_timer timer;
	uint64_t connected_at;
	struct list node;
	/* The provider may set it, to free what its request holds. It may take the socket. */
	void (*release)(struct caller *caller);
};

struct listener {
	struct dapl_ia *ia;
	struct dapl_sp *sp;
	size_t size;
	/* Reads what has come. It ends, now or in a later call, in caller_done or caller_drop. */
	void (*read)(struct caller *caller);

	struct dapl_watch watch;
	struct backoff backoff;
	struct list callers;
	size_t caller_count;
};

/* Takes over an owned socket that listens, and becomes the service point's provider part. */
DAT_RETURN listener_adopt(struct dapl_ia *ia, struct dapl_sp *sp, int fd, size_t size,
			  void (*read)(struct caller *caller));
/* The same with a new socket of this type. */
DAT_RETURN listener_open(struct dapl_ia *ia, struct dapl_sp *sp, int type,
			 const struct sockaddr *address, socklen_t address_length, size_t size,
			 void (*read)(struct caller *caller));
/* The same on a TCP port of the adapter's address. */
DAT_RETURN listener_open_tcp(struct dapl_ia *ia, struct dapl_sp *sp, uint16_t port, size_t size,
			     void (*read)(struct caller *caller));
/* The same with a protocol of socket(), such as Multipath TCP, if the host has it. */
DAT_RETURN listener_open_tcp_with(struct dapl_ia *ia, struct dapl_sp *sp, uint16_t port,
				  int protocol, size_t size, void (*read)(struct caller *caller));
void listener_close(struct dapl_ia *ia, struct dapl_sp *sp);

/* It has had to wait for the provider, so its CALLER_GRACE starts over. CALLER_TIME does not. */
void caller_renew(struct caller *caller);
/* The request is complete: stops watching the socket, and returns the service point. */
struct dapl_sp *caller_done(struct caller *caller);
/* Closes the socket, unless it has been taken, and frees the request. */
void caller_drop(struct caller *caller);

#endif
