/* Links no DAT library: it loads one by name, into a local scope, as Intel MPI does. */
#include <dat2/udat.h>
#include <dlfcn.h>
#include <stdio.h>

/* Opens and closes the adapter through a library that is loaded for the purpose. */
static int use(const char *name, char *adapter)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	__typeof__(dat_ia_openv) *ia_open;
	__typeof__(dat_ia_close) *ia_close;
	DAT_IA_HANDLE ia;

	if (!library) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	ia_open = dlsym(library, "dat_ia_openv");
	ia_close = dlsym(library, "dat_ia_close");
	if (!ia_open || !ia_close ||
	    ia_open(adapter, 8, &async_evd, &ia, 2, 0, DAT_FALSE) != DAT_SUCCESS ||
	    ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) != DAT_SUCCESS)
		return 1;
	printf("opened %s through %s\n", adapter, name);
	return dlclose(library);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	for (int i = 2; i < argc; i++)
		if (use(argv[1], argv[i]) != 0)
			return 1;
	return 0;
}
