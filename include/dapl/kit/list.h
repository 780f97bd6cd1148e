/* Intrusive doubly linked lists. A node that is on no list points at itself. */
#ifndef DAPL_KIT_LIST_H
#define DAPL_KIT_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define container_of(pointer, type, member)                                                        \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct list {
	struct list *next, *prev;
};

/* The body may remove the current node, and no other. */
#define list_for_each(node, head)                                                                  \
	for (struct list * (node) = (head)->next, *following_ = (node)->next; (node) != (head);    \
	     (node) = following_, following_ = (node)->next)

static inline void list_init(struct list *list)
{
	list->next = list;
	list->prev = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline bool list_linked(const struct list *node)
{
	return node->next != node;
}

static inline void list_append(struct list *head, struct list *node)
{
	node->prev = head->prev;
	node->next = head;
	head->prev->next = node;
	head->prev = node;
}

static inline void list_remove(struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	list_init(node);
}

/* Removes and returns the first node of a list that is not empty. */
static inline struct list *list_pop(struct list *head)
{
	struct list *node = head->next;

	head->next = node->next;
	node->next->prev = head;
	list_init(node);
	return node;
}

#endif
