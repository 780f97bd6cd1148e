/* Short forms of the json-c calls that the tools' reports are made of. */
#ifndef TOOLS_COMMON_JSON_H
#define TOOLS_COMMON_JSON_H

#include <stdbool.h>
#include <stdint.h>

#include <json-c/json.h>

/* Returns `value`, which `object` now owns. */
json_object *put_child(json_object *object, const char *key, json_object *value);

/* A null `text` gives JSON's null. */
void put_text(json_object *object, const char *key, const char *text);
void put_integer(json_object *object, const char *key, int64_t value);
void put_real(json_object *object, const char *key, double value);
void put_boolean(json_object *object, const char *key, bool value);

void print_json(json_object *object);

#endif
