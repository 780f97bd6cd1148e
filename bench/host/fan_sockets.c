/* fan.c on loopback TCP. Each end polls an epoll set, and reads the sockets that it names. */
#include <stdint.h>
#include <sys/epoll.h>

#include "bench/host/fan.h"
#include "bench/host/host.h"

#define EVENTS 64

static int sockets[FAN_MAX][2], set;
static bool is_child;

bool fan_open(const char *name, size_t connections)
{
	(void)name;
	for (size_t i = 0; i < connections; i++)
		connect_sockets(sockets[i]);
	is_child = !fork_follower();
	MUST((set = epoll_create1(0)) >= 0);
	for (size_t i = 0; i < connections; i++) {
		close(sockets[i][!is_child]);
		MUST(!epoll_ctl(set, EPOLL_CTL_ADD, sockets[i][is_child],
				&(struct epoll_event){ .events = EPOLLIN, .data.u64 = i }));
	}
	return is_child;
}

void fan_send(size_t connection)
{
	const uint64_t word = connection;

	MUST(send(sockets[connection][is_child], &word, sizeof(word), 0) == sizeof(word));
}

size_t fan_receive(void)
{
	static struct epoll_event events[EVENTS];
	static int next, count;
	uint64_t word;

	while (next == count) {
		MUST((count = epoll_wait(set, events, EVENTS, 0)) >= 0);
		next = 0;
	}

	const size_t connection = (size_t)events[next++].data.u64;
	MUST(recv(sockets[connection][is_child], &word, sizeof(word), 0) == sizeof(word));
	return connection;
}
