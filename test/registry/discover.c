/* Turns the test provider into one with built-in adapters. */
#include <dlfcn.h>
#include <limits.h>

#include "test/registry/provider.h"

void dat_provider_discover(DAT_ADAPTER_FOUND_FUNC found, void *context)
{
	static const char anchor = 0;
	char path[PATH_MAX], name[512], params[64];
	Dl_info self;

	if (!dladdr(&anchor, &self))
		return;
	snprintf(path, sizeof(path), "%s.adapters", self.dli_fname);

	FILE *file = fopen(path, "r");

	if (!file)
		return;
	while (fscanf(file, "%511s %63s", name, params) == 2)
		found(context, name, params);
	fclose(file);
}
