/* A preloaded library that writes down which of the API's functions have ever succeeded. */
#ifndef API_RECORD_H
#define API_RECORD_H

#include <dlfcn.h>
#include <stddef.h>

#include <dat2/udat.h>

#include <dat2/dat_registry.h>

/* Place 0 is dat_extension_op's. */
DAT_RETURN record(size_t place, const char *name, DAT_RETURN status);

/* Looked up beforehand, since some cases make their calls from a signal handler. */
#define FIND_NEXT(name)                                                                            \
	static __typeof__(&(name)) next_##name;                                                    \
	__attribute__((constructor)) static void find_##name(void)                                 \
	{                                                                                          \
		next_##name = (__typeof__(&(name)))dlsym(RTLD_NEXT, #name);                        \
	}

#define WRAP(place, name, parameters, ...)                                                         \
	FIND_NEXT(name)                                                                            \
	DAT_RETURN name parameters                                                                 \
	{                                                                                          \
		return record(place, #name, next_##name(__VA_ARGS__));                             \
	}

#endif
