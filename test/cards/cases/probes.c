/* The probes of scm and ucm for a dead peer. Only the client sends any. */
#define GROUP "probes"
#include "test/cards/model/card.h"
#include "test/verbs/probe.h"

#define CONNECTIONS 48

static void open_probing_pair(const char *interval)
{
	set("NUDAPL_KEEPALIVE_MS", "0");
	open_side(server);
	listen_on(server);
	set("NUDAPL_KEEPALIVE_MS", interval);
	open_side(client);
}

static int probes_seen_by_a_poll(void)
{
	DAT_EVENT event;

	GIVES(dat_evd_dequeue(client->request_evd, &event), DAT_QUEUE_EMPTY);
	return card_probes_at_last_poll();
}

CASE(round_lets_the_data_path_in)
{
	open_probing_pair("1000");
	for (size_t i = 0; i < CONNECTIONS; i++) {
		const struct side active = sibling(client), passive = sibling(server);

		join(&active, &passive);
	}

	const int before = probes_seen_by_a_poll();
	EVENTUALLY((probes_seen_by_a_poll() - before) % CONNECTIONS != 0);
}

CASE(busy_connection_is_spared)
{
	open_probing_pair("400");

	const struct side idle = sibling(client), its_peer = sibling(server);
	join(&idle, &its_peer);
	join(client, server);
	for (size_t n = 0; card.probes < 8; n++)
		exchange(client, server, n);
	CHECK(card.probes_of_used_qps < 3);
}
