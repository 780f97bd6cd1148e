#include "tools/common/tool.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_nudapl.h>

#define NAMED(enumerator) enumerator, #enumerator

struct name {
	unsigned int value;
	const char *text;
};

static const struct name event_names[] = {
	{ NAMED(DAT_DTO_COMPLETION_EVENT) },
	{ NAMED(DAT_RMR_BIND_COMPLETION_EVENT) },
	{ NAMED(DAT_CONNECTION_REQUEST_EVENT) },
	{ NAMED(DAT_CONNECTION_EVENT_ESTABLISHED) },
	{ NAMED(DAT_CONNECTION_EVENT_PEER_REJECTED) },
	{ NAMED(DAT_CONNECTION_EVENT_NON_PEER_REJECTED) },
	{ NAMED(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR) },
	{ NAMED(DAT_CONNECTION_EVENT_DISCONNECTED) },
	{ NAMED(DAT_CONNECTION_EVENT_BROKEN) },
	{ NAMED(DAT_CONNECTION_EVENT_TIMED_OUT) },
	{ NAMED(DAT_CONNECTION_EVENT_UNREACHABLE) },
	{ NAMED(DAT_ASYNC_ERROR_EVD_OVERFLOW) },
	{ NAMED(DAT_ASYNC_ERROR_IA_CATASTROPHIC) },
	{ NAMED(DAT_ASYNC_ERROR_EP_BROKEN) },
	{ NAMED(DAT_ASYNC_ERROR_TIMED_OUT) },
	{ NAMED(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR) },
	{ NAMED(DAT_HA_DOWN_TO_1) },
	{ NAMED(DAT_HA_UP_TO_MULTI_PATH) },
	{ NAMED(DAT_SOFTWARE_EVENT) },
	{ NAMED(DAT_EXTENSION_EVENT) },
	{ NAMED(DAT_IB_DTO_EVENT) },
	{ NAMED(DAT_IB_UD_CONNECTION_REQUEST_EVENT) },
	{ NAMED(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED) },
	{ NAMED(DAT_IB_UD_CONNECTION_REJECT_EVENT) },
	{ NAMED(DAT_IB_UD_CONNECTION_ERROR_EVENT) },
	{ NAMED(DAT_IB_COLLECTIVE_EVENT) },
	{ 0, NULL },
};

static const struct name dto_status_names[] = {
	{ NAMED(DAT_DTO_SUCCESS) },
	{ NAMED(DAT_DTO_ERR_FLUSHED) },
	{ NAMED(DAT_DTO_ERR_LOCAL_LENGTH) },
	{ NAMED(DAT_DTO_ERR_LOCAL_EP) },
	{ NAMED(DAT_DTO_ERR_LOCAL_PROTECTION) },
	{ NAMED(DAT_DTO_ERR_BAD_RESPONSE) },
	{ NAMED(DAT_DTO_ERR_REMOTE_ACCESS) },
	{ NAMED(DAT_DTO_ERR_REMOTE_RESPONDER) },
	{ NAMED(DAT_DTO_ERR_TRANSPORT) },
	{ NAMED(DAT_DTO_ERR_RECEIVER_NOT_READY) },
	{ NAMED(DAT_DTO_ERR_PARTIAL_PACKET) },
	{ NAMED(DAT_RMR_OPERATION_FAILED) },
	{ NAMED(DAT_DTO_ERR_LOCAL_MM_ERROR) },
	{ 0, NULL },
};

DAT_PROVIDER_INFO *tool_adapters(DAT_COUNT *count)
{
	/* With no room the call gives the count, and an error that says only that. */
	*count = 0;
	dat_registry_list_providers(0, count, NULL);

	DAT_PROVIDER_INFO *entries = calloc((size_t)*count + 1, sizeof(*entries));
	DAT_PROVIDER_INFO **pointers = calloc((size_t)*count + 1, sizeof(DAT_PROVIDER_INFO *));
	for (DAT_COUNT i = 0; entries && pointers && i < *count; i++)
		pointers[i] = &entries[i];
	if (!entries || !pointers ||
	    (*count && dat_registry_list_providers(*count, count, pointers) != DAT_SUCCESS)) {
		free(entries);
		entries = NULL;
		*count = 0;
	}
	free(pointers);
	return entries;
}

static const char *find_attr(const DAT_NAMED_ATTR *attrs, DAT_COUNT count, const char *name)
{
	for (DAT_COUNT i = 0; i < count; i++) {
		if (strcmp(attrs[i].name, name) == 0)
			return attrs[i].value;
	}
	return NULL;
}

const char *tool_attr(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider, const char *name)
{
	const char *value = find_attr(ia->transport_attr, ia->num_transport_attr, name);

	if (!value)
		value = find_attr(ia->vendor_attr, ia->num_vendor_attr, name);
	if (!value)
		value = find_attr(provider->provider_specific_attr,
				  provider->num_provider_specific_attr, name);
	return value;
}

const char *tool_transport(DAT_EP_HANDLE ep)
{
	DAT_EP_PARAM param;

	if (dat_ep_query(ep, DAT_EP_FIELD_ALL, &param) != DAT_SUCCESS ||
	    !param.ep_attr.ep_transport_specific)
		return NULL;
	return find_attr(param.ep_attr.ep_transport_specific,
			 param.ep_attr.ep_transport_specific_count, NUDAPL_ATTR_TRANSPORT);
}

bool tool_attr_true(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider, const char *name)
{
	const char *value = tool_attr(ia, provider, name);

	return value && strcmp(value, "TRUE") == 0;
}

long tool_attr_number(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider, const char *name,
		      long if_absent)
{
	const char *value = tool_attr(ia, provider, name);

	return value ? strtol(value, NULL, 10) : if_absent;
}

struct tool_text tool_status(DAT_RETURN status)
{
	struct tool_text out;
	const char *type, *subtype;

	if (dat_strerror(status, &type, &subtype) != DAT_SUCCESS)
		snprintf(out.text, sizeof(out.text), "%#x", status);
	else if (DAT_GET_SUBTYPE(status) == DAT_NO_SUBTYPE)
		snprintf(out.text, sizeof(out.text), "%s", type);
	else
		snprintf(out.text, sizeof(out.text), "%s (%s)", type, subtype);
	return out;
}

static struct tool_text name_of(const struct name *name, unsigned int value)
{
	struct tool_text out;

	while (name->text && name->value != value)
		name++;
	if (name->text)
		snprintf(out.text, sizeof(out.text), "%s", name->text);
	else
		snprintf(out.text, sizeof(out.text), "%#x", value);
	return out;
}

struct tool_text tool_event(DAT_EVENT_NUMBER number)
{
	return name_of(event_names, number);
}

struct tool_text tool_dto_status(DAT_DTO_COMPLETION_STATUS status)
{
	return name_of(dto_status_names, status);
}

socklen_t tool_address_size(const struct sockaddr *address)
{
	return address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6) : sizeof(*address);
}

struct tool_text tool_address(const struct sockaddr *address)
{
	struct tool_text out;

	if (getnameinfo(address, tool_address_size(address), out.text, sizeof(out.text), NULL, 0,
			NI_NUMERICHOST))
		snprintf(out.text, sizeof(out.text), "(address family %d)", address->sa_family);
	return out;
}
