/* The extensions of <dat2/dat_nudapl.h>. */
#define GROUP "nudapl"
#include <sys/param.h>

#include "tools/datcheck/fixture.h"

#define DELIVERY NUDAPL_COMPLETION_DELIVERY_FLAG

static DAT_RETURN post_delivered_write(size_t n, DAT_RMR_TRIPLET target)
{
	DAT_LMR_TRIPLET segment = local_slot(client, n, target.segment_length);

	fill_slot(client, n, target.segment_length);
	return dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(n), &target, DELIVERY);
}

CASE_IF(write_with_the_delivery_flag_has_landed_when_it_completes, HAS_DELIVERY)
{
	connect_pair();
	for (size_t round = 0; round < 200; round++) {
		const size_t n = round % SLOTS;

		blank(slot(server, n), SLOT);
		OK(post_delivered_write(n, remote_slot(server, n, round)));
		expect_done(client, n, DAT_DTO_RDMA_WRITE, round);
		CHECK(slot_holds(server, n, round));
	}
}

/* There are more of them than the endpoint can have reads outstanding. */
CASE_IF(requests_with_the_delivery_flag_keep_their_place_among_others, HAS_DELIVERY | HAS_READ)
{
	static const DAT_DTOS turns[] = { DAT_DTO_RDMA_WRITE, DAT_DTO_SEND, DAT_DTO_RDMA_READ,
					  DAT_DTO_RDMA_WRITE, DAT_DTO_SEND };
	const size_t count = (size_t)adapter->depth;

	connect_pair();
	for (size_t n = 0; n < count; n++) {
		const DAT_DTOS operation = turns[n % COUNT(turns)];

		if (operation == DAT_DTO_SEND) {
			OK(post_recv(server, n));
			OK(post_send(client, n, SMALL, n % 2 ? DELIVERY : 0));
		} else if (operation == DAT_DTO_RDMA_READ) {
			fill_slot(server, n, SMALL);
			OK(post_read(client, n, remote_slot(server, n, SMALL)));
		} else {
			OK(post_delivered_write(n, remote_slot(server, n, SMALL)));
		}
	}
	for (size_t n = 0; n < count; n++) {
		expect_done(client, n, turns[n % COUNT(turns)], SMALL);
		if (turns[n % COUNT(turns)] == DAT_DTO_SEND)
			expect_received(server, n, SMALL);
		CHECK(slot_holds(client, n, SMALL) && slot_holds(server, n, SMALL));
	}
}

CASE_IF(large_write_with_the_delivery_flag_has_landed_when_it_completes, HAS_DELIVERY)
{
	const size_t size = MIN(3000000, adapter->max_rdma);

	connect_pair();

	const struct region from = new_region(client, size, DAT_MEM_PRIV_ALL_FLAG);
	const struct region to = new_region(server, size, DAT_MEM_PRIV_ALL_FLAG);
	const DAT_RMR_TRIPLET target = remote_part(&to, 0, size);
	DAT_LMR_TRIPLET segment = local_part(&from, 0, size);

	fill(from.bytes, size, 0);
	OK(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(0), &target, DELIVERY));
	expect_done(client, 0, DAT_DTO_RDMA_WRITE, size);
	CHECK(holds(to.bytes + size - SMALL, SMALL, size - SMALL) && holds(to.bytes, size, 0));
}

CASE_IF(refused_write_with_the_delivery_flag_does_not_succeed, HAS_DELIVERY)
{
	connect_pair();

	const struct region closed =
		register_bytes(server, slot(server, 0), SLOT, DAT_MEM_PRIV_READ_FLAG);

	OK(post_delivered_write(0, remote_part(&closed, 0, SMALL)));
	CHECK(expect_event(client->request_evd, DAT_DTO_COMPLETION_EVENT)
		      .event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS);
	CHECK(is_blank(slot(server, 0), SLOT));
}

/* An adapter that has the one call knows of the flags too. */
CASE_IF(delivery_flag_is_refused_only_where_it_is_disclaimed, HAS_DEQUEUE_MANY)
{
	connect_pair();
	if (has(HAS_DELIVERY))
		OK(post_delivered_write(0, remote_slot(server, 0, SMALL)));
	else
		FAILS(post_delivered_write(0, remote_slot(server, 0, SMALL)),
		      DAT_MODEL_NOT_SUPPORTED);
}

CASE_IF(request_that_announces_more_goes_although_none_follows, HAS_DEQUEUE_MANY)
{
	connect_pair();
	for (size_t count = 1; count <= 3; count++) {
		DAT_EVENT event;

		post_recvs(server, count);
		for (int poll = 0; poll < 1000; poll++)
			GIVES(dat_evd_dequeue(client->request_evd, &event), DAT_QUEUE_EMPTY);
		for (size_t n = 0; n < count; n++)
			OK(post_send(client, n, SMALL, NUDAPL_COMPLETION_MORE_FLAG));
		expect_recvs(server, count);
		expect_sends(client, count);
	}
}

CASE_IF(dequeue_many_takes_the_oldest_events_that_fit, HAS_DEQUEUE_MANY)
{
	DAT_EVENT events[4];
	DAT_COUNT count;

	open_adapter(server);

	DAT_EVD_HANDLE evd = new_evd(server, 8, DAT_EVD_SOFTWARE_FLAG);
	for (uintptr_t value = 0; value < 5; value++)
		OK(post_software(evd, value));
	FAILS(nudapl_evd_dequeue_many(evd, events, 0, &count), DAT_INVALID_PARAMETER);
	FAILS(nudapl_evd_dequeue_many(evd, NULL, 3, &count), DAT_INVALID_PARAMETER);
	FAILS(nudapl_evd_dequeue_many(evd, events, 3, NULL), DAT_INVALID_PARAMETER);
	FAILS(nudapl_evd_dequeue_many(server->ia, events, 3, &count), DAT_INVALID_HANDLE);
	for (uintptr_t first = 0; first < 5; first += 3) {
		events[3].evd_handle = DAT_HANDLE_NULL;
		OK(nudapl_evd_dequeue_many(evd, events, 3, &count));
		EQUAL(count, first ? 2 : 3);
		CHECK(events[3].evd_handle == DAT_HANDLE_NULL);
		for (DAT_COUNT i = 0; i < count; i++) {
			CHECK(events[i].evd_handle == evd);
			EQUAL((uintptr_t)events[i].event_data.software_event_data.pointer,
			      first + (uintptr_t)i);
		}
	}
	GIVES(nudapl_evd_dequeue_many(evd, events, 3, &count), DAT_QUEUE_EMPTY);
	EQUAL(count, 0);
}

CASE_IF(dequeue_many_finds_completions_and_quiets_the_cno, HAS_DEQUEUE_MANY)
{
	const size_t total = (size_t)adapter->depth;
	DAT_EVENT events[7];
	DAT_EVD_HANDLE triggered;
	DAT_COUNT count;

	connect_pair();

	DAT_CNO_HANDLE cno = new_cno(server);
	OK(dat_evd_modify_cno(server->recv_evd, cno));
	post_recvs(server, total);
	post_sends(client, total);
	for (size_t n = 0; n < total;) {
		EVENTUALLY(nudapl_evd_dequeue_many(server->recv_evd, events, COUNT(events),
						   &count) == DAT_SUCCESS);
		for (DAT_COUNT i = 0; i < count; i++, n++) {
			EQUAL(check_completion(events[i], n, DAT_DTO_SUCCESS).transfered_length,
			      SMALL);
			CHECK(slot_holds(server, n, SMALL));
		}
	}
	GIVES(dat_cno_trigger(cno, &triggered), DAT_QUEUE_EMPTY);
}
