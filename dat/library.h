/* Finding and loading provider libraries. Call these with no lock held. */
#ifndef DAT_LIBRARY_H
#define DAT_LIBRARY_H

#include <limits.h>
#include <stdbool.h>

/* Gives the path of `name` in libdat2's own directory, if there is such a file. */
bool library_beside(const char *name, char path[PATH_MAX]);

/* As dlopen, dlerror included, but a name without a slash is looked for beside libdat2 first. */
void *library_open(const char *name);

#endif
