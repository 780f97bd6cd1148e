/*
 * Event queues. Events are moved from the EVD to a list of our own, from which those of an endpoint
 * can be removed when it is closed: rxm crashes on an event of one that it has given up.
 */
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>

#include "ofi/unsupported.h"

/* A request that finds the EVD full is refused, and a whole job may call at once. */
#define EVD_LENGTH 65536

enum entry_kind {
	ENTRY_CONNECTION,
	ENTRY_ERROR,
	ENTRY_WRITTEN, /* by the program; `data` is all of it */
};

struct entry {
	struct list node;
	enum entry_kind kind;
	uint32_t event; /* for an error, DAT's */
	int error;
	struct fid *fid;
	struct fi_info *info;
	size_t size;
	uint8_t data[];
};

static struct entry *add(struct eq *eq, enum entry_kind kind, uint32_t event, struct fid *fid,
			 const void *data, size_t size)
{
	struct entry *entry = heap_zeroed(sizeof(*entry) + size);

	if (!entry)
		return NULL;
	*entry = (struct entry){ .kind = kind, .event = event, .fid = fid, .size = size };
	if (size)
		memcpy(entry->data, data, size);
	list_append(&eq->entries, &entry->node);
	waitable_update(&eq->wait, true);
	return entry;
}

bool eq_add_event(struct eq *eq, uint32_t event, struct fid *fid, struct fi_info *info,
		  const void *data, size_t size)
{
	struct entry *entry = add(eq, ENTRY_CONNECTION, event, fid, data, size);

	if (entry)
		entry->info = info;
	return entry;
}

void eq_add_error(struct eq *eq, struct fid *fid, int error, DAT_EVENT_NUMBER cause,
		  const void *data, size_t size)
{
	struct entry *entry = add(eq, ENTRY_ERROR, cause, fid, data, size);

	if (entry)
		entry->error = error;
}

/* Turns the EVD's events into entries. */
static void collect(struct eq *eq)
{
	DAT_EVENT event;

	while (dat_evd_dequeue(eq->evd, &event) == DAT_SUCCESS) {
		if (event.event_number == DAT_CONNECTION_REQUEST_EVENT)
			pep_request_arrived(&event.event_data.cr_arrival_event_data);
		else
			connection_event(&event);
	}
}

static void drop(struct eq *eq, struct entry *entry)
{
	struct request *request =
		entry->info ? request_find(eq->fabric, entry->info->handle) : NULL;

	if (request)
		request_refuse(request);
	fi_freeinfo(entry->info);
	list_remove(&entry->node);
	free(entry);
}

void eq_forget(struct eq *eq, const struct fid *fid)
{
	collect(eq);
	list_for_each (node, &eq->entries) {
		struct entry *entry = container_of(node, struct entry, node);

		if (entry->fid == fid)
			drop(eq, entry);
	}
	waitable_update(&eq->wait, !list_empty(&eq->entries));
}

static struct entry *first_entry(struct eq *eq)
{
	if (list_empty(&eq->entries))
		collect(eq);
	return list_empty(&eq->entries) ? NULL : container_of(eq->entries.next, struct entry, node);
}

static void remove_first(struct eq *eq)
{
	list_pop(&eq->entries);
	waitable_update(&eq->wait, !list_empty(&eq->entries));
}

/* Some adapters pad private data, so it is cut to the room that the reader has. */
static ssize_t copy_out(const struct entry *entry, void *buffer, size_t room)
{
	struct fi_eq_cm_entry *out = buffer;

	if (entry->kind == ENTRY_WRITTEN) {
		if (room < entry->size)
			return -FI_ETOOSMALL;
		memcpy(buffer, entry->data, entry->size);
		return (ssize_t)entry->size;
	}
	if (room < sizeof(*out))
		return -FI_ETOOSMALL;

	const size_t size = MIN(entry->size, room - sizeof(*out));
	out->fid = entry->fid;
	out->info = entry->info;
	memcpy(out->data, entry->data, size);
	return (ssize_t)(sizeof(*out) + size);
}

static ssize_t read_locked(struct eq *eq, uint32_t *event, void *buffer, size_t room,
			   uint64_t flags)
{
	struct entry *entry = first_entry(eq);

	if (!entry)
		return -FI_EAGAIN;
	if (entry->kind == ENTRY_ERROR)
		return -FI_EAVAIL;

	const ssize_t size = copy_out(entry, buffer, room);
	if (size < 0)
		return size;
	*event = entry->event;
	if (!(flags & FI_PEEK)) {
		remove_first(eq);
		free(entry);
	}
	return size;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *event, void *buffer, size_t room,
		       uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;

	pthread_mutex_lock(&eq->fabric->lock);

	const ssize_t result = read_locked(eq, event, buffer, room, flags);
	pthread_mutex_unlock(&eq->fabric->lock);
	return result;
}

static void describe_error(const struct eq *eq, struct entry *entry, struct fi_eq_err_entry *out)
{
	const bool sized = fabric_sizes_error_data(eq->fabric);

	out->fid = entry->fid;
	out->context = entry->fid->context;
	out->data = 0;
	out->err = entry->error;
	out->prov_errno = (int)entry->event;
	if (sized && out->err_data && out->err_data_size) {
		out->err_data_size = MIN(out->err_data_size, entry->size);
		memcpy(out->err_data, entry->data, out->err_data_size);
		return;
	}
	out->err_data = entry->size ? entry->data : NULL;
	if (sized)
		out->err_data_size = entry->size;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *out, uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;

	pthread_mutex_lock(&eq->fabric->lock);

	struct entry *entry = first_entry(eq);
	const bool found = entry && entry->kind == ENTRY_ERROR;
	if (found)
		describe_error(eq, entry, out);
	if (found && !(flags & FI_PEEK)) {
		remove_first(eq);
		free(eq->last_error);
		eq->last_error = entry;
	}
	pthread_mutex_unlock(&eq->fabric->lock);
	return found ? (ssize_t)sizeof(*out) : -FI_EAGAIN;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t event, const void *bytes, size_t size,
			uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;

	(void)flags;
	if (!eq->writable)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->fabric->lock);

	const bool added = add(eq, ENTRY_WRITTEN, event, NULL, bytes, size);
	pthread_mutex_unlock(&eq->fabric->lock);
	return added ? (ssize_t)size : -FI_ENOMEM;
}

int eq_trywait(struct eq *eq)
{
	pthread_mutex_lock(&eq->fabric->lock);

	const int error = waitable_arm(&eq->wait);
	const bool holds = first_entry(eq);
	waitable_update(&eq->wait, holds);
	pthread_mutex_unlock(&eq->fabric->lock);
	return !error && holds ? -FI_EAGAIN : error;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *event, void *buffer, size_t room, int timeout,
			uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;
	const uint64_t deadline = waitable_deadline(timeout);
	ssize_t result;

	if (eq->wait.kind == FI_WAIT_NONE)
		return -FI_ENOSYS;
	while ((result = eq_read(fid, event, buffer, room, flags)) == -FI_EAGAIN) {
		const int error = eq_trywait(eq);

		if (error && error != -FI_EAGAIN)
			return error;
		if (!error && waitable_sleep(&eq->wait, deadline))
			break;
	}
	return result;
}

static const char *eq_strerror(struct fid_eq *fid, int cause, const void *data, char *buffer,
			       size_t size)
{
	(void)fid;
	(void)data;
	return give_text(tool_event((DAT_EVENT_NUMBER)cause), buffer, size);
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	struct eq *eq = (struct eq *)fid;

	pthread_mutex_lock(&eq->fabric->lock);

	const int error = waitable_control(&eq->wait, command, argument);
	pthread_mutex_unlock(&eq->fabric->lock);
	return error;
}

int eq_bind(struct eq *eq, const struct fabric *fabric, struct eq **bound)
{
	if (eq->fid.fid.fclass != FI_CLASS_EQ || eq->fabric != fabric || *bound)
		return -FI_EINVAL;
	*bound = eq;
	eq->users++;
	return 0;
}

/* With no endpoint left, it holds only what the program has written. */
static int eq_close(struct fid *fid)
{
	struct eq *eq = (struct eq *)fid;

	if (eq->users)
		return -FI_EBUSY;
	list_for_each (node, &eq->entries)
		free(container_of(node, struct entry, node));
	free(eq->last_error);
	waitable_close(&eq->wait);
	dat_evd_free(eq->evd);
	eq->fabric->users--;
	free(eq);
	return 0;
}

int eq_open(struct fid_fabric *fid, struct fi_eq_attr *attr, struct fid_eq **out, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(eq_close, no_bind, eq_control);
	static struct fi_ops_eq ops = { sizeof(ops), eq_read,  eq_readerr,
					eq_write,    eq_sread, eq_strerror };
	struct fabric *fabric = (struct fabric *)fid;
	const size_t length = MIN(EVD_LENGTH, fabric->adapter->evd_length);
	struct waitable wait;
	const int error = waitable_init(&wait, fabric->ia, attr->wait_obj);

	if (error)
		return error;

	struct eq *eq = heap_zeroed(sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;

	const DAT_RETURN status =
		dat_evd_create(fabric->ia, (DAT_COUNT)length, DAT_HANDLE_NULL,
			       DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &eq->evd);
	if (status) {
		free(eq);
		return failure(fabric, "create an event queue", status);
	}
	eq->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &fid_ops }, &ops };
	eq->fabric = fabric;
	eq->wait = wait;
	eq->wait.evd = eq->evd;
	eq->writable = attr->flags & FI_WRITE;
	list_init(&eq->entries);
	fabric->users++;
	*out = &eq->fid;
	return 0;
}
