/*
 * A pairing heap of timers. It allocates nothing, so starting a timer cannot fail. A timer's `prev`
 * is its elder sibling, or its parent if it has none.
 */
#include "dapl_common/runtime/reactor.h"

static struct dapl_timer *meld(struct dapl_timer *a, struct dapl_timer *b)
{
	if (!a || !b)
		return a ? a : b;

	struct dapl_timer *parent = b->deadline < a->deadline ? b : a;
	struct dapl_timer *child = parent == a ? b : a;

	child->prev = parent;
	child->next = parent->child;
	if (parent->child)
		parent->child->prev = child;
	parent->child = child;
	return parent;
}

static struct dapl_timer *pop_sibling(struct dapl_timer **siblings)
{
	struct dapl_timer *timer = *siblings;

	if (timer) {
		*siblings = timer->next;
		timer->next = NULL;
		timer->prev = NULL;
	}
	return timer;
}

static struct dapl_timer *meld_siblings(struct dapl_timer *siblings)
{
	struct dapl_timer *pairs = NULL;
	struct dapl_timer *root = NULL;

	while (siblings) {
		struct dapl_timer *a = pop_sibling(&siblings);
		struct dapl_timer *pair = meld(a, pop_sibling(&siblings));

		pair->next = pairs;
		pairs = pair;
	}
	while (pairs)
		root = meld(root, pop_sibling(&pairs));
	return root;
}

void timers_insert(struct dapl_timer **first, struct dapl_timer *timer)
{
	timer->child = NULL;
	timer->next = NULL;
	timer->prev = NULL;
	timer->started = true;
	*first = meld(*first, timer);
}

void timers_remove(struct dapl_timer **first, struct dapl_timer *timer)
{
	struct dapl_timer *children = meld_siblings(timer->child);

	timer->started = false;
	if (timer == *first) {
		*first = children;
		return;
	}
	if (timer->prev->child == timer)
		timer->prev->child = timer->next;
	else
		timer->prev->next = timer->next;
	if (timer->next)
		timer->next->prev = timer->prev;
	*first = meld(*first, children);
}
