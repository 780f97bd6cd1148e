/* An end's EVDs and connections: those that are measured, and the idle ones beside them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "tools/datperf/end.h"
#include "tools/datperf/operation.h"
#include "tools/datperf/timing.h"

#define SPARE_EVENTS 8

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
		     (end->limits.max_dto_per_ep - (int)(end->request_depth - options->window)) /
			     2);
}

static DAT_EVD_HANDLE make_evd(const struct end *end, uint32_t length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;

	CHECK(dat_evd_create, end->ia, (DAT_COUNT)length, DAT_HANDLE_NULL, flags, &evd);
	return evd;
}

DAT_EP_HANDLE end_make_ep(const struct end *end, uint32_t requests, uint32_t receives,
			  DAT_EVD_HANDLE own_evd)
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

	if (end->srq && !own_evd)
		CHECK(dat_ep_create_with_srq, end->ia, end->pz, end->receive_evd, end->request_evd,
		      end->connection_evd, end->srq, &attr, &ep);
	else
		CHECK(dat_ep_create, end->ia, end->pz, own_evd ? own_evd : end->receive_evd,
		      own_evd ? own_evd : end->request_evd, end->connection_evd, &attr, &ep);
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

struct service service_open(const struct end *server)
{
	const struct sockaddr *address = server->limits.ia_address_ptr;
	struct service service = { .evd = make_evd(server, SPARE_EVENTS, DAT_EVD_CR_FLAG) };

	CHECK(dat_psp_create_any, server->ia, &service.qualifier, service.evd,
	      DAT_PSP_CONSUMER_FLAG, &service.psp);
	memcpy(&service.address, address, tool_address_size(address));
	return service;
}

void service_close(const struct service *service)
{
	CHECK(dat_psp_free, service->psp);
	CHECK(dat_evd_free, service->evd);
}

static void offer_service(const struct service *service)
{
	struct message message = { .words = { service->qualifier, service->address.ss_family } };

	memcpy(message.bytes, &service->address, sizeof(service->address));
	channel_send(MESSAGE_LISTENING, &message);
}

static struct service learn_service(void)
{
	const struct message message = channel_receive(MESSAGE_LISTENING);
	struct service service = { .qualifier = message.words[0] };

	memcpy(&service.address, message.bytes, sizeof(service.address));
	/* The one field of an address that is in its host's byte order. */
	service.address.ss_family = (sa_family_t)message.words[1];
	return service;
}

struct service service_share(const struct end *client, const struct end *server)
{
	const struct service service = server ? service_open(server) : learn_service();

	if (!client)
		offer_service(&service);
	return service;
}

void establish(const struct end *client, const struct end *server, struct service *service,
	       uint32_t index)
{
	if (client)
		CHECK(dat_ep_connect, client->eps[index], (DAT_IA_ADDRESS_PTR)&service->address,
		      service->qualifier, client->options->timeout_s * 1000000, 0, NULL,
		      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
	if (server) {
		const DAT_EVENT request = expect(service->evd, DAT_CONNECTION_REQUEST_EVENT);

		CHECK(dat_cr_accept, request.event_data.cr_arrival_event_data.cr_handle,
		      server->eps[index], 0, NULL);
		expect(server->connection_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	if (client)
		expect(client->connection_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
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

static void add_idle_ep(struct end *end, uint32_t index)
{
	DAT_EVENT event;

	if (end->options->own_evds) {
		end->idle_evds[index] = make_evd(end, 2, DAT_EVD_DTO_FLAG);
		/* As a program would, which goes round its EVDs. */
		poll_completion(end, end->idle_evds[index], &event);
	}
	end->eps[end->options->connections + index] = end_make_ep(end, 1, 1, end->idle_evds[index]);
}

/* These follow the measured connections, which have paid for whatever an adapter sets up once. */
static void add_idle_connections(struct end *client, struct end *server, struct service *service)
{
	struct end *own = client ? client : server;
	const int64_t resident = resident_bytes();
	const uint64_t start = monotonic_ns();

	for (uint32_t i = 0; i < own->idle; i++) {
		if (client)
			add_idle_ep(client, i);
		if (server)
			add_idle_ep(server, i);
		establish(client, server, service, own->options->connections + i);
	}
	own->idle_cost.seconds = (double)(monotonic_ns() - start) / 1e9;
	own->idle_cost.own_bytes = resident_bytes() - resident;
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

static void learn_keys(struct end *end, const struct end *other)
{
	end->peer_memory = (uintptr_t)other->memory;
	end->peer_context = other->rmr_context;
}

static void add_cno(struct end *end)
{
	if (end->options->wait == WAIT_DESCRIPTOR)
		CHECK(dat_cno_fd_create, end->ia, &end->cno_fd, &end->cno);
	else
		CHECK(dat_cno_create, end->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &end->cno);
	CHECK(dat_evd_modify_cno, end->request_evd, end->cno);
	CHECK(dat_evd_modify_cno, end->receive_evd, end->cno);
}

/* It has as many receives as the connections would have together, so no message lacks one. */
static void add_srq(struct end *end)
{
	const struct options *options = end->options;
	const uint32_t receives = options->connections * end->receive_depth;
	DAT_SRQ_ATTR attr = { .max_recv_dtos = (DAT_COUNT)receives,
			      .max_recv_iov = 1,
			      .low_watermark = DAT_SRQ_LW_DEFAULT };

	if (attr.max_recv_dtos > end->limits.max_recv_per_srq)
		fail("an SRQ of %s holds at most %d receives, not %" PRIu32
		     ": lower --window or --connections",
		     options->adapter, end->limits.max_recv_per_srq, receives);
	CHECK(dat_srq_create, end->ia, end->pz, &attr, &end->srq);
}

void end_prepare(struct end *end)
{
	const struct options *options = end->options;
	const uint32_t count = options->connections;

	check_limits(end);
	if ((uint64_t)count * end->receive_depth > (uint64_t)end->limits.max_evd_qlen)
		fail("an EVD of %s holds at most %d events: lower --window or --connections",
		     options->adapter, end->limits.max_evd_qlen);
	if (is_atomic(options->operation))
		words_init(end);
	end_register(end, 0, end->memory_size);
	end->request_evd = make_evd(end, count * end->request_depth, DAT_EVD_DTO_FLAG);
	end->receive_evd = make_evd(end, count * end->receive_depth, DAT_EVD_DTO_FLAG);
	end->connection_evd =
		make_evd(end, count + end->idle + SPARE_EVENTS, DAT_EVD_CONNECTION_FLAG);
	if (options->wait == WAIT_DESCRIPTOR ||
	    (options->wait == WAIT_BLOCK && options_need_flows(options)))
		add_cno(end);
	if (options->srq)
		add_srq(end);
	end->eps = calloc(count + end->idle, sizeof(*end->eps));
	end->idle_evds = calloc(end->idle + 1, sizeof(*end->idle_evds));
	if (!end->eps || !end->idle_evds)
		fail("cannot allocate the endpoints: %m");
	for (uint32_t i = 0; i < count; i++)
		end->eps[i] = end_make_ep(end, end->request_depth, end->receive_depth, NULL);
	end->ep = end->eps[0];
}

void ends_connect(struct end *client, struct end *server)
{
	struct end *own = client ? client : server;
	const uint32_t connections = own->options->connections;
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	end_prepare(own);
	if (client && server)
		end_prepare(server);

	struct service service = service_share(client, server);
	for (uint32_t i = 0; i < connections; i++)
		establish(client, server, &service, i);
	if (own->idle)
		add_idle_connections(client, server, &service);
	if (server)
		service_close(&service);
	if (client && server) {
		learn_keys(client, server);
		learn_keys(server, client);
	} else {
		exchange_keys(own);
	}
}

void end_release(const struct end *end)
{
	for (size_t i = 0; end->idle_evds[i]; i++)
		CHECK(dat_evd_free, end->idle_evds[i]);
	free(end->idle_evds);
	free(end->eps);
	if (end->srq)
		CHECK(dat_srq_free, end->srq);
	CHECK(dat_evd_free, end->connection_evd);
	CHECK(dat_evd_free, end->receive_evd);
	CHECK(dat_evd_free, end->request_evd);
	if (end->cno)
		CHECK(dat_cno_free, end->cno);
	CHECK(dat_lmr_free, end->lmr);
}

static void free_disconnected(const struct end *end)
{
	const DAT_EVENT event = expect(end->connection_evd, DAT_CONNECTION_EVENT_DISCONNECTED);

	CHECK(dat_ep_free, event.event_data.connect_event_data.ep_handle);
}

void hang_up(const struct end *client, const struct end *server, uint32_t index)
{
	if (client) {
		CHECK(dat_ep_disconnect, client->eps[index], DAT_CLOSE_GRACEFUL_FLAG);
		free_disconnected(client);
	}
	if (server)
		free_disconnected(server);
}

void ends_disconnect(struct end *client, struct end *server)
{
	const struct end *own = client ? client : server;

	for (uint32_t i = own->options->connections + own->idle; i--;)
		hang_up(client, server, i);
	if (client)
		end_release(client);
	if (server)
		end_release(server);
}
