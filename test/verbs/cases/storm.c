/*
 * Many connects at once between two hosts on a bad link: storm.server_end on one and
 * storm.client_end on the other. They meet through files in the directory STORM_DIRECTORY.
 * A connect's number travels as private data and decides its fate, so both ends know what is due.
 */
#define GROUP "storm"
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/verbs/probe.h"

#define CONNECTS_MAX 500
/* On scm and cma the kernel does the repeating. */
#define FEW_CONNECTS 50
/* Back-off makes the unluckiest connect slow, and on cma a lost reject can cost 69 s each time. */
#define LONGEST_SILENCE (220 * SECOND)
/* What malloc's caches may hold. The smallest leak for each connect would be more. */
#define HEAP_SLACK (CONNECTS_MAX * 24)
#define POOL_SPARES 32

enum progress {
	UNHEARD_OF,
	PENDING,
	ESTABLISHED,
	OVER
};

static DAT_EP_HANDLE endpoints[CONNECTS_MAX];
static enum progress progress[CONNECTS_MAX];
static size_t connects, over;
static bool on_cma, on_scm;
static struct contact listener;

static bool is_rejected(uint32_t n)
{
	return n % 5 == 4;
}

/* The client, the server, or both at once. */
static bool disconnects(const struct side *side, uint32_t n)
{
	return n % 3 != (side == client);
}

static void publish(const char *name, const struct contact *contact)
{
	const int fd = open(name, O_WRONLY | O_CREAT | O_EXCL, 0600);

	CHECK(fd >= 0);
	EQUAL(write(fd, contact, sizeof(*contact)), sizeof(*contact));
	close(fd);
}

static struct contact await_file(const char *name)
{
	struct contact contact;

	for (const uint64_t start = now(); now() - start < LONGEST_SILENCE; nap(MOMENT)) {
		const int fd = open(name, O_RDONLY);

		if (fd < 0)
			continue;

		const ssize_t size = read(fd, &contact, sizeof(contact));

		close(fd);
		if (size == sizeof(contact))
			return contact;
	}
	check_failed(SITE("the other end"), "has not written %s", name);
}

static uint32_t number_in(const void *data, DAT_COUNT size)
{
	uint32_t n;

	CHECK(size == sizeof(n) || (on_cma && size > (DAT_COUNT)sizeof(n)));
	memcpy(&n, data, sizeof(n));
	CHECK(n < connects);
	return n;
}

static void advance(uint32_t n, enum progress from, enum progress to)
{
	check_context("connect %u", n);
	EQUAL(progress[n], from);
	progress[n] = to;
	over += to == OVER;
}

static void answer(DAT_CR_HANDLE request)
{
	const DAT_CR_PARAM param = query_request(request);
	uint32_t n = number_in(param.private_data, param.private_data_size);

	/* The kernel does not remember a reject, so one that is lost brings the request again. */
	if (!on_cma || !is_rejected(n) || progress[n] != OVER)
		advance(n, UNHEARD_OF, is_rejected(n) ? OVER : PENDING);
	if (is_rejected(n))
		OK(dat_cr_reject(request, sizeof(n), &n));
	else
		OK(dat_cr_accept(request, endpoints[n], sizeof(n), &n));
}

static void call(uint32_t n)
{
	client->ep = endpoints[n];
	OK(connect_with(client, listener, DAT_TIMEOUT_INFINITE, sizeof(n), &n));
}

static void follow(const struct side *side, const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	uint32_t n = 0;

	while (endpoints[n] != data->ep_handle)
		CHECK(++n < connects);
	if (event->event_number == DAT_CONNECTION_EVENT_DISCONNECTED) {
		advance(n, ESTABLISHED, OVER);
		return;
	}
	/* scm drops a caller whose request takes 10 s. The server checks that it never saw that. */
	if (on_scm && event->event_number == DAT_CONNECTION_EVENT_NON_PEER_REJECTED) {
		advance(n, PENDING, PENDING);
		OK(dat_ep_reset(endpoints[n]));
		call(n);
		return;
	}
	/* The kernel does not take a disconnect for the lost "ready" before it. */
	if (on_cma && side == server && disconnects(client, n) &&
	    event->event_number == DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR) {
		advance(n, PENDING, OVER);
		return;
	}
	advance(n, PENDING, is_rejected(n) ? OVER : ESTABLISHED);
	EQUAL(event->event_number, is_rejected(n) ? DAT_CONNECTION_EVENT_PEER_REJECTED
						  : DAT_CONNECTION_EVENT_ESTABLISHED);
	if (side == client)
		EQUAL(number_in(data->private_data, data->private_data_size), n);
	if (!is_rejected(n) && disconnects(side, n))
		OK(dat_ep_disconnect(endpoints[n], DAT_CLOSE_ABRUPT_FLAG));
}

static void open_endpoints(struct side *side)
{
	DAT_EP_ATTR attributes = usual_attributes();

	attributes.max_recv_dtos = attributes.max_request_dtos = 1;
	open_adapter(side);
	side->pz = new_pz(side);
	side->recv_evd = side->request_evd = new_evd(side, QUEUE_LENGTH, DAT_EVD_DTO_FLAG);
	side->cr_evd = side->conn_evd =
		new_evd(side, 4 * CONNECTS_MAX, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG);
	for (size_t n = 0; n < connects; n++)
		OK(create_ep(side, &attributes, &endpoints[n]));
}

static bool take_event(const struct side *side, DAT_TIMEOUT timeout)
{
	DAT_EVENT event;
	DAT_COUNT more;

	check_context("%zu are over", over);
	if (dat_evd_wait(side->conn_evd, timeout, 1, &event, &more) != DAT_SUCCESS)
		return false;
	if (event.event_number == DAT_CONNECTION_REQUEST_EVENT)
		answer(event.event_data.cr_arrival_event_data.cr_handle);
	else
		follow(side, &event);
	return true;
}

static void see_all_through(const struct side *side)
{
	while (over < connects)
		CHECK(take_event(side, LONGEST_SILENCE));
	publish(side == client ? "client.done" : "server.done", &side->contact);
	while (access(side == client ? "server.done" : "client.done", F_OK) != 0)
		take_event(side, 4 * MOMENT);
	while (take_event(side, SECOND))
		continue;
	expect_empty(side->async_evd);
}

static size_t heap(void)
{
	const struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}

/*
 * Freed objects stay in pools, which grow to the most that were alive at once, and a few more. This
 * has as many as a storm can, and has librdmacm open the device, which it never closes.
 */
static void fill_pools(struct side *side)
{
	for (int round = 0; round < 2; round++) {
		open_endpoints(side);
		listen_on(side);
		for (size_t n = 0; n < connects; n++) {
			side->ep = endpoints[n];
			start_connect(side, side->contact);
			next_request(side);
		}
		close_side(side, DAT_CLOSE_ABRUPT_FLAG);
	}
	for (int round = 0; round < POOL_SPARES; round++) {
		open_adapter(side);
		close_side(side, DAT_CLOSE_ABRUPT_FLAG);
	}
}

static void weather(struct side *side, void (*begin)(void))
{
	const char *directory = getenv("STORM_DIRECTORY");

	CHECK(directory && chdir(directory) == 0);
	/* An adapter adds threads when its device is slow, and an arena for each would stay. */
	mallopt(M_ARENA_MAX, 1);
	open_adapter(side);

	const bool on_ucm = named_attribute(side, "NUDAPL_UCM_QPN");

	on_cma = strcmp(named_attribute(side, "DAT_IB_PROVIDER_NAME"), "CMA") == 0;
	on_scm = !on_ucm && !on_cma;
	connects = on_ucm ? CONNECTS_MAX : FEW_CONNECTS;
	close_side(side, DAT_CLOSE_ABRUPT_FLAG);
	fill_pools(side);

	const size_t descriptors_before = count_descriptors(), heap_before = heap();

	open_endpoints(side);
	begin();
	see_all_through(side);
	CHECK(side == server || !on_ucm || counter(side, DCNT_IA_CM_ERR_REQ_RETRY) > 0);
	close_side(side, DAT_CLOSE_ABRUPT_FLAG);
	EQUAL(count_descriptors(), descriptors_before);
	check_context("the heap went from %zu to %zu bytes", heap_before, heap());
	CHECK(heap() < heap_before + HEAP_SLACK);
}

static void invite(void)
{
	listen_on(server);
	publish("contact", &server->contact);
}

static void connect_all(void)
{
	listener = await_file("contact");
	for (uint32_t n = 0; n < connects; n++) {
		advance(n, UNHEARD_OF, PENDING);
		call(n);
	}
}

CASE(server_end)
{
	weather(server, invite);
}

CASE(client_end)
{
	weather(client, connect_all);
}
