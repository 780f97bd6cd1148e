/* Where entries come from: dat.conf, which is read once, the program, and built-in adapters. */
#include "dat/catalog.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <dapl/kit/compiler.h>
#include <dapl/kit/library.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "dat/conf.h"
#include "dat/lock.h"
#include "dat/providers.h"
#include "dat/status.h"

/* A library is loaded only for a name with its prefix, or for a listing. */
static const struct built_in {
	const char *prefix, *library;
} built_ins[] = {
	{ "ofa-v2-", "libdaplofa.so.2" },  { "ofa-v2-", "libdaploscm.so.2" },
	{ "ofa-v2-", "libdaploucm.so.2" }, { "shm", "libdaplshm.so.2" },
	{ "tcp", "libdapltcp.so.2" },	   { "auto", "libdaplauto.so.2" },
};

/* Guarded by the registry lock, and constant once it has been read. */
static struct conf_file {
	bool read;
	char path[PATH_MAX];
	struct entries entries;
} conf;

static void keep_entry(void *context, const struct entry *parsed)
{
	struct conf_file *file = context;
	struct entry entry = *parsed;

	entry.file = file->path;
	entries_add(&file->entries, &entry);
}

static void log_problem(void *context, unsigned int line, const char *cause)
{
	const struct conf_file *file = context;

	if (line)
		log_warn("%s:%u: %s", file->path, line, cause);
	else
		log_warn("%s: %s", file->path, cause);
}

/* Returns 0 or an errno. */
static int read_file(const char *path)
{
	FILE *stream = fopen(path, "re");

	if (!stream)
		return errno;

	char *text = malloc(CONF_MAX_SIZE + 1);
	const size_t size = text ? fread(text, 1, CONF_MAX_SIZE + 1, stream) : 0;
	const int error = !text || ferror(stream) ? errno : 0;

	fclose(stream);
	if (text && !error) {
		snprintf(conf.path, sizeof(conf.path), "%s", path);
		conf_parse(text, size, &(struct conf_sink){ keep_entry, log_problem, &conf });
		log_info("%s has %zu entries", path, conf.entries.count);
	}
	free(text);
	if (!conf.entries.incomplete)
		return error;
	entries_clear(&conf.entries);
	return ENOMEM;
}

/* Returns false after a shortage that may pass, so that the next call tries again. */
static bool read_conf(void)
{
	const char *override = setting_text(SETTING_DAT_OVERRIDE);
	const char *path = override ? override : NUDAPL_SYSCONFDIR "/dat.conf";
	int error = read_file(path);

	if (error == ENOENT && !override) {
		path = "/etc/dat.conf";
		error = read_file(path);
		if (error == ENOENT)
			return true;
	}
	if (error) {
		errno = error;
		log_warn("cannot read %s%s: %m", override ? "DAT_OVERRIDE=" : "", path);
	}
	return error != ENOMEM && error != EMFILE && error != ENFILE;
}

static bool collect_file(const char *name, struct entries *entries)
{
	registry_lock();
	if (!conf.read)
		conf.read = read_conf();

	const bool read = conf.read;

	registry_unlock();
	for (size_t i = 0; read && i < conf.entries.count; i++) {
		if (!name || strcmp(name, conf.entries.items[i].info.ia_name) == 0)
			entries_add(entries, &conf.entries.items[i]);
	}
	return read;
}

struct discovery {
	const char *name; /* or NULL for all */
	const char *prefix;
	struct entries *entries;
	char path[PATH_MAX];
};

static bool has_prefix(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

static void keep_discovered(void *context, const char *name, const char *params)
{
	const struct discovery *discovery = context;
	struct entry entry = {
		.info = { "", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_TRUE },
		.library = discovery->path,
		.params = params,
	};

	/* It would be listed, and then not be found. */
	if (!name_is_valid(name) || !has_prefix(name, discovery->prefix)) {
		log_warn("%s: ignoring an adapter whose name is too long or does not begin with %s",
			 discovery->path, discovery->prefix);
		return;
	}
	if (discovery->name && strcmp(name, discovery->name) != 0)
		return;
	memcpy(entry.info.ia_name, name, strlen(name) + 1);
	entries_add(discovery->entries, &entry);
}

/* The loader gives its reasons only as text. */
static bool lacks_descriptors(void)
{
	const int fd = open("/", O_PATH | O_CLOEXEC);

	if (fd >= 0)
		close(fd);
	return fd < 0 && (errno == EMFILE || errno == ENFILE);
}

static void collect_built_in(const struct built_in *row, const char *name, struct entries *entries)
{
	struct discovery discovery = { .name = name, .prefix = row->prefix, .entries = entries };

	if ((name && !has_prefix(name, row->prefix)) ||
	    !library_beside(row->library, discovery.path))
		return;

	void *library = provider_library_open(discovery.path);

	if (!library && lacks_descriptors()) {
		log_error("cannot load %s: %m", discovery.path);
		entries->incomplete = true;
		return;
	}
	if (!library) {
		/* Having no rdma-core is healthy until somebody asks for a verbs adapter. */
		log_print(name ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, "cannot load %s: %s",
			  discovery.path, dlerror());
		return;
	}

	const DAT_PROVIDER_DISCOVER_FUNC discover =
		(DAT_PROVIDER_DISCOVER_FUNC)dlsym(library, DAT_PROVIDER_DISCOVER_FUNC_STR);

	errno = discover ? discover(name, keep_discovered, &discovery) : 0;
	if (errno) {
		log_error("%s cannot look for its adapters: %m", discovery.path);
		entries->incomplete = true;
	}
	dlclose(library);
}

DAT_RETURN catalog_collect(enum source source, const char *name, struct entries *entries)
{
	if (source == SOURCE_FILE) {
		if (!collect_file(name, entries))
			return FAILURE(DAT_INSUFFICIENT_RESOURCES, DAT_NO_SUBTYPE);
	} else if (source == SOURCE_PROGRAM) {
		providers_collect(name, entries);
	} else {
		for (size_t i = 0; i < ARRAY_SIZE(built_ins); i++)
			collect_built_in(&built_ins[i], name, entries);
	}
	return entries->incomplete ? NO_MEMORY : DAT_SUCCESS;
}

/* A key is listed once, and a built-in adapter gives way to either thread safety. */
static bool is_hidden(const struct entries *entries, size_t index)
{
	const struct entry *entry = &entries->items[index];
	DAT_PROVIDER_INFO info = entry->info;

	for (size_t i = 0; i < index; i++) {
		if (entry->library && !entry->file)
			info.is_thread_safe = entries->items[i].info.is_thread_safe;
		if (info_equal(&info, &entries->items[i].info))
			return true;
	}
	return false;
}

static DAT_RETURN copy_out(const struct entries *entries, DAT_COUNT max_entries, DAT_COUNT *count,
			   DAT_PROVIDER_INFO *list[])
{
	const bool counting = !max_entries || !list;
	DAT_COUNT listed = 0;

	for (size_t i = 0; i < entries->count && (counting || listed < max_entries); i++) {
		if (is_hidden(entries, i))
			continue;
		if (!counting) {
			if (!list[listed])
				return BAD_ARGUMENT(3);
			*list[listed] = entries->items[i].info;
		}
		listed++;
	}
	*count = listed;
	if (counting)
		return max_entries ? BAD_ARGUMENT(3) : BAD_ARGUMENT(1);
	return DAT_SUCCESS;
}

DAT_RETURN dat_registry_list_providers(DAT_COUNT max_entries, DAT_COUNT *count,
				       DAT_PROVIDER_INFO *list[])
{
	struct entries entries = { 0 };
	DAT_RETURN status = DAT_SUCCESS;
	int cancel_state;

	if (max_entries < 0)
		return BAD_ARGUMENT(1);
	if (!count)
		return BAD_ARGUMENT(2);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	for (enum source source = 0; source < SOURCE_COUNT && status == DAT_SUCCESS; source++)
		status = catalog_collect(source, NULL, &entries);
	if (status == DAT_SUCCESS)
		status = copy_out(&entries, max_entries, count, list);
	entries_clear(&entries);
	pthread_setcancelstate(cancel_state, NULL);
	return status;
}
