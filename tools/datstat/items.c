/* An answer's items, which come from any user's process, as JSON. */
#include <stdlib.h>
#include <string.h>

#include "tools/datstat/datstat.h"

/* An object takes far more memory here than in an answer, so their number is limited too. */
#define OBJECTS_MAX (1U << 19)

/* They are there even if they are empty. */
static const char *const arrays[] = { "service_points", "connection_requests", "evds", "srqs",
				      "endpoints" };

char *printable(char *text)
{
	for (char *c = text; *c; c++) {
		if (*c < ' ' || *c > '~')
			*c = '?';
	}
	return text;
}

/* NULL if the owner has something else of that name. */
static json_object *add_element(json_object *owner, const char *key)
{
	json_object *array = json_object_object_get(owner, key);

	if (!array)
		array = put_child(owner, key, json_object_new_array());
	if (!json_object_is_type(array, json_type_array))
		return NULL;

	json_object *element = json_object_new_object();
	json_object_array_add(array, element);
	return element;
}

static json_object *value_of(enum status_item kind, const char *text)
{
	const uint64_t number = strtoull(text, NULL, 10);

	if (kind == STATUS_NUMBER)
		return json_object_new_uint64(number);
	if (kind != STATUS_NANOSECONDS)
		return json_object_new_string(text);

	json_object *seconds = json_object_new_double((double)number / 1e9);
	json_object_set_serializer(seconds, json_object_double_to_json_string, "%.6f", NULL);
	return seconds;
}

/* Returns the text at `*next` and moves that past its end, or NULL if it has none. */
static char *take_text(char **next, const char *end)
{
	char *text = *next;
	char *zero = memchr(text, '\0', (size_t)(end - text));

	if (!zero)
		return NULL;
	*next = zero + 1;
	return printable(text);
}

bool items_read(json_object *adapter, char *items, size_t size)
{
	const char *const end = items + size;
	json_object *object = adapter;
	json_object *current = adapter;
	size_t objects = 0;

	while (current && items < end) {
		const enum status_item kind = (unsigned char)*items++;
		const char *key = take_text(&items, end);
		const char *value = key ? take_text(&items, end) : NULL;

		objects += kind == STATUS_OBJECT || kind == STATUS_PART;
		if (!value || objects > OBJECTS_MAX)
			return false;
		if (kind == STATUS_OBJECT)
			current = object = add_element(adapter, key);
		else if (kind == STATUS_PART)
			current = add_element(object, key);
		else
			put_child(current, key, value_of(kind, value));
	}
	for (size_t i = 0; i < sizeof(arrays) / sizeof(arrays[0]); i++) {
		if (!has(adapter, arrays[i]))
			put_child(adapter, arrays[i], json_object_new_array());
	}
	return current;
}
