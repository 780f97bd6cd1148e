/*
 * Threads on one pair of adapters. Players exchange messages and invalidate windows, each on EVDs
 * of its own, which splits lanes. Meanwhile a mixer merges them through a CNO, and a keeper frees a
 * region that several players are writing to.
 */
#define GROUP "mixer"
#include <stdlib.h>

#include "test/stress/stress.h"
#include "test/stress/usage.h"

#define PLAYERS 3
#define SINK_SIZE (PLAYERS * (size_t)SLOT)
#define ROUNDS_PER_SEAT 30

static struct player {
	pthread_mutex_t mutex; /* keeps the EVDs from being freed under the mixer */
	struct side active, passive;
	bool seated;
	unsigned short seed[3];
} players[PLAYERS];

static struct region sink;
static _Atomic uint32_t sink_key; /* or 0 */
static _Atomic unsigned int raiders;
static _Atomic uint64_t raids, merges, seats;
static atomic_bool over;

static struct side own_objects(const struct side *shared)
{
	struct side side = *shared;

	side.cr_evd = new_evd(shared, 8, DAT_EVD_CR_FLAG);
	side.conn_evd = new_evd(shared, 8, DAT_EVD_CONNECTION_FLAG);
	side.recv_evd = side.request_evd = new_evd(shared, 8, DAT_EVD_DTO_FLAG);
	return sibling(&side);
}

static void free_objects(const struct side *side)
{
	OK(dat_ep_free(side->ep));
	OK(dat_evd_free(side->recv_evd));
	OK(dat_evd_free(side->conn_evd));
	OK(dat_evd_free(side->cr_evd));
}

/* A group that has moved often stays put for long, so each seat has new ones. */
static void take_seat(struct player *self)
{
	self->active = own_objects(&self->active);
	self->passive = own_objects(&self->passive);
	listen_on(&self->passive);
	join(&self->active, &self->passive);
	exchange(&self->active, &self->passive, 0);
	pthread_mutex_lock(&self->mutex);
	self->seated = true;
	pthread_mutex_unlock(&self->mutex);
	seats++;
}

static void leave_seat(struct player *self)
{
	pthread_mutex_lock(&self->mutex);
	self->seated = false;
	pthread_mutex_unlock(&self->mutex);
	OK(dat_psp_free(self->passive.psp));
	free_objects(&self->active);
	free_objects(&self->passive);
}

static void use_and_invalidate_a_window(const struct player *self, size_t n)
{
	const struct side *from = &self->active, *to = &self->passive;
	const DAT_LMR_TRIPLET range = local_slot(to, n, SMALL);
	DAT_RMR_TRIPLET target = remote_slot(to, n, SMALL);
	DAT_RMR_HANDLE window;
	DAT_RMR_PARAM param;

	OK(dat_rmr_create_for_ep(to->pz, &window));
	OK(dat_rmr_bind(window, to->memory.lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
			DAT_VA_TYPE_VA, to->ep, cookie(n), 0, &target.rmr_context));
	expect_event(to->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
	write_lands(from, to, n, target);
	OK(post_recv(to, n));
	OK(dat_ep_post_send_with_invalidate(from->ep, 0, NULL, cookie(n), 0, DAT_TRUE,
					    target.rmr_context));
	EQUAL(expect_completion(to->recv_evd, n, DAT_DTO_SUCCESS).rmr_context, target.rmr_context);
	expect_completion(from->request_evd, n, DAT_DTO_SUCCESS);
	OK(dat_rmr_query(window, DAT_RMR_FIELD_ALL, &param));
	EQUAL(param.rmr_context, 0);
	OK(dat_rmr_free(window));
}

/* Writes to the sink until its key is gone, which breaks the connection. */
static bool raid(const struct player *self)
{
	raiders++;

	const DAT_RMR_TRIPLET target = { (uintptr_t)(sink.bytes + (self - players) * SLOT), SLOT,
					 sink_key };
	DAT_EVENT event = { 0 };

	while (target.rmr_context && !event.event_data.dto_completion_event_data.status) {
		OK(post_write(&self->active, 0, target));
		GIVES(dat_evd_dequeue(self->passive.recv_evd, &event), DAT_QUEUE_EMPTY);
		event = expect_event(self->active.request_evd, DAT_DTO_COMPLETION_EVENT);
	}
	raids += target.rmr_context != 0;
	raiders--;
	return target.rmr_context;
}

static void *play(void *argument)
{
	struct player *self = argument;

	self->active = with_memory(client, DAT_MEM_PRIV_ALL_FLAG);
	self->passive = with_memory(server, DAT_MEM_PRIV_ALL_FLAG);
	while (!over) {
		take_seat(self);
		for (size_t n = 0; n < ROUNDS_PER_SEAT; n++) {
			exchange(&self->passive, &self->active, n);
			if (has(HAS_EP_WINDOWS) && !draw(self->seed, 4))
				use_and_invalidate_a_window(self, n);
			if (!draw(self->seed, ROUNDS_PER_SEAT) && raid(self))
				break;
		}
		leave_seat(self);
	}
	return NULL;
}

static void *mix(void *unused)
{
	DAT_CNO_HANDLE cnos[] = { new_cno(client), new_cno(server) };
	unsigned short seed[3] = { (unsigned short)wish("STRESS_SEED", 1) };

	while (!over) {
		struct player *player = &players[draw(seed, PLAYERS)];
		const bool passive = draw(seed, 2), merging = draw(seed, 2);

		pthread_mutex_lock(&player->mutex);
		if (player->seated)
			OK(dat_evd_modify_cno((passive ? player->passive : player->active).recv_evd,
					      merging ? cnos[passive] : DAT_HANDLE_NULL));
		merges += player->seated && merging;
		pthread_mutex_unlock(&player->mutex);
		nap(draw(seed, 200));
	}
	return unused;
}

static void keep_the_sink(unsigned short *seed)
{
	const struct region region =
		register_bytes(server, sink.bytes, SINK_SIZE, DAT_MEM_PRIV_ALL_FLAG);

	sink_key = region.remote_key;
	nap(draw(seed, 3 * MILLISECOND));
	sink_key = 0;
	OK(dat_lmr_free(region.lmr));
	blank(sink.bytes, SINK_SIZE);
	EVENTUALLY(!raiders);
	CHECK(is_blank(sink.bytes, SINK_SIZE));
}

static void play_with(const char *lanes)
{
	const uint64_t end = now() + wish("STRESS_SECONDS", 4) * SECOND / 2;
	unsigned short seed[3] = { 0, (unsigned short)wish("STRESS_SEED", 1) };
	pthread_t threads[PLAYERS + 1];

	EQUAL(setenv("NUDAPL_LANES", lanes, 1), 0);
	EQUAL(setenv("NUDAPL_LOG", "none", 1), 0);
	open_side(client);
	open_side(server);
	sink.bytes = allocate(SINK_SIZE);
	for (size_t i = 0; i < PLAYERS; i++) {
		pthread_mutex_init(&players[i].mutex, NULL);
		players[i].seed[2] = (unsigned short)draw(seed, 65536);
		threads[i] = start_thread(play, &players[i]);
	}
	threads[PLAYERS] = start_thread(mix, NULL);
	while (now() < end || !raids || !merges || seats < 2 * (uint64_t)PLAYERS)
		keep_the_sink(seed);
	over = true;
	for (size_t i = 0; i < COUNT(threads); i++)
		join_thread(threads[i]);
}

CASE(threads_with_a_lane_each)
{
	play_with("16");
}

CASE(more_threads_than_lanes)
{
	play_with("2");
}
