/*
 * A preload that makes a datperf look as if it knew only the first version of the protocol: it
 * takes any other for an unknown one, and does not tell its CPU time. The layout is written out
 * here, because that of the released programs cannot change.
 */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include "test/common/next.h"

#define FRAME_BYTES 400
/* The low bytes of two big-endian numbers. */
#define VERSION_AT 11
#define TYPE_AT 15
#define TYPE_DONE 5
#define SECOND_WORD_AT 24

static bool is_frame(const void *data, ssize_t size)
{
	return size == FRAME_BYTES && memcmp(data, "datperf", sizeof("datperf")) == 0;
}

ssize_t recv(int fd, void *data, size_t size, int flags)
{
	const ssize_t got = NEXT(recv)(fd, data, size, flags);
	uint8_t *frame = data;

	if (is_frame(data, got) && frame[VERSION_AT] != 1)
		frame[VERSION_AT] = UINT8_MAX;
	return got;
}

ssize_t send(int fd, const void *data, size_t size, int flags)
{
	uint8_t frame[FRAME_BYTES] = { 0 };

	if (is_frame(data, (ssize_t)size) && ((const uint8_t *)data)[TYPE_AT] == TYPE_DONE)
		data = memcpy(frame, data, SECOND_WORD_AT);
	return NEXT(send)(fd, data, size, flags);
}
