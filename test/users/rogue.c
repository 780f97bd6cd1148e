/*
 * A client of another user that is not our library, and misuses all that it is given. The case is
 * the service, and has a good client too.
 */
#define GROUP "rogue"
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "providers/shm/message.h"
#include "providers/shm/shm.h"
#include "test/users/users.h"

#define SERVICE_USER 65531

static struct {
	int socket, bell, life;
	struct shm_board *board;
	struct shm_segment *segment;
	uint32_t link_id;
} rogue;

static struct person bad, good;

static struct shm_message blank_message(enum shm_message_type type)
{
	return message_make(type, (struct dapl_private_data){ 0 });
}

static void say(int socket, struct shm_message message)
{
	CHECK(message_send(socket, &message, NULL));
}

static struct envelope expect_message(enum shm_message_type type)
{
	struct envelope envelope;

	EQUAL(message_receive("rogue", rogue.socket, &envelope), RECEIPT_MESSAGE);
	EQUAL(envelope.message.type, type);
	return envelope;
}

static int dial(void)
{
	const struct sockaddr_un name = { AF_UNIX, "127.0.0.1-7000.0" };
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	const char *directory = getenv("NUDAPL_SHM_DIR");

	CHECK(directory && chdir(directory) == 0);
	EQUAL(connect(fd, (const struct sockaddr *)&name, sizeof(name)), 0);
	return fd;
}

static void visit(void)
{
	rogue.socket = dial();
	say(rogue.socket, blank_message(SHM_KNOCK));
	EQUAL(expect_message(SHM_WELCOME).message.flags, 0);
	say(rogue.socket, blank_message(SHM_VISIT));

	const struct envelope pair = expect_message(SHM_PAIR);
	rogue.board = memory_map(pair.fds[SHM_PAIR_BOARD], sizeof(*rogue.board), SHARED_READ_WRITE);
	rogue.bell = pair.fds[SHM_PAIR_BELL];
	rogue.life = pair.fds[SHM_PAIR_LIFE];
	CHECK(rogue.board);
}

static void be_connected(void)
{
	struct shm_message request = blank_message(SHM_REQUEST), ready = blank_message(SHM_READY);

	meet();
	visit();
	request.ticket = ready.ticket = 1;
	say(rogue.socket, request);

	const struct envelope accept = expect_message(SHM_ACCEPT);
	rogue.segment = memory_map(accept.fds[0], sizeof(*rogue.segment), SHARED_READ_WRITE);
	rogue.link_id = accept.message.link_id;
	CHECK(rogue.segment);
	rogue.segment->sides[SIDE_ACTIVE].joined = true;
	say(rogue.socket, ready);
	hear(&server->memory, sizeof(server->memory));
}

static void publish(uint32_t number, struct shm_header header)
{
	rogue.segment->slots[SIDE_ACTIVE][number].header = header;
	rogue.segment->slots[SIDE_ACTIVE][number].stamp = number + 1;
	*shm_bell_word(rogue.board, SIDE_PASSIVE, 0, 0) = UINT64_MAX;
	rogue.board->lanes[0].bells[SIDE_PASSIVE].groups = 1;
	EQUAL(send(rogue.bell, "", 1, 0), 1);
}

/* It has done its worst, and stays until it is killed. */
static _Noreturn void stay(void)
{
	meet();
	for (;;)
		pause();
}

static void be_good(void)
{
	meet();
	call_qual(DAT_CONNECTION_EVENT_ESTABLISHED);
	for (size_t n = 0; n < SLOTS; n++) {
		OK(post_recv(client, n));
		OK(post_send(client, n, SMALL, 0));
		expect_done(client, n, DAT_DTO_SEND, SMALL);
		expect_completion(client->recv_evd, n, DAT_DTO_SUCCESS);
	}
	meet();
}

/* The service has an ordinary user's limits. */
static void open_service(void (*body)(void))
{
	new_directory(0777);
	EQUAL(setenv("NUDAPL_SPIN_US", "0", 1), 0);
	good = start_as(THIRD_USER, be_good);
	bad = start_as(ANOTHER_USER, body);
	set_limit(RLIMIT_NOFILE, 256);
	become_user(SERVICE_USER);
	open_side(server);
	listen_on_qual(server);
	meet();
}

static void accept_rogue(void (*body)(void))
{
	open_service(body);
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	tell(&server->memory, sizeof(server->memory));
}

/* The rogue ends with the case's process group. */
static void serve_the_good_one(void)
{
	struct side side = with_memory(server, DAT_MEM_PRIV_ALL_FLAG);

	side = sibling(&side);
	turn_to(good);
	meet();
	OK(dat_cr_accept(next_request(server).cr_handle, side.ep, 0, NULL));
	expect_connection(&side, DAT_CONNECTION_EVENT_ESTABLISHED);
	for (size_t n = 0; n < SLOTS; n++) {
		OK(post_recv(&side, n));
		expect_received(&side, n, SMALL);
		OK(post_send(&side, n, SMALL, DAT_COMPLETION_SUPPRESS_FLAG));
	}
	meet();
	await_success(good);
}

static void claim_for_ever(void)
{
	be_connected();
	rogue.board->claiming_lanes[SIDE_ACTIVE] = 1;
	rogue.board->lanes[0].claims[SIDE_ACTIVE].head =
		UINT64_C(1) << 48 | (uint64_t)rogue.link_id << 32 | server->memory.remote_key;
	stay();
}

CASE(claim_on_a_key_or_a_link_holds_nothing_up)
{
	accept_rogue(claim_for_ever);
	meet();
	OK(dat_lmr_free(server->memory.lmr));
	OK(dat_ep_free(server->ep));
	serve_the_good_one();
}

static void write_with(uint32_t key_change, uint8_t flags)
{
	be_connected();

	const uint64_t address = (uintptr_t)server->memory.bytes;
	fill(rogue.segment->slots[SIDE_ACTIVE][0].data, SHM_INLINE, 0);
	publish(0, (struct shm_header){ .op = DAPL_OP_WRITE,
					.flags = SHM_FIRST | SHM_LAST | flags,
					.length = SHM_INLINE,
					.total = SHM_INLINE,
					.key = server->memory.remote_key ^ key_change,
					.address_low = (uint32_t)address,
					.address_high = (uint32_t)(address >> 32) });
	stay();
}

static void write_with_its_key(void)
{
	write_with(0, 0);
}

/* So that the next two fail for the reason that they name. */
CASE(write_with_the_key_that_it_was_given_lands)
{
	accept_rogue(write_with_its_key);
	meet();
	EVENTUALLY(holds(server->memory.bytes, SHM_INLINE, 0));
	serve_the_good_one();
}

static void expect_broken_and_untouched(void (*body)(void))
{
	capture_log();
	accept_rogue(body);
	meet();
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	CHECK(is_blank(server->memory.bytes, server->memory.size));
	serve_the_good_one();
}

static void write_with_a_guess(void)
{
	write_with(1, 0);
}

CASE(write_with_another_key_is_refused)
{
	expect_broken_and_untouched(write_with_a_guess);
}

static void ask_for_probes(void)
{
	write_with(0, SHM_SUSPECT);
}

CASE(record_of_the_direct_path_is_refused)
{
	expect_broken_and_untouched(ask_for_probes);
	CHECK(logged("nonsense"));
}

static void end_a_read_as_a_send(void)
{
	be_connected();
	meet();

	const uint64_t address = (uintptr_t)server->memory.bytes;
	publish(0, (struct shm_header){ .op = DAPL_OP_READ,
					.flags = SHM_FIRST,
					.length = SLOT - 8,
					.total = SLOT,
					.key = server->memory.remote_key,
					.address_low = (uint32_t)address,
					.address_high = (uint32_t)(address >> 32) });
	publish(1, (struct shm_header){
			   .op = DAPL_OP_SEND, .flags = SHM_LAST, .length = 8, .total = SLOT });
	stay();
}

/* The service would take what was in the buffer for this client's message. */
CASE(completes_no_receive_that_it_has_not_filled)
{
	accept_rogue(end_a_read_as_a_send);
	OK(post_recv(server, 0));
	meet();
	meet();
	expect_flushed(server->recv_evd, 1);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	serve_the_good_one();
}

static void look_for_leftovers(void)
{
	be_connected();
	meet();
	for (size_t i = 0; i < 2; i++) {
		const struct shm_slot *slot = &rogue.segment->slots[SIDE_PASSIVE][i];

		CHECK(slot->stamp);
		EQUAL(slot->header.immediate, 0);
		EQUAL(slot->header.key | header_address(&slot->header), 0);
	}
	stay();
}

CASE(finds_nothing_of_the_services_heap_in_the_ring)
{
	DAT_RMR_CONTEXT key;

	mallopt(M_PERTURB, 0x5a);
	accept_rogue(look_for_leftovers);
	OK(post_write(server, 0, (DAT_RMR_TRIPLET){ 0, SMALL, 0 }));

	const DAT_LMR_TRIPLET range = local_slot(server, 0, SMALL);
	OK(dat_rmr_bind(new_window(server), server->memory.lmr, &range,
			DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA, server->ep, cookie(0), 0,
			&key));
	meet();
	meet();
	OK(dat_ep_free(server->ep));
	serve_the_good_one();
}

static void claim_to_reach(void)
{
	be_connected();
	rogue.segment->sides[SIDE_ACTIVE].can_reach = true;
	meet();
	meet();
	EQUAL(rogue.segment->slots[SIDE_PASSIVE][0].stamp, 1);
	CHECK(!(rogue.segment->slots[SIDE_PASSIVE][0].header.flags & SHM_LARGE));
	stay();
}

CASE(is_told_no_address_and_no_key_of_a_large_send)
{
	accept_rogue(claim_to_reach);

	const struct region large = new_region(server, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET segment = local_part(&large, 0, LARGE);
	meet();
	OK(dat_ep_post_send(server->ep, 1, &segment, cookie(0), 0));
	meet();
	meet();
	OK(dat_ep_free(server->ep));
	serve_the_good_one();
}

static void never_wake_and_always_ring(void)
{
	be_connected();
	meet();
	for (uint32_t alarms = 0, taken = 0;; alarms++) {
		rogue.board->states[SIDE_ACTIVE][0].alarm =
			alarms << SHM_SLEEP_BITS | SHM_WAKE_ALWAYS;
		send(rogue.bell, &(uint8_t){ (uint8_t)alarms }, 1, MSG_DONTWAIT);
		send(rogue.life, &(uint8_t){ (uint8_t)alarms }, 1, MSG_DONTWAIT);
		if (rogue.segment->slots[SIDE_PASSIVE][taken % SHM_SLOTS].stamp == taken + 1)
			rogue.segment->sides[SIDE_ACTIVE].acked = ++taken;
		*shm_bell_word(rogue.board, SIDE_PASSIVE, 0, 0) = UINT64_MAX;
		rogue.board->lanes[0].bells[SIDE_PASSIVE].groups = 1;
		nap(10);
	}
}

/* Each send wakes it, until its socket is full. */
CASE(sockets_that_it_floods_and_never_reads_delay_nobody)
{
	accept_rogue(never_wake_and_always_ring);
	meet();
	for (size_t n = 0; n < 1000; n++) {
		OK(post_send(server, n, SMALL, 0));
		expect_done(server, n, DAT_DTO_SEND, SMALL);
	}
	serve_the_good_one();
}

static void end_the_bell(void)
{
	be_connected();
	EQUAL(shutdown(rogue.bell, SHUT_WR), 0);
	stay();
}

CASE(bell_that_would_ring_for_ever_ends_its_connections)
{
	expect_broken_and_untouched(end_the_bell);
}

static void say_hello(void)
{
	const struct shm_message hello = blank_message(SHM_HELLO);
	const int fds[SHM_FD_COUNT] = { 0 };

	meet();
	rogue.socket = dial();
	/* Since Linux 6.16 they do not even arrive. */
	if (message_send(rogue.socket, &hello, fds))
		expect_message(SHM_REFUSE);
	else
		EQUAL(errno, EPERM);
}

CASE(gets_no_home_for_its_own)
{
	open_service(say_hello);
	await_success(bad);
	serve_the_good_one();
}

static void hoard(bool reads, bool hangs_up)
{
	meet();
	for (int i = 0; i < 300; i++) {
		struct envelope envelope;
		const int fd = dial();

		say(fd, blank_message(SHM_VISIT));
		EQUAL(recv(fd, &envelope.message, 1, MSG_PEEK), 1);
		if (reads) {
			message_receive("rogue", fd, &envelope);
			dapl_fd_close(&envelope.fds[SHM_PAIR_BOARD]);
		}
		if (hangs_up)
			shutdown(fd, SHUT_RDWR);
	}
	stay();
}

static void hoard_descriptors_in_flight(void)
{
	hoard(false, true);
}

CASE(descriptors_that_it_never_reads_leave_room_for_others)
{
	open_service(hoard_descriptors_in_flight);
	meet();
	serve_the_good_one();
}

static void hoard_lines(void)
{
	hoard(true, false);
}

CASE(idle_lines_leave_room_for_others)
{
	open_service(hoard_lines);
	meet();
	serve_the_good_one();
}

static void keep_silent(void)
{
	meet();
	for (int i = 0; i < 32; i++)
		rogue.socket = dial();
	expect_message(SHM_AGAIN);
	stay();
}

/* The listener has room for 64, and one user gets an eighth of that. */
CASE(silent_callers_leave_room_for_others)
{
	open_service(keep_silent);
	meet();
	serve_the_good_one();
}

/* Until the service has stopped reading, or has hung up. */
static void ask_for_refusals(void)
{
	struct shm_message request = blank_message(SHM_REQUEST);
	struct pollfd room = { rogue.socket, POLLOUT, 0 };

	request.flags = SHM_EXACT_ADDRESS;
	request.to.in.sin_family = AF_INET;
	request.ticket = 1;
	for (size_t sent = 0;
	     poll(&room, 1, 2 * MOMENT / MILLISECOND) && message_send(rogue.socket, &request, NULL);
	     sent++)
		CHECK(sent < 10000);
}

#define FULL_LINES 8

static void ask_and_never_listen(void)
{
	meet();
	for (int i = 0; i < FULL_LINES; i++) {
		visit();
		ask_for_refusals();
	}
	stay();
}

CASE(answers_that_it_never_reads_do_not_pile_up_and_hold_a_close_only_once)
{
	open_service(ask_and_never_listen);
	meet();
	serve_the_good_one();

	const uint64_t began = now();
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	CHECK(now() - began < (uint64_t)(FULL_LINES - 2) * SECOND);
}

static void ask_and_refuse_to_listen(void)
{
	meet();
	visit();
	EQUAL(shutdown(rogue.socket, SHUT_RD), 0);
	ask_for_refusals();
	stay();
}

CASE(answers_that_cannot_be_sent_do_not_pile_up)
{
	open_service(ask_and_refuse_to_listen);
	meet();
	serve_the_good_one();
}
