/*
 * A consumer can see a message before the device has acknowledged it. If a goodbye overtakes that,
 * or the QP goes, the peer is told that its request failed. So a marker makes the round trip first,
 * behind those acknowledgements. On iWARP, TCP keeps the order.
 */
#include "providers/openib_common/openib.h"

/* The peer may be dead, or the marker behind a request that cannot complete. */
#define TIME_LIMIT DAPL_MILLISECONDS(100)
/* After that, closing waits only briefly for a while, or many such endpoints would take long. */
#define SHORT_TIME_LIMIT DAPL_MILLISECONDS(3)
#define HURRIED_TIME DAPL_MILLISECONDS(2000)

void parting_connected(struct qp *qp, bool connected)
{
	qp->parting.stage = connected && !qp->device->iwarp ? PARTING_DUE : PARTING_NEEDLESS;
}

static bool is_settled(struct qp *qp)
{
	struct parting *parting = &qp->parting;

	if (parting->stage == PARTING_NEEDLESS)
		return true;
	cq_drain(qp->send_cq);
	/* A marker that is already out may be ahead of an acknowledgement. */
	if (parting->stage == PARTING_DUE && !qp->markers && !qp->requests_failed) {
		qp_mark(qp);
		parting->stage = qp->markers ? PARTING_MARKED : PARTING_DUE;
	}
	if ((parting->stage == PARTING_MARKED && !qp->markers) || qp->requests_failed ||
	    qp->device->dead)
		parting->stage = PARTING_NEEDLESS;
	return parting->stage == PARTING_NEEDLESS ||
	       dapl_now() - parting->began >= parting->time_limit;
}

static void look(struct dapl_timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, parting.timer);

	if (!is_settled(qp)) {
		dapl_timer_start(qp->device->ia, timer,
				 dapl_now() + pause_since(qp->parting.began));
		return;
	}
	qp->parting.stage = PARTING_NEEDLESS;
	qp->parting.goodbye(qp->ep);
}

void parting_begin(struct qp *qp, void (*goodbye)(struct dapl_ep *ep))
{
	qp->parting.goodbye = goodbye;
	qp->parting.began = dapl_now();
	qp->parting.time_limit = TIME_LIMIT;
	qp->parting.timer.expired = look;
	look(&qp->parting.timer);
}

void parting_hurry(struct qp *qp)
{
	const struct device *device = qp->device;

	dapl_timer_stop(device->ia, &qp->parting.timer);
	if (qp->ep->broken)
		qp->parting.stage = PARTING_NEEDLESS;
	qp->parting.began = dapl_now();
	qp->parting.time_limit =
		qp->parting.began < device->hurried_until ? SHORT_TIME_LIMIT : TIME_LIMIT;
}

uint64_t parting_pause(struct qp *qp)
{
	if (!is_settled(qp))
		return pause_since(qp->parting.began);
	if (qp->parting.stage != PARTING_NEEDLESS)
		qp->device->hurried_until = dapl_now() + HURRIED_TIME;
	return 0;
}
