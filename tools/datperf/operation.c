#include "tools/datperf/operation.h"

#include <inttypes.h>

#include "tools/datperf/pattern.h"

WATCHED_MEMORY void words_init(const struct end *end)
{
	for (uint32_t i = 0; i < end->options->connections; i++)
		*(uint64_t *)(end->memory + word_offset(end, i)) = word_before(0);
}

WATCHED_MEMORY void word_verify(const struct end *end, const uint8_t *data, uint64_t message)
{
	const uint64_t word = *(const uint64_t *)data;

	if (word != word_before(message))
		fail("verification failed: after %" PRIu64 " atomics the %s finds the word to be "
		     "%#" PRIx64 ", not %#" PRIx64,
		     message, end->server ? "server" : "client", word, word_before(message));
}

void fail_immediate(const struct end *end, const DAT_EVENT *event, uint64_t message)
{
	if (event->event_number == DAT_DTO_COMPLETION_EVENT)
		fail("message %" PRIu64 " arrived without immediate data", message);
	fail("verification failed: the immediate data of message %" PRIu64 " is %#" PRIx32
	     " on the %s, not %#" PRIx32,
	     message, extension_of(event)->val.immed.data, end->server ? "server" : "client",
	     immediate_of(message));
}
