/* libFuzzer's target for dat.conf. A file means the same when Windows has saved it. */
#include "dat/conf.h"

#include <string.h>

#include "test/fuzz/fuzz.h"

static void note_entry(void *stream, const struct entry *entry)
{
	REQUIRE(entry->line && name_is_valid(entry->info.ia_name) && *entry->library);
	REQUIRE(strlen(entry->library) <= CONF_MAX_FIELD &&
		strlen(entry->params) <= CONF_MAX_FIELD);
	fprintf(stream, "%u %s %u.%u %d %s %s\n", entry->line, entry->info.ia_name,
		entry->info.dapl_version_major, entry->info.dapl_version_minor,
		entry->info.is_thread_safe, entry->library, entry->params);
}

static void note_problem(void *stream, unsigned int line, const char *cause)
{
	REQUIRE(*cause);
	fprintf(stream, "%u: %s\n", line, cause);
}

static char *meaning_of(const char *text, size_t size)
{
	char *meaning;
	size_t length;
	FILE *stream = open_memstream(&meaning, &length);

	conf_parse(text, size, &(struct conf_sink){ note_entry, note_problem, stream });
	fclose(stream);
	return meaning;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *saved;
	size_t length;
	FILE *stream = open_memstream(&saved, &length);

	if (size && data[0] != 0xef)
		fputs("\xef\xbb\xbf", stream);
	for (size_t i = 0; i < size; i++) {
		if (data[i] == '\n' && (!i || data[i - 1] != '\r'))
			fputc('\r', stream);
		fputc(data[i], stream);
	}
	fclose(stream);

	char *first = meaning_of((const char *)data, size), *second = meaning_of(saved, length);
	REQUIRE(strcmp(first, second) == 0);
	free(first);
	free(second);
	free(saved);
	return 0;
}
