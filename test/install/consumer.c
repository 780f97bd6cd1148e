/* Built as C and as C++ against an installed copy. */
#include <dat2/udat.h>

#if NUDAPL_VERSION_NUMBER < NUDAPL_MAKE_VERSION(0, 1, 999)
#error "the versions are out of order"
#endif

int main(int argc, char **argv)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR attr;
	DAT_IA_HANDLE ia;
	const char *version;

	if (nudapl_version(&version) != NUDAPL_VERSION_NUMBER || nudapl_version(NULL) <= 0)
		return 1;
	printf("built with %d.%d.%d, runs on %s\n", NUDAPL_VERSION_MAJOR, NUDAPL_VERSION_MINOR,
	       NUDAPL_VERSION_PATCH, version);
	if (argc != 2 || dat_ia_open(argv[1], 8, &async_evd, &ia) != DAT_SUCCESS ||
	    dat_ia_query(ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr) != DAT_SUCCESS)
		return 1;
	printf("%s takes %d bytes of private data\n", argv[1], attr.max_private_data_size);
	return dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) != DAT_SUCCESS;
}
