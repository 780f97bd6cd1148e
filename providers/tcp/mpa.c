#include "providers/tcp/mpa.h"

#include <errno.h>
#include <sys/param.h>

enum {
	AT_FLAGS = MPA_KEY_SIZE,
	AT_REVISION,
	AT_SIZE
};

static size_t frame_size(const struct mpa_reader *reader)
{
	return MPA_HEADER_SIZE +
	       (reader->filled < MPA_HEADER_SIZE ? 0 : get_16(reader->bytes + AT_SIZE));
}

enum mpa_progress mpa_read(struct stream stream, struct mpa_reader *reader, const char *key,
			   struct mpa *frame)
{
	const uint8_t *bytes = reader->bytes;

	while (reader->filled < frame_size(reader)) {
		const ssize_t got = stream_receive(stream, reader->bytes + reader->filled,
						   frame_size(reader) - reader->filled);

		if (got <= 0)
			return got < 0 && errno == EAGAIN ? MPA_PENDING : MPA_CLOSED;
		reader->filled += (size_t)got;
		if (memcmp(bytes, key, MIN(reader->filled, MPA_KEY_SIZE)) != 0 ||
		    frame_size(reader) > MPA_FRAME_MAX)
			return MPA_GARBAGE;
	}
	*frame = (struct mpa){ .flags = bytes[AT_FLAGS],
			       .revision = bytes[AT_REVISION],
			       .data = { bytes + MPA_HEADER_SIZE,
					 reader->filled - MPA_HEADER_SIZE } };
	/* A reject may leave the two words out. */
	if (frame->revision < 2 || ((frame->flags & MPA_REJECT) && !frame->data.size))
		frame->flags &= (uint8_t)~MPA_ENHANCED;
	if (!(frame->flags & MPA_ENHANCED))
		return MPA_COMPLETE;
	if (frame->data.size < MPA_ENHANCED_SIZE)
		return MPA_GARBAGE;
	frame->ird = get_16(bytes + MPA_HEADER_SIZE);
	frame->ord = get_16(bytes + MPA_HEADER_SIZE + 2);
	frame->data.bytes = bytes + MPA_HEADER_SIZE + MPA_ENHANCED_SIZE;
	frame->data.size -= MPA_ENHANCED_SIZE;
	return MPA_COMPLETE;
}

bool mpa_send(struct stream stream, const char *key, const struct mpa *frame)
{
	uint8_t bytes[MPA_FRAME_MAX];
	size_t size = MPA_HEADER_SIZE;

	memcpy(bytes, key, MPA_KEY_SIZE);
	bytes[AT_FLAGS] = frame->flags;
	bytes[AT_REVISION] = frame->revision;
	if (frame->flags & MPA_ENHANCED) {
		put_16(bytes + size, frame->ird);
		put_16(bytes + size + 2, frame->ord);
		size += MPA_ENHANCED_SIZE;
	}
	if (frame->data.size)
		memcpy(bytes + size, frame->data.bytes, frame->data.size);
	size += frame->data.size;
	put_16(bytes + AT_SIZE, (uint16_t)(size - MPA_HEADER_SIZE));
	return stream_send(stream, bytes, size);
}

const char *mpa_objection(const struct mpa *frame)
{
	if (frame->flags & MPA_MARKERS)
		return "it demands MPA markers, which are not supported";
	if (frame->revision < 1 || frame->revision > MPA_REVISION)
		return "it speaks an unknown revision of MPA";
	return frame->data.size > UINT8_MAX ? "it sent more than 255 bytes of private data" : NULL;
}
