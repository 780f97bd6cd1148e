#include "test/ucm/network.h"

#include <endian.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/settings.h>

#include "dapl_common/runtime/reactor.h"

#define LATENCY DAPL_MICROSECONDS(10)
#define TIME_PER_MESSAGE DAPL_MICROSECONDS(20)
/* As on real hosts, whose QP numbers start alike: only the GID tells ranks apart. */
#define CM_QPN 17
#define RANK_IN_GID (CM_GID_SIZE - sizeof(uint32_t))

struct packet {
	struct dapl_timer timer;
	struct rank *to;
	size_t length;
	uint8_t bytes[CM_MESSAGE_MAX];
};

uint32_t network_draw(struct network *network, uint32_t bound)
{
	network->random = network->random * UINT64_C(6364136223846793005) + 1442695040888963407;
	return (uint32_t)(network->random >> 32) % bound;
}

static void set_alarm(struct rank *rank)
{
	if (rank->alarm.started && rank->timers && rank->alarm.deadline == rank->timers->deadline)
		return;
	if (rank->alarm.started)
		timers_remove(&rank->network->alarms, &rank->alarm);
	if (!rank->timers)
		return;
	rank->alarm.deadline = rank->timers->deadline;
	timers_insert(&rank->network->alarms, &rank->alarm);
}

void network_after(struct rank *rank, struct dapl_timer *timer, uint64_t delay)
{
	if (timer->started)
		timers_remove(&rank->timers, timer);
	if (delay != DAPL_NEVER) {
		timer->deadline = rank->network->now + delay;
		timers_insert(&rank->timers, timer);
	}
	set_alarm(rank);
}

void network_run(struct network *network, uint64_t until)
{
	while (network->alarms && network->alarms->deadline <= until) {
		struct rank *rank = container_of(network->alarms, struct rank, alarm);
		struct dapl_timer *timer = rank->timers;

		network_after(rank, timer, DAPL_NEVER);
		network->now = timer->deadline;
		timer->expired(timer);
	}
	if (until != DAPL_NEVER)
		network->now = until;
}

static void receive(struct dapl_timer *timer)
{
	struct packet *packet = container_of(timer, struct packet, timer);
	struct cm_message message;

	if (cm_decode(packet->bytes, packet->length, &message) != CM_DECODED)
		errx(EXIT_FAILURE, "the codec cannot read what it wrote");
	protocol_receive(&packet->to->protocol, &message);
	free(packet);
}

static void arrive(struct dapl_timer *timer)
{
	struct packet *packet = container_of(timer, struct packet, timer);
	struct rank *rank = packet->to;
	struct network *network = rank->network;
	const uint64_t backlog = MAX(rank->busy_until, network->now) - network->now;

	if (backlog >= network->queue_size * TIME_PER_MESSAGE) {
		network->overflowed++;
		free(packet);
		return;
	}
	rank->busy_until = network->now + backlog + TIME_PER_MESSAGE;
	timer->expired = receive;
	network_after(rank, timer, backlog + TIME_PER_MESSAGE);
}

static bool chance(struct network *network, uint32_t percent)
{
	return network_draw(network, 100) < percent;
}

static void launch(struct rank *to, const struct cm_message *message)
{
	struct network *network = to->network;
	struct packet *packet = malloc(sizeof(*packet));
	uint64_t delay = LATENCY;

	if (!packet)
		err(EXIT_FAILURE, "packet");
	packet->timer = (struct dapl_timer){ .expired = arrive };
	packet->to = to;
	packet->length = cm_encode(message, packet->bytes);
	if (chance(network, network->weather.delay))
		delay += DAPL_MILLISECONDS(network_draw(network, network->weather.delay_max_ms));
	network_after(to, &packet->timer, delay);
}

static void post(struct rank *to, const struct cm_message *message)
{
	struct network *network = to->network;
	const struct weather *weather = &network->weather;
	const uint64_t bit = network->sent < 64 ? UINT64_C(1) << network->sent : 0;

	network->sent++;
	network->requests += message->op == CM_REQUEST;
	network->waits_to_debian += message->op == CM_WAIT && !to->protocol.self.incarnation;
	if (weather->drop_these & bit || chance(network, weather->drop))
		return;
	launch(to, message);
	if (weather->duplicate_these & bit || chance(network, weather->duplicate))
		launch(to, message);
}

static void send_message(struct protocol *protocol, const struct cm_side *to,
			 const struct cm_message *message)
{
	const struct network *network = container_of(protocol, struct rank, protocol)->network;
	struct cm_message copy = *message;
	uint32_t rank;

	/* Debian's peers have no "wait", and name a request that they refuse only by its port. */
	if (!protocol->self.incarnation && copy.op == CM_WAIT)
		return;
	if (!protocol->self.incarnation && copy.op == CM_REFUSE && copy.to_id == copy.to_port)
		copy.to_id = 0;
	memcpy(&rank, to->address.gid + RANK_IN_GID, sizeof(rank));
	post(&network->ranks[be32toh(rank)], &copy);
}

static void exchange_expired(struct dapl_timer *timer)
{
	protocol_expired(container_of(timer, struct exchange, timer));
}

static void schedule(struct exchange *exchange, uint64_t delay)
{
	exchange->timer.expired = exchange_expired;
	network_after(rank_of(exchange), &exchange->timer, delay);
}

struct cm_side network_address(uint32_t rank)
{
	struct cm_side side = { .address.gid = { 0xfe, 0x80 }, .cm_qpn = CM_QPN };
	const uint32_t suffix = htobe32(rank);

	memcpy(side.address.gid + RANK_IN_GID, &suffix, sizeof(suffix));
	return side;
}

static void boot(struct rank *rank, uint64_t incarnation)
{
	const struct protocol_timing timing = {
		.request = DAPL_MILLISECONDS(settings[SETTING_UCM_REP_TIME].fallback),
		.reply = DAPL_MILLISECONDS(settings[SETTING_UCM_RTU_TIME].fallback),
		.disconnect = DAPL_MILLISECONDS(settings[SETTING_UCM_DREP_TIME].fallback),
		.linger = DAPL_MILLISECONDS(settings[SETTING_UCM_WAIT_TIME].fallback),
		.retries = (uint8_t)settings[SETTING_UCM_RETRY].fallback,
		.disconnect_retries = (uint8_t)settings[SETTING_UCM_DREQ_RETRY].fallback,
	};
	struct cm_side self = network_address((uint32_t)(rank - rank->network->ranks));

	self.incarnation = incarnation;
	if (!protocol_init(&rank->protocol, &rank->network->ops, &timing, &self))
		err(EXIT_FAILURE, "protocol");
}

static uint64_t draw_incarnation(struct network *network)
{
	const uint64_t high = network_draw(network, UINT32_MAX);

	return high << 32 | (network_draw(network, UINT32_MAX) + 1);
}

void network_restart(struct rank *rank, bool same_ids)
{
	/* The ids follow from the high half. */
	const uint64_t next = rank->protocol.self.incarnation + 1;

	protocol_destroy(&rank->protocol);
	boot(rank, same_ids ? next : draw_incarnation(rank->network));
}

void network_init(struct network *network, const struct protocol_ops *consumer, uint32_t ranks,
		  uint32_t debians, uint64_t seed)
{
	*network = (struct network){ .ranks = calloc(ranks, sizeof(struct rank)),
				     .rank_count = ranks,
				     .queue_size = (uint32_t)settings[SETTING_UCM_QP_SIZE].fallback,
				     .ops = *consumer,
				     .random = seed };
	if (!network->ranks)
		err(EXIT_FAILURE, "ranks");
	network->ops.send = send_message;
	network->ops.schedule = schedule;
	for (uint32_t i = 0; i < ranks; i++) {
		network->ranks[i].network = network;
		boot(&network->ranks[i], i < debians ? 0 : draw_incarnation(network));
	}
}

void network_destroy(struct network *network)
{
	for (uint32_t i = 0; i < network->rank_count; i++)
		protocol_destroy(&network->ranks[i].protocol);
	free(network->ranks);
}
