/* Allocations that log their failure, so that the message names the limit that was reached. */
#ifndef DAPL_KIT_HEAP_H
#define DAPL_KIT_HEAP_H

#include <stdlib.h>

void *heap_zeroed(size_t size);
/* Resizes `old`, which may be NULL. What is added is not zeroed. */
void *heap_array(void *old, size_t count, size_t size);

/* For what one thread writes all the time: it shares no cache line with anything else. */
void *heap_lines(size_t size);
void *heap_lines_zeroed(size_t size);

#endif
