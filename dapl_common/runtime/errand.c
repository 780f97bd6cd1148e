#include "dapl_common/runtime/errand.h"

#include <stdlib.h>

#include <dapl/kit/heap.h>

#include "dapl_common/runtime/os.h"
#include "dapl_common/runtime/runtime.h"

#define HELPERS_MAX 64
#define STUCK_AFTER DAPL_MILLISECONDS(10)
#define CLOSING_NAP DAPL_MICROSECONDS(200)

enum helper_state {
	HELPER_IDLE,
	HELPER_BUSY,
	HELPER_DISMISSED,
};

struct helper {
	struct helper *next;
	struct runtime *runtime;
	pthread_t thread;
	_Atomic uint32_t state; /* it sleeps on this, and reads `errand` after it */
	struct dapl_errand *errand;
	uint64_t peer; /* of that errand, or 0 */
};

static bool may_run(const struct errands *errands, const struct dapl_errand *errand)
{
	for (const struct helper *helper = errands->helpers; helper; helper = helper->next) {
		if (errand->peer && errand->peer == helper->peer)
			return false;
	}
	return true;
}

static struct dapl_errand *first_that_may_run(const struct errands *errands)
{
	struct dapl_errand *errand = errands->first;

	while (errand && !may_run(errands, errand))
		errand = errand->next;
	return errand;
}

static bool unqueue(struct errands *errands, const struct dapl_errand *errand)
{
	struct dapl_errand *before = NULL;
	struct dapl_errand **place = &errands->first;

	while (*place && *place != errand) {
		before = *place;
		place = &before->next;
	}
	if (!*place)
		return false;
	*place = errand->next;
	if (errands->last == errand)
		errands->last = before;
	return true;
}

static struct helper *idle_helper(const struct errands *errands)
{
	struct helper *helper = errands->helpers;

	while (helper && helper->state != HELPER_IDLE)
		helper = helper->next;
	return helper;
}

static void hand_out(struct runtime *runtime)
{
	struct errands *errands = &runtime->errands;
	struct dapl_errand *errand;
	struct helper *helper;

	while ((helper = idle_helper(errands)) && (errand = first_that_may_run(errands))) {
		unqueue(errands, errand);
		helper->errand = errand;
		helper->peer = errand->peer;
		helper->state = HELPER_BUSY;
		if (!pthread_equal(helper->thread, pthread_self()))
			futex_wake(&helper->state, 1);
	}
	if (helper || !errands->first || errands->timer.started)
		return;
	errands->progressed = false;
	dapl_timer_start(&runtime->transports->pub, &errands->timer, dapl_now() + STUCK_AFTER);
}

static void *serve(void *argument)
{
	struct helper *helper = argument;
	struct runtime *runtime = helper->runtime;

	lock_shun_ownership();
	pthread_setname_np(pthread_self(), "nudapl-errands");
	for (;;) {
		while (helper->state == HELPER_IDLE)
			futex_wait(&helper->state, HELPER_IDLE);
		if (helper->state == HELPER_DISMISSED)
			return NULL;
		helper->errand->run(helper->errand);
		runtime_relock(runtime);
		helper->errand->done(helper->errand);
		helper->peer = 0;
		helper->state = HELPER_IDLE;
		runtime->errands.progressed = true;
		hand_out(runtime);
		runtime_unlock(runtime);
	}
}

static bool add_helper(struct runtime *runtime)
{
	struct errands *errands = &runtime->errands;
	struct helper *helper = heap_zeroed(sizeof(*helper));

	if (!helper)
		return false;
	helper->runtime = runtime;
	if (!thread_start(&helper->thread, serve, helper)) {
		free(helper);
		return false;
	}
	helper->next = errands->helpers;
	errands->helpers = helper;
	errands->helper_count++;
	return true;
}

/* If no thread can be had, the errand goes on waiting for one of the others. */
static void look_for_stuck_helpers(struct dapl_timer *timer)
{
	struct runtime *runtime = container_of(timer, struct runtime, errands.timer);
	const struct errands *errands = &runtime->errands;

	if (!errands->progressed && errands->helper_count < HELPERS_MAX &&
	    first_that_may_run(errands))
		add_helper(runtime);
	hand_out(runtime);
}

void dapl_errand_start(struct dapl_ia *ia, struct dapl_errand *errand)
{
	struct runtime *runtime = transport_of(ia)->runtime;
	struct errands *errands = &runtime->errands;

	if (!errands->helpers) {
		errand->run(errand);
		errand->done(errand);
		return;
	}
	errand->next = NULL;
	*(errands->last ? &errands->last->next : &errands->first) = errand;
	errands->last = errand;
	hand_out(runtime);
}

bool dapl_errand_cancel(struct dapl_ia *ia, struct dapl_errand *errand)
{
	return unqueue(&transport_of(ia)->runtime->errands, errand);
}

DAT_RETURN errands_start(struct runtime *runtime)
{
	runtime->errands.timer.expired = look_for_stuck_helpers;
	return runtime->errands.helpers || add_helper(runtime) ? DAT_SUCCESS
							       : no_thread(runtime->name);
}

DAT_RETURN dapl_errands_open(struct dapl_ia *ia)
{
	return errands_start(transport_of(ia)->runtime);
}

/* No errand waits while every helper is idle. */
static bool are_all_idle(const struct errands *errands)
{
	const struct helper *helper = errands->helpers;

	while (helper && helper->state == HELPER_IDLE)
		helper = helper->next;
	return !helper;
}

void errands_stop(struct runtime *runtime)
{
	struct errands *errands = &runtime->errands;

	while (!are_all_idle(errands)) {
		runtime_unlock(runtime);
		nap(CLOSING_NAP);
		runtime_relock(runtime);
		/* No thread serves the timers any more. */
		if (errands->timer.started && errands->timer.deadline <= dapl_now()) {
			dapl_timer_stop(&runtime->transports->pub, &errands->timer);
			look_for_stuck_helpers(&errands->timer);
		}
	}
	for (struct helper *helper; (helper = errands->helpers); free(helper)) {
		errands->helpers = helper->next;
		helper->state = HELPER_DISMISSED;
		futex_wake(&helper->state, 1);
		pthread_join(helper->thread, NULL);
	}
}
