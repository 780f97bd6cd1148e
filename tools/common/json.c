#include "tools/common/json.h"

#include <stdio.h>

json_object *put_child(json_object *object, const char *key, json_object *value)
{
	json_object_object_add(object, key, value);
	return value;
}

void put_text(json_object *object, const char *key, const char *text)
{
	put_child(object, key, text ? json_object_new_string(text) : NULL);
}

void put_integer(json_object *object, const char *key, int64_t value)
{
	put_child(object, key, json_object_new_int64(value));
}

void put_real(json_object *object, const char *key, double value)
{
	json_object *number = put_child(object, key, json_object_new_double(value));

	json_object_set_serializer(number, json_object_double_to_json_string, "%.6g", NULL);
}

void put_boolean(json_object *object, const char *key, bool value)
{
	put_child(object, key, json_object_new_boolean(value));
}

void print_json(json_object *object)
{
	puts(json_object_to_json_string_ext(object, JSON_C_TO_STRING_PRETTY |
							    JSON_C_TO_STRING_SPACED |
							    JSON_C_TO_STRING_NOSLASHESCAPE));
}
