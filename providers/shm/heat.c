/*
 * Which links a poll looks at, so that its cost does not grow with the idle ones.
 *
 * A cold link's peer rings a bell for each record. A link that rings often while the consumer polls
 * turns hot: every poll looks at its next slot, and the peer only reads `watching` after writing a
 * record. It does so without a fence, which would stall it on the line that we poll. So it may miss
 * a change of `watching` while its record is still in a store buffer, and a link that turns cold is
 * looked at for COOLING_TIME more, which is far longer than any store stays there.
 *
 * A cold link on which the consumer has just sent is expectant. It is looked at like a hot one, but
 * only until its peer has acknowledged, and the peer saves only the bell for that.
 *
 * A poll visits each active link. A link that only waits for its next record can be parked instead,
 * which costs a poll one load.
 */
#include <sys/param.h>

#include "providers/shm/shm.h"

#define COOLING_TIME DAPL_MICROSECONDS(200)
#define BELLS_TO_HEAT 8

/* A lane expects only after so many polls without a sleep, and on so many links. */
#define POLLS_TO_EXPECT 256
#define EXPECTANT_MAX 8

/* Links that have been idle for so many sweeps make way, apart from a few hot ones. */
#define IDLE_SWEEPS 8
#define HOT_KEPT 2

static void unpark(struct link *link)
{
	struct lane *lane = link->lane;
	const uint32_t last = --lane->parked_count;

	lane->parked[link->place] = lane->parked[last];
	lane->parked_links[link->place] = lane->parked_links[last];
	lane->parked_links[last]->place = link->place;
	link->is_parked = false;
}

void link_activate(struct link *link)
{
	if (list_linked(&link->active_node))
		return;
	if (link->is_parked)
		unpark(link);
	list_append(&link->lane->active, &link->active_node);
	link->lane->active_count++;
}

static void deactivate(struct link *link)
{
	link->lane->active_count -= list_linked(&link->active_node);
	list_remove(&link->active_node);
}

void link_schedule(struct link *link)
{
	link->due = true;
	link_activate(link);
}

void link_unschedule(struct link *link)
{
	link->lane->hot_count -= link->heat == HEAT_HOT;
	link->heat = HEAT_COLD;
	if (link->is_parked)
		unpark(link);
	deactivate(link);
}

void link_set_aside(struct link *link)
{
	struct lane *lane = link->lane;

	if (link->heat == HEAT_EXPECTANT) {
		link_unschedule(link);
	} else if (lane->parked_count < HOT_MAX) {
		deactivate(link);
		link->is_parked = true;
		link->place = (uint8_t)lane->parked_count++;
		lane->parked[link->place] =
			(struct next_record){ &link->inbox[link->received % SHM_SLOTS].stamp,
					      link->received + 1 };
		lane->parked_links[link->place] = link;
	}
}

void link_cool(struct link *link, uint64_t now)
{
	link->lane->hot_count -= link->heat == HEAT_HOT;
	link->heat = HEAT_COOLING;
	link->cooled_at = now;
	link->bells = 0;
	link->watching = SHM_WATCH_NOTHING;
	atomic_store(&link->mine->watching, SHM_WATCH_NOTHING);
}

static void warm(struct link *link, enum heat heat, enum shm_watch watching)
{
	link->heat = heat;
	link->idle_sweeps = 0;
	if (link->watching != watching)
		store_relaxed(&link->mine->watching, watching);
	link->watching = watching;
}

void bell_rang(struct link *link)
{
	struct lane *lane = link->lane;

	link_schedule(link);
	if (link->alarm_at_bell != lane->alarms) {
		link->alarm_at_bell = lane->alarms;
		link->bells = 0;
	}
	if (link->heat != HEAT_HOT && ++link->bells >= BELLS_TO_HEAT && lane->polling &&
	    lane->hot_count < HOT_MAX) {
		lane->hot_count++;
		warm(link, HEAT_HOT, SHM_WATCH_ALL);
	}
}

bool link_expect(struct link *link)
{
	const struct lane *lane = link->lane;

	if (link->heat != HEAT_COLD || !lane->polling ||
	    lane->polls - lane->polls_at_arm < POLLS_TO_EXPECT ||
	    lane->active_count >= EXPECTANT_MAX)
		return false;
	warm(link, HEAT_EXPECTANT, SHM_WATCH_ACKS);
	return true;
}

static void sweep_link(struct link *link, bool sleeping, uint64_t now)
{
	const uint32_t traffic = link->received + link->reaped;

	link->idle_sweeps = traffic == link->traffic_at_sweep ? link->idle_sweeps + 1 : 0;
	link->traffic_at_sweep = traffic;
	if (link->heat == HEAT_COOLING && now - link->cooled_at >= COOLING_TIME) {
		link->heat = HEAT_COLD;
		link_schedule(link);
	} else if (link->heat >= HEAT_EXPECTANT &&
		   (sleeping || (link->idle_sweeps >= IDLE_SWEEPS &&
				 (link->heat != HEAT_HOT || link->lane->hot_count > HOT_KEPT)))) {
		link_cool(link, now);
	}
}

void lane_sweep(struct lane *lane, bool sleeping)
{
	if (!lane->active_count && !lane->parked_count)
		return;

	const uint64_t now = dapl_now();
	list_for_each (node, &lane->active)
		sweep_link(container_of(node, struct link, active_node), sleeping, now);
	for (uint32_t i = lane->parked_count; i--;)
		sweep_link(lane->parked_links[i], sleeping, now);
}

uint64_t lane_next_look(const struct lane *lane)
{
	uint64_t next = DAPL_NEVER;

	list_for_each (node, &lane->active) {
		const struct link *link = container_of(node, struct link, active_node);

		next = MIN(next, link->due ? 0 : link->cooled_at + COOLING_TIME);
	}
	for (uint32_t i = 0; i < lane->parked_count; i++)
		next = MIN(next, lane->parked_links[i]->cooled_at + COOLING_TIME);
	return next;
}
