/* Sockets that call on the case's own scm listener and are no peers. */
#define GROUP "scm"
#include <poll.h>
#include <unistd.h>

#include "test/verbs/probe.h"

#define PORT_OFFSET 1000
#define CALLER_TIME (10 * SECOND)

static int dial(size_t garbage)
{
	struct contact to = server->contact;
	const int fd = socket(to.address.sin6_family, SOCK_STREAM, 0);

	CHECK(fd >= 0);
	to.qual += PORT_OFFSET;
	to = with_port(to);
	EQUAL(connect(fd, address_of(&to), sizeof(to.address)), 0);
	fill_slot(client, 0, garbage);
	EQUAL(send(fd, slot(client, 0), garbage, MSG_NOSIGNAL), garbage);
	return fd;
}

static bool is_dropped_within(int fd, DAT_TIMEOUT time)
{
	struct pollfd watch = { .fd = fd, .events = POLLRDHUP };

	return poll(&watch, 1, (int)(time / MILLISECOND)) == 1;
}

CASE(garbage_is_dropped_at_once)
{
	connect_pair();

	const size_t before = count_descriptors();
	const int fd = dial(SLOT);

	CHECK(is_dropped_within(fd, CALLER_TIME / 2));
	close(fd);
	EVENTUALLY(count_descriptors() == before);
	expect_empty(server->cr_evd);
	exchange(client, server, 0);
	part(client, server);
	rejoin(client, server);
}

CASE(silence_costs_only_a_timeout)
{
	open_pair();

	const int silent = dial(0), unfinished = dial(10);

	join(client, server);
	CHECK(!is_dropped_within(silent, 0));
	CHECK(is_dropped_within(silent, CALLER_TIME + WAIT_LIMIT));
	CHECK(is_dropped_within(unfinished, WAIT_LIMIT));
	expect_empty(server->cr_evd);
	exchange(client, server, 0);
}
