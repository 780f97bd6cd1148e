/* MPA's negotiation, with peers that choose otherwise than our library does. */
#define GROUP "mpa"
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include <dapl/kit/listener.h>

#include "test/tcp/stranger.h"

#define DEPTH 4

static struct greeting enhanced(uint16_t ird, uint16_t ord)
{
	return (struct greeting){ MPA_ENHANCED, 2, ird | DEPTH, ord | DEPTH, 0 };
}

static void talk_both_ways(struct stranger *self, const struct side *side)
{
	OK(post_send(side, 0, SMALL, 0));
	expect_send_from(self, side, 0);
	send_to(self, side, 1);
}

/* After a reply of revision 1, an empty write comes first if the consumer is slow. */
static void talk_after_empty_write(struct stranger *self)
{
	expect_message(self, OPCODE_WRITE, 0);
	talk_both_ways(self, client);
}

/* The client's request is answered with `reply`. */
static struct stranger answer_client(struct greeting reply)
{
	struct stranger self = pick_up(await_client());

	hear_greeting(&self, MPA_REQUEST_KEY);
	greet(&self, MPA_REPLY_KEY, reply);
	return self;
}

CASE(revision_1_caller_must_send_first)
{
	open_pair();

	struct stranger self = connect_stranger(server, 0);
	OK(post_send(server, 0, SMALL, 0));
	CHECK(!stirs(&self, MOMENT));
	send_to(&self, server, 1);
	expect_send_from(&self, server, 0);
}

CASE(revision_1_listener_that_hangs_up_is_called_again)
{
	open_side(client);

	const int listener = await_client();
	struct stranger self = pick_up(listener);
	EQUAL(hear_greeting(&self, MPA_REQUEST_KEY).revision, 2);
	close(self.fd);
	self = pick_up(listener);

	const struct greeting request = hear_greeting(&self, MPA_REQUEST_KEY);
	EQUAL(request.revision, 1);
	EQUAL(request.flags, 0);
	EQUAL(request.size, 0);
	greet(&self, MPA_REPLY_KEY, (struct greeting){ .revision = 1, .size = 7 });
	EQUAL(expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED).private_data_size, 7);
	talk_after_empty_write(&self);
}

static void offer_ready(uint16_t ird, uint16_t ord, struct message ready)
{
	open_pair();

	struct stranger self = call_server();
	const struct greeting reply =
		be_accepted(&self, server, enhanced(MPA_IRD_PEER_TO_PEER | ird, ord));
	EQUAL(reply.ird & ~MPA_DEPTH_MASK, MPA_IRD_PEER_TO_PEER | ird);
	EQUAL(reply.ord & ~MPA_DEPTH_MASK, ord);
	CHECK((reply.ord & MPA_DEPTH_MASK) <= DEPTH);
	expect_quiet(server->conn_evd);
	put_message(&self, ready);
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	if (ready.opcode == OPCODE_READ)
		expect_message(&self, OPCODE_READ_RESPONSE, 0);
	talk_both_ways(&self, server);
}

CASE(caller_is_ready_by_a_write)
{
	offer_ready(0, MPA_ORD_READY_WRITE, (struct message){ .opcode = OPCODE_WRITE });
}

CASE(caller_is_ready_by_a_read)
{
	uint8_t room[READ_SIZE];

	offer_ready(0, MPA_ORD_READY_READ, read_request(room, (DAT_RMR_TRIPLET){ 0 }));
}

CASE(caller_is_ready_by_a_send_that_takes_no_receive)
{
	offer_ready(MPA_IRD_READY_SEND, 0, (struct message){ .opcode = OPCODE_SEND });
}

CASE(listener_chooses_a_write)
{
	open_side(client);

	struct stranger self = answer_client(enhanced(MPA_IRD_PEER_TO_PEER, MPA_ORD_READY_WRITE));
	expect_message(&self, OPCODE_WRITE, 0);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	talk_both_ways(&self, client);
}

CASE(listener_chooses_a_read)
{
	open_side(client);

	struct stranger self = answer_client(enhanced(MPA_IRD_PEER_TO_PEER, MPA_ORD_READY_READ));
	const uint8_t *read = expect_message(&self, OPCODE_READ, READ_SIZE).payload;
	EQUAL(get_32(read + READ_LENGTH), 0);
	put_message(&self, (struct message){ .opcode = OPCODE_READ_RESPONSE,
					     .key = get_32(read + READ_SINK_KEY) });
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	talk_both_ways(&self, client);
}

/* `fault` is that of its Terminate, or 0 if it cannot send one. */
static void refuse_listener(struct greeting reply, enum fault fault, const char *words)
{
	capture_log();
	open_side(client);

	const struct stranger self = answer_client(reply);
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	if (fault)
		EQUAL(get_16(expect_message(&self, OPCODE_TERMINATE, TERMINATE_SIZE).payload),
		      fault);
	expect_hang_up(&self);
	CHECK(logged(words));
}

CASE(listener_that_chooses_a_send_is_refused)
{
	refuse_listener(enhanced(MPA_IRD_PEER_TO_PEER | MPA_IRD_READY_SEND, 0), FAULT_NO_READY,
			"ready messages");
}

CASE(listener_that_would_read_too_much_is_refused)
{
	refuse_listener((struct greeting){ MPA_ENHANCED, 2, DEPTH, MPA_DEPTH_UNSTATED - 1, 0 },
			FAULT_READ_DEPTH, "more reads at once");
}

CASE(listener_may_read_more_than_was_offered)
{
	const uint16_t reads = (uint16_t)(2 * adapter->reads_in);
	uint8_t frames[FRAME_MAX], room[READ_SIZE];
	size_t size = 0;

	open_side(client);

	struct stranger self = answer_client((struct greeting){
		MPA_ENHANCED, 2, MPA_IRD_PEER_TO_PEER | DEPTH, MPA_ORD_READY_WRITE | reads, 0 });
	expect_message(&self, OPCODE_WRITE, 0);
	for (int i = 0; i < reads; i++)
		size += build_frame(&self, read_request(room, remote_slot(client, 0, SMALL)),
				    frames + size);
	put_bytes(&self, frames, size);
	for (int i = 0; i < reads; i++)
		expect_message(&self, OPCODE_READ_RESPONSE, SMALL);
}

CASE(unstated_depths_are_echoed)
{
	open_pair();

	struct stranger self = call_server();
	const struct greeting reply = be_accepted(
		&self, server,
		(struct greeting){ MPA_ENHANCED, 2, MPA_DEPTH_UNSTATED, MPA_DEPTH_UNSTATED, 0 });
	EQUAL(reply.ird, MPA_DEPTH_UNSTATED);
	EQUAL(reply.ord, MPA_DEPTH_UNSTATED);
}

CASE(reject_answers_the_depths_and_flags_as_an_accept_would)
{
	const struct greeting request = enhanced(MPA_IRD_PEER_TO_PEER, MPA_ORD_READY_WRITE);

	open_pair();

	struct stranger self = call_server();
	greet(&self, MPA_REQUEST_KEY, request);
	next_request(server);
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);

	const struct greeting reply = hear_greeting(&self, MPA_REPLY_KEY);
	EQUAL(reply.flags, MPA_ENHANCED | MPA_REJECT);
	EQUAL(reply.ird, request.ird);
	EQUAL(reply.ord, request.ord);
}

CASE(revision_1_listener_can_speak_first_in_the_end)
{
	open_side(client);

	struct stranger self = answer_client((struct greeting){ .revision = 1 });
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_message(&self, OPCODE_WRITE, 0);
	send_to(&self, client, 0);
}

CASE(listener_that_demands_markers_is_refused)
{
	refuse_listener((struct greeting){ .flags = MPA_MARKERS, .revision = 1 }, 0, "markers");
}

static void refuse_caller(struct greeting request, const char *words)
{
	capture_log();
	open_pair();

	struct stranger self = call_server();
	greet(&self, MPA_REQUEST_KEY, request);
	EQUAL(hear_greeting(&self, MPA_REPLY_KEY).flags, MPA_REJECT);
	expect_hang_up(&self);
	CHECK(logged(words));
	expect_empty(server->cr_evd);
	join(client, server);
}

CASE(caller_that_demands_markers_is_refused)
{
	refuse_caller((struct greeting){ .flags = MPA_MARKERS, .revision = 1 }, "markers");
}

CASE(caller_with_too_much_private_data_is_refused)
{
	refuse_caller((struct greeting){ .revision = 1, .size = 256 }, "255 bytes");
}

CASE(crc_is_used_if_the_caller_asks)
{
	open_pair();

	struct stranger self = connect_stranger(server, MPA_CRC);
	CHECK(self.crc);
	send_to(&self, server, 2);
	talk_both_ways(&self, server);
}

CASE(crc_is_used_if_the_listener_asks)
{
	open_side(client);

	struct stranger self = answer_client((struct greeting){ .flags = MPA_CRC, .revision = 1 });
	CHECK(!self.crc);
	self.crc = true;
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	talk_after_empty_write(&self);
}

CASE(crc_is_used_if_only_we_ask)
{
	EQUAL(setenv("NUDAPL_TCP_CRC", "1", 1), 0);
	open_pair();

	struct stranger caller = connect_stranger(server, 0);
	CHECK(caller.crc);
	send_to(&caller, server, 2);
	talk_both_ways(&caller, server);

	struct stranger listener = answer_client((struct greeting){ .revision = 1 });
	CHECK(listener.crc);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	talk_after_empty_write(&listener);
}

CASE(caller_of_another_protocol_is_dropped)
{
	open_pair();

	const struct stranger self = call_server();
	put_bytes(&self, "GET", 3);
	CHECK(stirs(&self, 5 * SECOND));
	expect_hang_up(&self);
	expect_empty(server->cr_evd);
}

#define FILES 256

CASE(silent_callers_are_limited_in_number_and_time)
{
	set_limit(RLIMIT_NOFILE, FILES);
	open_pair();

	const uint64_t began = now();
	const struct stranger oldest = call_server();
	const struct stranger halting = call_server();
	put_bytes(&halting, MPA_REQUEST_KEY, MPA_KEY_SIZE);
	for (int i = 2; i < FILES / CALLERS_SHARE; i++)
		call_server();
	CHECK(!stirs(&oldest, MOMENT));
	call_server();
	expect_hang_up(&oldest);
	CHECK(DAPL_MICROSECONDS(now() - began) >= CALLER_GRACE);
	CHECK(!stirs(&halting, MOMENT));
	expect_hang_up(&halting);
	CHECK(DAPL_MICROSECONDS(now() - began) >= CALLER_TIME);
	expect_empty(server->cr_evd);
	join(client, server);
}

static void accept_with_few_descriptors(void)
{
	capture_log();
	set_limit(RLIMIT_NOFILE, count_descriptors() + 3);
	meet();
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
}

CASE(silent_callers_do_not_keep_a_real_one_from_the_last_descriptors)
{
	start_peer(accept_with_few_descriptors);
	meet();
	for (int i = 0; i < 100; i++)
		call_server();
	OK(connect_with(client, server->contact, (DAT_TIMEOUT)(CALLER_TIME / 1000 / 2), 0, NULL));
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
}

CASE(descriptor_table_need_not_grow_for_a_thousand_callers)
{
	char line[256];
	long size = 0;

	open_adapter(server);

	FILE *status = fopen("/proc/self/status", "re");
	CHECK(status);
	while (fgets(line, sizeof(line), status)) {
		if (strncmp(line, "FDSize:", strlen("FDSize:")) == 0)
			size = strtol(line + strlen("FDSize:"), NULL, 10);
	}
	EQUAL(fclose(status), 0);
	CHECK(size >= MIN(getdtablesize(), 1024));
}

CASE(both_ends_within_one_machine_use_reno)
{
	int ends = 0;

	connect_pair();
	for (int fd = 0; fd < 256; fd++) {
		struct sockaddr_storage peer;
		char name[16] = "";

		if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) == 0 &&
		    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name,
			       &(socklen_t){ sizeof(name) - 1 }) == 0)
			ends += strcmp(name, "reno") == 0;
	}
	EQUAL(ends, 2);
}
