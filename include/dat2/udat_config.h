/* The version of DAT that a program compiled with these headers asks for. */
#ifndef _UDAT_CONFIG_H_
#define _UDAT_CONFIG_H_

#define DAT_VERSION_MAJOR 2
#define DAT_VERSION_MINOR 0

/*
 * dat_ia_open never asks for thread safety, so it matches both kinds of dat.conf entry.
 * NuDAPL's providers are thread-safe either way.
 */
#undef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE

/* The extension interface is always there. */
#ifndef DAT_EXTENSIONS
#define DAT_EXTENSIONS 1
#endif

#endif
