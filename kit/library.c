#include <dapl/kit/library.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <dapl/kit/valgrind.h>

static char own_path[PATH_MAX];

/* The loader's name for this library may be relative, and the program may change its directory. */
__attribute__((constructor)) static void find_self(void)
{
	char start[PATH_MAX] = "";
	Dl_info self;

	if (!dladdr(own_path, &self) ||
	    (self.dli_fname[0] != '/' && !getcwd(start, sizeof(start))) ||
	    snprintf(own_path, sizeof(own_path), "%s%s%s", start, *start ? "/" : "",
		     self.dli_fname) >= PATH_MAX)
		own_path[0] = '\0';
}

bool library_beside(const char *name, char *path)
{
	const char *end = strrchr(own_path, '/');

	return end &&
	       snprintf(path, PATH_MAX, "%.*s/%s", (int)(end - own_path), own_path, name) <
		       PATH_MAX &&
	       access(path, F_OK) == 0;
}

void library_make_global(void)
{
	void *self = *own_path ? dlopen(own_path, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL) : NULL;

	if (self)
		dlclose(self);
}

void *library_open(const char *name)
{
	char path[PATH_MAX];

	if (!strchr(name, '/') && library_beside(name, path))
		name = path;
	/* valgrind 3.19 objects to how the loader reads $ORIGIN in a library's run path. */
	valgrind_look_away();

	/* Debian's providers do not join their threads, which may outlive the last close. */
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	valgrind_look_back();
	return library;
}
