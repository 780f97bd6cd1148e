/* Every buffer is an allocation of its own, so that ASan sees a byte that lands beside one. */
#include "test/fuzz/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "providers/tcp/crc32c.h"

#define DEPTH 4
#define SEGMENTS 2
#define STRIDE (sizeof(struct dapl_work) + SEGMENTS * sizeof(struct dapl_segment))
#define REGION_SIZE 4096
#define READS_IN 2

/* Regions are zero-based. */
enum key {
	KEY_OPEN = 1,
	KEY_READ_ONLY,
	KEY_WINDOW,
	KEY_END
};

static struct tcp tcp;
static struct dapl_ia ia = { .provider = &tcp, .name = "fuzz" };
static struct dapl_lane lane = { .ia = &ia };
static struct dapl_ep ep;
static uint8_t *regions[KEY_END];
static bool receives_posted, window_bound;
static uint32_t digest;

static void note(uint64_t value)
{
	digest = crc32c(digest, &value, sizeof(value));
}

static void *zeroed(size_t size)
{
	void *bytes = calloc(1, size);

	REQUIRE(bytes);
	return bytes;
}

static struct dapl_work *post(struct dapl_queue *queue, enum dapl_op op, uint32_t first,
			      uint32_t second)
{
	struct dapl_work *work = dapl_queue_at(queue, queue->tail++);
	const uint32_t lengths[SEGMENTS] = { first, second };

	work->op = (uint8_t)op;
	for (size_t i = 0; i < SEGMENTS && lengths[i]; i++) {
		work->segments[work->segment_count++] =
			(struct dapl_segment){ (uintptr_t)zeroed(lengths[i]), lengths[i], 0 };
		work->length += lengths[i];
	}
	return work;
}

static struct dapl_queue new_queue(void)
{
	return (struct dapl_queue){ .entries = zeroed(DEPTH * STRIDE),
				    .mask = DEPTH - 1,
				    .stride = STRIDE };
}

static void release(void *bytes, size_t size)
{
	digest = crc32c(digest, bytes, size);
	free(bytes);
}

static void release_queue(const struct dapl_queue *queue)
{
	for (uint32_t n = 0; n < queue->tail; n++) {
		const struct dapl_work *work = dapl_queue_at(queue, n);

		for (size_t i = 0; i < work->segment_count; i++)
			release(segment_bytes(&work->segments[i]), work->segments[i].length);
	}
	free(queue->entries);
}

static void post_work(uint8_t choices)
{
	post(&ep.receives, DAPL_OP_RECEIVE, 13, 3);
	post(&ep.receives, DAPL_OP_RECEIVE, 1000, 2000);
	post(&ep.receives, DAPL_OP_RECEIVE, 0, 0);
	/* Its region has been freed. */
	post(&ep.receives, DAPL_OP_RECEIVE, 8, 0)->key_epoch = 1;
	if (!(choices & CHOOSE_REQUESTS))
		return;
	post(&ep.requests, DAPL_OP_READ, 11, 5);
	post(&ep.requests, DAPL_OP_SEND, 4, 0);
	post(&ep.requests, DAPL_OP_FETCH_ADD, 8, 0);
	post(&ep.requests, DAPL_OP_READ, 3000, 0);
}

struct link *world_open(uint8_t choices, int fd)
{
	const unsigned int opening = choices & CHOOSE_OPENING;

	static struct lane own = { .pub = &lane };

	if (!lane.provider)
		lane.wake_fd = epoll_create1(0);
	lane.provider = &own;
	tcp.ia = &ia;
	ep = (struct dapl_ep){
		.ia = &ia, .lane = &lane, .requests = new_queue(), .receives = new_queue()
	};
	for (int key = KEY_OPEN; key < KEY_END; key++)
		regions[key] = zeroed(REGION_SIZE);
	digest = 0;
	window_bound = true;
	receives_posted = !(choices & CHOOSE_LATE_RECEIVES);
	REQUIRE(link_open(&ep) == DAT_SUCCESS);

	struct link *link = ep.provider;
	link->fd = fd;
	link->live = true;
	link->crc = choices & CHOOSE_CRC;
	link->copies = link->crc;
	link->opening = opening <= OPENING_READY_READ ? (enum opening)opening : OPENING_DONE;
	link->cursor.reads = link->opening == OPENING_READY_READ;
	link->reads_in = READS_IN;
	link->reads_out = DEPTH;
	link->response_mask = READS_IN - 1;
	link->responses = zeroed(READS_IN * sizeof(*link->responses));
	post_work(choices);
	link_transmit(link);
	return link;
}

void world_settle(void)
{
	receives_posted = true;
	rdmap_unpark(ep.provider);
	link_transmit(ep.provider);
}

uint32_t world_close(void)
{
	static const uint8_t untouched[REGION_SIZE];

	link_close(&ep);
	REQUIRE(memcmp(regions[KEY_READ_ONLY], untouched, REGION_SIZE) == 0);
	for (int key = KEY_OPEN; key < KEY_END; key++)
		release(regions[key], REGION_SIZE);
	release_queue(&ep.requests);
	release_queue(&ep.receives);
	return digest;
}

enum dapl_refusal dapl_remote_refusal(const struct dapl_ep *from, uint32_t key, uint64_t address,
				      uint64_t length, uint32_t rights)
{
	(void)from;
	if (key < KEY_OPEN || key >= KEY_END || (key == KEY_WINDOW && !window_bound))
		return DAPL_REFUSAL_KEY;
	if (key == KEY_READ_ONLY && rights != DAT_MEM_PRIV_REMOTE_READ_FLAG)
		return DAPL_REFUSAL_RIGHTS;
	return address > REGION_SIZE || length > REGION_SIZE - address ? DAPL_REFUSAL_BOUNDS
								       : DAPL_REFUSAL_NONE;
}

void *dapl_remote_access(const struct dapl_ep *from, uint32_t key, uint64_t address,
			 uint64_t length, uint32_t rights)
{
	return dapl_remote_refusal(from, key, address, length, rights) ? NULL
								       : regions[key] + address;
}

bool dapl_window_invalidate(struct dapl_ep *from, uint32_t key)
{
	(void)from;
	if (key != KEY_WINDOW || !window_bound)
		return false;
	window_bound = false;
	return true;
}

bool dapl_work_recheck(const struct dapl_ep *from, struct dapl_work *work)
{
	(void)from, (void)work;
	return false;
}

struct dapl_work *dapl_recv_next(struct dapl_ep *from)
{
	const struct dapl_queue *queue = &from->receives;

	return receives_posted && queue->head != queue->tail ? dapl_queue_at(queue, queue->head)
							     : NULL;
}

void dapl_recv_done(struct dapl_ep *from, struct dapl_work *work,
		    const struct dapl_arrival *arrival)
{
	REQUIRE(work && work == dapl_recv_next(from));
	REQUIRE(arrival->op == DAPL_OP_WRITE_IMMEDIATE || arrival->length <= work->length);
	from->receives.head++;
	note((uint64_t)arrival->length << 32 | arrival->value);
	note((uint64_t)arrival->status << 32 | arrival->op << 1 | arrival->solicited);
}

void dapl_requests_done(struct dapl_ep *from, uint32_t count)
{
	REQUIRE(count <= from->requests.tail - from->requests.head);
	from->requests.head += count;
	note(count);
}

void dapl_request_failed(struct dapl_ep *from, DAT_DTO_COMPLETION_STATUS status)
{
	dapl_requests_done(from, 1);
	note(status);
}

void dapl_connection_report(struct dapl_ep *from, enum dapl_report report,
			    const struct dapl_private_data *data)
{
	(void)from, (void)data;
	note(report);
}

void dapl_connection_cause(struct dapl_ep *from, const char *format, ...)
{
	char cause[256];
	va_list args;

	(void)from;
	va_start(args, format);
	REQUIRE(vsnprintf(cause, sizeof(cause), format, args) > 0);
	va_end(args);
}

/* No time passes here, and the socket is the caller's. */

uint64_t dapl_now(void)
{
	return 0;
}

void dapl_timer_start(struct dapl_ia *owner, struct dapl_timer *timer, uint64_t deadline)
{
	(void)owner, (void)timer, (void)deadline;
}

void dapl_timer_stop(struct dapl_ia *owner, struct dapl_timer *timer)
{
	(void)owner, (void)timer;
}

void dapl_lane_hold(struct dapl_lane *held)
{
	(void)held;
}

void dapl_lane_rearm(struct dapl_lane *held)
{
	(void)held;
}

bool watchdog_add(struct link *link)
{
	return link;
}

void watchdog_remove(struct link *link)
{
	(void)link;
}

void accepts_check(struct tcp *owner)
{
	(void)owner;
}

int dapl_fd_own(int fd)
{
	return fd;
}

void dapl_fd_guard_begin(void)
{
}

void dapl_fd_guard_end(void)
{
}

void dapl_fd_close(int *fd)
{
	*fd = -1;
}

void handshake_end(struct link *link)
{
	REQUIRE(!link->handshake);
}

void orphan_adopt(struct tcp *owner, int fd, struct outlet outlet)
{
	(void)owner, (void)fd;
	free(outlet.spill);
}
