/* Turns the test provider into one with built-in adapters. */
#include <dlfcn.h>
#include <limits.h>

#include "test/registry/provider.h"

int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context)
{
	static const char anchor = 0;
	char path[PATH_MAX], name[512], params[64];
	Dl_info self;

	(void)wanted;
	if (!dladdr(&anchor, &self))
		return 0;
	snprintf(path, sizeof(path), "%s.adapters", self.dli_fname);

	FILE *file = fopen(path, "r");

	if (!file)
		return 0;
	while (fscanf(file, "%511s %63s", name, params) == 2)
		found(context, name, params);
	fclose(file);
	return 0;
}
