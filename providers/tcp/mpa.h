/* MPA's request and reply frames. */
#ifndef PROVIDERS_TCP_MPA_H
#define PROVIDERS_TCP_MPA_H

#include <dapl/transport.h>

#include "providers/tcp/stream.h"
#include "providers/tcp/wire.h"

#define MPA_REVISION 2
#define MPA_FRAME_MAX (MPA_HEADER_SIZE + MPA_DATA_MAX)

/* The data of the reject that a listener with a key sends, outside TLS, to a caller without. */
#define MPA_KEY_NEEDED "NuDAPL:key"

struct mpa {
	uint8_t flags, revision;
	uint16_t ird, ord; /* with their flags; only with MPA_ENHANCED */
	struct dapl_private_data data;
};

struct mpa_reader {
	size_t filled;
	uint8_t bytes[MPA_FRAME_MAX];
};

enum mpa_progress {
	MPA_PENDING,
	MPA_COMPLETE,
	MPA_CLOSED,
	MPA_GARBAGE,
};

/* Reads no further than the frame. Its private data stays in the reader. */
enum mpa_progress mpa_read(struct stream stream, struct mpa_reader *reader, const char *key,
			   struct mpa *frame);
bool mpa_send(struct stream stream, const char *key, const struct mpa *frame);

/* What is wrong with the peer's frame, or NULL. */
const char *mpa_objection(const struct mpa *frame);

#endif
