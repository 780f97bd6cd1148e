#include "providers/socket_common/dialer.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/log.h"
#include "providers/socket_common/address.h"
#include "providers/socket_common/listener.h"

void dialer_stop(struct dialer *dialer)
{
	if (!dialer->ia)
		return;
	dapl_timer_stop(dialer->ia, &dialer->timer);
	dapl_watch_stop(dialer->ia, &dialer->watch);
	dapl_fd_close(&dialer->watch.fd);
}

static DAT_RETURN dial(struct dialer *dialer)
{
	const union dapl_address from = address_with_port(&dialer->ia->address, 0);
	const int fd = dapl_fd_own(
		socket(from.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	const int on = 1;

	dialer->watch.fd = fd;
	/* The port is chosen by connect(), which can use one again for another peer. */
	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
	    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof(on)) != 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
	    bind(fd, &from.any, address_size(&from)) != 0) {
		log_error("%s: cannot create a socket: %m", dialer->ia->name);
		return DAPL_NO_RESOURCE;
	}
	if (connect(fd, &dialer->to.any, address_size(&dialer->to)) == 0 || errno == EINPROGRESS)
		return dapl_watch_start(dialer->ia, &dialer->watch, EPOLLOUT);
	dialer->error = errno;
	dapl_timer_start(dialer->ia, &dialer->timer, dapl_now());
	return DAT_SUCCESS;
}

static void failed(struct dialer *dialer, int error)
{
	char text[ADDRESS_TEXT_SIZE];

	dialer_stop(dialer);
	dialer->error = 0;
	if (error == ECONNREFUSED && dapl_now() < dialer->give_up) {
		dapl_timer_start(dialer->ia, &dialer->timer, dapl_now() + LISTENER_RETRY);
	} else if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE) {
		dialer->done(dialer, -1, DAPL_REFUSED);
	} else {
		errno = error;
		log_warn("%s: cannot reach %s: %m", dialer->ia->name,
			 address_text(&dialer->to, text));
		dialer->done(dialer, -1, DAPL_UNREACHABLE);
	}
}

static void timer_expired(struct dapl_timer *timer)
{
	struct dialer *dialer = container_of(timer, struct dialer, timer);

	if (dialer->error) {
		failed(dialer, dialer->error);
	} else if (dial(dialer) != DAT_SUCCESS) {
		dialer_stop(dialer);
		dialer->done(dialer, -1, DAPL_FAILED);
	}
}

static void socket_ready(struct dapl_watch *watch, uint32_t events)
{
	struct dialer *dialer = container_of(watch, struct dialer, watch);
	const int fd = watch->fd;
	int error = 0;
	socklen_t size = sizeof(error);

	(void)events;
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);

	const union dapl_address here = socket_local_address(fd);
	const union dapl_address there = socket_peer_address(fd);
	/* With nobody listening on a local port, a socket can meet itself. */
	if (!error && memcmp(&here.in6, &there.in6, sizeof(here.in6)) == 0)
		error = ECONNREFUSED;
	if (error) {
		failed(dialer, error);
	} else if (there.any.sa_family != AF_UNSPEC) {
		dapl_watch_stop(dialer->ia, watch);
		watch->fd = -1;
		dialer->done(dialer, fd, DAPL_ESTABLISHED);
	}
}

DAT_RETURN dialer_start(struct dialer *dialer, struct dapl_ia *ia, const union dapl_address *to,
			dialled_func *done)
{
	if (to->any.sa_family != ia->address.any.sa_family)
		return address_of_other_family(ia);
	*dialer = (struct dialer){
		.ia = ia,
		.done = done,
		.to = address_in_own_scope(ia, to),
		.watch.ready = socket_ready,
		.timer.expired = timer_expired,
		.give_up = dapl_now() + LISTENER_GRACE,
	};

	const DAT_RETURN status = dial(dialer);
	if (status)
		dialer_stop(dialer);
	return status;
}
