/*
 * Which lane an object is in. Endpoints, EVDs, SRQs and CNOs that work together have bonds, and all
 * that bonds connect is a group. A group is always in one lane, so that one lock guards it.
 *
 * A lane is meant for one thread, its user. A group moves only when it is bonded to another, or to
 * follow a thread that is not its lane's user. test/model/lanes.pml checks the moves.
 */
#ifndef DAPL_COMMON_GROUP_H
#define DAPL_COMMON_GROUP_H

#include "dapl_common/object/enter.h"

/* A zeroed one joins nothing. */
struct bond {
	struct bond_end {
		struct list node;
		struct object *other;
	} ends[2];
};

/* All but the last need the adapter's lock, and hold the lanes that they touch. */

/* The lane for an object that this thread creates. */
struct lane *group_default_lane(const struct ia *ia);
/* Makes a new object a group of its own. `moved` is called with both lanes held. */
void group_start(struct object *object, struct lane *lane,
		 void (*moved)(struct object *object, struct lane *from));
/* Takes the group of `mover` to the lane of `stayer`. */
void group_join(struct bond *bond, struct object *mover, struct object *stayer);
void group_part(struct bond *bond);
void group_move(struct object *object, struct lane *to);

/* On the data path, before a thread polls the object or sleeps on it. False if it was freed. */
bool group_follow_slowly(struct object *object);

/* Whether that is needed. If not, it counts the call. */
static ALWAYS_INLINE bool group_should_move(struct object *object, const struct lane *lane,
					    const struct thread *self)
{
	if (likely(load_relaxed(&lane->user) == self))
		return false;
	if (!object->calls_to_stay)
		return true;
	object->calls_to_stay--;
	return false;
}

static ALWAYS_INLINE bool group_follow_thread(struct object *object)
{
	return !group_should_move(object, load_relaxed(&object->lane), this_thread) ||
	       group_follow_slowly(object);
}

#endif
