#include <dapl/kit/listener.h>

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>
#include <dapl/kit/socket.h>

#define ACCEPTS_PER_TURN 32

/* TCP dates its events by a clock that moves in ticks of up to 10 ms, and can fall some behind. */
#define TCP_CLOCK_ERROR DAPL_MILLISECONDS(100)

struct dapl_sp *caller_done(struct caller *caller)
{
	struct listener *listener = caller->listener;

	dapl_watch_stop(caller->ia, &caller->watch);
	dapl_timer_stop(caller->ia, &caller->timer);
	list_remove(&caller->node);
	listener->caller_count--;
	caller->listener = NULL;
	return listener->sp;
}

void caller_drop(struct caller *caller)
{
	if (caller->listener)
		caller_done(caller);
	dapl_watch_stop(caller->ia, &caller->watch);
	if (caller->release)
		caller->release(caller);
	dapl_fd_close(&caller->watch.fd);
	free(caller);
}

void caller_renew(struct caller *caller)
{
	caller->connected_at = dapl_now();
	list_remove(&caller->node);
	list_append(&caller->listener->callers, &caller->node);
}

static void caller_ready(struct dapl_watch *watch, uint32_t events)
{
	struct caller *caller = container_of(watch, struct caller, watch);

	(void)events;
	caller->listener->read(caller);
}

/* Returns whether it is still there, and still has not sent its request. */
static bool stays_silent(struct caller *caller)
{
	const struct listener *listener = caller->listener;
	const size_t count = listener->caller_count;

	listener->read(caller);
	return listener->caller_count == count;
}

/* Its request may have come, and only not been looked at. */
static void evict(struct caller *caller, bool is_overdue)
{
	const uint64_t connected_at = caller->connected_at;

	if (!stays_silent(caller) || (!is_overdue && caller->connected_at != connected_at))
		return;
	log_info("%s: dropping a caller that sent no complete request in time", caller->ia->name);
	caller_drop(caller);
}

static void caller_expired(struct dapl_timer *timer)
{
	evict(container_of(timer, struct caller, timer), true);
}

/* How long, at least, it has been silent in the kernel's queue, where the kernel says. */
static uint64_t time_queued(int fd)
{
	struct tcp_info info = { 0 };

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });

	const uint64_t reported = DAPL_MILLISECONDS(info.tcpi_last_data_recv);
	return reported > TCP_CLOCK_ERROR ? MIN(reported - TCP_CLOCK_ERROR, CALLER_GRACE) : 0;
}

static void admit(struct listener *listener, int fd)
{
	struct caller *caller = calloc(1, listener->size);

	if (!caller) {
		log_error("%s: refusing a connection request: %m", listener->ia->name);
		dapl_fd_close(&fd);
		return;
	}
	caller->ia = listener->ia;
	caller->listener = listener;
	caller->watch = (struct dapl_watch){ .ready = caller_ready, .fd = fd };
	caller->timer.expired = caller_expired;
	list_append(&listener->callers, &caller->node);
	listener->caller_count++;
	if (dapl_watch_start(caller->ia, &caller->watch, EPOLLIN)) {
		caller_drop(caller);
		return;
	}
	dapl_timer_start(caller->ia, &caller->timer, dapl_now() + CALLER_TIME);
	if (stays_silent(caller) && !caller->connected_at)
		caller->connected_at = dapl_now() - time_queued(fd);
}

static bool evict_oldest(struct listener *listener)
{
	if (list_empty(&listener->callers))
		return false;

	struct caller *oldest = container_of(listener->callers.next, struct caller, node);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what is freed has left the list */
	if (dapl_now() - oldest->connected_at < CALLER_GRACE)
		return false;
	evict(oldest, false);
	return true;
}

/* Takes one caller, or makes room for it. Returns whether to go on. */
static bool take_caller(struct listener *listener, size_t room)
{
	const int listening = listener->watch.fd;
	const bool full = listener->caller_count >= room;
	const int fd =
		full ? -1
		     : dapl_fd_own(accept4(listening, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
	const int error = full ? 0 : errno;

	if (fd >= 0) {
		listener->backoff.warned = false;
		admit(listener, fd);
		return true;
	}
	if (error == EAGAIN || poll(&(struct pollfd){ listening, POLLIN, 0 }, 1, 0) == 0)
		return false;
	if (error == ECONNABORTED || evict_oldest(listener))
		return true;
	errno = error;
	if (full)
		back_off_quietly(&listener->backoff, listener->ia, &listener->watch);
	else
		back_off(&listener->backoff, listener->ia, &listener->watch, "connection requests");
	return false;
}

size_t listener_room(void)
{
	return (size_t)MAX(MIN(getdtablesize() / CALLERS_SHARE, CALLERS_MAX), 1);
}

static void listener_ready(struct dapl_watch *watch, uint32_t events)
{
	struct listener *listener = container_of(watch, struct listener, watch);
	const size_t room = listener_room();

	(void)events;
	dapl_fd_guard_begin();
	for (int i = 0; i < ACCEPTS_PER_TURN && take_caller(listener, room); i++)
		continue;
	dapl_fd_guard_end();
}

DAT_RETURN listener_adopt(struct dapl_ia *ia, struct dapl_sp *sp, int fd, size_t size,
			  void (*read)(struct caller *caller))
{
	struct listener *listener = heap_zeroed(sizeof(*listener));

	if (!listener) {
		dapl_fd_close(&fd);
		return DAPL_NO_MEMORY;
	}
	*listener = (struct listener){
		.ia = ia,
		.sp = sp,
		.size = size,
		.read = read,
		.watch = { .ready = listener_ready, .fd = fd },
	};
	list_init(&listener->callers);
	sp->provider = listener;

	const DAT_RETURN status = dapl_watch_start(ia, &listener->watch, EPOLLIN);
	if (status)
		listener_close(ia, sp);
	return status;
}

/* The kernel lowers the backlog to net.core.somaxconn, which may be more than SOMAXCONN. */
static DAT_RETURN listen_on(struct dapl_ia *ia, struct dapl_sp *sp, int fd,
			    const struct sockaddr *address, socklen_t address_length, size_t size,
			    void (*read)(struct caller *caller))
{
	const int on = 1;

	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
	    bind(fd, address, address_length) == 0 && listen(fd, INT_MAX) == 0)
		return listener_adopt(ia, sp, fd, size, read);

	const DAT_RETURN status = listen_error(ia, sp);
	dapl_fd_close(&fd);
	return status;
}

DAT_RETURN listener_open(struct dapl_ia *ia, struct dapl_sp *sp, int type,
			 const struct sockaddr *address, socklen_t address_length, size_t size,
			 void (*read)(struct caller *caller))
{
	return listen_on(ia, sp, socket_open(address->sa_family, type), address, address_length,
			 size, read);
}

DAT_RETURN listener_open_tcp(struct dapl_ia *ia, struct dapl_sp *sp, uint16_t port, size_t size,
			     void (*read)(struct caller *caller))
{
	return listener_open_tcp_with(ia, sp, port, 0, size, read);
}

DAT_RETURN listener_open_tcp_with(struct dapl_ia *ia, struct dapl_sp *sp, uint16_t port,
				  int protocol, size_t size, void (*read)(struct caller *caller))
{
	const union dapl_address address = address_with_port(&ia->address, port);
	const int on = 1;

	if (!port)
		return DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);

	const int fd = socket_open_preferring(address.any.sa_family, SOCK_STREAM, protocol);
	const DAT_RETURN status =
		listen_on(ia, sp, fd, &address.any, address_size(&address), size, read);
	/* Accepted sockets inherit it. */
	if (!status)
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	return status;
}

void listener_close(struct dapl_ia *ia, struct dapl_sp *sp)
{
	struct listener *listener = sp->provider;

	list_for_each (node, &listener->callers)
		caller_drop(container_of(node, struct caller, node));
	dapl_timer_stop(ia, &listener->backoff.timer);
	dapl_watch_stop(ia, &listener->watch);
	dapl_fd_close(&listener->watch.fd);
	free(listener);
}
