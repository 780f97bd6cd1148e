/* Opens and closes the adapter argv[1] as Intel MPI would: libdat2 is loaded RTLD_LOCAL. */
#include <dlfcn.h>

#include <dat2/dat_redirection.h>

int main(int argc, char **argv)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	void *library = dlopen("lib/libdat2.so.2", RTLD_NOW | RTLD_LOCAL);

	if (argc != 2 || !library || dlsym(RTLD_DEFAULT, "dat_ia_close"))
		return 2;

	const DAT_IA_OPENV_FUNC ia_open = (DAT_IA_OPENV_FUNC)dlsym(library, "dat_ia_openv");
	const DAT_IA_CLOSE_FUNC ia_close = (DAT_IA_CLOSE_FUNC)dlsym(library, "dat_ia_close");

	return ia_open(argv[1], 8, &evd, &ia, 2, 0, DAT_FALSE) || ia_close(ia, DAT_CLOSE_DEFAULT);
}
