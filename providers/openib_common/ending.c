/*
 * The end of a QP, in steps that never wait: the parting, the provider's goodbye, the flush, and
 * destroying it. One that a job still uses stays behind as an orphan, which completes nothing.
 */
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/log.h>

#include "providers/openib_common/openib.h"

/* How long the device has to flush, and a UD QP to send what it has. */
#define FLUSH_TIME DAPL_MILLISECONDS(500)
/* For helpers that are all stuck in calls about other peers. */
#define HELPER_PATIENCE DAPL_MILLISECONDS(200)
#define LOOK_MIN DAPL_MICROSECONDS(20)

uint64_t pause_since(uint64_t began)
{
	return MAX((dapl_now() - began) / 4, LOOK_MIN);
}

static void drain_cqs(const struct qp *qp)
{
	cq_drain(qp->send_cq);
	if (qp->recv_cq != qp->send_cq)
		cq_drain(qp->recv_cq);
}

static bool has_requests_out(const struct qp *qp)
{
	return !qp->requests_failed && qp->ep->requests.head != qp->posted;
}

/* Only the device knows which outstanding posts succeeded. Each queue's first flush tells. */
static bool has_flushed(const struct qp *qp)
{
	if (has_requests_out(qp))
		return false;
	if (!qp->srq)
		return !qp->receives || qp->receives_failed;
	return qp->last_receive_reached || qp->device->iwarp ||
	       (qp->stopped && has_quirk(qp->device, NO_LAST_RECEIVE_EVENT));
}

static uint64_t pause_unless_hopeless(const struct qp *qp, const char *what)
{
	if (qp->device->dead || qp->send_cq->failed || qp->recv_cq->failed)
		return 0;
	if (dapl_now() - qp->stage_began <= FLUSH_TIME)
		return pause_since(qp->stage_began);
	log_info("%s: the device has not %s in time", qp->device->ia->name, what);
	return 0;
}

/* They need no peer. dtestx frees its endpoint right after a post. */
static uint64_t await_datagrams(struct qp *qp)
{
	cq_drain(qp->send_cq);
	return has_requests_out(qp) ? pause_unless_hopeless(qp, "sent an endpoint's datagrams") : 0;
}

static uint64_t await_flush(struct qp *qp)
{
	if (!qp->stopped)
		return 0;
	if (qp->srq)
		device_events_ready(&qp->device->async, 0);
	drain_cqs(qp);
	return has_flushed(qp) ? 0 : pause_unless_hopeless(qp, "flushed an endpoint");
}

static void enter(struct qp *qp, enum qp_stage stage)
{
	qp->stage = stage;
	qp->stage_began = dapl_now();
}

/* An orphan is stopped even if it has nothing to flush, lest its job still connect it. */
static void hang_up_and_stop(struct qp *qp)
{
	struct dapl_ia *ia = qp->device->ia;

	qp->closing = true;
	fence_forget(qp);
	drain_cqs(qp);

	const bool flushes = qp->started && !has_flushed(qp);
	dapl_lanes_pause(ia);
	qp->device->hang_up(qp->ep);

	const bool stopped =
		(flushes || qp->pins) &&
		ibv_modify_qp(qp->verbs, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			      IBV_QP_STATE) == 0;
	dapl_lanes_resume(ia);
	qp->stopped = stopped;
	if (stopped)
		openib_drain(qp->ep);
}

/* Needs no lock. The address handles have to outlive the sends that use them. */
static void destroy(struct dapl_errand *errand)
{
	struct qp *qp = container_of(errand, struct qp, disposal);

	errno = qp->verbs ? ibv_destroy_qp(qp->verbs) : 0;
	if (errno && !qp->device->dead)
		device_error(qp->device, "destroy a queue pair");
	list_for_each (node, &qp->handles)
		handle_free(container_of(node, struct address_handle, node));
	list_for_each (node, &qp->retired_handles)
		handle_free(container_of(node, struct address_handle, node));
}

static void release(struct qp *qp)
{
	if (qp->recv_cq)
		cq_release(qp->recv_cq, qp->receive_room);
	if (qp->send_cq)
		cq_release(qp->send_cq, qp->send_room);
	if (qp->srq)
		srq_release(qp->srq);
	zone_release(qp->zone);
	free(qp);
}

static void destroyed(struct dapl_errand *errand)
{
	struct qp *qp = container_of(errand, struct qp, disposal);

	qp->device->last_disposal = dapl_now();
	if (!qp->ep) {
		release(qp);
		return;
	}
	dapl_lane_hold(qp->ep->lane);
	qp->stage = QP_DESTROYED;
	dapl_ep_stopped(qp->ep);
}

/* The kernel waits for whatever still refers to a QP that has been connected. */
static void start_destroying(struct qp *qp)
{
	enter(qp, QP_DESTROYING);
	qp->disposal = (struct dapl_errand){ .run = destroy, .done = destroyed };
	dapl_errand_start(qp->device->ia, &qp->disposal);
}

/* If no helper takes it, qp_close does. */
static uint64_t await_disposal(struct qp *qp)
{
	const uint64_t waited = dapl_now() - MAX(qp->stage_began, qp->device->last_disposal);

	if (waited < HELPER_PATIENCE)
		return HELPER_PATIENCE - waited;
	if (!dapl_errand_cancel(qp->device->ia, &qp->disposal))
		return HELPER_PATIENCE;
	qp->stage = QP_FLUSHED;
	return 0;
}

uint64_t openib_ep_stop(struct dapl_ep *ep)
{
	struct qp *qp = ep->provider;
	uint64_t pause;

	if (qp->stage == QP_RUNNING) {
		enter(qp, QP_PARTING);
		parting_hurry(qp);
	}
	if (qp->stage == QP_PARTING) {
		pause = ep->datagram ? await_datagrams(qp) : parting_pause(qp);
		if (pause)
			return pause;
		hang_up_and_stop(qp);
		enter(qp, QP_FLUSHING);
	}
	if (qp->stage == QP_FLUSHING) {
		pause = await_flush(qp);
		if (pause)
			return pause;
		qp->stage = QP_FLUSHED;
		if (qp->started && !qp->pins)
			start_destroying(qp);
	}
	return qp->stage == QP_DESTROYING ? await_disposal(qp) : 0;
}

void qp_close(struct qp *qp)
{
	struct device *device = qp->device;

	qp->closing = true;
	if (qp->stage != QP_DESTROYED && !qp->pins) {
		qp->stage = QP_DESTROYED;
		dapl_lanes_pause(device->ia);
		destroy(&qp->disposal);
		dapl_lanes_resume(device->ia);
	}
	if (qp->verbs) {
		/* Some devices leave its entries behind, and the next QP may get its number. */
		drain_cqs(qp);
		qp_unindex(qp);
	}
	openib_evd_close(device->ia, &qp->no_evd);
	qp->ep = NULL;
	if (!qp->pins)
		release(qp);
}

void openib_ep_close(struct dapl_ep *ep)
{
	qp_close(ep->provider);
}

void qp_unpin(struct qp *qp)
{
	if (--qp->pins == 0 && !qp->ep)
		start_destroying(qp);
}
