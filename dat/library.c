/* Where provider libraries come from. */
#include "dat/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void *reopen_self(int flags)
{
	static const char anchor = 0;
	Dl_info self;

	if (!dladdr(&anchor, &self))
		return NULL;
	return dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | flags);
}

bool library_beside(const char *name, char path[PATH_MAX])
{
	void *self = reopen_self(RTLD_LOCAL);
	char directory[PATH_MAX];

	if (!self)
		return false;

	/* The loader made this absolute at load time, so a later chdir does no harm. */
	const bool known = dlinfo(self, RTLD_DI_ORIGIN, directory) == 0;

	dlclose(self);
	return known && snprintf(path, PATH_MAX, "%s/%s", directory, name) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

void *library_open(const char *name)
{
	/* Debian's providers do not link libdat2: they look for its symbols in the global scope. */
	void *self = reopen_self(RTLD_GLOBAL);
	char path[PATH_MAX];

	if (self)
		dlclose(self);
	if (!strchr(name, '/') && library_beside(name, path))
		name = path;
	/* Debian's providers do not join their threads, which may outlive the last close. */
	return dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}
