/* Every connect has one outcome, and a connection ends once, and only for a reason. */
#include <sched.h>
#include <string.h>

#include "test/stress/stress.h"

#define LONG_TIMEOUT (3 * WAIT_LIMIT)

static void allow_end(const struct line *line)
{
	board->ends[line->peer.id % REMEMBERED_ENDS] = line->peer.id;
}

static bool may_end(const struct line *line)
{
	return board->ends[line->peer.id % REMEMBERED_ENDS] >= line->peer.id ||
	       board->lives[line->peer.worker] != line->peer.life;
}

static struct greeting greeting_of(const struct actor *actor, const struct line *line)
{
	return (struct greeting){ line->peer.id, (uintptr_t)line->target.bytes,
				  line->target.remote_key, actor->worker, actor->life };
}

static void publish(const struct actor *actor)
{
	_Atomic uint32_t *version = &board->listeners[actor->index].version;

	*version |= 1;
	for (size_t i = 0; i < sizeof(struct contact); i++)
		board->listeners[actor->index].contact[i] =
			((const uint8_t *)&actor->side.contact)[i];
	++*version;
}

static bool look_up(size_t index, struct contact *contact)
{
	const uint32_t version = board->listeners[index].version;

	for (size_t i = 0; i < sizeof(*contact); i++)
		((uint8_t *)contact)[i] = board->listeners[index].contact[i];
	return version && version % 2 == 0 && board->listeners[index].version == version;
}

static void call(struct actor *actor, struct line *line)
{
	struct side side = actor->side;
	struct contact to;

	if (!look_up(draw(actor->seed, WORKERS * ACTORS), &to))
		return;
	line_prepare(actor, line);
	line->state = LINE_CONNECTING;
	line->active = true;
	line->hasty = !draw(actor->seed, 8);
	line->peer.id = ++board->last_id;
	if (line->hasty)
		allow_end(line);

	struct greeting greeting = greeting_of(actor, line);
	side.ep = line->ep;
	OK(connect_with(&side, to, line->hasty ? 1 + draw(actor->seed, 3000) : LONG_TIMEOUT,
			sizeof(greeting), &greeting));
}

static void answer(struct actor *actor, DAT_CR_HANDLE request)
{
	const DAT_CR_PARAM param = query_request(request);
	struct line *line = &actor->lines[draw(actor->seed, LINES)];
	struct greeting peer;

	CHECK((size_t)param.private_data_size >= sizeof(peer));
	memcpy(&peer, param.private_data, sizeof(peer));
	if (line->state != LINE_IDLE || board->over) {
		OK(dat_cr_reject(request, sizeof(peer.id), &peer.id));
		return;
	}
	line_prepare(actor, line);
	line->state = LINE_ACCEPTING;
	line->peer = peer;

	struct greeting greeting = greeting_of(actor, line);
	OK(dat_cr_accept(request, line->ep, sizeof(greeting), &greeting));
}

static void established(struct line *line, const DAT_CONNECTION_EVENT_DATA *data)
{
	const uint64_t id = line->peer.id;

	CHECK(line->state == LINE_CONNECTING || line->state == LINE_ACCEPTING ||
	      line->state == LINE_LEAVING);
	if (line->active) {
		CHECK((size_t)data->private_data_size >= sizeof(line->peer));
		memcpy(&line->peer, data->private_data, sizeof(line->peer));
		EQUAL(line->peer.id, id);
	}
	if (line->state != LINE_LEAVING)
		line->state = LINE_CONNECTED;
	line->waiting_since = now();
	board->tallies[TALLY_ESTABLISHED]++;
}

static bool fits(const struct line *line, DAT_EVENT_NUMBER number)
{
	const bool attempt = line->state == LINE_CONNECTING || line->state == LINE_LEAVING;

	switch (number) {
	case DAT_CONNECTION_EVENT_TIMED_OUT:
		return attempt && line->hasty;
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
	case DAT_CONNECTION_EVENT_UNREACHABLE:
		return attempt && line->active;
	case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR:
		return !line->active && line->state != LINE_CONNECTED && may_end(line);
	case DAT_CONNECTION_EVENT_DISCONNECTED:
	case DAT_CONNECTION_EVENT_BROKEN:
		return line->state >= LINE_CONNECTED && may_end(line);
	default:
		return false;
	}
}

static void ended(struct actor *actor, struct line *line, const DAT_EVENT *event,
		  DAT_EP_HANDLE freed)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;

	if (!fits(line, event->event_number))
		check_failed(SITE(tool_event(event->event_number).text),
			     "came to the %s side in state %d", line->active ? "active" : "passive",
			     line->state);
	if (event->event_number == DAT_CONNECTION_EVENT_PEER_REJECTED) {
		CHECK((size_t)data->private_data_size >= sizeof(line->peer.id));
		CHECK(memcmp(data->private_data, &line->peer.id, sizeof(line->peer.id)) == 0);
		board->tallies[TALLY_REJECTED]++;
	} else if (line->state == LINE_CONNECTING) {
		/* It may have been accepted by somebody who has died since. */
		allow_end(line);
		board->tallies[TALLY_UNANSWERED]++;
	}
	take_completions(actor, freed);
	CHECK(!owes_completion(line));
	EQUAL(line->receives_completed, line->receives_posted);
	line_retire(line);
	OK(dat_ep_reset(line->ep));
}

static bool take_connection_events(struct actor *actor, DAT_EP_HANDLE freed)
{
	DAT_EVENT event;
	bool any = false;

	for (; dat_evd_dequeue(actor->side.conn_evd, &event) == DAT_SUCCESS; any = true) {
		const DAT_CONNECTION_EVENT_DATA *data = &event.event_data.connect_event_data;
		struct line *line = actor->lines;

		if (data->ep_handle == freed)
			continue;
		while (line->ep != data->ep_handle)
			CHECK(++line < actor->lines + LINES);
		if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED)
			established(line, data);
		else
			ended(actor, line, &event, freed);
	}
	return any;
}

static void free_endpoint(struct actor *actor, struct line *line)
{
	DAT_EP_HANDLE ep = line->ep;

	allow_end(line);
	OK(dat_ep_free(ep));
	line->ep = NULL;
	line_retire(line);
	take_completions(actor, ep);
	take_connection_events(actor, ep);
}

static void disconnect(struct actor *actor, struct line *line)
{
	allow_end(line);
	line->state = LINE_LEAVING;
	line->waiting_since = now();
	OK(dat_ep_disconnect(line->ep, draw(actor->seed, 2) ? DAT_CLOSE_ABRUPT_FLAG
							    : DAT_CLOSE_GRACEFUL_FLAG));
}

/* Calls that should make no difference to anybody. */
static void fidget(struct actor *actor)
{
	struct side *side = &actor->side;

	switch (draw(actor->seed, 8)) {
	case 0:
		OK(dat_psp_free(side->psp));
		listen_on(side);
		publish(actor);
		break;
	case 1:
		OK(dat_evd_resize(side->recv_evd, QUEUE_LENGTH + (DAT_COUNT)draw(actor->seed, 99)));
		break;
	case 2:
		nap(draw(actor->seed, 5 * MILLISECOND));
		break;
	case 3:
		OK(dat_evd_modify_cno(side->recv_evd,
				      draw(actor->seed, 4) ? DAT_HANDLE_NULL : actor->cno));
		break;
	default:
		OK(dat_lmr_free(
			register_bytes(side, actor, sizeof(*actor), DAT_MEM_PRIV_ALL_FLAG).lmr));
	}
}

static void move(struct actor *actor, struct line *line)
{
	const uint32_t chance = draw(actor->seed, line->state == LINE_CONNECTED ? 1000 : 3000);

	if (line->state == LINE_IDLE) {
		if (chance < 10 && !board->over)
			call(actor, line);
	} else if (chance == 0) {
		free_endpoint(actor, line);
	} else if ((chance < 3 || board->over) && line->state != LINE_LEAVING &&
		   line->state != LINE_ACCEPTING) {
		disconnect(actor, line);
	} else if (chance < 10) {
		fidget(actor);
	} else if (line->state == LINE_CONNECTED && chance < 500) {
		post_at_random(actor, line);
	} else if (line->state >= LINE_CONNECTED) {
		post_receives(actor, line);
	}
}

static void check_progress(struct line *line)
{
	if (line->state == LINE_IDLE ||
	    (line->state == LINE_CONNECTED && !may_end(line) && !owes_completion(line)))
		line->waiting_since = now();
	if (now() - line->waiting_since > LONG_TIMEOUT + WAIT_LIMIT + adapter->dead_peer_time)
		check_failed(SITE("a connection"), "is stuck in state %d, with %u requests",
			     line->state, line->posted - line->completed);
}

static bool is_idle(const struct actor *actor)
{
	for (size_t i = 0; i < LINES; i++) {
		if (actor->lines[i].state != LINE_IDLE)
			return false;
	}
	return true;
}

static void clear_up(struct actor *actor)
{
	const struct side *side = &actor->side;

	OK(dat_psp_free(side->psp));
	for (struct line *line = actor->lines; line < actor->lines + LINES; line++) {
		if (line->ep)
			OK(dat_ep_free(line->ep));
		if (line->buffers.lmr)
			OK(dat_lmr_free(line->buffers.lmr));
	}
	expect_empty(side->conn_evd);
	expect_empty(side->recv_evd);
	expect_empty(side->request_evd);
}

void *act(void *argument)
{
	struct actor *actor = argument;
	DAT_EVENT event;

	listen_on(&actor->side);
	publish(actor);
	while (!board->over || !is_idle(actor)) {
		struct line *line = &actor->lines[draw(actor->seed, LINES)];
		bool busy = take_completions(actor, NULL);

		busy |= take_connection_events(actor, NULL);
		if (!draw(actor->seed, 4) &&
		    dat_evd_dequeue(actor->side.cr_evd, &event) == DAT_SUCCESS)
			answer(actor, event.event_data.cr_arrival_event_data.cr_handle);
		move(actor, line);
		check_progress(line);
		if (!busy && !draw(actor->seed, 8))
			sched_yield();
	}
	clear_up(actor);
	return NULL;
}
