#include "dapl_common/object/group.h"

#include <sys/param.h>

/*
 * Threads that share a group would pass it back and forth. So after a move it stays for a number
 * of other threads' calls, which grows while moves follow each other closely.
 */
#define STAY_MIN 16U
#define STAY_MAX (1U << 20)
#define STAY_GROWTH 4
#define SETTLED_AFTER DAPL_MILLISECONDS(1000)

struct lane *group_default_lane(const struct ia *ia)
{
	struct lane *own = lane_of_this_thread(&ia->runtime);

	return own ? own : ia->runtime.lanes[0];
}

void group_start(struct object *object, struct lane *lane,
		 void (*moved)(struct object *object, struct lane *from))
{
	store_release(&object->lane, lane);
	object->moved = moved;
	lane->members++;
}

/* Chains the group's members to this one through `next_in_group`. Returns how many there are. */
static size_t gather(struct object *first)
{
	const uint64_t visit = ++first->ia->group_visits;
	struct object *last = first;
	size_t count = 0;

	first->visit = visit;
	first->next_in_group = NULL;
	for (struct object *member = first; member; member = member->next_in_group, count++) {
		list_for_each (node, &member->bonds) {
			struct object *other = container_of(node, struct bond_end, node)->other;

			if (other->visit == visit)
				continue;
			other->visit = visit;
			other->next_in_group = NULL;
			last->next_in_group = other;
			last = other;
		}
	}
	return count;
}

void group_move(struct object *object, struct lane *to)
{
	struct lane *from = object->lane;

	lane_hold(to);
	if (from == to)
		return;
	lane_hold(from);

	const size_t count = gather(object);
	from->members -= count;
	to->members += count;
	/* Pairs with the load in enter_as_owner(). */
	for (struct object *member = object; member; member = member->next_in_group)
		store_release(&member->lane, to);
	for (struct object *member = object; member; member = member->next_in_group)
		member->moved(member, from);
}

void group_join(struct bond *bond, struct object *mover, struct object *stayer)
{
	group_move(mover, stayer->lane);
	bond->ends[0].other = stayer;
	bond->ends[1].other = mover;
	list_append(&mover->bonds, &bond->ends[0].node);
	list_append(&stayer->bonds, &bond->ends[1].node);
}

void group_part(struct bond *bond)
{
	if (!bond->ends[0].other)
		return;
	list_remove(&bond->ends[0].node);
	list_remove(&bond->ends[1].node);
	bond->ends[0].other = NULL;
}

static bool is_unused(const struct lane *lane)
{
	const struct thread *user = lane->user;

	return !user || user->gone;
}

static struct lane *claim(struct lane *lane)
{
	lane_hold(lane);
	lane->user = this_thread;
	return lane;
}

/* A lane that cannot be opened would fail again, and log that each time. */
static struct lane *find_lane(struct object *object)
{
	struct runtime *runtime = &object->ia->runtime;
	struct lane *lane = lane_of_this_thread(runtime);

	if (lane)
		return lane;
	if (is_unused(object->lane) || gather(object) == object->lane->members)
		return claim(object->lane);
	for (uint32_t i = 0; i < runtime->lane_count; i++) {
		if (!runtime->lanes[i]->members)
			return claim(runtime->lanes[i]);
	}
	if (runtime->lane_count < runtime->lane_limit &&
	    (lane = lane_open(runtime, object->ia->key_room)))
		return claim(lane);
	runtime->lane_limit = runtime->lane_count;
	for (uint32_t i = 0; i < runtime->lane_count; i++) {
		if (is_unused(runtime->lanes[i]))
			return claim(runtime->lanes[i]);
	}
	return runtime->lanes[this_thread->number % MAX(runtime->lane_count, 1)];
}

static void follow(struct object *object)
{
	const uint64_t now = dapl_now();

	object->stay = now - object->moved_at < SETTLED_AFTER
			       ? MIN(object->stay * STAY_GROWTH, STAY_MAX)
			       : object->stay / STAY_GROWTH;
	object->stay = MAX(object->stay, STAY_MIN);
	object->calls_to_stay = object->stay;
	object->moved_at = now;
	group_move(object, find_lane(object));
}

bool group_follow_slowly(struct object *object)
{
	struct lane *lane = object->lane;

	/* The first thread to come gets the first lane, with all that is in it. */
	if (!lane->user)
		lane->user = this_thread;
	else if (lane->runtime->one_lock)
		object->calls_to_stay = UINT32_MAX;
	else
		return object_control(object, 0, follow);
	return true;
}
