/* The shm provider: its adapter and its table of operations. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>
#include <dapl/kit/soft.h>
#include <dapl/kit/system.h>
#include <dapl/kit/valgrind.h>

#include "providers/shm/line.h"
#include "providers/shm/meeting.h"

static void shm_close(struct dapl_ia *ia)
{
	struct shm *shm = ia->provider;

	desks_close(shm);
	spare_release(shm);
	dapl_timer_stop(ia, &shm->self.wake_retry);
	if (shm->home)
		munmap(shm->home, sizeof(*shm->home));
	if (shm->hints)
		munmap(shm->hints, sizeof(*shm->hints));
	for (size_t i = 0; i < ARRAY_SIZE(shm->fds); i++)
		dapl_fd_close(&shm->fds[i]);
	dapl_fd_close(&shm->life_fd);
	dapl_watch_stop(ia, &shm->alerts);
	dapl_fd_close(&shm->alerts.fd);
	free(shm->directory);
	free(shm->links);
	free(shm);
}

static bool open_descriptors(struct shm *shm)
{
	int *fds = shm->fds;
	struct stat home;

	shm->home = memory_create("nudapl-home", sizeof(*shm->home), SHARED_READ_ONLY,
				  &fds[SHM_FD_HOME]);
	if (shm->home)
		shm->hints = memory_create("nudapl-hints", sizeof(*shm->hints), SHARED_READ_WRITE,
					   &fds[SHM_FD_HINTS]);
	if (!shm->home || !shm->hints || fstat(fds[SHM_FD_HOME], &home) != 0)
		return false;
	shm->identity = home.st_ino;
	return random_fill(&shm->home->token, sizeof(shm->home->token)) && alerts_open(shm);
}

/* Beside other transports, it has been given one. */
static void choose_address(const struct shm *shm)
{
	if (shm->has_others)
		return;
	host_loopback_address(&shm->ia->address);
	if (shm->directory)
		address_mark(&shm->ia->address, machine_identity());
}

static DAT_RETURN shm_open_adapter(struct dapl_ia *ia)
{
	struct shm *shm = heap_zeroed(sizeof(*shm));

	if (!shm)
		return DAPL_NO_MEMORY;
	*shm = (struct shm){ .ia = ia,
			     .fds = { -1, -1, -1, -1 },
			     .life_fd = -1,
			     .spare_fd = -1,
			     .alerts.fd = -1,
			     .under_valgrind = under_valgrind(),
			     .has_others = ia->address.any.sa_family != AF_UNSPEC,
			     .host = host_identity() };
	/* valgrind sees only what the process itself writes. */
	shm->direct = setting_number(SETTING_SHM_DIRECT) && !shm->under_valgrind;
	list_init(&shm->boards);
	list_init(&shm->peers);
	list_init(&shm->calls);
	list_init(&shm->desks);
	list_init(&shm->entries);
	list_init(&shm->debts);
	ia->provider = shm;

	const DAT_RETURN status = directory_open(shm);
	if (status) {
		shm_close(ia);
		return status;
	}
	if (!open_descriptors(shm) || !random_fill(&shm->proof, sizeof(shm->proof))) {
		log_error("%s: cannot create the adapter's shared memory and descriptors: %m",
			  ia->name);
		shm_close(ia);
		return DAPL_NO_RESOURCE;
	}
	shm->home->key_mask = FIRST_KEY_SLOTS - 1;
	shm->home->proof = shm->proof;
	shm->home->proof_address = (uintptr_t)&shm->proof;
	shm->home->keeps_out = shm->under_valgrind;
	shm->self = (struct peer){ .shm = shm,
				   .lanes = shm->home->lanes,
				   .home = shm->home,
				   .hints = shm->hints,
				   .wake_retry.expired = peer_wake_again };
	tracing_open(shm);

	choose_address(shm);
	ia->features = SOFT_FEATURES | DAPL_FEATURE_REMOTE_ERRORS | DAPL_FEATURE_DELIVERY |
		       DAPL_FEATURE_MORE | DAPL_FEATURE_LANES;
	ia->max_request_data = SHM_PRIVATE_DATA;
	ia->max_accept_data = SHM_PRIVATE_DATA;
	ia->max_reject_data = SHM_PRIVATE_DATA;
	ia->attr.max_eps = SHM_LINKS;
	ia->attr.max_iov_segments_per_dto = SEGMENTS_MAX;
	ia->attr.max_lmrs = SHM_KEYS / 2;
	ia->attr.max_rmrs = SHM_KEYS / 4;
	return DAT_SUCCESS;
}

const struct dapl_software_transport dapl_shm_transport = {
	.version = DAPL_INTERFACE_VERSION,
	.size = sizeof(dapl_shm_transport),
	.name = "SHM",
	.ia_open = shm_open_adapter,
	.ia_close = shm_close,
	.ep_open = link_open,
	.ep_close = link_close,
	.listen = shm_listen,
	.unlisten = shm_unlisten,
	.connect = shm_connect,
	.accept = shm_accept,
	.reject = shm_reject,
	.post = shm_post,
	.disconnect = link_disconnect,
	.recv_ready = shm_recv_ready,
	.lane_open = shm_lane_open,
	.lane_close = shm_lane_close,
	.ep_moved = link_moved,
	.poll = shm_poll,
	.woken = shm_woken,
	.set_polled = shm_set_polled,
	.arm = shm_arm,
	.key_fits = shm_key_fits,
	.key_open = shm_key_open,
	.key_close = shm_key_close,
	.key_busy = direct_key_busy,
	.ep_busy = link_busy,
	.exiting = shm_exiting,
	.reaches = shm_reaches,
	.finds = shm_finds,
	.flags = DAPL_TRANSPORT_OPTIONAL,
	.inspect = shm_inspect,
};

DAPL_SOFTWARE_PROVIDER(&dapl_shm_transport)

int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context)
{
	(void)wanted;
	found(context, "shm", "");
	return 0;
}
