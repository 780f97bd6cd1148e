#include "bench/host/rank.h"

#include <string.h>

#define CONNECTIONS_MAX 8192
#define PATIENCE_US 60000000

DAT_LMR_HANDLE rank_register(struct rank *rank, void *memory, size_t size)
{
	DAT_LMR_HANDLE lmr;

	CHECK(dat_lmr_create, rank->ia, DAT_MEM_TYPE_VIRTUAL,
	      (DAT_REGION_DESCRIPTION){ .for_va = memory }, size, rank->pz, DAT_MEM_PRIV_ALL_FLAG,
	      DAT_VA_TYPE_VA, &lmr, &rank->key, &rank->remote_key, NULL, NULL);
	return lmr;
}

void rank_open(struct rank *rank, const char *adapter, void *memory, size_t size)
{
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;

	CHECK(dat_ia_open, (char *)adapter, 8, &async, &rank->ia);
	CHECK(dat_pz_create, rank->ia, &rank->pz);
	CHECK(dat_evd_create, rank->ia, CONNECTIONS_MAX, NULL, DAT_EVD_CR_FLAG, &rank->requests);
	CHECK(dat_evd_create, rank->ia, 2 * CONNECTIONS_MAX, NULL, DAT_EVD_CONNECTION_FLAG,
	      &rank->connections);
	rank_register(rank, memory, size);
}

DAT_EVD_HANDLE rank_evd(const struct rank *rank, size_t length)
{
	DAT_EVD_HANDLE evd;

	CHECK(dat_evd_create, rank->ia, (DAT_COUNT)length, NULL, DAT_EVD_DTO_FLAG, &evd);
	return evd;
}

DAT_EP_HANDLE rank_ep(const struct rank *rank, DAT_EVD_HANDLE receives, DAT_EVD_HANDLE requests,
		      size_t depth, DAT_SRQ_HANDLE srq)
{
	DAT_EP_ATTR attr = { .service_type = DAT_SERVICE_TYPE_RC,
			     .max_message_size = 1 << 30,
			     .max_rdma_size = 1 << 30,
			     .max_recv_dtos = (DAT_COUNT)depth,
			     .max_request_dtos = (DAT_COUNT)depth,
			     .max_recv_iov = 1,
			     .max_request_iov = 1,
			     .max_rdma_write_iov = 1 };
	DAT_EP_HANDLE ep;

	if (srq)
		CHECK(dat_ep_create_with_srq, rank->ia, rank->pz, receives, requests,
		      rank->connections, srq, &attr, &ep);
	else
		CHECK(dat_ep_create, rank->ia, rank->pz, receives, requests, rank->connections,
		      &attr, &ep);
	return ep;
}

void rank_listen(const struct rank *rank, struct door *door, DAT_CONN_QUAL first)
{
	DAT_PSP_HANDLE psp;
	DAT_IA_ATTR attr;

	CHECK(dat_ia_query, rank->ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL);
	memcpy(&door->address, attr.ia_address_ptr, tool_address_size(attr.ia_address_ptr));
	if (!first) {
		CHECK(dat_psp_create_any, rank->ia, &door->qual, rank->requests,
		      DAT_PSP_CONSUMER_FLAG, &psp);
		return;
	}
	for (door->qual = first; dat_psp_create(rank->ia, door->qual, rank->requests, 0, &psp);)
		MUST(++door->qual < first + 100);
}

void rank_connect(DAT_EP_HANDLE ep, const struct door *door, size_t index)
{
	CHECK(dat_ep_connect, ep, (DAT_IA_ADDRESS_PTR)&door->address, door->qual,
	      DAT_TIMEOUT_INFINITE, sizeof(index), &index, DAT_QOS_BEST_EFFORT,
	      DAT_CONNECT_DEFAULT_FLAG);
}

void rank_accept(const struct rank *rank, const DAT_EP_HANDLE *eps, size_t count)
{
	while (count--) {
		DAT_CR_HANDLE request = await(rank->requests, DAT_CONNECTION_REQUEST_EVENT)
						.cr_arrival_event_data.cr_handle;
		DAT_CR_PARAM param;
		size_t index;

		CHECK(dat_cr_query, request, DAT_CR_FIELD_ALL, &param);
		memcpy(&index, param.private_data, sizeof(index));
		CHECK(dat_cr_accept, request, eps[index], 0, NULL);
	}
}

void rank_await_established(const struct rank *rank, size_t count)
{
	while (count--)
		await(rank->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

struct meeting *meeting_new(void)
{
	struct meeting *meeting = shared_memory(sizeof(*meeting));

	shared_barrier_init(&meeting->barrier, 2);
	return meeting;
}

void rank_meet(const struct rank *rank, struct meeting *meeting, bool listens,
	       const DAT_EP_HANDLE *eps, size_t count)
{
	if (listens)
		rank_listen(rank, &meeting->door, 0);
	pthread_barrier_wait(&meeting->barrier);
	if (listens)
		rank_accept(rank, eps, count);
	for (size_t i = 0; i < count && !listens; i++)
		rank_connect(eps[i], &meeting->door, i);
	rank_await_established(rank, count);
	pthread_barrier_wait(&meeting->barrier);
}

DAT_EVENT_DATA await(DAT_EVD_HANDLE from, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	CHECK(dat_evd_wait, from, PATIENCE_US, 1, &event, &more);
	if (event.event_number != number)
		errx(1, "got %s", tool_event(event.event_number).text);
	return event.event_data;
}

DAT_DTO_COMPLETION_EVENT_DATA await_completion(DAT_EVD_HANDLE from)
{
	const DAT_DTO_COMPLETION_EVENT_DATA done =
		await(from, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data;

	if (done.status)
		errx(1, "a transfer failed: %s", tool_dto_status(done.status).text);
	return done;
}
