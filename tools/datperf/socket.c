/* Makes the side channel's TCP connection. */
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#include "tools/common/tool.h"
#include "tools/datperf/channel.h"

static const int on = 1;

static struct addrinfo *resolve(const char *host, uint32_t port)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	struct addrinfo *list;
	char service[NI_MAXSERV];

	snprintf(service, sizeof(service), "%" PRIu32, port);
	const int code = getaddrinfo(host, service, &hints, &list);
	if (code)
		fail("cannot resolve %s: %s", host, gai_strerror(code));
	return list;
}

static int without_delay(int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	return fd;
}

int channel_accept(const char *address, uint32_t port)
{
	struct addrinfo *local = resolve(address, port);
	const int listener = socket(local->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char service[NI_MAXSERV];

	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, local->ai_addr, local->ai_addrlen) || listen(listener, 1) ||
	    getsockname(listener, local->ai_addr, &local->ai_addrlen) ||
	    getnameinfo(local->ai_addr, local->ai_addrlen, NULL, 0, service, sizeof(service),
			NI_NUMERICSERV))
		fail("cannot listen on %s port %" PRIu32 ": %m", address, port);
	fprintf(stderr, "datperf: listening on %s port %s\n", tool_address(local->ai_addr).text,
		service);
	freeaddrinfo(local);

	const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	if (fd < 0)
		fail("cannot accept a client: %m");
	close(listener);
	return without_delay(fd);
}

static int dial(const struct addrinfo *server, uint32_t timeout_s)
{
	const struct timeval timeout = { .tv_sec = timeout_s };
	const int fd = socket(server->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (!setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) &&
	    !connect(fd, server->ai_addr, server->ai_addrlen))
		return fd;
	const int cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
	close(fd);
	return -cause;
}

int channel_dial(const char *host, uint32_t port, uint32_t timeout_s)
{
	struct addrinfo *list = resolve(host, port);
	int fd = -EHOSTUNREACH;

	for (const struct addrinfo *server = list; server && fd < 0; server = server->ai_next)
		fd = dial(server, timeout_s);
	freeaddrinfo(list);
	if (fd < 0) {
		errno = -fd;
		fail("cannot reach a server on %s port %" PRIu32 ": %m", host, port);
	}
	return without_delay(fd);
}
