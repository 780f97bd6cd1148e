/* Arrays of entries, and the key that tells entries apart. */
#include "dat/entries.h"

#include <stdlib.h>
#include <string.h>

#include <dapl/kit/heap.h>

static bool make_room(struct entries *entries)
{
	if (entries->count < entries->room)
		return true;

	const size_t room = 2 * entries->room + 4;
	struct entry *items = heap_array(entries->items, room, sizeof(*items));

	if (!items)
		return false;
	entries->items = items;
	entries->room = room;
	return true;
}

static char *copy_text(const char *text)
{
	const size_t size = strlen(text) + 1;
	char *copy = heap_array(NULL, size, 1);

	return copy ? memcpy(copy, text, size) : NULL;
}

void entries_add(struct entries *entries, const struct entry *entry)
{
	char *library = entry->library ? copy_text(entry->library) : NULL;
	char *params = copy_text(entry->params ? entry->params : "");

	if ((entry->library && !library) || !params || !make_room(entries)) {
		free(library);
		free(params);
		entries->incomplete = true;
		return;
	}

	struct entry *copy = &entries->items[entries->count++];

	*copy = *entry;
	copy->library = library;
	copy->params = params;
}

void entries_clear(struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		free((void *)entries->items[i].library);
		free((void *)entries->items[i].params);
	}
	free(entries->items);
	*entries = (struct entries){ 0 };
}

bool name_is_valid(const char *name)
{
	return name && *name && strnlen(name, DAT_NAME_MAX_LENGTH) < DAT_NAME_MAX_LENGTH;
}

bool info_equal(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b)
{
	return a->dapl_version_major == b->dapl_version_major &&
	       a->dapl_version_minor == b->dapl_version_minor &&
	       !a->is_thread_safe == !b->is_thread_safe && strcmp(a->ia_name, b->ia_name) == 0;
}
