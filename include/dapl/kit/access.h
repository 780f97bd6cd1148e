/* Finding out whether memory can be read or written, without risking a signal. */
#ifndef DAPL_KIT_ACCESS_H
#define DAPL_KIT_ACCESS_H

#include <stdbool.h>
#include <stddef.h>

enum access {
	ACCESS_READ,
	ACCESS_WRITE,
};

/* It changes no byte, faults the pages in, and makes a system call for each. */
bool memory_allows(const void *bytes, size_t size, enum access access);
/* The same, but a yes takes one call in all since Linux 5.14. An emulator may always say yes. */
bool memory_allows_in_bulk(const void *bytes, size_t size, enum access access);

#endif
