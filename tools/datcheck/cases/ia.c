/* Finding, opening, querying and closing an adapter. */
#define GROUP "ia"
#include <string.h>

#include "tools/datcheck/fixture.h"

static DAT_IA_ATTR ia;
static DAT_PROVIDER_ATTR provider;

static DAT_EVD_HANDLE query(const struct side *side)
{
	DAT_EVD_HANDLE async_evd;

	OK(dat_ia_query(side->ia, &async_evd, DAT_IA_FIELD_ALL, &ia, DAT_PROVIDER_FIELD_ALL,
			&provider));
	return async_evd;
}

CASE(registry_lists_the_adapter)
{
	DAT_COUNT count = 0, filled = 0;
	bool listed = false;

	FAILS(dat_registry_list_providers(0, &count, NULL), DAT_INVALID_PARAMETER);
	CHECK(count > 0);

	DAT_PROVIDER_INFO *entries = allocate((size_t)count * sizeof(DAT_PROVIDER_INFO));
	DAT_PROVIDER_INFO **list = allocate((size_t)count * sizeof(DAT_PROVIDER_INFO *));

	for (DAT_COUNT i = 0; i < count; i++)
		list[i] = &entries[i];
	OK(dat_registry_list_providers(count, &filled, list));
	EQUAL(filled, count);
	for (DAT_COUNT i = 0; i < count; i++)
		listed |= strcmp(entries[i].ia_name, adapter->name) == 0 &&
			  entries[i].dapl_version_major == 2;
	CHECK(listed);
}

CASE(unknown_name_or_version_is_not_found)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	char unknown[] = "no such adapter";
	DAT_IA_HANDLE handle;

	FAILS(dat_ia_open(unknown, 8, &async_evd, &handle), DAT_PROVIDER_NOT_FOUND);
	FAILS(dat_ia_openv(adapter->name, 8, &async_evd, &handle, 9, 0, DAT_FALSE),
	      DAT_PROVIDER_NOT_FOUND);
	OK(dat_ia_openv(adapter->name, 8, &async_evd, &handle, 2, 0, DAT_FALSE));
	CHECK(query_evd(async_evd).ia_handle == handle);
	OK(dat_ia_close(handle, DAT_CLOSE_GRACEFUL_FLAG));
}

CASE(adapter_without_high_availability_is_related_to_none)
{
	DAT_HA_RELATIONSHIP relation = DAT_HA_EXTENSION_BASE;
	char unknown[] = "no such adapter";

	open_adapter(client);
	query(client);
	OK(dat_registry_providers_related(adapter->name, adapter->name, &relation));
	CHECK(relation == DAT_HA_FALSE || relation == DAT_HA_UNKNOWN ||
	      (relation == DAT_HA_TRUE && provider.ha_supported));
	FAILS(dat_registry_providers_related(adapter->name, unknown, &relation),
	      DAT_PROVIDER_NOT_FOUND);
}

CASE(errors_have_names)
{
	const char *type, *subtype;

	OK(dat_strerror(DAT_CLASS_ERROR | DAT_INVALID_HANDLE | DAT_INVALID_HANDLE_EP, &type,
			&subtype));
	CHECK(strcmp(type, "DAT_INVALID_HANDLE") == 0);
	CHECK(strcmp(subtype, "DAT_INVALID_HANDLE_EP") == 0);
}

CASE(query_gives_the_name_and_usable_limits)
{
	open_adapter(client);
	CHECK(query(client) == client->async_evd);
	CHECK(strcmp(ia.adapter_name, adapter->name) == 0);
	CHECK(ia.ia_address_ptr->sa_family == AF_INET || ia.ia_address_ptr->sa_family == AF_INET6);
	CHECK(ia.max_eps > 0 && ia.max_evds > 0 && ia.max_lmrs > 0 && ia.max_pzs > 0);
	CHECK(ia.max_iov_segments_per_dto > 0 && ia.max_iov_segments_per_rdma_write > 0);
	CHECK(ia.max_iov_segments_per_rdma_read > 0 || !has(HAS_READ));
	EQUAL(provider.dapl_version_major, 2);
	CHECK(provider.provider_name[0]);
	CHECK(provider.optimal_buffer_alignment > 0);
	EQUAL(DAT_OPTIMAL_ALIGNMENT % provider.optimal_buffer_alignment, 0);
	CHECK(query_evd(client->async_evd).evd_flags & DAT_EVD_ASYNC_FLAG);
}

CASE(stated_queue_limits_can_be_used_and_not_exceeded)
{
	DAT_EP_ATTR attributes = usual_attributes();
	DAT_HANDLE refused;

	open_side(client);
	query(client);
	CHECK(query_evd(new_evd(client, ia.max_evd_qlen, DAT_EVD_DTO_FLAG)).evd_qlen >=
	      ia.max_evd_qlen);
	attributes.max_recv_dtos = attributes.max_request_dtos = ia.max_dto_per_ep;
	attributes.max_recv_iov = attributes.max_request_iov = ia.max_iov_segments_per_dto;
	attributes.max_rdma_read_in = ia.max_rdma_read_per_ep_in;
	attributes.max_rdma_read_out = ia.max_rdma_read_per_ep_out;
	OK(dat_ep_free(client->ep));

	DAT_RETURN status;
	while (DAT_GET_TYPE(status = create_ep(client, &attributes, &client->ep)) ==
		       DAT_INSUFFICIENT_RESOURCES &&
	       !adapter->limits_combine && attributes.max_recv_dtos / 2 >= adapter->depth)
		attributes.max_recv_dtos = attributes.max_request_dtos /= 2;
	OK(status);
	CHECK(query_ep(client).ep_attr.max_recv_dtos >= attributes.max_recv_dtos);

	attributes.max_recv_dtos = (DAT_COUNT)(ia.max_dto_per_ep + 1U);
	FAILS(create_ep(client, &attributes, &refused), DAT_INVALID_PARAMETER);
	FAILS(dat_evd_create(client->ia, (DAT_COUNT)(ia.max_evd_qlen + 1U), DAT_HANDLE_NULL,
			     DAT_EVD_DTO_FLAG, &refused),
	      DAT_INVALID_PARAMETER);
}

#define WORKS_IF(features, call)                                                                   \
	GIVES(call, has(features) ? DAT_SUCCESS : DAT_CLASS_ERROR | DAT_MODEL_NOT_SUPPORTED)

CASE(calls_agree_with_the_attributes)
{
	DAT_SRQ_ATTR srq = { .max_recv_dtos = 4, .max_recv_iov = 1 };
	DAT_COUNT held, span;
	DAT_HANDLE handle;

	open_side(client);

	const DAT_REGION_DESCRIPTION bytes = { .for_va = client->memory.bytes };
	const DAT_REGION_DESCRIPTION lmr = { .for_lmr_handle = client->memory.lmr };
	struct region region = client->memory;

	WORKS_IF(HAS_SRQ, dat_srq_create(client->ia, client->pz, &srq, &handle));
	WORKS_IF(HAS_PZ_WINDOWS, dat_rmr_create(client->pz, &handle));
	WORKS_IF(HAS_EP_WINDOWS, dat_rmr_create_for_ep(client->pz, &handle));
	WORKS_IF(HAS_RECV_INFO, dat_ep_recv_query(client->ep, &held, &span));
	WORKS_IF(HAS_WATERMARKS, dat_ep_set_watermark(client->ep, 4, 8));
	WORKS_IF(HAS_ZERO_BASE, register_as(client, &region, DAT_MEM_TYPE_VIRTUAL, bytes,
					    DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_ZB));
	WORKS_IF(HAS_LMR_OF_LMR, register_as(client, &region, DAT_MEM_TYPE_LMR, lmr,
					     DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA));
}

CASE(graceful_close_waits_until_everything_is_freed)
{
	open_side(client);
	FAILS(dat_ia_close(client->ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
	OK(dat_ep_free(client->ep));
	OK(dat_lmr_free(client->memory.lmr));
	OK(dat_pz_free(client->pz));
	OK(dat_evd_free(client->cr_evd));
	OK(dat_evd_free(client->conn_evd));
	OK(dat_evd_free(client->recv_evd));
	FAILS(dat_ia_close(client->ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
	OK(dat_evd_free(client->request_evd));

	DAT_IA_HANDLE closed = client->ia;

	close_side(client, DAT_CLOSE_GRACEFUL_FLAG);
	FAILS(dat_ia_close(closed, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_HANDLE);
}

CASE(abrupt_close_ends_connections_and_frees_the_qualifier)
{
	DAT_PSP_HANDLE psp;

	connect_pair();
	post_recvs(server, 2);
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	OK(dat_psp_create(client->ia, server->contact.qual, client->cr_evd, DAT_PSP_CONSUMER_FLAG,
			  &psp));
}

CASE(consumer_can_supply_the_async_evd)
{
	client->async_evd = DAT_EVD_ASYNC_EXISTS;
	OK(dat_ia_open(adapter->name, 8, &client->async_evd, &client->ia));

	DAT_EVD_HANDLE first = new_evd(client, 8, DAT_EVD_ASYNC_FLAG);

	new_evd(client, 8, DAT_EVD_ASYNC_FLAG);
	CHECK(query(client) == first);
}

CASE_IF(attributes_can_be_had_without_opening, HAS_IB_EXTENSION)
{
	DAT_HANDLE handle;

	OK(dat_ib_open_query(adapter->name, &handle, DAT_IA_FIELD_ALL, &ia, DAT_PROVIDER_FIELD_ALL,
			     &provider));
	CHECK(strcmp(ia.adapter_name, adapter->name) == 0);
	EQUAL(ia.max_message_size, adapter->max_message);
	EQUAL(provider.max_private_data_size, adapter->max_request_data);
	EQUAL(tool_attr_true(&ia, &provider, DAT_IB_ATTR_IMMED_DATA), has(HAS_IMMEDIATE));
	OK(dat_ib_close_query(handle));
}
