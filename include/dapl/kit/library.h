/* Loading libraries that are installed beside the one that this is linked into. */
#ifndef DAPL_KIT_LIBRARY_H
#define DAPL_KIT_LIBRARY_H

#include <stdbool.h>

/* Whether there is such a file. `path` has room for PATH_MAX bytes. */
bool library_beside(const char *name, char *path);

/* As dlopen, dlerror included, but a name without a slash is looked for beside this one first. */
void *library_open(const char *name);

/* Puts this library's symbols in the global scope. */
void library_make_global(void);

#endif
