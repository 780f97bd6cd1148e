/* Every post completes once and in order, and every byte is right. */
#include <stdlib.h>

#include "test/stress/stress.h"

/* Every transfer begins at the start of a cell, so a stray one shows here. */
#define CELL_START 64

uint32_t draw(unsigned short *seed, uint32_t below)
{
	return (uint32_t)nrand48(seed) % below;
}

static size_t pattern_of(const struct line *line, bool from_active, uint32_t number)
{
	return (size_t)((line->peer.id * 2 + from_active) * 1000003 + number * 7919);
}

/* Every other connection carries only a few words at a time, which has a path of its own. */
static uint32_t length_of(const struct line *line, size_t pattern)
{
	static const uint32_t limits[] = { 33, 33, 33, 33, 200, 200, 9000, CELL + 1 };
	const uint32_t mixed = (uint32_t)(pattern * UINT64_C(0x9e3779b97f4a7c15) >> 32);

	return line->peer.id % 2 ? 8 + mixed % 25 : mixed / 8 % limits[mixed % 8];
}

static size_t request_cell(uint32_t number)
{
	return number % DEPTH * CELL;
}

static size_t receive_cell(uint32_t number)
{
	return (DEPTH + number % DEPTH) * CELL;
}

static void each_cell(const struct region *region, bool checking)
{
	for (size_t at = 0; at < region->size; at += CELL) {
		if (checking)
			CHECK(is_blank(region->bytes + at, CELL_START));
		else
			blank(region->bytes + at, CELL_START);
	}
}

void line_prepare(struct actor *actor, struct line *line)
{
	if (!line->buffers.bytes) {
		line->buffers = new_region(&actor->side, CELL * 2 * DEPTH, DAT_MEM_PRIV_ALL_FLAG);
		line->target.bytes = allocate(TARGET_CELLS * CELL);
	}
	each_cell(&line->buffers, true);
	each_cell(&line->target, true);
	*line = (struct line){
		.ep = line->ep ? line->ep : sibling(&actor->side).ep,
		.buffers = line->buffers,
		.target = register_bytes(&actor->side, line->target.bytes, TARGET_CELLS * CELL,
					 DAT_MEM_PRIV_ALL_FLAG),
		.waiting_since = now(),
	};
	post_receives(actor, line);
}

void line_retire(struct line *line)
{
	each_cell(&line->buffers, false);
	each_cell(&line->target, false);
	OK(dat_lmr_free(line->target.lmr));
	line->state = LINE_IDLE;
}

/* Mostly one segment. */
static DAT_COUNT scatter(struct actor *actor, const struct line *line, size_t cell, uint32_t length,
			 DAT_COUNT limit, DAT_LMR_TRIPLET *segments)
{
	const bool whole = limit < 2 || length < 2 || draw(actor->seed, 8);
	const uint32_t first = whole ? length : 1 + draw(actor->seed, length - 1);

	segments[0] = local_part(&line->buffers, cell, first);
	segments[1] = local_part(&line->buffers, cell + first, length - first);
	return whole ? 1 : 2;
}

void post_receives(struct actor *actor, struct line *line)
{
	DAT_LMR_TRIPLET segments[2];

	for (; line->receives_posted - line->receives_completed < DEPTH; line->receives_posted++) {
		const DAT_COUNT count = scatter(actor, line, receive_cell(line->receives_posted),
						CELL, adapter->segments, segments);

		OK(dat_ep_post_recv(line->ep, count, segments,
				    cookie(2 * line->receives_posted + 1),
				    DAT_COMPLETION_DEFAULT_FLAG));
	}
}

bool owes_completion(const struct line *line)
{
	for (uint32_t number = line->completed; number != line->posted; number++) {
		if (!line->requests[number % DEPTH].suppressed)
			return true;
	}
	return false;
}

static void post(struct actor *actor, struct line *line, DAT_DTOS operation, size_t pattern)
{
	const uint32_t length = length_of(line, pattern);
	const size_t cell = request_cell(line->posted);
	const DAT_RMR_TRIPLET target = { line->peer.address + line->probes % TARGET_CELLS * CELL,
					 length, line->peer.key };
	const bool reading = operation == DAT_DTO_RDMA_READ;
	const bool suppressed =
		!reading && line->posted - line->completed < DEPTH / 2 && !draw(actor->seed, 4);
	const DAT_COMPLETION_FLAGS flags = suppressed ? DAT_COMPLETION_SUPPRESS_FLAG : 0;
	const DAT_DTO_COOKIE number = cookie(2 * line->posted);
	DAT_LMR_TRIPLET segments[2];
	const DAT_COUNT count =
		scatter(actor, line, cell, length,
			reading ? adapter->read_segments : adapter->segments, segments);

	if (!owes_completion(line))
		line->waiting_since = now();
	line->requests[line->posted++ % DEPTH] =
		(struct request){ operation, length, pattern, suppressed };
	if (reading) {
		blank(line->buffers.bytes + cell, length);
		OK(dat_ep_post_rdma_read(line->ep, count, segments, number, &target, flags));
		return;
	}
	fill(line->buffers.bytes + cell, length, pattern);
	if (operation == DAT_DTO_SEND)
		OK(dat_ep_post_send(line->ep, count, segments, number, flags));
	else
		OK(dat_ep_post_rdma_write(line->ep, count, segments, number, &target, flags));
}

/* A probe is a write that is read back. */
void post_at_random(struct actor *actor, struct line *line)
{
	for (uint32_t burst = draw(actor->seed, 2) ? 1 : DEPTH;
	     burst && line->posted - line->completed < DEPTH - 1; burst--) {
		const size_t pattern = ~pattern_of(line, line->active, line->probes);
		/* Soft-RoCE refuses to repeat a read once an empty write has followed it. */
		const uint32_t cells = length_of(line, pattern) ? TARGET_CELLS : 1;

		if (draw(actor->seed, 8) || line->probes - line->probes_done >= cells) {
			post(actor, line, DAT_DTO_SEND,
			     pattern_of(line, line->active, line->sends++));
			continue;
		}
		post(actor, line, DAT_DTO_RDMA_WRITE, pattern);
		post(actor, line, DAT_DTO_RDMA_READ, pattern);
		line->probes++;
	}
}

static void receive_completed(struct line *line, uint32_t number,
			      const DAT_DTO_COMPLETION_EVENT_DATA *done)
{
	const size_t pattern = pattern_of(line, !line->active, number);

	CHECK(line->receives_completed != line->receives_posted);
	EQUAL(number, line->receives_completed++);
	if (done->status)
		return;
	EQUAL(done->transfered_length, length_of(line, pattern));
	CHECK(holds(line->buffers.bytes + receive_cell(number), done->transfered_length, pattern));
	board->tallies[TALLY_RECEIVED]++;
}

static void request_completed(struct line *line, uint32_t number,
			      const DAT_DTO_COMPLETION_EVENT_DATA *done)
{
	const struct request *request = &line->requests[number % DEPTH];

	CHECK(number - line->completed < line->posted - line->completed);
	for (; line->completed != number; line->completed++)
		CHECK(line->requests[line->completed % DEPTH].suppressed && !line->failed);
	line->completed++;
	line->waiting_since = now();
	line->failed |= done->status != DAT_DTO_SUCCESS;
	if (done->status)
		return;
	CHECK(!request->suppressed && !line->failed);
	EQUAL(done->operation, request->operation);
	EQUAL(done->transfered_length, request->length);
	if (request->operation != DAT_DTO_RDMA_READ)
		return;
	CHECK(holds(line->buffers.bytes + request_cell(number), request->length, request->pattern));
	line->probes_done++;
	board->tallies[TALLY_READ_BACK]++;
}

static void completed(struct actor *actor, const DAT_EVENT *event, DAT_EP_HANDLE freed)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event->event_data.dto_completion_event_data;
	const uint32_t tag = (uint32_t)(done->user_cookie.as_64 - cookie(0).as_64);
	struct line *line = actor->lines;

	EQUAL(event->event_number, DAT_DTO_COMPLETION_EVENT);
	if (done->ep_handle == freed)
		return;
	while (line->ep != done->ep_handle)
		CHECK(++line < actor->lines + LINES);
	CHECK(line->state != LINE_IDLE);
	board->tallies[TALLY_FLUSHED] += done->status == DAT_DTO_ERR_FLUSHED;
	(tag % 2 ? receive_completed : request_completed)(line, tag / 2, done);
}

bool take_completions(struct actor *actor, DAT_EP_HANDLE freed)
{
	const DAT_EVD_HANDLE evds[] = { actor->side.recv_evd, actor->side.request_evd };
	DAT_EVENT event;
	DAT_COUNT more;
	bool any = false;

	for (size_t i = 0; i < COUNT(evds); i++) {
		for (; dat_evd_dequeue(evds[i], &event) == DAT_SUCCESS; any = true)
			completed(actor, &event, freed);
	}
	if (any || freed || !actor->blocks || draw(actor->seed, 4) ||
	    dat_evd_wait(evds[draw(actor->seed, 2)], 300, 1, &event, &more) != DAT_SUCCESS)
		return any;
	completed(actor, &event, NULL);
	return true;
}
