/* The open adapters of a case, the objects on them, and what has to be released at its end. */
#define FIXTURE_SOURCE
#include <stdlib.h>
#include <string.h>

#include "tools/datcheck/fixture.h"

struct allocation {
	struct allocation *next;
	max_align_t bytes[];
};

static struct side sides[2];
struct side *const client = &sides[0], *const server = &sides[1];

static _Atomic(struct allocation *) allocations;

void *allocate(size_t size)
{
	struct allocation *block = calloc(1, sizeof(*block) + size);

	CHECK(block);
	block->next = atomic_exchange(&allocations, block);
	return block->bytes;
}

void tear_down(void)
{
	finish_peer();
	for (size_t i = 0; i < COUNT(sides); i++)
		if (sides[i].ia)
			close_side(&sides[i], DAT_CLOSE_ABRUPT_FLAG);
	for (struct allocation *block = allocations, *next; block; block = next) {
		next = block->next;
		free(block);
	}
}

void open_adapter(struct side *side)
{
	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR attributes;

	*side = (struct side){ 0 };
	OK(dat_ia_open(adapter->name, QUEUE_LENGTH, &side->async_evd, &side->ia));
	OK(dat_ia_query(side->ia, &async_evd, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
	CHECK(attributes.ia_address_ptr);
	memcpy(&side->contact.address, attributes.ia_address_ptr,
	       tool_address_size(attributes.ia_address_ptr));
}

void open_side(struct side *side)
{
	const DAT_EP_ATTR attributes = usual_attributes();
	const bool atomics = has(HAS_FETCH_ADD) || has(HAS_COMPARE_SWAP);

	open_adapter(side);
	side->pz = new_pz(side);
	side->cr_evd = new_evd(side, QUEUE_LENGTH, DAT_EVD_CR_FLAG);
	side->conn_evd = new_evd(side, QUEUE_LENGTH, DAT_EVD_CONNECTION_FLAG);
	side->recv_evd = new_evd(side, QUEUE_LENGTH, DAT_EVD_DTO_FLAG);
	side->request_evd = new_evd(side, QUEUE_LENGTH, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
	*side = with_memory(side,
			    DAT_MEM_PRIV_ALL_FLAG | (atomics ? DAT_IB_MEM_PRIV_REMOTE_ATOMIC : 0));
	OK(create_ep(side, &attributes, &side->ep));
}

void close_side(struct side *side, DAT_CLOSE_FLAGS flags)
{
	OK(dat_ia_close(side->ia, flags));
	side->ia = DAT_HANDLE_NULL;
}

void open_pair(void)
{
	open_side(client);
	open_side(server);
	listen_on(server);
}

void connect_pair(void)
{
	open_pair();
	join(client, server);
}

DAT_PZ_HANDLE new_pz(const struct side *side)
{
	DAT_PZ_HANDLE pz;

	OK(dat_pz_create(side->ia, &pz));
	return pz;
}

DAT_EVD_HANDLE new_evd(const struct side *side, DAT_COUNT length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;

	OK(dat_evd_create(side->ia, length, DAT_HANDLE_NULL, flags, &evd));
	return evd;
}

DAT_EVD_PARAM query_evd(DAT_EVD_HANDLE evd)
{
	DAT_EVD_PARAM param;

	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	return param;
}

DAT_CNO_HANDLE new_cno(const struct side *side)
{
	DAT_CNO_HANDLE cno;

	OK(dat_cno_create(side->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	return cno;
}

DAT_RMR_HANDLE new_window(const struct side *side)
{
	DAT_RMR_HANDLE window;

	if (has(HAS_PZ_WINDOWS))
		OK(dat_rmr_create(side->pz, &window));
	else
		OK(dat_rmr_create_for_ep(side->pz, &window));
	return window;
}

DAT_SRQ_HANDLE new_srq(const struct side *side, DAT_COUNT depth)
{
	DAT_SRQ_ATTR attributes = { .max_recv_dtos = depth, .max_recv_iov = 1 };
	DAT_SRQ_HANDLE srq;

	OK(dat_srq_create(side->ia, side->pz, &attributes, &srq));
	return srq;
}

DAT_EP_ATTR usual_attributes(void)
{
	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = adapter->max_message,
		.max_rdma_size = adapter->max_rdma,
		.max_recv_dtos = adapter->depth,
		.max_request_dtos = adapter->depth,
		.max_recv_iov = adapter->segments,
		.max_request_iov = adapter->segments,
		.max_rdma_read_in = adapter->reads_in,
		.max_rdma_read_out = adapter->reads_out,
		.srq_soft_hw = DAT_HW_DEFAULT,
		.max_rdma_read_iov = adapter->read_segments,
		.max_rdma_write_iov = adapter->write_segments,
	};
}

DAT_RETURN create_ep(const struct side *side, const DAT_EP_ATTR *attributes, DAT_EP_HANDLE *ep)
{
	return dat_ep_create(side->ia, side->pz, side->recv_evd, side->request_evd, side->conn_evd,
			     attributes, ep);
}

void renew_ep(struct side *side, DAT_EP_ATTR attributes)
{
	OK(dat_ep_free(side->ep));
	OK(create_ep(side, &attributes, &side->ep));
}

struct side sibling(const struct side *side)
{
	const DAT_EP_ATTR attributes = usual_attributes();
	struct side copy = *side;

	OK(create_ep(side, &attributes, &copy.ep));
	return copy;
}

DAT_EP_PARAM query_ep(const struct side *side)
{
	DAT_EP_PARAM param;

	OK(dat_ep_query(side->ep, DAT_EP_FIELD_ALL, &param));
	return param;
}

DAT_EP_STATE state_of(const struct side *side)
{
	DAT_BOOLEAN recv_idle, request_idle;
	DAT_EP_STATE state;

	OK(dat_ep_get_status(side->ep, &state, &recv_idle, &request_idle));
	return state;
}
