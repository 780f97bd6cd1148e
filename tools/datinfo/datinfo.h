/* datinfo gathers one JSON object, and prints it as it is or as text. */
#ifndef DATINFO_H
#define DATINFO_H

#include "tools/common/json.h"

/*
 * Adds "messages" and "adapters" to `root`: those in the null-terminated `names`, or all if it is
 * empty. Returns whether each of them opened. Changes the log's settings in the environment.
 */
bool describe_adapters(json_object *root, char *const *names);

/* Everything; and one line for each adapter. */
void print_text(json_object *root);
void print_brief(json_object *root);

#endif
