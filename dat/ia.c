/*
 * Opening an adapter by name and closing it, in full or only for a query. Cancellation is held off
 * throughout, so that no lock, number or reference is left behind.
 */
#include <pthread.h>
#include <string.h>

#include <dapl/kit/log.h>

#include "dat/catalog.h"
#include "dat/handles.h"
#include "dat/lock.h"
#include "dat/providers.h"
#include "dat/status.h"

struct request {
	const char *name;
	DAT_UINT32 major, minor;
	DAT_BOOLEAN thread_safe;
	enum handle_kind kind;
	/* Of a HANDLE_ADAPTER. */
	DAT_COUNT async_qlen;
	DAT_EVD_HANDLE *async_evd;
	/* Of a HANDLE_QUERY: the arguments after the name. */
	DAT_EXTENDED_OP op;
	va_list *args;
};

/* How the entry falls short of the request. A larger subtype is a nearer miss. */
static DAT_RETURN_SUBTYPE mismatch(const struct request *request, const DAT_PROVIDER_INFO *info)
{
	if (info->dapl_version_major != request->major)
		return DAT_MAJOR_NOT_FOUND;
	if (info->dapl_version_minor != request->minor)
		return DAT_MINOR_NOT_FOUND;
	if (request->thread_safe && !info->is_thread_safe)
		return DAT_THREAD_SAFETY_NOT_FOUND;
	return DAT_NO_SUBTYPE;
}

static DAT_RETURN call_open(const struct request *request, char *name, struct claim *claim)
{
	const DAT_PROVIDER *table = provider_table(claim->provider);
	/* A failure must not change what the next entry is given. */
	DAT_EVD_HANDLE async_evd = *request->async_evd;

	if (!table->ia_open_func)
		return NOT_SUPPORTED;

	const DAT_RETURN status =
		table->ia_open_func(name, request->async_qlen, &async_evd, &claim->object);

	if (status == DAT_SUCCESS)
		*request->async_evd = async_evd;
	return status;
}

static DAT_RETURN call_open_query(const struct request *request, char *name, struct claim *claim)
{
	const DAT_PROVIDER *table = provider_table(claim->provider);
	va_list args;

	if (!table->handle_extendedop_func)
		return NOT_SUPPORTED;
	va_copy(args, *request->args);

	const DAT_HANDLE *result = va_arg(args, DAT_HANDLE *);

	va_end(args);
	if (!result)
		return BAD_ARGUMENT(2);
	va_copy(args, *request->args);

	const DAT_RETURN status = table->handle_extendedop_func(name, request->op, args);

	va_end(args);
	if (status == DAT_SUCCESS)
		claim->object = *result;
	return status;
}

static DAT_RETURN open_entry(const struct request *request, struct entry *entry,
			     struct claim *claim)
{
	DAT_RETURN status = provider_get(entry, &claim->provider);

	if (status != DAT_SUCCESS)
		return status;

	/* By the address of its own copy, a provider can tell entries of one name apart. */
	char *name = (char *)provider_table(claim->provider)->device_name;

	if (!name || strcmp(name, entry->info.ia_name) != 0)
		name = entry->info.ia_name;
	if (request->kind == HANDLE_QUERY)
		status = call_open_query(request, name, claim);
	else
		status = call_open(request, name, claim);
	if (status != DAT_SUCCESS)
		provider_put(claim->provider);
	return status;
}

static DAT_RETURN report_miss(const struct request *request, DAT_RETURN_SUBTYPE miss)
{
	if (miss == DAT_NAME_NOT_REGISTERED)
		log_error("no adapter is named \"%s\" (datinfo lists those there are)",
			  request->name);
	else if (miss == DAT_THREAD_SAFETY_NOT_FOUND)
		log_error("adapter %s has no threadsafe entry", request->name);
	else
		log_error("adapter %s has no entry for DAT %u.%u", request->name, request->major,
			  request->minor);
	return FAILURE(DAT_PROVIDER_NOT_FOUND, miss);
}

/* Tries each entry that fits. If all fail, the first provider that answered gives the error. */
static DAT_RETURN search(const struct request *request, struct entries *entries,
			 struct claim *claim)
{
	DAT_RETURN_SUBTYPE nearest = DAT_NAME_NOT_REGISTERED;
	DAT_RETURN failure = DAT_SUCCESS;
	size_t next = 0;

	for (enum source source = 0; source < SOURCE_COUNT; source++) {
		DAT_RETURN status = catalog_collect(source, request->name, entries);

		if (status != DAT_SUCCESS)
			return status;
		for (; next < entries->count; next++) {
			const DAT_RETURN_SUBTYPE miss =
				mismatch(request, &entries->items[next].info);

			if (miss != DAT_NO_SUBTYPE) {
				nearest = miss > nearest ? miss : nearest;
				continue;
			}
			status = open_entry(request, &entries->items[next], claim);
			if (status == DAT_SUCCESS)
				return status;
			if (failure == DAT_SUCCESS || failure == NOT_REGISTERED)
				failure = status;
		}
	}
	return failure != DAT_SUCCESS ? failure : report_miss(request, nearest);
}

static DAT_RETURN open_by_name(const struct request *request, DAT_IA_HANDLE *handle)
{
	struct claim claim = { .kind = request->kind };
	struct entries entries = { 0 };
	int cancel_state;

	if (!handle_claim_free(&claim)) {
		log_error("cannot open another adapter: the limit is %d at once", HANDLE_LIMIT - 1);
		return FAILURE(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
	}
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	const DAT_RETURN status = search(request, &entries, &claim);

	entries_clear(&entries);
	if (status == DAT_SUCCESS) {
		handle_publish(&claim);
		*handle = DAT_UL_TO_IA_HANDLE((uintptr_t)claim.number);
	} else {
		handle_free(&claim);
	}
	pthread_setcancelstate(cancel_state, NULL);
	return status;
}

/* `how` is an adapter's close flags, or a query's operation, which also has `args`. */
static DAT_RETURN close_handle(enum handle_kind kind, DAT_HANDLE handle, int how, va_list *args)
{
	DAT_RETURN status = NOT_SUPPORTED;
	struct claim claim;
	int cancel_state;

	if (registry_is_held() || !handle_claim_open(&claim, kind, handle))
		return BAD_HANDLE(_IA);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	const DAT_PROVIDER *table = provider_table(claim.provider);

	if (kind == HANDLE_QUERY)
		status = table->handle_extendedop_func(claim.object, how, *args);
	else if (table->ia_close_func)
		status = table->ia_close_func(claim.object, (DAT_CLOSE_FLAGS)how);
	if (status == DAT_SUCCESS) {
		handle_free(&claim);
		provider_put(claim.provider);
	} else {
		handle_publish(&claim);
	}
	pthread_setcancelstate(cancel_state, NULL);
	return status;
}

DAT_RETURN dat_ia_openv(const DAT_NAME_PTR name, DAT_COUNT async_qlen, DAT_EVD_HANDLE *async_evd,
			DAT_IA_HANDLE *ia, DAT_UINT32 major, DAT_UINT32 minor,
			DAT_BOOLEAN thread_safe)
{
	const struct request request = {
		.name = name,
		.major = major,
		.minor = minor,
		.thread_safe = thread_safe,
		.kind = HANDLE_ADAPTER,
		.async_qlen = async_qlen,
		.async_evd = async_evd,
	};

	if (!name)
		return BAD_ARGUMENT(1);
	if (!async_evd)
		return BAD_ARGUMENT(3);
	if (!ia)
		return BAD_ARGUMENT(4);
	return open_by_name(&request, ia);
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	return close_handle(HANDLE_ADAPTER, ia, (int)flags, NULL);
}

static DAT_RETURN open_query(DAT_EXTENDED_OP op, va_list *args)
{
	const struct request request = {
		.name = va_arg(*args, char *),
		.major = DAT_VERSION_MAJOR,
		.minor = DAT_VERSION_MINOR,
		.kind = HANDLE_QUERY,
		.op = op,
		.args = args,
	};
	DAT_IA_HANDLE number;

	return request.name ? open_by_name(&request, &number) : BAD_ARGUMENT(1);
}

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...)
{
	DAT_HANDLE object = handle_object(handle);
	DAT_RETURN status;
	va_list args;

	va_start(args, op);
	if (unlikely(op & DAT_OPEN_EXTENSION_BASE))
		status = open_query(op, &args);
	else if (unlikely(op & DAT_CLOSE_EXTENSION_BASE))
		status = close_handle(HANDLE_QUERY, handle, op, &args);
	else if (unlikely(!object))
		status = BAD_HANDLE(1);
	else if (unlikely(!DAT_HANDLE_TO_PROVIDER(object)->handle_extendedop_func))
		status = NOT_SUPPORTED;
	else
		status = DAT_HANDLE_EXTENDEDOP(object, op, args);
	va_end(args);
	return status;
}

/* Opens one adapter to hear its opinion of the other. */
static DAT_RETURN ask_related(char *name, char *other, DAT_HA_RELATIONSHIP *opinion)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
	DAT_BOOLEAN related = DAT_FALSE;
	const DAT_RETURN status = dat_ia_open(name, 8, &async_evd, &ia);

	if (status != DAT_SUCCESS)
		return status;

	DAT_IA_HANDLE object = handle_adapter(ia);

	*opinion = DAT_HA_UNKNOWN;
	if (object && DAT_HANDLE_TO_PROVIDER(object)->ia_ha_related_func &&
	    DAT_IA_HA_RELATED(object, other, &related) == DAT_SUCCESS)
		*opinion = related ? DAT_HA_TRUE : DAT_HA_FALSE;
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}

DAT_RETURN dat_registry_providers_related(const DAT_NAME_PTR first, const DAT_NAME_PTR second,
					  DAT_HA_RELATIONSHIP *relationship)
{
	DAT_HA_RELATIONSHIP one = DAT_HA_UNKNOWN, other = DAT_HA_UNKNOWN;
	int cancel_state;

	if (!first)
		return BAD_ARGUMENT(1);
	if (!second)
		return BAD_ARGUMENT(2);
	if (!relationship)
		return BAD_ARGUMENT(3);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	DAT_RETURN status = ask_related(first, second, &one);

	if (status == DAT_SUCCESS)
		status = ask_related(second, first, &other);
	pthread_setcancelstate(cancel_state, NULL);
	if (status != DAT_SUCCESS)
		return status;
	if (one == DAT_HA_UNKNOWN)
		*relationship = other;
	else
		*relationship = other == DAT_HA_UNKNOWN || other == one ? one : DAT_HA_CONFLICTING;
	return DAT_SUCCESS;
}
