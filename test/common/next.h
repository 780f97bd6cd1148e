/* For code that stands in for a library's function, and calls the one that it hides. */
#ifndef TEST_COMMON_NEXT_H
#define TEST_COMMON_NEXT_H

#include <dlfcn.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

#endif
