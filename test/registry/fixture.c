/* Files and registry calls for the cases. */
#include "test/registry/fixture.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

const char *built(const char *name)
{
	static char path[PATH_MAX];
	char *self = realpath("/proc/self/exe", NULL);

	snprintf(path, sizeof(path), "%s/%s", self ? dirname(self) : ".", name);
	free(self);
	return path;
}

/* A copy, because the loader would take two links for one library. */
void install(const char *built_name, const char *path)
{
	const int from = open(built(built_name), O_RDONLY);
	const int to = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0700);

	CU_ASSERT(sendfile(to, from, NULL, INT_MAX) > 0);
	close(from);
	close(to);
}

void write_text(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	CU_ASSERT(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

const char *read_text(const char *path)
{
	static char text[65536];
	FILE *file = fopen(path, "r");

	if (!file)
		return "";
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

bool logged(const char *text)
{
	return strstr(read_text("log"), text) != NULL;
}

const char *listing(void)
{
	enum {
		ROOM = 16
	};
	static char names[ROOM * DAT_NAME_MAX_LENGTH + 1];
	DAT_PROVIDER_INFO infos[ROOM], *list[ROOM];
	DAT_COUNT count = 0;
	char *end = names;

	for (int i = 0; i < ROOM; i++)
		list[i] = &infos[i];
	CU_ASSERT_EQUAL(dat_registry_list_providers(ROOM, &count, list), DAT_SUCCESS);
	*end = '\0';
	for (int i = 0; i < count; i++)
		end += sprintf(end, "%s ", infos[i].ia_name);
	return names;
}

DAT_RETURN open_adapter(const char *name, DAT_IA_HANDLE *ia)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;

	return dat_ia_open((char *)name, 8, &evd, ia);
}

DAT_RETURN try_adapter(const char *name)
{
	DAT_IA_HANDLE ia;
	const DAT_RETURN status = open_adapter(name, &ia);

	return status != DAT_SUCCESS ? status : dat_ia_close(ia, DAT_CLOSE_DEFAULT);
}

bool served_by(const char *name, const char *library, const char *params)
{
	DAT_PROVIDER_ATTR provider;
	DAT_IA_ATTR attr;
	DAT_IA_HANDLE ia;

	return !open_adapter(name, &ia) &&
	       !dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL,
			     &provider) &&
	       !dat_ia_close(ia, DAT_CLOSE_DEFAULT) && strstr(provider.provider_name, library) &&
	       strcmp(attr.vendor_name, params) == 0;
}

bool exits_with_zero(pid_t child)
{
	int status;

	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}
