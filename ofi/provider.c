/* The entry point, and what all the objects share. */
#include <stdio.h>
#include <time.h>

#include <dapl/kit/settings.h>

#include "ofi/ofi.h"

#include <rdma/providers/fi_prov.h>

static struct fi_provider provider = {
	.version = FI_VERSION(1, 0),
	.name = PROVIDER_NAME,
	.getinfo = info_get,
	.fabric = fabric_open,
	.cleanup = adapters_forget,
};

struct fi_provider *fi_prov_ini(void);
struct fi_provider *fi_prov_ini(void)
{
	/* A program that asks for the library's own version is offered no provider of an older one.
	 */
	provider.fi_version = fi_version();
	/* So that fi_info lists them. */
	fi_param_define(&provider, "adapter", FI_PARAM_STRING, "%s",
			settings[SETTING_FI_ADAPTER].help);
	fi_param_define(&provider, "connect_timeout", FI_PARAM_INT, "%s",
			settings[SETTING_FI_CONNECT_TIMEOUT].help);
	fi_param_define(&provider, "linger", FI_PARAM_INT, "%s", settings[SETTING_FI_LINGER].help);
	return &provider;
}

void set_owner(DAT_HANDLE handle, void *owner)
{
	dat_set_consumer_context(handle, (DAT_CONTEXT){ .as_ptr = owner });
}

void *owner_of(DAT_HANDLE handle)
{
	DAT_CONTEXT context;

	return dat_get_consumer_context(handle, &context) ? NULL : context.as_ptr;
}

uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

int error_of(DAT_RETURN status)
{
	switch (DAT_GET_TYPE(status)) {
	case DAT_SUCCESS:
		return 0;
	case DAT_INSUFFICIENT_RESOURCES:
		return -FI_ENOMEM;
	case DAT_CONN_QUAL_IN_USE:
		return -FI_EADDRINUSE;
	case DAT_CONN_QUAL_UNAVAILABLE:
	case DAT_INVALID_ADDRESS:
		return -FI_EADDRNOTAVAIL;
	case DAT_INVALID_STATE:
		return -FI_EOPBADSTATE;
	case DAT_LENGTH_ERROR:
		return -FI_EMSGSIZE;
	case DAT_PRIVILEGES_VIOLATION:
	case DAT_PROTECTION_VIOLATION:
		return -FI_EACCES;
	case DAT_MODEL_NOT_SUPPORTED:
		return -FI_EOPNOTSUPP;
	case DAT_PROVIDER_NOT_FOUND:
		return -FI_ENODEV;
	case DAT_INVALID_HANDLE:
	case DAT_INVALID_PARAMETER:
		return -FI_EINVAL;
	default:
		return -FI_EOTHER;
	}
}

int failure(const struct fabric *fabric, const char *what, DAT_RETURN status)
{
	log_error("%s: libfabric cannot %s: %s", fabric->adapter->name, what,
		  tool_status(status).text);
	return error_of(status);
}

const char *give_text(struct tool_text text, char *buffer, size_t size)
{
	static _Thread_local struct tool_text kept;

	if (buffer && size) {
		snprintf(buffer, size, "%s", text.text);
		return buffer;
	}
	kept = text;
	return kept.text;
}
