/* The ucm provider: its adapters and its table of operations. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "providers/ucm/ucm.h"

static void ucm_close(struct dapl_ia *ia)
{
	struct ucm *ucm = ucm_of(ia);

	if (ucm->protocol.buckets) {
		mailbox_linger(ucm);
		protocol_destroy(&ucm->protocol);
	}
	directory_close(ucm);
	mailbox_close(ucm);
	port_close(&ucm->port);
	free(ucm);
}

static DAT_RETURN start_protocol(struct ucm *ucm, struct dapl_ia *ia)
{
	struct cm_side *self = &ucm->port.self;
	const struct protocol_timing timing = {
		.request = DAPL_MILLISECONDS(setting_number(SETTING_UCM_REP_TIME)),
		.reply = DAPL_MILLISECONDS(setting_number(SETTING_UCM_RTU_TIME)),
		.disconnect = DAPL_MILLISECONDS(setting_number(SETTING_UCM_DREP_TIME)),
		.linger = DAPL_MILLISECONDS(setting_number(SETTING_UCM_WAIT_TIME)),
		.retries = (uint8_t)setting_number(SETTING_UCM_RETRY),
		.disconnect_retries = (uint8_t)setting_number(SETTING_UCM_DREQ_RETRY),
	};

	ia->address = ucm_address(self);
	dapl_ia_describe(ia, "NUDAPL_UCM_QPN", "%u", self->cm_qpn);
	dapl_ia_describe(ia, NUDAPL_ATTR_DEAD_PEER_MS, "%" PRIu64,
			 howmany(keepalive_bound(&ucm->port), DAPL_MILLISECONDS(1)));
	return protocol_init(&ucm->protocol, &call_ops, &timing, self) ? DAT_SUCCESS
								       : DAPL_NO_MEMORY;
}

/* A UD queue pair cannot move to another index of the partition table. */
static void ucm_port_changed(struct device *device)
{
	struct ucm *ucm = ucm_of(device->ia);
	const uint16_t pkey_index = device->pkey_index;

	port_changed(device);
	ucm->protocol.self = ucm->port.self;
	if (device->pkey_index != pkey_index)
		device_lost(device, "its partition has moved");
}

static DAT_RETURN check_datagrams(const struct dapl_ia *ia)
{
	if (ia->features & DAPL_FEATURE_DATAGRAMS)
		return DAT_SUCCESS;
	log_error("%s: the device has no UD queue pairs, which ucm needs: use scm or cma",
		  ia->name);
	return NOT_THERE;
}

static DAT_RETURN ucm_open(struct dapl_ia *ia)
{
	if (!guard_against_fork())
		return DAPL_NO_MEMORY;

	struct ucm *ucm = heap_zeroed(sizeof(*ucm));

	if (!ucm)
		return DAPL_NO_MEMORY;
	ucm->port.device.ia = ia;
	list_init(&ucm->listeners);
	list_init(&ucm->lookups);
	ia->provider = ucm;

	DAT_RETURN status = port_open(&ucm->port, ia, ucm_hang_up);
	ucm->port.device.port_changed = ucm_port_changed;
	if (!status)
		status = check_datagrams(ia);
	if (!status)
		status = mailbox_open(ucm);
	if (!status)
		status = directory_open(ucm);
	if (!status)
		status = start_protocol(ucm, ia);
	if (status)
		ucm_close(ia);
	return status;
}

static const struct dapl_device_transport transport = {
	DIRECT_OPERATIONS,	.name = "UCM",
	.ia_open = ucm_open,	.ia_close = ucm_close,
	.listen = ucm_listen,	.unlisten = ucm_unlisten,
	.connect = ucm_connect, .accept = ucm_accept,
	.reject = ucm_reject,	.disconnect = ucm_disconnect,
	.abandon = ucm_abandon,
};

DAPL_DEVICE_PROVIDER(&transport)

int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context)
{
	return ports_discover('u', NO_DATAGRAMS, wanted, found, context);
}
