/* The adapter's limit on sends that have found no receive. */
#define GROUP "backlog"
#include <linux/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "tools/datcheck/fixture.h"

#define LIMIT ((size_t)1 << 20)
#define SENDERS 16
#define SENDS 8
#define DESCRIPTORS 256

static struct side senders[SENDERS], takers[SENDERS];
static struct region source, sink;
static DAT_SRQ_HANDLE srq;

/* Of all this process's connections. */
static size_t bytes_read(void)
{
	size_t sum = 0;

	for (int fd = 0; fd < DESCRIPTORS; fd++) {
		struct tcp_info info = { 0 };
		int unread;

		if (!getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) &&
		    !ioctl(fd, FIONREAD, &unread) && info.tcpi_bytes_received > (size_t)unread)
			sum += (size_t)info.tcpi_bytes_received - (size_t)unread;
	}
	return sum;
}

static void connect_senders(size_t count, size_t longest)
{
	const DAT_EP_ATTR attributes = usual_attributes();

	setenv("NUDAPL_TCP_BACKLOG_MIB", "1", 1);
	setenv("NUDAPL_TCP_TIMEOUT_MS", "5000", 1);
	open_pair();
	srq = new_srq(server, 1);
	source = new_region(client, (DAT_VLEN)longest + SENDS, DAT_MEM_PRIV_ALL_FLAG);
	sink = new_region(server, longest, DAT_MEM_PRIV_ALL_FLAG);
	fill(source.bytes, source.size, 0);
	for (size_t i = 0; i < count; i++) {
		senders[i] = sibling(client);
		takers[i] = *server;
		OK(dat_ep_create_with_srq(server->ia, server->pz, server->recv_evd,
					  server->request_evd, server->conn_evd, srq, &attributes,
					  &takers[i].ep));
		join(&senders[i], &takers[i]);
	}
}

static void send_all(const struct side *from, size_t length)
{
	for (size_t n = 0; n < SENDS; n++) {
		DAT_LMR_TRIPLET segment = local_part(&source, n, length);

		OK(dat_ep_post_send(from->ep, 1, &segment, cookie(n),
				    DAT_COMPLETION_SUPPRESS_FLAG));
	}
}

/* Posts one receive, and checks what it gets. Returns the sender. */
static size_t take_one(size_t taken[SENDERS], size_t length)
{
	DAT_LMR_TRIPLET segment = local_part(&sink, 0, sink.size);
	size_t from = 0;

	OK(dat_srq_post_recv(srq, 1, &segment, cookie(0)));

	const DAT_DTO_COMPLETION_EVENT_DATA done =
		expect_completion(server->recv_evd, 0, DAT_DTO_SUCCESS);
	while (from < SENDERS - 1 && takers[from].ep != done.ep_handle)
		from++;
	EQUAL(done.transfered_length, length);
	CHECK(holds(sink.bytes, length, taken[from]++));
	return from;
}

static void await_standstill(void)
{
	for (size_t before = 0, after; (after = bytes_read()) != before; before = after)
		nap(3 * MOMENT);
}

static void crowd_an_empty_srq(size_t length)
{
	size_t taken[SENDERS] = { 0 };

	connect_senders(SENDERS, length);
	for (size_t i = 0; i < SENDERS; i++)
		send_all(&senders[i], length);
	EVENTUALLY(bytes_read() >= LIMIT / 4);
	await_standstill();
	CHECK(bytes_read() <= LIMIT);
	for (size_t n = 0; n < SENDERS; n++)
		take_one(taken, length);
	for (size_t i = 0; i < SENDERS; i++)
		EQUAL(taken[i], 1);
	for (size_t n = SENDERS; n < (size_t)SENDERS * SENDS; n++)
		take_one(taken, length);
	for (size_t i = 0; i < SENDERS; i++)
		EQUAL(taken[i], SENDS);
}

CASE(senders_to_an_empty_srq_wait_and_then_take_turns)
{
	crowd_an_empty_srq(20001);
}

CASE(so_do_those_whose_sends_have_many_frames)
{
	crowd_an_empty_srq(300001);
}

static void post_probe(const struct side *from, size_t n)
{
	fill_slot(server, n, SMALL);
	OK(post_read(from, n, remote_slot(server, n, SMALL)));
}

CASE(connection_keeps_its_share_and_goes_on_when_others_make_room)
{
	const size_t length = LIMIT / 32;
	size_t taken[SENDERS] = { 0 };

	connect_senders(2, LIMIT);
	send_all(&senders[0], LIMIT);
	EVENTUALLY(bytes_read() >= LIMIT / 4);
	await_standstill();

	DAT_LMR_TRIPLET first = local_part(&source, 0, length);
	OK(dat_ep_post_send(senders[1].ep, 1, &first, cookie(0), DAT_COMPLETION_SUPPRESS_FLAG));
	post_probe(&senders[1], 1);
	expect_completion(client->request_evd, 1, DAT_DTO_SUCCESS);
	send_all(&senders[1], length);
	post_probe(&senders[1], 2);
	await_standstill();
	expect_empty(client->request_evd);
	OK(dat_ep_free(takers[0].ep));
	while (next_event(client->request_evd).event_data.dto_completion_event_data.ep_handle !=
	       senders[1].ep)
		continue;
	CHECK(slot_holds(client, 2, SMALL));
	EQUAL(take_one(taken, length), 1);
}
