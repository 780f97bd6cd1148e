/* Under rxm: where libfabric's model and DAT's differ in ways that its own tests do not notice. */
#define GROUP "rxm"
#include <stdlib.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "test/ofi/ends.h"

/* More than the peer has receives for, and no more than it takes to fill the queue behind those. */
#define LAST_MESSAGES 230
#define LARGE (1024 * 1024 + 3)

static void inject_and_close(void)
{
	meet();
	for (size_t n = 0; n < LAST_MESSAGES; n++)
		inject_message(n, 1000);
	meet();
}

static void receive_after(DAT_TIMEOUT pause)
{
	connect_rdm_peer(inject_and_close);
	meet();
	meet();
	nap(pause);
	for (size_t n = 0; n < LAST_MESSAGES; n++)
		receive_message(n, 1000);
	end_rdm_peer();
}

CASE(injected_sends_arrive_although_their_sender_closes_at_once)
{
	receive_after(300 * MILLISECOND);
}

CASE(slow_receiver_gets_them_after_every_timeout)
{
	FINE(setenv("NUDAPL_TCP_TIMEOUT_MS", "5000", 1));
	receive_after(6 * SECOND);
}

static void make_no_call(void)
{
	meet();
	meet();
}

/* On tcp the peer's adapter takes them, and there is nothing to wait for. */
CASE_IF(closing_gives_up_on_a_peer_that_takes_nothing_and_says_so, HAS_HELD_SENDS)
{
	FINE(setenv("FI_DAT_LINGER", "1", 1));
	connect_rdm_peer(make_no_call);
	capture_log();
	meet();
	fill(own->bytes, SMALL, 0);
	for (int round = 0; round < 20; round++) {
		while (fi_tinject(own->ep, own->bytes, SMALL, 0, 0) == 0)
			continue;
		nap(MOMENT);
	}
	close_end(own);
	CHECK(logged("closing drops what"));
	meet();
	end_rdm_peer();
}

CASE(write_has_landed_when_it_completes)
{
	connect_rdm_peer(make_no_call);
	meet();
	for (size_t n = 0; n < 200; n++) {
		check_context("write %zu", n);
		fill(own->bytes, SMALL, n);
		POST(fi_write(own->ep, own->bytes, SMALL, NULL, 0, (uintptr_t)far_bytes, far_key,
			      own));
		expect_entry(own, own);
		CHECK(holds(far_bytes, SMALL, n));
	}
	meet();
	end_rdm_peer();
}

static void take_a_written_word(void)
{
	struct fi_cq_tagged_entry entry = expect_entry(own, NULL);

	CHECK(entry.flags & FI_REMOTE_CQ_DATA);
	EQUAL(entry.data, 0x89abcdef);
	CHECK(holds(own->bytes, own->info->tx_attr->inject_size, 5));
	meet();
}

CASE(injected_write_of_any_size_that_rxm_allows_lands_with_its_data)
{
	connect_rdm_peer(take_a_written_word);

	const size_t size = own->info->tx_attr->inject_size;
	const struct fi_rma_iov target = { (uintptr_t)far_bytes, size, far_key };
	const struct fi_msg_rma message = { .msg_iov = &(struct iovec){ own->bytes, size },
					    .iov_count = 1,
					    .rma_iov = &target,
					    .rma_iov_count = 1,
					    .data = 0x89abcdef };
	fill(own->bytes, size, 5);
	POST(fi_writemsg(own->ep, &message, FI_INJECT | FI_REMOTE_CQ_DATA));
	blank(own->bytes, size);
	meet();
	end_rdm_peer();
}

#define BURST 30

static void receive_bursts(void)
{
	for (int round = 0; round < 3; round++) {
		for (size_t n = 0; n < BURST; n++)
			receive_message(n, SMALL);
		receive_message(BURST, 40000);
		meet();
	}
}

/* tcp holds back what seems to be a burst, and what rxm sends in segments. */
CASE(burst_goes_out_although_its_sender_makes_no_more_calls)
{
	connect_rdm_peer(receive_bursts);
	for (int round = 0; round < 3; round++) {
		uint8_t *bytes = own->bytes + SLOT;

		for (int i = 0; i < 1000; i++)
			fi_cq_read(own->cq, NULL, 0);
		fill(bytes, 40000, BURST);
		if (round)
			expect_entry(own, own);
		for (size_t n = 0; n < BURST / 2; n++)
			inject_message(n, SMALL);
		POST(fi_tsend(own->ep, bytes, 40000, NULL, 0, BURST, own));
		for (size_t n = BURST / 2; n < BURST; n++)
			inject_message(n, SMALL);
		meet();
	}
	end_rdm_peer();
}

static void send_late(void)
{
	meet();
	nap(MOMENT);
	inject_message(0, SMALL);
}

CASE(queue_that_could_be_slept_on_has_a_cno_only_while_somebody_sleeps)
{
	struct fi_cq_tagged_entry entry;
	int fd;

	connect_rdm_peer(send_late);
	FINE(fi_control(&own->cq->fid, FI_GETWAIT, &fd));
	EQUAL(evds_with_a_cno, 0);
	POST(fi_trecv(own->ep, own->bytes, SMALL, NULL, FI_ADDR_UNSPEC, 0, 0, own));
	EQUAL(fi_cq_sread(own->cq, &entry, 1, NULL, 1), -FI_EAGAIN);
	meet();
	EQUAL(fi_cq_sread(own->cq, &entry, 1, NULL, WAIT_LIMIT / MILLISECOND), 1);

	/* One is that of the connection events, which slows nothing down. */
	const int while_sleeping = evds_with_a_cno;
	for (int i = 0; i < 5000; i++)
		fi_cq_read(own->cq, &entry, 1);
	CHECK(evds_with_a_cno < while_sleeping && evds_with_a_cno <= 1);
	end_rdm_peer();
}

/* rxm leaves the memory of an unfinished message registered, so the domain cannot be closed. */
static void close_in_mid_message(void)
{
	own->domain = NULL;
	own->fabric = NULL;
	close_end(own);
}

static void offer_a_large_message(void)
{
	meet();
	POST(fi_tsend(own->ep, own->bytes, LARGE, NULL, 0, 0, own));
	meet();
	meet();
	close_in_mid_message();
}

/* rxm finds the offer as it empties the CQ, and starts to read through the closed endpoint. */
CASE(closing_with_a_large_message_unread_harms_nothing)
{
	connect_rdm_peer(offer_a_large_message);
#ifdef __SANITIZE_ADDRESS__
	/* For the region that rxm forgets. */
	__lsan_disable();
#endif
	POST(fi_trecv(own->ep, own->bytes, LARGE, NULL, FI_ADDR_UNSPEC, 0, 0, own));
	meet();
	meet();
	nap(MOMENT);
	close_in_mid_message();
#ifdef __SANITIZE_ADDRESS__
	__lsan_enable();
#endif
	meet();
	end_rdm_peer();
}

static void send_and_receive(void)
{
	for (size_t round = 0; round < 4; round++) {
		if (round) {
			close_end(own);
			open_rdm();
		}
		inject_message(round, SMALL);
		receive_message(round, SMALL);
		meet();
	}
}

CASE(two_that_call_each_other_at_once_connect_in_silence)
{
	capture_log();
	start_rdm_peer(send_and_receive);
	send_and_receive();
	end_rdm_peer();
	CHECK(!logged("nudapl"));
}

static void stream_both_ways(void)
{
	for (size_t n = 0; n < 3000; n++) {
		inject_message(n, SMALL);
		receive_message(n, SMALL);
	}
	meet();
}

CASE(thread_of_rxm_and_the_program_share_a_queue)
{
	FINE(setenv("FI_OFI_RXM_DATA_AUTO_PROGRESS", "1", 1));
	connect_rdm_peer(stream_both_ways);
	stream_both_ways();
	end_rdm_peer();
}

static void receive_the_large_one(void)
{
	receive_message(7, LARGE);
	meet();
	meet();
}

CASE(message_longer_than_dat_allows_goes_in_pieces)
{
	rdma_limit = 100000;
	connect_rdm_peer(receive_the_large_one);
	CHECK(own->info->ep_attr->max_msg_size >= LARGE);
	fill(own->bytes, LARGE, 7);
	POST(fi_tsend(own->ep, own->bytes, LARGE, NULL, 0, 7, own));
	expect_entry(own, own);
	meet();
	fill(own->bytes, LARGE, 8);
	POST(fi_write(own->ep, own->bytes, LARGE, NULL, 0, (uintptr_t)far_bytes, far_key, own));
	expect_entry(own, own);
	CHECK(holds(far_bytes, LARGE, 8));
	meet();
	end_rdm_peer();
}

static bool send_fails(void)
{
	const ssize_t result = fi_tinject(own->ep, own->bytes, 1, 0, 0);

	fi_cq_read(own->cq, NULL, 0);
	CHECK(!result || result == -FI_EAGAIN || result == -FI_ECONNREFUSED);
	return result == -FI_ECONNREFUSED;
}

CASE(dead_peer_is_logged_and_sends_to_it_fail)
{
	FINE(setenv("FI_DAT_CONNECT_TIMEOUT", "1", 1));
	connect_rdm_peer(make_no_call);
	capture_log();
	meet();
	kill_rdm_peer();
	EVENTUALLY(send_fails());
	CHECK(logged("failed: ") && logged("gives up on") && logged("has ended"));
	close_end(own);
}
