/* Numbered transfers between the slots of two sides, and what their completions must say. */
#define FIXTURE_SOURCE
#include "tools/datcheck/fixture.h"

/* The transfer that the fixture uses for itself. */
#define LAST (SLOTS - 1)

DAT_DTO_COOKIE cookie(size_t n)
{
	/* All 64 bits have to come back. */
	return (DAT_DTO_COOKIE){ .as_64 = UINT64_C(0xC00C1E0000000000) + n };
}

static size_t slot_offset(size_t n)
{
	return n % SLOTS * SLOT;
}

uint8_t *slot(const struct side *side, size_t n)
{
	return side->memory.bytes + slot_offset(n);
}

void fill_slot(const struct side *side, size_t n, size_t length)
{
	blank(slot(side, n), SLOT);
	fill(slot(side, n), length, n * SLOT);
}

bool slot_holds(const struct side *side, size_t n, size_t length)
{
	return holds(slot(side, n), length, n * SLOT) &&
	       is_blank(slot(side, n) + length, SLOT - length);
}

DAT_LMR_TRIPLET local_slot(const struct side *side, size_t n, size_t length)
{
	return local_part(&side->memory, slot_offset(n), length);
}

DAT_RMR_TRIPLET remote_slot(const struct side *side, size_t n, size_t length)
{
	return remote_part(&side->memory, slot_offset(n), length);
}

DAT_RETURN post_recv(const struct side *side, size_t n)
{
	DAT_LMR_TRIPLET segment = local_slot(side, n, SLOT);

	blank(slot(side, n), SLOT);
	return dat_ep_post_recv(side->ep, 1, &segment, cookie(n), DAT_COMPLETION_DEFAULT_FLAG);
}

DAT_RETURN post_send(const struct side *side, size_t n, size_t length, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET segment = local_slot(side, n, length);

	fill_slot(side, n, length);
	return dat_ep_post_send(side->ep, 1, &segment, cookie(n), flags);
}

DAT_RETURN post_write(const struct side *side, size_t n, DAT_RMR_TRIPLET target)
{
	DAT_LMR_TRIPLET segment = local_slot(side, n, target.segment_length);

	fill_slot(side, n, target.segment_length);
	return dat_ep_post_rdma_write(side->ep, 1, &segment, cookie(n), &target, 0);
}

DAT_RETURN post_read(const struct side *side, size_t n, DAT_RMR_TRIPLET source)
{
	DAT_LMR_TRIPLET segment = local_slot(side, n, source.segment_length);

	blank(slot(side, n), SLOT);
	return dat_ep_post_rdma_read(side->ep, 1, &segment, cookie(n), &source, 0);
}

void post_recvs(const struct side *side, size_t count)
{
	for (size_t n = 0; n < count; n++)
		OK(post_recv(side, n));
}

void post_sends(const struct side *side, size_t count)
{
	for (size_t n = 0; n < count; n++)
		OK(post_send(side, n, SMALL, 0));
}

void expect_sends(const struct side *side, size_t count)
{
	for (size_t n = 0; n < count; n++)
		expect_done(side, n, DAT_DTO_SEND, SMALL);
}

void expect_recvs(const struct side *side, size_t count)
{
	for (size_t n = 0; n < count; n++)
		expect_received(side, n, SMALL);
}

void expect_flushed(DAT_EVD_HANDLE evd, size_t count)
{
	for (size_t n = 0; n < count; n++)
		expect_completion(evd, n, DAT_DTO_ERR_FLUSHED);
	expect_empty(evd);
}

DAT_DTO_COMPLETION_EVENT_DATA check_completion(DAT_EVENT event, size_t n,
					       DAT_DTO_COMPLETION_STATUS status)
{
	const DAT_DTO_COMPLETION_EVENT_DATA done = event.event_data.dto_completion_event_data;

	if (event.event_number != (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT)
		EQUAL(event.event_number, DAT_DTO_COMPLETION_EVENT);
	EQUAL(done.user_cookie.as_64 - cookie(0).as_64, n);
	if (done.status != status)
		check_failed(SITE("transfer"), "%zu ended with %s, not %s", n,
			     tool_dto_status(done.status).text, tool_dto_status(status).text);
	return done;
}

DAT_DTO_COMPLETION_EVENT_DATA expect_completion(DAT_EVD_HANDLE evd, size_t n,
						DAT_DTO_COMPLETION_STATUS status)
{
	return check_completion(next_event(evd), n, status);
}

void expect_done(const struct side *side, size_t n, DAT_DTOS operation, size_t length)
{
	DAT_EVD_HANDLE evd = operation == DAT_DTO_RECEIVE ? side->recv_evd : side->request_evd;
	const DAT_DTO_COMPLETION_EVENT_DATA done =
		check_completion(expect_event(evd, DAT_DTO_COMPLETION_EVENT), n, DAT_DTO_SUCCESS);

	CHECK(done.ep_handle == side->ep);
	EQUAL(done.transfered_length, length);
	/* Left to one case, so that a provider which forgets it does not fail them all. */
	if (adapter->has_nudapl_attributes)
		EQUAL(done.operation, operation);
}

void expect_received(const struct side *side, size_t n, size_t length)
{
	expect_done(side, n, DAT_DTO_RECEIVE, length);
	CHECK(slot_holds(side, n, length));
}

void exchange(const struct side *from, const struct side *to, size_t n)
{
	OK(post_recv(to, n));
	OK(post_send(from, n, SMALL, 0));
	expect_received(to, n, SMALL);
	expect_done(from, n, DAT_DTO_SEND, SMALL);
}

void write_lands(const struct side *from, const struct side *to, size_t n, DAT_RMR_TRIPLET target)
{
	blank(slot(to, n), SLOT);
	OK(post_write(from, n, target));
	expect_done(from, n, DAT_DTO_RDMA_WRITE, target.segment_length);
	EVENTUALLY(slot_holds(to, n, target.segment_length));
}

void expect_break(const struct side *side)
{
	if (has(HAS_FAILURE_NOTICE))
		expect_connection(side, DAT_CONNECTION_EVENT_BROKEN);
	else
		expect_loss(side);
}

void expect_refusal(const struct side *from, const struct side *to, size_t n,
		    DAT_DTO_COMPLETION_STATUS status)
{
	const DAT_EVENT event = next_event(from->request_evd);

	if (!has(HAS_REMOTE_ERRORS))
		status = event.event_data.dto_completion_event_data.status;
	check_completion(event, n, status);
	expect_break(from);
	expect_break(to);
}

void write_is_refused(const struct side *from, const struct side *to, DAT_RMR_TRIPLET target)
{
	blank(to->memory.bytes, to->memory.size);
	OK(post_write(from, LAST, target));
	expect_refusal(from, to, LAST, DAT_DTO_ERR_REMOTE_ACCESS);
	CHECK(is_blank(to->memory.bytes, to->memory.size));
}

void read_is_refused(const struct side *from, const struct side *to, DAT_RMR_TRIPLET source)
{
	fill(to->memory.bytes, to->memory.size, 0);
	OK(post_read(from, LAST, source));
	expect_refusal(from, to, LAST, DAT_DTO_ERR_REMOTE_ACCESS);
	CHECK(is_blank(slot(from, LAST), SLOT));
}
