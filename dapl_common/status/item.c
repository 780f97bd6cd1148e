/* Writing the items of an answer. The stream remembers a failure. */
#include <inttypes.h>

#include "dapl_common/status/status.h"

static void add(FILE *out, enum status_item kind, const char *key, const char *format, va_list args)
{
	fprintf(out, "%c%s%c", kind, key, '\0');
	vfprintf(out, format, args);
	fputc('\0', out);
}

void item_begin(FILE *out, enum status_item kind, const char *array)
{
	fprintf(out, "%c%s%c%c", kind, array, '\0', '\0');
}

void item_text(FILE *out, const char *key, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add(out, STATUS_TEXT, key, format, args);
	va_end(args);
}

void item_number(FILE *out, const char *key, uint64_t value)
{
	fprintf(out, "%c%s%c%" PRIu64 "%c", STATUS_NUMBER, key, '\0', value, '\0');
}

void item_time(FILE *out, const char *key, uint64_t nanoseconds)
{
	fprintf(out, "%c%s%c%" PRIu64 "%c", STATUS_NANOSECONDS, key, '\0', nanoseconds, '\0');
}

void item_stall(FILE *out, const char *kind, uint64_t age, const char *format, ...)
{
	va_list args;

	if (age < STALL_TIME)
		return;
	item_begin(out, STATUS_PART, "stalls");
	item_text(out, "kind", "%s", kind);
	item_time(out, "seconds", age);
	va_start(args, format);
	add(out, STATUS_TEXT, "text", format, args);
	va_end(args);
}
