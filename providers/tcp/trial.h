/*
 * With a CRC or a key the library copies all of a large transfer, so it first has the kernel try
 * the memory. That takes 0.1 us a page, which a buffer that is used again and again pays only once.
 */
#ifndef PROVIDERS_TCP_TRIAL_H
#define PROVIDERS_TCP_TRIAL_H

#include <dapl/kit/place.h>

/* A run of memory that has allowed one kind of access. Zeroed, it is empty. */
struct trial {
	uintptr_t start, end;
	uint32_t key_epoch; /* other memory may be there once an LMR has been freed */
};

bool trial_allows(struct trial *trial, const struct dapl_ep *ep, struct span span, size_t offset,
		  size_t length, enum access access);

#endif
