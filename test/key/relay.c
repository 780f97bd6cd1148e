#include "test/key/relay.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

/* Passes on what is not held. */
static void pass_on(struct relay *relay, enum way way, size_t *passed)
{
	const size_t end = MIN(relay->ways[way].size, relay->ways[way].hold_from);
	const size_t at = relay->ways[way].change_at;

	while (*passed < end) {
		const uint8_t *bytes = relay->ways[way].bytes + *passed;
		const uint8_t changed = *bytes ^ relay->ways[way].change;
		const size_t size = *passed == at ? 1 : MIN(end, at > *passed ? at : end) - *passed;

		/* The receiver may have hung up. */
		send(relay->ends[way].fd, *passed == at ? &changed : bytes, size, MSG_NOSIGNAL);
		*passed += size;
	}
}

static void *run(void *argument)
{
	struct relay *relay = argument;
	struct pollfd sources[] = { [TO_SERVER] = { relay->ends[TO_CLIENT].fd, POLLIN, 0 },
				    [TO_CLIENT] = { relay->ends[TO_SERVER].fd, POLLIN, 0 } };
	size_t passed[WAYS] = { 0 };

	while (!relay->stopping) {
		poll(sources, WAYS, 1);
		for (enum way way = 0; way < WAYS; way++) {
			const size_t size = relay->ways[way].size;
			const ssize_t got =
				sources[way].revents
					? read(sources[way].fd, relay->ways[way].bytes + size,
					       RECORDING_MAX - size)
					: 0;

			relay->ways[way].size += (size_t)MAX(got, 0);
			pass_on(relay, way, &passed[way]);
			if (sources[way].revents && got <= 0) {
				shutdown(relay->ends[way].fd, SHUT_WR);
				sources[way].fd = -1;
			}
		}
	}
	return NULL;
}

struct relay *relay_start(size_t change_at, enum way way)
{
	static struct relay relay;
	const int listener = await_client_with(SMALL, private_data(SMALL));

	relay.ends[TO_CLIENT] = pick_up(listener);
	relay.ends[TO_SERVER] = call_server();
	EQUAL(close(listener), 0);
	relay.stopping = false;
	for (enum way each = 0; each < WAYS; each++) {
		EQUAL(setsockopt(relay.ends[each].fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 },
				 sizeof(int)),
		      0);
		relay.ways[each].size = 0;
		relay.ways[each].change_at = each == way ? change_at : NOWHERE;
		relay.ways[each].hold_from = NOWHERE;
		relay.ways[each].change = 1;
	}
	relay.thread = start_thread(run, &relay);
	return &relay;
}

struct relay *relay_join(void)
{
	struct relay *relay = relay_start(NOWHERE, TO_SERVER);

	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, SMALL + 1,
			 private_data(SMALL + 1)));
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	return relay;
}

void relay_stop(struct relay *relay)
{
	relay->stopping = true;
	join_thread(relay->thread);
	for (enum way way = 0; way < WAYS; way++)
		EQUAL(close(relay->ends[way].fd), 0);
}
