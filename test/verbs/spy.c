/*
 * See spy.h. `lock` guards the events that are held, the injection and the type of service. It is
 * never held over a call into librdmacm, which calls us with a lock of its own.
 */
#include "test/verbs/spy.h"
#include "test/common/next.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct held {
	struct held *next;
	struct rdma_cm_event *event;
	struct rdma_event_channel *channel;
	struct rdma_cm_event injected; /* what `event` points at, if it is ours */
};

struct spy spy;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Taken before `lock`. rdma_resolve_addr still writes to the carrier after its event is queued. */
static pthread_mutex_t injecting = PTHREAD_MUTEX_INITIALIZER;
static struct held *held;
/* An id of our own, whose real event wakes the channel and is replaced with the injection. */
static struct rdma_cm_id *carrier;
static struct rdma_cm_event injection;
static struct rdma_cm_id *tos_id;
static int tos;

static void require(bool condition, const char *fault)
{
	if (condition)
		return;
	fprintf(stderr, "spy: %s\n", fault);
	abort();
}

void spy_inject(struct rdma_cm_id *id, enum rdma_cm_event_type type, int status)
{
	struct sockaddr_storage own = id->route.addr.src_storage;
	struct sockaddr *address = (struct sockaddr *)&own;
	struct rdma_cm_id *spare;

	/* The port has the same place in both families. */
	((struct sockaddr_in *)&own)->sin_port = 0;
	pthread_mutex_lock(&injecting);
	require(!rdma_create_id(id->channel, &spare, NULL, RDMA_PS_TCP), "cannot create an id");
	pthread_mutex_lock(&lock);
	require(!carrier, "an injected event was never read");
	carrier = spare;
	injection = (struct rdma_cm_event){ .id = id, .event = type, .status = status };
	pthread_mutex_unlock(&lock);
	require(!NEXT(rdma_resolve_addr)(spare, address, address, 1000), "cannot inject an event");
	pthread_mutex_unlock(&injecting);
}

static bool read_fails(void)
{
	static _Thread_local bool failed;
	const int error = spy.read_error;

	failed = error && !failed;
	if (failed) {
		spy.failed_reads++;
		errno = error;
	}
	return failed;
}

/* A provider reads only when it cannot block, so no injection is held up for long. */
static int read_really(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	pthread_mutex_lock(&injecting);

	const int result = NEXT(rdma_get_cm_event)(channel, event);

	pthread_mutex_unlock(&injecting);
	return result;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	if (read_fails() || read_really(channel, event))
		return -1;

	struct held *record = malloc(sizeof(*record));
	struct rdma_cm_event *real = *event;
	struct rdma_cm_id *id = real->id;

	require(record, "out of memory");
	pthread_mutex_lock(&lock);
	*record = (struct held){ held, real, channel, injection };
	if (id == carrier) {
		carrier = NULL;
		*event = record->event = &record->injected;
	}
	held = record;
	spy.events++;
	pthread_mutex_unlock(&lock);
	if (*event != real) {
		NEXT(rdma_ack_cm_event)(real);
		rdma_destroy_id(id);
	}
	return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	struct held **place = &held;

	pthread_mutex_lock(&lock);
	while (*place && (*place)->event != event)
		place = &(*place)->next;

	struct held *record = *place;

	require(record, "an event was acknowledged that is not held");
	*place = record->next;
	spy.acks++;
	pthread_mutex_unlock(&lock);

	const int result = event == &record->injected ? 0 : NEXT(rdma_ack_cm_event)(event);

	free(record);
	return result;
}

/* Shows a script that preloads us that there was something to check. */
static void leave_trace(void)
{
	const char *path = getenv("SPY_TRACE");

	if (!path)
		return;

	const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	require(fd >= 0, "cannot open SPY_TRACE");
	dprintf(fd, "%d acknowledged\n", (int)spy.acks);
	close(fd);
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	pthread_mutex_lock(&lock);
	for (const struct held *record = held; record; record = record->next)
		require(record->channel != channel, "an event was never acknowledged");
	pthread_mutex_unlock(&lock);
	leave_trace();
	NEXT(rdma_destroy_event_channel)(channel);
}

static bool times_out(struct spy_resolution *resolution, int timeout_ms)
{
	resolution->calls++;
	resolution->timeout_ms = timeout_ms;
	return resolution->timeouts > 0 && resolution->timeouts-- > 0;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		      int timeout_ms)
{
	if (!times_out(&spy.address, timeout_ms))
		return NEXT(rdma_resolve_addr)(id, src_addr, dst_addr, timeout_ms);
	/* A real attempt leaves the id bound. */
	if (!id->verbs && rdma_bind_addr(id, src_addr))
		return -1;
	spy_inject(id, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
	return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	pthread_mutex_lock(&lock);
	spy.route_tos = id == tos_id ? tos : -1;
	pthread_mutex_unlock(&lock);
	if (!times_out(&spy.route, timeout_ms))
		return NEXT(rdma_resolve_route)(id, timeout_ms);
	spy_inject(id, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
	return 0;
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
	const int result = NEXT(rdma_set_option)(id, level, optname, optval, optlen);

	if (!result && level == RDMA_OPTION_ID && optname == RDMA_OPTION_ID_TOS) {
		pthread_mutex_lock(&lock);
		tos_id = id;
		tos = *(const uint8_t *)optval;
		pthread_mutex_unlock(&lock);
	}
	return result;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	spy.listening = id;
	return NEXT(rdma_listen)(id, backlog);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	spy.connecting = id;
	return NEXT(rdma_connect)(id, conn_param);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	spy.accepting = id;
	return NEXT(rdma_accept)(id, conn_param);
}
