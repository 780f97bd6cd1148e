/* A consumer's reject, as Debian's cma sends it: DAT's and the provider's versions come first. */
#ifndef DAPL_KIT_REJECT_H
#define DAPL_KIT_REJECT_H

#include <string.h>

#include <dapl/provider.h>

#define REJECT_HEADER ((const uint8_t[]){ 2, 0, 2, 0 })
#define REJECT_HEADER_SIZE 4

/* What to send for a consumer's `data`, built in `room`. Any other refusal has nothing. */
static inline struct dapl_private_data reject_wrap(const struct dapl_private_data *data,
						   uint8_t room[UINT8_MAX])
{
	if (!data)
		return (struct dapl_private_data){ 0 };
	memcpy(room, REJECT_HEADER, REJECT_HEADER_SIZE);
	if (data->size)
		memcpy(room + REJECT_HEADER_SIZE, data->bytes, data->size);
	return (struct dapl_private_data){ room, REJECT_HEADER_SIZE + data->size };
}

/* Whether a reject is a consumer's. If so, `data` is cut down to the consumer's bytes. */
static inline bool reject_unwrap(struct dapl_private_data *data)
{
	if (data->size < REJECT_HEADER_SIZE ||
	    memcmp(data->bytes, REJECT_HEADER, REJECT_HEADER_SIZE) != 0)
		return false;
	data->bytes = (const uint8_t *)data->bytes + REJECT_HEADER_SIZE;
	data->size -= REJECT_HEADER_SIZE;
	return true;
}

#endif
