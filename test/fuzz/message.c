/* libFuzzer's target for the message of ucm and scm. What decodes survives being sent on. */
#include "providers/openib_direct/message.h"

#include <string.h>

#include "test/fuzz/fuzz.h"

static void check_round_trip(const struct cm_message *message)
{
	uint8_t first[CM_MESSAGE_MAX], second[CM_MESSAGE_MAX];
	struct cm_message again;

	REQUIRE(message->size <= CM_DATA_MAX);

	const size_t length = cm_encode(message, first);
	REQUIRE(cm_decode(first, length, &again) == CM_DECODED);
	REQUIRE(again.op == message->op && again.size == message->size);
	REQUIRE(memcmp(again.data, message->data, message->size) == 0);
	REQUIRE(cm_encode(&again, second) == length && memcmp(first, second, length) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cm_message message;
	const size_t length = cm_length(data, size);
	const enum cm_decoding decoding = cm_decode(data, size, &message);

	/* scm reads as much as cm_length() asks for into a buffer of this size. */
	REQUIRE(decoding != CM_INCOMPLETE || (size < length && length <= CM_MESSAGE_MAX));
	if (decoding == CM_DECODED)
		check_round_trip(&message);
	if (cm_decode_datagram(data, size, &message) == CM_DECODED)
		check_round_trip(&message);
	return 0;
}
