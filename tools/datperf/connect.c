/* An end's EVDs and connections: the one that is measured, and the idle ones beside it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "tools/datperf/end.h"
#include "tools/datperf/timing.h"

#define SPARE_EVENTS 8

/* Where connections are made: the server's service point, as each end knows it. */
struct service {
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;
	DAT_EVD_HANDLE evd;
	struct sockaddr_storage address;
};

static void check_limits(const struct end *end)
{
	const struct options *options = end->options;
	const uint32_t largest = options->operation == OPERATION_SEND ? end->limits.max_message_size
								      : end->limits.max_rdma_size;

	if (options->size > largest)
		fail("--size is too large: %s carries at most %" PRIu32 " bytes", options->adapter,
		     largest);
	if (end->receive_depth > (uint32_t)end->limits.max_dto_per_ep)
		fail("--window is too large: %s allows at most %d", options->adapter,
		     end->limits.max_dto_per_ep / 2);
}

static DAT_EVD_HANDLE make_evd(const struct end *end, uint32_t length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;

	CHECK(dat_evd_create, end->ia, (DAT_COUNT)length, DAT_HANDLE_NULL, flags, &evd);
	return evd;
}

static DAT_EP_HANDLE make_ep(const struct end *end, uint32_t requests, uint32_t receives)
{
	const DAT_EP_ATTR attr = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = MIN(end->options->size, end->limits.max_message_size),
		.max_rdma_size = MIN(end->options->size, end->limits.max_rdma_size),
		.qos = DAT_QOS_BEST_EFFORT,
		.max_recv_dtos = (DAT_COUNT)receives,
		.max_request_dtos = (DAT_COUNT)requests,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = MIN((DAT_COUNT)requests, end->limits.max_rdma_read_per_ep_in),
		.max_rdma_read_out = MIN((DAT_COUNT)requests, end->limits.max_rdma_read_per_ep_out),
		.max_rdma_read_iov = 1,
		.max_rdma_write_iov = 1,
	};
	DAT_EP_HANDLE ep;

	CHECK(dat_ep_create, end->ia, end->pz, end->receive_evd, end->request_evd,
	      end->connection_evd, &attr, &ep);
	return ep;
}

static DAT_EVENT expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	CHECK(dat_evd_wait, evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
	if (event.event_number != number)
		fail("got %s instead of %s", tool_event(event.event_number).text,
		     tool_event(number).text);
	note_progress();
	return event;
}

static void offer_service(const struct end *end, struct service *service)
{
	const struct sockaddr *address = end->limits.ia_address_ptr;
	struct message message = { 0 };

	service->evd = make_evd(end, SPARE_EVENTS, DAT_EVD_CR_FLAG);
	CHECK(dat_psp_create_any, end->ia, &service->qualifier, service->evd, DAT_PSP_CONSUMER_FLAG,
	      &service->psp);
	message.words[0] = service->qualifier;
	message.words[1] = address->sa_family;
	memcpy(message.bytes, address, tool_address_size(address));
	channel_send(MESSAGE_LISTENING, &message);
}

static void learn_service(struct service *service)
{
	const struct message message = channel_receive(MESSAGE_LISTENING);

	service->qualifier = message.words[0];
	memcpy(&service->address, message.bytes, sizeof(service->address));
	/* The one field of an address that is in its host's byte order. */
	service->address.ss_family = (sa_family_t)message.words[1];
}

static void establish(const struct end *end, struct service *service, DAT_EP_HANDLE ep)
{
	if (end->server) {
		const DAT_EVENT request = expect(service->evd, DAT_CONNECTION_REQUEST_EVENT);

		CHECK(dat_cr_accept, request.event_data.cr_arrival_event_data.cr_handle, ep, 0,
		      NULL);
	} else {
		CHECK(dat_ep_connect, ep, (DAT_IA_ADDRESS_PTR)&service->address, service->qualifier,
		      end->options->timeout_s * 1000000, 0, NULL, DAT_QOS_BEST_EFFORT,
		      DAT_CONNECT_DEFAULT_FLAG);
	}
	expect(end->connection_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
}

/* Counted from the page tables: the figure in /proc/self/statm lags. */
static int64_t resident_bytes(void)
{
	static const char path[] = "/proc/self/smaps_rollup", label[] = "Rss:";
	FILE *file = fopen(path, "re");
	char line[256];

	while (file && fgets(line, sizeof(line), file)) {
		if (strncmp(line, label, strlen(label)) == 0) {
			fclose(file);
			return strtoll(line + strlen(label), NULL, 10) * 1024;
		}
	}
	fail("cannot read the resident size from %s: %m", path);
}

/* These follow the measured connection, which has paid for whatever an adapter sets up once. */
static void add_idle_connections(struct end *end, struct service *service)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	end->idle_eps = calloc(end->options->idle, sizeof(*end->idle_eps));
	if (!end->idle_eps)
		fail("cannot allocate the idle endpoints: %m");

	const int64_t resident = resident_bytes();
	const uint64_t start = monotonic_ns();
	for (uint32_t i = 0; i < end->options->idle; i++) {
		end->idle_eps[i] = make_ep(end, 1, 1);
		establish(end, service, end->idle_eps[i]);
	}
	end->idle_cost.seconds = (double)(monotonic_ns() - start) / 1e9;
	end->idle_cost.own_bytes = resident_bytes() - resident;
}

static void exchange_keys(struct end *end)
{
	struct message message = {
		.words = { (uintptr_t)end->memory, end->rmr_context,
			   (uint64_t)end->idle_cost.own_bytes },
	};

	channel_send(MESSAGE_CONNECTED, &message);
	message = channel_receive(MESSAGE_CONNECTED);
	end->peer_memory = message.words[0];
	end->peer_context = (DAT_RMR_CONTEXT)message.words[1];
	end->idle_cost.peer_bytes = (int64_t)message.words[2];
}

void end_connect(struct end *end)
{
	const struct options *options = end->options;
	struct service service = { 0 };

	check_limits(end);
	end_register(end, 0, end->memory_size);
	end->request_evd = make_evd(end, options->window, DAT_EVD_DTO_FLAG);
	end->receive_evd = make_evd(end, end->receive_depth, DAT_EVD_DTO_FLAG);
	end->connection_evd = make_evd(end, options->idle + SPARE_EVENTS, DAT_EVD_CONNECTION_FLAG);
	end->ep = make_ep(end, options->window, end->receive_depth);
	if (end->server)
		offer_service(end, &service);
	else
		learn_service(&service);
	establish(end, &service, end->ep);
	if (options->idle)
		add_idle_connections(end, &service);
	if (end->server) {
		CHECK(dat_psp_free, service.psp);
		CHECK(dat_evd_free, service.evd);
	}
	exchange_keys(end);
}

void end_disconnect(struct end *end)
{
	const uint32_t idle = end->options->idle;

	for (uint32_t i = 0; i <= idle; i++) {
		if (!end->server)
			CHECK(dat_ep_disconnect, i < idle ? end->idle_eps[i] : end->ep,
			      DAT_CLOSE_GRACEFUL_FLAG);
		const DAT_EVENT event =
			expect(end->connection_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
		CHECK(dat_ep_free, event.event_data.connect_event_data.ep_handle);
	}
	free(end->idle_eps);
	CHECK(dat_evd_free, end->connection_evd);
	CHECK(dat_evd_free, end->receive_evd);
	CHECK(dat_evd_free, end->request_evd);
	CHECK(dat_lmr_free, end->lmr);
}
