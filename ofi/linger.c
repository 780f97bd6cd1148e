/*
 * What comes before an endpoint is freed. An injected send is done as far as its caller knows, and
 * may be the last thing that a rank does. DAT would drop it with the endpoint, so closing waits.
 */
#include <inttypes.h>
#include <sys/param.h>
#include <time.h>

#include <dapl/kit/settings.h>

#include "ofi/ofi.h"

#define NAP_MIN 20000
#define NAP_MAX (2 * MILLISECOND)
/* The wait is logged after this, and ends then where the peer may well be waiting for us. */
#define SHORT_WAIT (5 * SECOND)

struct status {
	DAT_EP_STATE state;
	DAT_BOOLEAN recv_idle, request_idle;
};

static struct status status_of(const struct ep *ep)
{
	struct status status = { DAT_EP_STATE_DISCONNECTED, DAT_TRUE, DAT_TRUE };

	ep_collect(ep);
	dat_ep_get_status(ep->handle, &status.state, &status.recv_idle, &status.request_idle);
	return status;
}

static void nap(uint64_t waited)
{
	const uint64_t time = MIN(MAX(waited / 4, NAP_MIN), NAP_MAX);

	nanosleep(&(struct timespec){ .tv_nsec = (long)time }, NULL);
}

/* An empty write behind all else, which completes when the peer's adapter has all of that. */
static bool ask_for_receipt(const struct ep *ep)
{
	const DAT_RETURN status =
		dat_ep_post_rdma_write(ep->handle, 0, NULL, (DAT_DTO_COOKIE){ .as_64 = 0 },
				       &(DAT_RMR_TRIPLET){ 0 }, NUDAPL_COMPLETION_DELIVERY_FLAG);

	return DAT_GET_TYPE(status) != DAT_INSUFFICIENT_RESOURCES;
}

/* Nobody posts more while this waits, so a peer that is closing too could wait for one for ever. */
static bool has_no_receives(const struct ep *ep, struct status status)
{
	DAT_SRQ_PARAM param;

	if (!ep->srx)
		return status.recv_idle;
	return dat_srq_query(ep->srx->srq, DAT_SRQ_FIELD_ALL, &param) == DAT_SUCCESS &&
	       !param.available_dto_count;
}

static void wait_for_requests(const struct ep *ep)
{
	const struct adapter *adapter = ep->domain->fabric->adapter;
	const uint64_t limit = (uint64_t)setting_number(SETTING_FI_LINGER) * SECOND;
	const uint64_t start = now();
	bool needs_receipt = ep->protocol == PROTOCOL_PLAIN && !adapter->acknowledges;
	bool logged = false;

	for (;;) {
		needs_receipt = needs_receipt && !ask_for_receipt(ep);

		const struct status status = status_of(ep);
		const uint64_t waited = now() - start;
		if ((status.state != DAT_EP_STATE_CONNECTED &&
		     status.state != DAT_EP_STATE_DISCONNECT_PENDING) ||
		    (status.request_idle && !needs_receipt))
			return;
		if (waited >= limit || (waited >= SHORT_WAIT && (ep->protocol != PROTOCOL_PLAIN ||
								 has_no_receives(ep, status)))) {
			log_error("%s: closing drops what %s has not taken in %" PRIu64 " s",
				  adapter->name, address_text(&ep->peer).text, waited / SECOND);
			return;
		}
		if (waited >= SHORT_WAIT && !logged) {
			logged = true;
			log_warn("%s: closing waits for %s to take what was sent to it, for up to "
				 "%" PRIu64 " s (FI_DAT_LINGER)",
				 adapter->name, address_text(&ep->peer).text, limit / SECOND);
		}
		nap(waited);
	}
}

/* Freeing a DAT endpoint flushes nothing, and the operations are to come back. */
static void flush(const struct ep *ep)
{
	const uint64_t start = now();
	const struct status status = status_of(ep);

	if (status.request_idle && (ep->srx || status.recv_idle))
		return;
	if (dat_ep_disconnect(ep->handle, DAT_CLOSE_ABRUPT_FLAG) != DAT_SUCCESS)
		return;
	while (status_of(ep).state != DAT_EP_STATE_DISCONNECTED)
		nap(now() - start);
}

void linger(struct ep *ep)
{
	wait_for_requests(ep);
	flush(ep);
}
