#include "providers/tcp/trial.h"

#include <sys/param.h>

static bool allows(struct trial *trial, struct iovec part, enum access access)
{
	const uintptr_t start = (uintptr_t)part.iov_base, end = start + part.iov_len;
	const bool adjoins = start <= trial->end && end >= trial->start;

	if (start >= trial->start && end <= trial->end)
		return true;
	if (!memory_allows_in_bulk(part.iov_base, part.iov_len, access))
		return false;
	trial->start = adjoins ? MIN(start, trial->start) : start;
	trial->end = adjoins ? MAX(end, trial->end) : end;
	return true;
}

bool trial_allows(struct trial *trial, const struct dapl_ep *ep, struct span span, size_t offset,
		  size_t length, enum access access)
{
	struct iovec parts[SEGMENTS_MAX];
	const size_t count = span_vector(span, offset, length, parts);

	if (trial->key_epoch != ep->lane->key_epoch)
		*trial = (struct trial){ .key_epoch = ep->lane->key_epoch };
	for (size_t i = 0; i < count; i++) {
		if (!allows(trial, parts[i], access))
			return false;
	}
	return true;
}
