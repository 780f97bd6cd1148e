#include <dapl/kit/dialer.h>

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>

#include <dapl/kit/address.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>
#include <dapl/kit/socket.h>

#ifndef IP_LOCAL_PORT_RANGE
#define IP_LOCAL_PORT_RANGE 51
#endif

void dialer_stop(struct dialer *dialer)
{
	if (!dialer->ia)
		return;
	dapl_timer_stop(dialer->ia, &dialer->timer);
	dapl_watch_stop(dialer->ia, &dialer->watch);
	dapl_fd_close(&dialer->watch.fd);
}

static void fail_soon(struct dialer *dialer, int error)
{
	dialer->error = error;
	dapl_timer_start(dialer->ia, &dialer->timer, dapl_now());
}

/* An older kernel refuses these options, and has fewer ports or finds them more slowly. */
static void widen_ports(int fd)
{
	const uint32_t whole_range = (uint32_t)UINT16_MAX << 16;

#ifdef IP_BIND_ADDRESS_NO_PORT
	/* Since Linux 4.2 connect() can choose the port, and so use one again for another peer. */
	setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){ 1 }, sizeof(int));
#endif
	/* It tries every even port before any odd one, unless the socket has a range of its own. */
	setsockopt(fd, IPPROTO_IP, IP_LOCAL_PORT_RANGE, &whole_range, sizeof(whole_range));
}

static DAT_RETURN dial(struct dialer *dialer)
{
	const union dapl_address from = address_with_port(&dialer->ia->address, 0);
	const int fd = socket_open_preferring(from.any.sa_family, SOCK_STREAM, dialer->protocol);
	const int on = 1;

	dialer->watch.fd = fd;
	if (fd >= 0)
		widen_ports(fd);
	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
	    bind(fd, &from.any, address_size(&from)) != 0) {
		if (errno == EADDRINUSE)
			return out_of_ports(dialer->ia);
		log_error("%s: cannot create a socket: %m", dialer->ia->name);
		return DAPL_NO_RESOURCE;
	}
	if (connect(fd, &dialer->to.any, address_size(&dialer->to)) == 0 || errno == EINPROGRESS)
		return DAT_SUCCESS;
	if (errno == EADDRNOTAVAIL)
		return out_of_ports(dialer->ia);
	fail_soon(dialer, errno);
	return DAT_SUCCESS;
}

/* The address of all zeros means this host. */
static bool is_beyond_loopback(const struct dialer *dialer)
{
	const union dapl_address nobody = { .in6.sin6_family = dialer->to.any.sa_family };

	return address_is_loopback(&dialer->ia->address) &&
	       !address_same_host(&dialer->to, &nobody) && !host_has_address(&dialer->to);
}

static void dial_later(struct dialer *dialer)
{
	dapl_timer_start(dialer->ia, &dialer->timer, dapl_now() + LISTENER_RETRY);
}

bool dialer_redial(struct dialer *dialer)
{
	if (dialer->redials++ >= REDIALS_MAX)
		return false;
	dial_later(dialer);
	return true;
}

static void failed(struct dialer *dialer, int error)
{
	const bool dropped = error == ECONNRESET || error == EPIPE;
	char text[ADDRESS_TEXT_SIZE];

	dialer_stop(dialer);
	dialer->error = 0;
	if (error == ECONNREFUSED && dialer->alternative.any.sa_family != AF_UNSPEC) {
		const union dapl_address tried = dialer->to;

		dialer->to = dialer->alternative;
		dialer->alternative = tried;
	}
	if (error == ECONNREFUSED && dapl_now() < dialer->give_up) {
		dial_later(dialer);
		return;
	}
	if (dropped && dialer_redial(dialer))
		return;
	if (error == ECONNREFUSED || dropped) {
		dialer->done(dialer, -1, DAPL_REFUSED);
		return;
	}
	address_text(&dialer->to, text);
	if (is_beyond_loopback(dialer)) {
		log_error("%s: cannot reach %s: the adapter has a loopback address, which reaches "
			  "no other host; open that of an interface, such as tcp-NETDEV",
			  dialer->ia->name, text);
	} else {
		errno = error;
		log_warn("%s: cannot reach %s: %m", dialer->ia->name, text);
	}
	dialer->done(dialer, -1, DAPL_UNREACHABLE);
}

static void give_up(struct dialer *dialer)
{
	dialer_stop(dialer);
	dialer->done(dialer, -1, DAPL_FAILED);
}

static void timer_expired(struct dapl_timer *timer)
{
	struct dialer *dialer = container_of(timer, struct dialer, timer);

	if (dialer->error)
		failed(dialer, dialer->error);
	else if (dial(dialer) == DAT_SUCCESS)
		dialer_proceed(dialer);
	else
		give_up(dialer);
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
	/* A listener hangs up on a caller that it has waited too long for. */
	if (!error && recv(fd, &(char){ 0 }, 1, MSG_PEEK) == 0)
		error = ECONNRESET;
	if (error) {
		failed(dialer, error);
	} else if (there.any.sa_family != AF_UNSPEC) {
		dapl_watch_stop(dialer->ia, watch);
		watch->fd = -1;
		dialer->done(dialer, fd, DAPL_ESTABLISHED);
	} else if (!watch->started && dapl_watch_start(dialer->ia, watch, EPOLLOUT)) {
		give_up(dialer);
	}
}

/* Within one host the socket is connected already, and the request need not wait for the thread. */
void dialer_proceed(struct dialer *dialer)
{
	if (!dialer->error)
		socket_ready(&dialer->watch, 0);
}

DAT_RETURN dialer_start(struct dialer *dialer, struct dapl_ia *ia, const union dapl_address *to,
			dialled_func *done)
{
	return dialer_start_with(dialer, ia, to, 0, done);
}

DAT_RETURN dialer_start_with(struct dialer *dialer, struct dapl_ia *ia,
			     const union dapl_address *to, int protocol, dialled_func *done)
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
		.protocol = protocol,
	};
	if (is_beyond_loopback(dialer)) {
		fail_soon(dialer, ENETUNREACH);
		return DAT_SUCCESS;
	}

	const DAT_RETURN status = dial(dialer);
	if (status)
		dialer_stop(dialer);
	return status;
}
