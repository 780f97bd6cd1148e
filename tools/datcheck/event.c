/* Time, expecting events, and threads that block on behalf of a case. */
#define FIXTURE_SOURCE
#include <sched.h>
#include <sys/param.h>
#include <time.h>

#include "tools/datcheck/fixture.h"

uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec / 1000;
}

void nap(DAT_TIMEOUT time)
{
	const struct timespec span = { time / SECOND, (long)(time % SECOND) * 1000 };

	nanosleep(&span, NULL);
}

void keep_waiting(struct site site, uint64_t since)
{
	if (now() - since > WAIT_LIMIT)
		check_failed(site, "is still false after %u s", WAIT_LIMIT / SECOND);
	sched_yield();
}

static struct tool_text describe(const DAT_EVENT *event)
{
	struct tool_text text = tool_event(event->event_number);

	if (event->event_number == DAT_DTO_COMPLETION_EVENT)
		snprintf(text.text, sizeof(text.text), "a completion with %.64s",
			 tool_dto_status(event->event_data.dto_completion_event_data.status).text);
	return text;
}

DAT_RETURN post_software(DAT_EVD_HANDLE evd, uintptr_t value)
{
	const DAT_EVENT event = {
		.event_number = DAT_SOFTWARE_EVENT,
		.event_data.software_event_data.pointer = (DAT_PVOID)value,
	};

	return dat_evd_post_se(evd, &event);
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd)
{
	/* Any event may be the news of a peer's death. */
	const uint64_t longest =
		MIN(WAIT_LIMIT + adapter->dead_peer_time, DAT_TIMEOUT_INFINITE - 1);
	const uint64_t start = now();
	DAT_EVENT event;
	DAT_COUNT more;

	OK(dat_evd_wait(evd, (DAT_TIMEOUT)longest, 1, &event, &more));
	/* A wait that missed its wake-up still finds the event when it times out. */
	CHECK(now() - start < longest);
	CHECK(event.evd_handle == evd);
	return event;
}

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	const DAT_EVENT event = next_event(evd);

	if (event.event_number != number)
		check_failed(SITE("the next event"), "is %s, not %s", describe(&event).text,
			     tool_event(number).text);
	return event;
}

void expect_software(DAT_EVD_HANDLE evd, uintptr_t value)
{
	const DAT_EVENT event = expect_event(evd, DAT_SOFTWARE_EVENT);

	EQUAL((uintptr_t)event.event_data.software_event_data.pointer, value);
}

DAT_CONNECTION_EVENT_DATA expect_connection(const struct side *side, DAT_EVENT_NUMBER number)
{
	const DAT_EVENT event = expect_event(side->conn_evd, number);

	CHECK(event.event_data.connect_event_data.ep_handle == side->ep);
	return event.event_data.connect_event_data;
}

void expect_loss(const struct side *side)
{
	const DAT_EVENT event = next_event(side->conn_evd);

	if (event.event_number != DAT_CONNECTION_EVENT_DISCONNECTED)
		EQUAL(event.event_number, DAT_CONNECTION_EVENT_BROKEN);
	CHECK(event.event_data.connect_event_data.ep_handle == side->ep);
	EQUAL(state_of(side), DAT_EP_STATE_DISCONNECTED);
}

DAT_COUNT expect_async(const struct side *side, DAT_EVENT_NUMBER number, DAT_HANDLE object)
{
	const DAT_EVENT event = expect_event(side->async_evd, number);

	CHECK(event.event_data.asynch_error_event_data.dat_handle == object);
	return event.event_data.asynch_error_event_data.reason;
}

void expect_empty(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	const DAT_RETURN status = dat_evd_dequeue(evd, &event);

	if (status == DAT_SUCCESS)
		check_failed(SITE("the EVD"), "should be empty, but has %s", describe(&event).text);
	EQUAL(DAT_GET_TYPE(status), DAT_QUEUE_EMPTY);
}

void expect_quiet(DAT_EVD_HANDLE evd)
{
	nap(MOMENT);
	expect_empty(evd);
}

pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	EQUAL(pthread_create(&thread, NULL, function, argument), 0);
	return thread;
}

void join_thread(pthread_t thread)
{
	EQUAL(pthread_join(thread, NULL), 0);
}

static void *block(void *argument)
{
	struct waiter *waiter = argument;

	if (waiter->cno)
		waiter->status = dat_cno_wait(waiter->cno, DAT_TIMEOUT_INFINITE, &waiter->evd);
	else
		waiter->status = dat_evd_wait(waiter->evd, DAT_TIMEOUT_INFINITE, waiter->threshold,
					      &waiter->event, &waiter->more);
	waiter->returned = true;
	return NULL;
}

struct waiter *wait_on_evd(DAT_EVD_HANDLE evd, DAT_COUNT threshold)
{
	struct waiter *waiter = allocate(sizeof(*waiter));
	DAT_EVENT event;

	waiter->evd = evd;
	waiter->threshold = threshold;
	waiter->thread = start_thread(block, waiter);
	EVENTUALLY(DAT_GET_TYPE(dat_evd_dequeue(evd, &event)) == DAT_INVALID_STATE);
	return waiter;
}

struct waiter *wait_on_cno(DAT_CNO_HANDLE cno)
{
	struct waiter *waiter = allocate(sizeof(*waiter));

	waiter->cno = cno;
	waiter->thread = start_thread(block, waiter);
	/* No call tells whether a CNO has a waiter. */
	CHECK(still_waits(waiter));
	return waiter;
}

bool still_waits(struct waiter *waiter)
{
	nap(MOMENT);
	return !waiter->returned;
}

DAT_RETURN wait_result(struct waiter *waiter)
{
	EVENTUALLY(waiter->returned);
	join_thread(waiter->thread);
	return waiter->status;
}

void cancel_waiter(struct waiter *waiter)
{
	void *result;

	EQUAL(pthread_cancel(waiter->thread), 0);
	EVENTUALLY(pthread_tryjoin_np(waiter->thread, &result) == 0);
	CHECK(result == PTHREAD_CANCELED);
}
