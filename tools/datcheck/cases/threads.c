/* Several threads on one open adapter. */
#define GROUP "threads"
#include "tools/datcheck/fixture.h"

#define THREADS 3

/* Runs `function` in each thread, with a pointer to the thread's index. */
static void in_parallel(void *(*function)(void *))
{
	pthread_t threads[THREADS];
	size_t indexes[THREADS];

	for (size_t i = 0; i < THREADS; i++) {
		indexes[i] = i;
		threads[i] = start_thread(function, &indexes[i]);
	}
	for (size_t i = 0; i < THREADS; i++)
		join_thread(threads[i]);
}

/* EVDs, memory and an endpoint that share only the adapter and the PZ with other threads. */
static struct side own_objects(const struct side *shared)
{
	struct side side = with_memory(shared, DAT_MEM_PRIV_ALL_FLAG);

	side.cr_evd = new_evd(shared, 8, DAT_EVD_CR_FLAG);
	side.conn_evd = new_evd(shared, 8, DAT_EVD_CONNECTION_FLAG);
	side.recv_evd = side.request_evd = new_evd(shared, 8, DAT_EVD_DTO_FLAG);
	return sibling(&side);
}

static void *connect_and_talk(void *unused)
{
	struct side active = own_objects(client), passive = own_objects(server);

	listen_on(&passive);
	for (int round = 0; round < 5; round++) {
		rejoin(&active, &passive);
		for (size_t n = 0; n < 20; n++) {
			const struct side fresh = with_memory(&passive, DAT_MEM_PRIV_ALL_FLAG);

			exchange(&active, &passive, n);
			write_lands(&active, &fresh, n, remote_slot(&fresh, n, SLOT));
			OK(dat_lmr_free(fresh.memory.lmr));
		}
		part(&passive, &active);
	}
	return unused;
}

CASE(connect_register_and_transfer_at_once)
{
	open_pair();
	in_parallel(connect_and_talk);
}

#define POSTS 200

static atomic_size_t reaped[THREADS];

/* Each thread posts with its index as the cookie, and reaps anybody's completions. */
static void *post_and_reap(void *index)
{
	const size_t self = *(const size_t *)index;
	const DAT_RMR_TRIPLET target = remote_slot(server, self, SMALL);
	DAT_LMR_TRIPLET segment = local_slot(client, self, SMALL);
	DAT_EVENT event;

	fill_slot(client, self, SMALL);
	for (size_t i = 0; i < POSTS; i++) {
		OK(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(self), &target, 0));
		EVENTUALLY(dat_evd_dequeue(client->request_evd, &event) == DAT_SUCCESS);

		const size_t owner = event.event_data.dto_completion_event_data.user_cookie.as_64 -
				     cookie(0).as_64;

		CHECK(owner < THREADS);
		check_completion(event, owner, DAT_DTO_SUCCESS);
		reaped[owner]++;
	}
	return NULL;
}

CASE(share_an_endpoint_and_its_evd)
{
	connect_pair();
	in_parallel(post_and_reap);
	exchange(client, server, THREADS);
	for (size_t i = 0; i < THREADS; i++) {
		EQUAL(reaped[i], POSTS);
		CHECK(slot_holds(server, i, SMALL));
	}
}

static void *answer(void *unused)
{
	for (size_t n = 0; n < POSTS; n++) {
		expect_received(server, 2 * n, SMALL);
		OK(post_recv(server, 2 * n + 2));
		OK(post_send(server, 2 * n + 1, SMALL, 0));
		expect_done(server, 2 * n + 1, DAT_DTO_SEND, SMALL);
	}
	return unused;
}

CASE(no_wake_up_is_lost_at_any_pace)
{
	connect_pair();
	post_recvs(server, 1);

	/* Whichever thread does the waiting for the adapter, the others must be woken too. */
	struct waiter *bystander = wait_on_evd(server->conn_evd, 1);
	const pthread_t thread = start_thread(answer, NULL);

	for (size_t n = 0; n < POSTS; n++) {
		const uint64_t start = now();

		/* Meets the other thread at each stage of going to sleep. */
		EVENTUALLY(now() - start >= n * n / 64);
		OK(post_recv(client, 2 * n + 1));
		OK(post_send(client, 2 * n, SMALL, 0));
		expect_received(client, 2 * n + 1, SMALL);
		expect_done(client, 2 * n, DAT_DTO_SEND, SMALL);
	}
	join_thread(thread);
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_ABRUPT_FLAG));
	OK(wait_result(bystander));
}

static pthread_barrier_t together;

static void *free_endpoint(void *side)
{
	pthread_barrier_wait(&together);
	OK(dat_ep_free(((const struct side *)side)->ep));
	return NULL;
}

/* An event that came before the free may still be queued. */
static void drop_disconnect(const struct side *side)
{
	DAT_EVENT event;

	if (dat_evd_dequeue(side->conn_evd, &event) == DAT_SUCCESS)
		EQUAL(event.event_number, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(free_both_ends_of_a_connection_at_once)
{
	open_pair();
	EQUAL(pthread_barrier_init(&together, NULL, 2), 0);
	for (int round = 0; round < 50; round++) {
		struct side active = sibling(client), passive = sibling(server);

		check_context("round %d", round);
		join(&active, &passive);

		const pthread_t thread = start_thread(free_endpoint, &passive);

		free_endpoint(&active);
		join_thread(thread);
		drop_disconnect(client);
		drop_disconnect(server);
	}
}

static void *open_and_close(void *unused)
{
	struct side side;

	for (int round = 0; round < 5; round++) {
		open_side(&side);
		CHECK(query_ep(&side).ia_handle == side.ia);
		close_side(&side, DAT_CLOSE_ABRUPT_FLAG);
	}
	return unused;
}

CASE(open_and_close_at_once)
{
	in_parallel(open_and_close);
}

static void *post_while_cancelled(void *unused)
{
	EQUAL(pthread_cancel(pthread_self()), 0);
	OK(post_recv(client, 2));
	OK(post_write(client, 0, remote_slot(server, 0, SMALL)));
	OK(post_send(client, 1, SMALL, DAT_COMPLETION_SUPPRESS_FLAG));
	pthread_testcancel();
	return unused;
}

CASE_IF(post_is_no_cancellation_point, HAS_SUPPRESS)
{
	void *result;

	connect_pair();
	OK(post_recv(server, 1));
	EQUAL(pthread_join(start_thread(post_while_cancelled, NULL), &result), 0);
	CHECK(result == PTHREAD_CANCELED);
	expect_received(server, 1, SMALL);
	expect_done(client, 0, DAT_DTO_RDMA_WRITE, SMALL);
}
