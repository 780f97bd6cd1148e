/* The provider's own endpoints, with nothing above them. */
#define GROUP "msg"
#include <poll.h>
#include <string.h>

#include "test/ofi/ends.h"

static void post_receive(const struct end *end, struct fid_ep *to, size_t n)
{
	uint8_t *bytes = end->bytes + n * SLOT;

	FINE(fi_recv(to, bytes, SLOT, end->desc, 0, bytes));
}

static struct fi_cq_tagged_entry expect_message(size_t n, size_t size)
{
	uint8_t *bytes = callee->bytes + n * SLOT;
	const struct fi_cq_tagged_entry entry = expect_entry(callee, bytes);

	EQUAL(entry.len, size);
	EQUAL(entry.flags & ~FI_REMOTE_CQ_DATA, FI_MSG | FI_RECV);
	CHECK(holds(bytes, size, n) && is_blank(bytes + size, SLOT - size));
	return entry;
}

static uint8_t *filled(size_t n, size_t size)
{
	fill(caller->bytes + n * SLOT, size, n);
	return caller->bytes + n * SLOT;
}

static size_t data_limit(void)
{
	size_t limit;
	size_t size = sizeof(limit);

	FINE(fi_getopt(&callee->pep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &limit, &size));
	CHECK(limit >= 24);
	return limit;
}

CASE(connect_and_accept_carry_data_and_clean_addresses)
{
	struct sockaddr_in6 name = { 0 };
	size_t size = sizeof(name);

	open_ends(0);
	open_ep(caller, caller->info, 0, NULL);

	const size_t limit = data_limit();
	EQUAL(fi_connect(caller->ep, callee->info->src_addr, caller->bytes, limit + 1), -FI_EINVAL);
	call(filled(1, limit), limit);

	const struct connection_event request = expect_eq_event(callee, FI_CONNREQ);
	CHECK(request.fid == &callee->pep->fid && holds(request.data, limit, 1));
	FINE(fi_getname(&caller->ep->fid, &name, &size));
	EQUAL(request.info->dest_addrlen, size);
	memcpy(&name.sin6_port, &((struct sockaddr_in6 *)request.info->dest_addr)->sin6_port, 2);
	FINE(memcmp(&name, request.info->dest_addr, size));
	open_ep(callee, request.info, 0, NULL);
	fi_freeinfo(request.info);
	FINE(fi_accept(callee->ep, filled(2, limit), limit));

	const struct connection_event accepted = expect_eq_event(caller, FI_CONNECTED);
	CHECK(holds(accepted.data, limit, 2));
	EQUAL(expect_eq_event(callee, FI_CONNECTED).size, 0);
	FINE(fi_shutdown(caller->ep, 0));
	expect_eq_event(callee, FI_SHUTDOWN);
	expect_eq_event(caller, FI_SHUTDOWN);
	close_end(caller);
	close_end(callee);
}

static struct fi_eq_err_entry expect_eq_error(const struct end *end)
{
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_cm_entry entry;
	uint32_t event;

	EQUAL(fi_eq_sread(end->eq, &event, &entry, sizeof(entry), WAIT_LIMIT / MILLISECOND, 0),
	      -FI_EAVAIL);
	EQUAL(fi_eq_readerr(end->eq, &error, 0), sizeof(error));
	CHECK(error.fid == &end->ep->fid && error.context == end);
	return error;
}

CASE(reject_is_a_refusal_with_its_data)
{
	open_ends(0);
	open_ep(caller, caller->info, 0, NULL);
	call(NULL, 0);

	struct fi_info *request = expect_eq_event(callee, FI_CONNREQ).info;
	FINE(fi_reject(callee->pep, request->handle, filled(3, 9), 9));
	EQUAL(fi_reject(callee->pep, request->handle, NULL, 0), -FI_EINVAL);
	fi_freeinfo(request);

	const struct fi_eq_err_entry error = expect_eq_error(caller);
	EQUAL(error.err, FI_ECONNREFUSED);
	CHECK(error.err_data_size >= 9 && holds(error.err_data, 9, 3));
	close_end(caller);
	close_end(callee);
}

CASE(closed_endpoint_has_no_more_events_and_refuses_its_request)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;

	open_ends(0);
	open_ep(caller, caller->info, 0, NULL);
	call(NULL, 0);

	struct fi_info *request = expect_eq_event(callee, FI_CONNREQ).info;
	open_ep(callee, request, 0, NULL);
	fi_freeinfo(request);
	FINE(fi_close(&callee->ep->fid));
	callee->ep = NULL;
	EQUAL(fi_eq_sread(caller->eq, &event, &entry, sizeof(entry), WAIT_LIMIT / MILLISECOND, 0),
	      -FI_EAVAIL);
	FINE(fi_close(&caller->ep->fid));
	caller->ep = NULL;
	EQUAL(fi_eq_read(caller->eq, &event, &entry, sizeof(entry), 0), -FI_EAGAIN);
	close_end(caller);
	close_end(callee);
}

CASE(sends_of_every_kind_carry_their_bytes_and_data)
{
	connect_ends(0);

	const size_t inject_size = caller->info->tx_attr->inject_size;
	uint8_t *parts = filled(4, 300);
	const struct iovec iov[] = { { parts, 1 }, { parts + 1, 0 }, { parts + 1, 299 } };
	void *desc[] = { caller->desc, caller->desc, caller->desc };
	for (size_t n = 0; n < 5; n++)
		post_receive(callee, callee->ep, n);
	FINE(fi_send(caller->ep, NULL, 0, NULL, 0, caller));
	FINE(fi_senddata(caller->ep, filled(1, SLOT), SLOT, caller->desc, 0, 0, callee));
	FINE(fi_inject(caller->ep, filled(2, inject_size), inject_size, 0));
	FINE(fi_injectdata(caller->ep, filled(3, 1), 1, 0xfedcba98, 0));
	blank(caller->bytes + 2 * SLOT, 2 * SLOT);
	FINE(fi_sendv(caller->ep, iov, desc, COUNT(iov), 0, parts));
	CHECK(!(expect_message(0, 0).flags & FI_REMOTE_CQ_DATA));
	CHECK(expect_message(1, SLOT).flags & FI_REMOTE_CQ_DATA);
	expect_message(2, inject_size);
	EQUAL(expect_message(3, 1).data, 0xfedcba98);
	expect_message(4, 300);
	EQUAL(expect_entry(caller, caller).flags, FI_MSG | FI_SEND);
	expect_entry(caller, callee);
	expect_entry(caller, parts);
	expect_no_entry(caller);
	close_end(caller);
	close_end(callee);
}

static void send_with(size_t n, uint64_t flags)
{
	const struct fi_msg message = { .msg_iov = &(struct iovec){ filled(n, SMALL), SMALL },
					.desc = &caller->desc,
					.iov_count = 1,
					.context = cookie(n).as_ptr };

	post_receive(callee, callee->ep, n);
	FINE(fi_sendmsg(caller->ep, &message, flags));
}

CASE(completions_are_left_out_only_on_a_selective_binding)
{
	connect_ends(0);
	send_with(1, 0);
	expect_entry(caller, cookie(1).as_ptr);
	close_end(caller);
	close_end(callee);

	open_ends(0);
	open_ep(caller, caller->info, FI_SELECTIVE_COMPLETION, NULL);
	join_ends(NULL);
	send_with(1, FI_MORE);
	send_with(2, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	expect_entry(caller, cookie(2).as_ptr);
	expect_message(1, SMALL);
	close_end(caller);
	close_end(callee);
}

/* The sender never reads its CQ. */
CASE(full_queue_says_to_try_again_and_clears_by_itself)
{
	connect_ends(0);

	const size_t depth = caller->info->tx_attr->size;
	const size_t count = caller->info->rx_attr->size;
	CHECK(count > 0);
	for (size_t n = 0; n < count; n++)
		post_receive(callee, callee->ep, n);
	EQUAL(fi_recv(callee->ep, callee->bytes, 1, callee->desc, 0, NULL), -FI_EAGAIN);
	for (size_t sent = 0; sent < 3 * depth; sent++) {
		const size_t n = sent % count;
		ssize_t result;

		EVENTUALLY((result = fi_inject(caller->ep, filled(n, 8), 8, 0)) != -FI_EAGAIN);
		FINE(result);
		expect_message(n, 8);
		post_receive(callee, callee->ep, n);
	}
	close_end(caller);
	close_end(callee);
}

CASE(rma_moves_bytes_and_a_write_with_data_takes_a_receive)
{
	connect_ends(0);

	const uint64_t address = (uintptr_t)callee->bytes;
	const uint64_t key = fi_mr_key(callee->mr);
	post_receive(callee, callee->ep, 9);
	FINE(fi_writedata(caller->ep, filled(0, SLOT), SLOT, caller->desc, 77, 0, address, key,
			  caller));
	EQUAL(expect_entry(caller, caller).flags, FI_RMA | FI_WRITE);

	const struct fi_cq_tagged_entry entry = expect_entry(callee, callee->bytes + 9 * SLOT);
	EQUAL(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	EQUAL(entry.data, 77);
	FINE(fi_read(caller->ep, caller->bytes + SLOT, SLOT, caller->desc, 0, address, key,
		     callee));
	EQUAL(expect_entry(caller, callee).flags, FI_RMA | FI_READ);
	CHECK(holds(caller->bytes + SLOT, SLOT, 0));
	close_end(caller);
	close_end(callee);
}

CASE(failure_waits_in_the_cq_with_its_context_and_the_break_is_logged)
{
	connect_ends(0);
	capture_log();
	EQUAL(fi_send(caller->ep, caller->bytes, 1, NULL, 0, NULL), -FI_EACCES);
	FINE(fi_read(caller->ep, caller->bytes, SLOT, caller->desc, 0,
		     (uintptr_t)callee->bytes + END_MEMORY, fi_mr_key(callee->mr), callee));

	const struct fi_cq_err_entry error = expect_error_entry(caller);
	CHECK(error.op_context == callee);
	EQUAL(error.err, FI_EACCES);
	CHECK(strstr(fi_cq_strerror(caller->cq, error.prov_errno, NULL, NULL, 0), "REMOTE_ACCESS"));
	expect_eq_event(caller, FI_SHUTDOWN);
	CHECK(logged("broke"));
	close_end(caller);
	close_end(callee);
}

CASE(shared_context_serves_one_endpoint_after_another)
{
	struct fid_ep *srx;

	open_ends(0);
	FINE(fi_srx_context(callee->domain, callee->info->rx_attr, &srx, NULL));
	for (size_t n = 0; n < 3; n++)
		post_receive(callee, srx, n);
	for (size_t n = 0; n < 2; n++) {
		open_ep(caller, caller->info, 0, NULL);
		join_ends(srx);
		FINE(fi_inject(caller->ep, filled(n, SMALL), SMALL, 0));
		expect_message(n, SMALL);
		EQUAL(fi_close(&srx->fid), -FI_EBUSY);
		FINE(fi_close(&caller->ep->fid));
		FINE(fi_close(&callee->ep->fid));
	}
	caller->ep = callee->ep = NULL;
	FINE(fi_close(&srx->fid));
	close_end(caller);
	close_end(callee);
}

CASE(closing_discards_receives_in_silence)
{
	connect_ends(0);
	post_receive(callee, callee->ep, 0);
	FINE(fi_close(&callee->ep->fid));
	callee->ep = NULL;
	expect_no_entry(callee);
	close_end(caller);
	close_end(callee);
}

CASE(rxm_gets_its_buffers_back_and_may_post_to_what_it_has_closed)
{
	connect_ends(AS_RXM);

	struct fid_ep *closed = callee->ep;
	post_receive(callee, closed, 0);
	FINE(fi_close(&closed->fid));
	callee->ep = NULL;

	const struct fi_cq_err_entry error = expect_error_entry(callee);
	CHECK(error.op_context == callee->bytes);
	EQUAL(error.err, FI_ECANCELED);
	EQUAL(fi_recv(closed, callee->bytes, 1, callee->desc, 0, NULL), -FI_EOPBADSTATE);
	EQUAL(fi_send(closed, callee->bytes, 1, callee->desc, 0, NULL), -FI_EOPBADSTATE);
	close_end(caller);
	close_end(callee);
}

CASE(rxm_hears_of_the_end_only_after_the_last_message)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;

	connect_ends(AS_RXM);
	post_receive(callee, callee->ep, 0);
	FINE(fi_send(caller->ep, filled(0, SMALL), SMALL, caller->desc, 0, caller));
	close_end(caller);
	EQUAL(fi_eq_sread(callee->eq, &event, &entry, sizeof(entry), 100, 0), -FI_EAGAIN);
	expect_message(0, SMALL);
	EVENTUALLY(fi_cq_read(callee->cq, NULL, 0) == -FI_EAGAIN &&
		   fi_eq_read(callee->eq, &event, &entry, sizeof(entry), 0) > 0);
	EQUAL(event, FI_SHUTDOWN);
	close_end(callee);
}

CASE(endpoints_that_never_connect_leave_no_memory_behind)
{
	open_ends(0);
	for (int round = 0; round < 10; round++) {
		const int before = registrations;

		open_ep(caller, caller->info, 0, NULL);
		for (size_t n = 0; n < 100; n++)
			post_receive(caller, caller->ep, n);
		FINE(fi_close(&caller->ep->fid));
		CHECK(round == 0 || registrations == before);
	}
	caller->ep = NULL;
	close_end(caller);
	close_end(callee);
}

static bool is_readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, milliseconds) == 1;
}

CASE(descriptor_is_quiet_only_while_it_would_wake_a_sleeper)
{
	struct fi_cq_tagged_entry entry;
	int fd;

	connect_ends(0);

	struct fid *cq = &callee->cq->fid;
	FINE(fi_control(cq, FI_GETWAIT, &fd));
	for (size_t n = 0; n < 2; n++) {
		CHECK(is_readable(fd, 0));
		FINE(fi_trywait(callee->fabric, &cq, 1));
		CHECK(!is_readable(fd, 0));
		send_with(n, 0);
		CHECK(is_readable(fd, WAIT_LIMIT / MILLISECOND));
		EQUAL(fi_trywait(callee->fabric, &cq, 1), -FI_EAGAIN);
		CHECK(is_readable(fd, 0));
		expect_message(n, SMALL);
		CHECK(!is_readable(fd, 0));
		for (int i = 0; i < 5000; i++)
			EQUAL(fi_cq_read(callee->cq, &entry, 1), -FI_EAGAIN);
	}
	close_end(caller);
	close_end(callee);
}

#define THREADS 3
#define EACH 300

static void *send_many(void *unused)
{
	for (int i = 0; i < EACH; i++)
		EVENTUALLY(fi_inject(caller->ep, &i, sizeof(i), 0) == 0);
	return unused;
}

static atomic_int sum, received;

static void *receive_many(void *unused)
{
	struct fi_cq_tagged_entry entry;

	while (received < THREADS * EACH) {
		if (fi_cq_sread(callee->cq, &entry, 1, NULL, -1) != 1)
			continue;
		sum += *(int *)entry.op_context;
		FINE(fi_recv(callee->ep, entry.op_context, SLOT, callee->desc, 0,
			     entry.op_context));
		received++;
	}
	FINE(fi_cq_signal(callee->cq));
	return unused;
}

CASE(threads_share_an_endpoint_and_a_signal_wakes_a_sleeper)
{
	pthread_t threads[2 * THREADS];

	connect_ends(0);
	for (size_t n = 0; n < 32; n++)
		post_receive(callee, callee->ep, n);
	for (size_t i = 0; i < COUNT(threads); i++)
		threads[i] = start_thread(i % 2 ? send_many : receive_many, NULL);
	for (size_t i = 0; i < COUNT(threads); i++)
		join_thread(threads[i]);
	EQUAL(sum, THREADS * EACH * (EACH - 1) / 2);
	close_end(caller);
	close_end(callee);
}
