/* Prints the gathered object for people. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "tools/datinfo/datinfo.h"

#define VALUE_COLUMN 40

static const char *text_of(json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key));
}

static void print_field(int indent, const char *name, const char *value)
{
	printf("%*s%-*s %s\n", indent, "", VALUE_COLUMN - indent, name, value ? value : "");
}

static void print_group(json_object *adapter, const char *key)
{
	json_object *group = json_object_object_get(adapter, key);
	struct json_object_iter field;

	printf("  %s\n", key);
	json_object_object_foreachC(group, field)
		print_field(4, field.key, json_object_get_string(field.val));
}

static void print_lines(json_object *owner, const char *key, const char *prefix)
{
	json_object *lines = json_object_object_get(owner, key);

	for (size_t i = 0; i < json_object_array_length(lines); i++)
		printf("  %s%s\n", prefix,
		       json_object_get_string(json_object_array_get_idx(lines, i)));
}

static void print_adapter(json_object *adapter)
{
	static const char *const keys[] = { "address", "provider", "device", "vendor" };
	const char *failure = text_of(adapter, "error");

	printf("adapter %s\n", text_of(adapter, "name"));
	if (failure) {
		printf("  cannot open: %s\n", failure);
	} else {
		for (size_t i = 0; i < sizeof(keys) / sizeof(*keys); i++)
			print_field(2, keys[i], text_of(adapter, keys[i]));
		print_lines(adapter, "notes", "note: ");
		print_group(adapter, "limits");
		print_group(adapter, "attributes");
	}
	print_lines(adapter, "messages", "");
	putchar('\n');
}

static void print_setting(json_object *setting)
{
	const char *value = text_of(setting, "value"), *fallback = text_of(setting, "default");

	printf("  %s = %s (default: %s; applies to: %s)\n      %s\n", text_of(setting, "name"),
	       value ? value : "unset", fallback ? fallback : "unset", text_of(setting, "scope"),
	       text_of(setting, "help"));
}

static void print_each(json_object *root, const char *key, void (*print)(json_object *))
{
	json_object *array = json_object_object_get(root, key);

	for (size_t i = 0; i < json_object_array_length(array); i++)
		print(json_object_array_get_idx(array, i));
}

static void print_registry(json_object *root)
{
	if (json_object_array_length(json_object_object_get(root, "messages"))) {
		puts("registry");
		print_lines(root, "messages", "");
		putchar('\n');
	}
}

void print_text(json_object *root)
{
	print_registry(root);
	print_each(root, "adapters", print_adapter);
	puts("settings");
	print_each(root, "settings", print_setting);
}

/* The length of the longest value that the adapters have for the key, or else of the key. */
static int column_width(json_object *adapters, const char *key)
{
	size_t width = strlen(key);

	for (size_t i = 0; i < json_object_array_length(adapters); i++) {
		const char *value = text_of(json_object_array_get_idx(adapters, i), key);

		width = MAX(width, value ? strlen(value) : 0);
	}
	return (int)width;
}

/* A provider starts its messages with the adapter's name, which the line has already. */
static const char *without_name(const char *message, const char *name)
{
	const size_t length = strlen(name);

	if (strncmp(message, name, length) == 0 && strncmp(message + length, ": ", 2) == 0)
		return message + length + 2;
	return message;
}

/* The log names the cause. The status only stands in where nothing was logged. */
static void print_trouble(json_object *adapter)
{
	json_object *messages = json_object_object_get(adapter, "messages");
	const size_t count = json_object_array_length(messages);
	const char *failure = text_of(adapter, "error");

	for (size_t i = 0; i < count; i++)
		printf("%s%s", i ? "; " : "  ",
		       without_name(json_object_get_string(json_object_array_get_idx(messages, i)),
				    text_of(adapter, "name")));
	if (failure && !count)
		printf("  %s", failure);
}

void print_brief(json_object *root)
{
	json_object *adapters = json_object_object_get(root, "adapters");
	const int name = column_width(adapters, "name"),
		  provider = column_width(adapters, "provider"),
		  device = column_width(adapters, "device");

	printf("%-*s  %-8s  %-*s  %-*s  address\n", name, "name", "state", provider, "provider",
	       device, "device");
	for (size_t i = 0; i < json_object_array_length(adapters); i++) {
		json_object *adapter = json_object_array_get_idx(adapters, i);
		const bool usable = !text_of(adapter, "error");

		printf("%-*s  %-8s", name, text_of(adapter, "name"),
		       usable ? "usable" : "unusable");
		if (usable)
			printf("  %-*s  %-*s  %s", provider, text_of(adapter, "provider"), device,
			       text_of(adapter, "device"), text_of(adapter, "address"));
		print_trouble(adapter);
		putchar('\n');
	}
	putchar('\n');
	print_registry(root);
	puts("For limits, attributes and settings: datinfo NAME, or datinfo --full");
}
