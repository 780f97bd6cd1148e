/*
 * A cycle ends the connection that there is, makes a new one, and exchanges a message on it. So
 * between rounds an end has one connection, as in every other test.
 */
#include "tools/datperf/churn.h"

#include "tools/datperf/pattern.h"

static const struct end *as_client(const struct end *end)
{
	return end->server ? NULL : end;
}

static const struct end *as_server(const struct end *end)
{
	return end->server ? end : NULL;
}

static void connect_anew(struct churn *churn, uint32_t size)
{
	struct end *end = churn->end;
	DAT_LMR_TRIPLET sink = end_segment(end, end->sinks.offset, size);

	end->ep = end->eps[0] = end_make_ep(end, end->request_depth, end->receive_depth, NULL);
	CHECK(dat_ep_post_recv, end->ep, 1, &sink, (DAT_DTO_COOKIE){ 0 }, 0);
	establish(as_client(end), as_server(end), &churn->service, 0);
}

static void send_message(const struct churn *churn, uint32_t size)
{
	const struct end *end = churn->end;
	DAT_LMR_TRIPLET source = end_segment(end, end->sources.offset, size);

	if (end->options->verify)
		pattern_fill(end->memory + end->sources.offset, size,
			     pattern_number(churn->cycles, end->server));
	CHECK(dat_ep_post_send, end->ep, 1, &source, (DAT_DTO_COOKIE){ 0 }, 0);
	end_await(end, end->request_evd);
}

static void receive_message(const struct churn *churn, uint32_t size)
{
	const struct end *end = churn->end;
	const DAT_EVENT event = end_await(end, end->receive_evd);

	check_length(&event, size);
	if (end->options->verify)
		end_verify(end, end->memory + end->sinks.offset, size,
			   pattern_number(churn->cycles, !end->server), churn->cycles);
}

/* Adds its times to `result`, unless that is NULL. */
static void cycle(struct churn *churn, uint32_t size, struct result *result)
{
	const struct end *end = churn->end;
	const uint64_t began = ticks_now();

	hang_up(as_client(end), as_server(end), 0);
	const uint64_t parted = ticks_now();
	connect_anew(churn, size);
	const uint64_t connected = ticks_now();
	(end->server ? receive_message : send_message)(churn, size);
	(end->server ? send_message : receive_message)(churn, size);
	const uint64_t ticks = ticks_now() - began;

	count_up(&churn->cycles);
	if (!result)
		return;
	histogram_add(&result->intervals, ticks);
	result->ticks += ticks;
	result->connect_ticks += connected - parted;
}

uint64_t churn_run(struct churn *churn, const struct round *round, struct result *result)
{
	const uint64_t count = round->untimed + round->timed;

	for (uint64_t i = 0; i < count; i++)
		cycle(churn, round->size, i < round->untimed ? NULL : result);
	return churn->end->options->verify ? count : 0;
}

void churn_init(struct churn *churn, struct end *end)
{
	*churn = (struct churn){ end, service_share(as_client(end), as_server(end)), 0 };
}

void churn_finish(const struct churn *churn)
{
	if (churn->end->server)
		service_close(&churn->service);
}
