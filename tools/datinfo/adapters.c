/* Opens each adapter, and notes its attributes and whatever the libraries log meanwhile. */
#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <dapl/kit/settings.h>
#include <dat2/dat_nudapl.h>

#include "base/compat.h"
#include "tools/common/tool.h"
#include "tools/datinfo/datinfo.h"

#define ASYNC_EVENTS 8
#define PUT_FIELD(object, attr, field) put_integer(object, #field, (attr)->field)

/* Both streams are diverted, because Debian's libraries log to stdout. */
struct capture {
	int file, saved_stdout, saved_stderr;
};

static struct capture begin_capture(void)
{
	const struct capture capture = { memfd_create("log", MFD_CLOEXEC), dup(STDOUT_FILENO),
					 dup(STDERR_FILENO) };

	if (capture.file < 0 || capture.saved_stdout < 0 || capture.saved_stderr < 0)
		err(EXIT_FAILURE, "cannot capture the log");
	dup2(capture.file, STDOUT_FILENO);
	dup2(capture.file, STDERR_FILENO);
	return capture;
}

/* Cuts off what our log puts around a message: the process and level, and the time and host. */
static const char *message_of(char *line)
{
	char *stamp = strrchr(line, '[');
	int length = 0;

	sscanf(line, "nudapl[%*[0-9]] %*[a-z]: %n", &length);
	if (length && stamp > line + length)
		stamp[-1] = '\0';
	return line + length;
}

/* Returns the captured messages. */
static json_object *end_capture(const struct capture *capture)
{
	json_object *lines = json_object_new_array();
	char *line = NULL;
	size_t room = 0;

	fflush(stdout);
	dup2(capture->saved_stdout, STDOUT_FILENO);
	dup2(capture->saved_stderr, STDERR_FILENO);
	close(capture->saved_stdout);
	close(capture->saved_stderr);

	FILE *file = fdopen(capture->file, "r");
	if (!file || fseek(file, 0, SEEK_SET)) {
		warn("cannot read the captured log");
		exit(EXIT_FAILURE);
	}
	while (getline(&line, &room, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
		json_object_array_add(lines, json_object_new_string(message_of(line)));
	}
	free(line);
	fclose(file);
	return lines;
}

static void put_limits(json_object *limits, const DAT_IA_ATTR *ia,
		       const DAT_PROVIDER_ATTR *provider)
{
	PUT_FIELD(limits, ia, max_eps);
	PUT_FIELD(limits, ia, max_dto_per_ep);
	PUT_FIELD(limits, ia, max_message_size);
	PUT_FIELD(limits, ia, max_rdma_size);
	PUT_FIELD(limits, provider, max_private_data_size);
	PUT_FIELD(limits, ia, max_iov_segments_per_dto);
	PUT_FIELD(limits, ia, max_iov_segments_per_rdma_read);
	PUT_FIELD(limits, ia, max_iov_segments_per_rdma_write);
	PUT_FIELD(limits, ia, max_rdma_read_per_ep_in);
	PUT_FIELD(limits, ia, max_rdma_read_per_ep_out);
	PUT_FIELD(limits, ia, max_rdma_read_in);
	PUT_FIELD(limits, ia, max_rdma_read_out);
	PUT_FIELD(limits, ia, max_evds);
	PUT_FIELD(limits, ia, max_evd_qlen);
	PUT_FIELD(limits, ia, max_pzs);
	PUT_FIELD(limits, ia, max_lmrs);
	PUT_FIELD(limits, ia, max_lmr_block_size);
	PUT_FIELD(limits, ia, max_rmrs);
	PUT_FIELD(limits, ia, max_srqs);
	PUT_FIELD(limits, ia, max_ep_per_srq);
	PUT_FIELD(limits, ia, max_recv_per_srq);
	PUT_FIELD(limits, provider, supports_multipath);
}

static void put_named(json_object *object, const DAT_NAMED_ATTR *attrs, DAT_COUNT count)
{
	for (DAT_COUNT i = 0; i < count; i++)
		put_text(object, attrs[i].name, attrs[i].value);
}

static void add_note(json_object *notes, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

static void add_note(json_object *notes, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	json_object_array_add(notes, json_object_new_string(text));
}

/* What the attributes mean for whoever is choosing an adapter. */
static void put_notes(json_object *notes, const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider)
{
	const char *interface = tool_attr(ia, provider, NUDAPL_ATTR_INTERFACE);
	const char *reason = tool_attr(ia, provider, NUDAPL_ATTR_ADDRESS_REASON);
	const char *devices = tool_attr(ia, provider, NUDAPL_ATTR_UNUSED_DEVICES);

	if (interface && reason)
		add_note(notes, "its address is that of %s: %s", interface, reason);
	if (devices)
		add_note(notes,
			 "it never uses an RDMA device, and leaves %s unused: if every host has "
			 "one, open an ofa-v2- adapter",
			 devices);
}

static DAT_RETURN put_attributes(json_object *adapter, DAT_IA_HANDLE handle)
{
	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR ia;
	DAT_PROVIDER_ATTR provider;
	const DAT_RETURN status = dat_ia_query(handle, &async_evd, DAT_IA_FIELD_ALL, &ia,
					       DAT_PROVIDER_FIELD_ALL, &provider);

	if (status != DAT_SUCCESS)
		return status;
	put_text(adapter, "address", tool_address(ia.ia_address_ptr).text);

	/* DAT's own two fields only repeat the adapter's name. */
	const char *kind = tool_attr(&ia, &provider, "DAT_IB_PROVIDER_NAME");
	const char *device = tool_attr(&ia, &provider, "DAT_IB_DEVICE_NAME");

	put_text(adapter, "provider", kind ? kind : provider.provider_name);
	put_text(adapter, "device", device ? device : ia.adapter_name);
	put_text(adapter, "vendor", ia.vendor_name);
	put_notes(put_child(adapter, "notes", json_object_new_array()), &ia, &provider);
	put_limits(put_child(adapter, "limits", json_object_new_object()), &ia, &provider);

	json_object *named = put_child(adapter, "attributes", json_object_new_object());
	put_named(named, ia.transport_attr, ia.num_transport_attr);
	put_named(named, ia.vendor_attr, ia.num_vendor_attr);
	put_named(named, provider.provider_specific_attr, provider.num_provider_specific_attr);
	return DAT_SUCCESS;
}

static bool describe(json_object *adapters, char *name)
{
	json_object *adapter = json_object_new_object();
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	json_object_array_add(adapters, adapter);
	put_text(adapter, "name", name);

	const struct capture capture = begin_capture();
	DAT_RETURN status = dat_ia_open(name, ASYNC_EVENTS, &async_evd, &ia);
	if (status == DAT_SUCCESS) {
		status = put_attributes(adapter, ia);
		dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	}
	put_text(adapter, "error", status == DAT_SUCCESS ? NULL : tool_status(status).text);
	put_child(adapter, "messages", end_capture(&capture));
	return status == DAT_SUCCESS;
}

bool describe_adapters(json_object *root, char *const *names)
{
	bool all_opened = true;
	DAT_COUNT count;

	/* The reason why an adapter does not open is in the log, however the user has set it. */
	setenv(settings[SETTING_LOG].name, "warn", 1);
	unsetenv(settings[SETTING_DBG_TYPE].name);
	unsetenv(settings[SETTING_LOG_FILE].name);

	const struct capture capture = begin_capture();
	DAT_PROVIDER_INFO *entries = tool_adapters(&count);
	put_child(root, "messages", end_capture(&capture));
	if (!entries) {
		warnx("cannot list the adapters");
		exit(EXIT_FAILURE);
	}

	json_object *adapters = put_child(root, "adapters", json_object_new_array());
	for (DAT_COUNT i = 0; !*names && i < count; i++)
		all_opened &= describe(adapters, entries[i].ia_name);
	for (; *names; names++)
		all_opened &= describe(adapters, *names);
	free(entries);
	return all_opened;
}
