/*
 * Deciding when a request goes out. A system call takes as long as a hundred posts, so small
 * requests that follow each other closely on a link are held back and sent together. That needs a
 * polled lane: if the consumer then leaves, the adapter's thread takes over and sends them.
 */
#include "providers/tcp/tcp.h"

/* Posts this close are in one burst. Each link that holds any back adds this to the wait. */
#define BURST_GAP DAPL_MICROSECONDS(10)
#define BURST_REQUESTS 64
#define BURST_LENGTH 4096
/* A burst of this many can have a few polls between its posts, and makes another one likely. */
#define LONG_BURST 8
#define POLLS_IN_BURST 4
/* A miss is a request that waits out those polls alone. Each in a row doubles LONG_BURST. */
#define MISSES_MAX 4
/* So much goes in one call. The receiver then works on it while the rest is being sent. */
#define ANNOUNCED_LENGTH (48 * 1024)

/* How often a run of posts shows that the consumer is there, and does the work of a poll. */
#define ATTEND_INTERVAL DAPL_MICROSECONDS(40)
#define ATTENDS_PER_LOOK 8

static ALWAYS_INLINE void transmit(struct link *link)
{
	struct bursts *bursts = &link->lane->bursts;

	link_transmit(link);
	link->burst.active_at = bursts->active_at = dapl_now();
	link->burst.polls_then = bursts->polls;
}

static uint32_t unsent(const struct link *link)
{
	return link->ep->requests.tail - link->cursor.work;
}

static bool is_long(const struct burst *burst)
{
	return burst->posts >= LONG_BURST << burst->misses;
}

/* A ping-pong with slow polls looks like a sliding window, until it misses. */
static void learn_from_poll(struct link *link)
{
	struct burst *burst = &link->burst;

	if (unsent(link) == 1 && burst->has_polls) {
		burst->misses += burst->misses < MISSES_MAX;
		burst->posts = 0;
	}
	burst->has_polls = is_long(burst);
}

bool bursts_send(struct lane *lane, bool by_poll)
{
	struct list *links = &lane->bursts.links;
	const bool any = !list_empty(links);

	while (!list_empty(links)) {
		struct link *link = container_of(links->next, struct link, burst.node);

		if (unsent(link) > 1)
			link->burst.misses = 0;
		if (by_poll)
			learn_from_poll(link);
		transmit(link);
	}
	return any;
}

/* With no poll between, the time that posts on other links have taken does not count. */
static bool continues_burst(const struct link *link, uint32_t polls, uint64_t now)
{
	if (!polls)
		return link->burst.active_at >= link->lane->bursts.paused_at;
	return polls <= POLLS_IN_BURST && now - link->burst.active_at < BURST_GAP;
}

/*
 * The first post of a burst goes at once, unless polls have ended a long one: another is then
 * likely. Only a long burst holds requests back across polls, so that a short one and a poll sends
 * them all.
 */
static bool is_in_burst(struct link *link, uint64_t now)
{
	struct burst *burst = &link->burst;
	const uint32_t polls = link->lane->bursts.polls - burst->polls_then;
	const bool was_long = is_long(burst);

	if (!continues_burst(link, polls, now)) {
		burst->posts = 1;
		burst->has_polls = false;
		return was_long && polls;
	}
	burst->posts += !was_long;
	burst->has_polls |= was_long && polls;
	return !polls || was_long;
}

static bool expects_company(struct link *link, const struct dapl_work *work, uint64_t now)
{
	const uint32_t held_back = list_linked(&link->burst.node) ? link->burst.length : 0;

	if (work->flags & NUDAPL_COMPLETION_MORE_FLAG)
		return held_back + (uint64_t)work->length < ANNOUNCED_LENGTH;
	return work->length <= BURST_LENGTH && is_in_burst(link, now);
}

static void hold_back(struct link *link, const struct dapl_work *work, uint64_t now)
{
	struct bursts *bursts = &link->lane->bursts;

	if (!list_linked(&link->burst.node)) {
		bursts->due_at = (list_empty(&bursts->links) ? now : bursts->due_at) + BURST_GAP;
		list_append(&bursts->links, &link->burst.node);
		link->burst.length = 0;
	}
	link->burst.length += work->length;
	link->burst.active_at = now;
	link->burst.polls_then = bursts->polls;
	bursts->polls_to_outlast = link->burst.has_polls ? POLLS_IN_BURST : 0;
}

/*
 * A consumer that only posts and takes queued events for a while has not left. If its posts did not
 * show that, the adapter's thread would take the lane, and every request would go by itself.
 */
static NOINLINE void attend(struct lane *lane)
{
	struct bursts *bursts = &lane->bursts;

	if (++bursts->attends % ATTENDS_PER_LOOK == 0) {
		bursts_send(lane, false);
		if (lane->looks == bursts->looks_then)
			lane_look(lane, false);
		bursts->looks_then = lane->looks;
	}
	dapl_lane_keep_polled(lane->pub);
	bursts->attended_at = bursts->active_at = dapl_now();
}

static bool may_hold_back(const struct link *link)
{
	if (unsent(link) >= BURST_REQUESTS || !link->live)
		return false;
	if (!link->lane->polling)
		dapl_lane_count_poll(link->ep->lane);
	return link->lane->polling;
}

DAT_RETURN tcp_post(struct dapl_ep *ep, struct dapl_work *work)
{
	struct link *link = ep->provider;
	struct lane *lane = link->lane;
	struct bursts *bursts = &lane->bursts;

	prefetch_range(link, offsetof(struct link, input));
	ep->lane->busy = true;
	if (link->blocked)
		return DAT_SUCCESS;

	const uint64_t now = dapl_now();
	if (now - bursts->active_at >= BURST_GAP)
		bursts->paused_at = now;
	bursts->active_at = now;
	if (expects_company(link, work, now) && may_hold_back(link))
		hold_back(link, work, now);
	else
		transmit(link);
	if (!list_empty(&bursts->links) && now >= bursts->due_at &&
	    !(work->flags & NUDAPL_COMPLETION_MORE_FLAG))
		bursts_send(lane, false);
	if (bursts->active_at - bursts->attended_at >= ATTEND_INTERVAL && lane->polling)
		attend(lane);
	return DAT_SUCCESS;
}
