/*
 * Calls about a QP that can block on its peer. They run as errands, and keep the QP in being, so
 * its endpoint can go at any time.
 */
#include "providers/openib_common/openib.h"

#define RETRY_PAUSE DAPL_MILLISECONDS(10)

static void conclude(struct job *job, int error)
{
	struct qp *qp = job->qp;

	job->active = false;
	job->done(job, error);
	qp_unpin(qp);
}

static void run(struct dapl_errand *errand)
{
	struct job *job = container_of(errand, struct job, errand);

	job->error = job->run(job);
}

/* Linux gives a neighbour one second to answer, so one lost ARP packet fails the call. */
static void ran(struct dapl_errand *errand)
{
	struct job *job = container_of(errand, struct job, errand);

	job->waiting = job->error == ETIMEDOUT && errand->peer && !job->abandoned &&
		       dapl_now() < job->give_up;
	if (job->waiting)
		dapl_timer_start(job->qp->device->ia, &job->retry, dapl_now() + RETRY_PAUSE);
	else
		conclude(job, job->error);
}

static void retry(struct dapl_timer *timer)
{
	struct job *job = container_of(timer, struct job, retry);

	job->waiting = false;
	dapl_errand_start(job->qp->device->ia, &job->errand);
}

void job_start(struct job *job, struct qp *qp, uint64_t neighbour)
{
	job->errand = (struct dapl_errand){ .run = run, .done = ran, .peer = neighbour };
	job->retry = (struct dapl_timer){ .expired = retry };
	job->qp = qp;
	job->give_up = dapl_now() + qp->device->resolve_time;
	job->active = true;
	job->waiting = false;
	job->abandoned = false;
	qp->pins++;
	dapl_errand_start(qp->device->ia, &job->errand);
}

void job_abandon(struct job *job)
{
	if (!job->active)
		return;

	struct dapl_ia *ia = job->qp->device->ia;
	job->abandoned = true;
	if (job->waiting || dapl_errand_cancel(ia, &job->errand)) {
		dapl_timer_stop(ia, &job->retry);
		conclude(job, ECANCELED);
	}
}

uint64_t neighbour_of(const struct device *device, const void *address, size_t size)
{
	uint64_t hash = 0;

	if (!device->roce)
		return 0;
	for (const uint8_t *byte = address; size--; byte++)
		hash = (hash + *byte) * UINT64_C(0x9e3779b97f4a7c15);
	return hash | 1;
}
