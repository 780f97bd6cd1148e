/* A connection at rest gives its pages back. */
#define GROUP "rest"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/datcheck/fixture.h"

#define PIECE 4096
#define PIECES 30
/* What a link keeps, as each of its two ends sees it. */
#define KEPT ((size_t)2 * 20 * 1024)

static size_t resident_in_links(void)
{
	FILE *file = fopen("/proc/self/smaps", "re");
	bool in_link = false;
	char line[512];
	size_t sum = 0;

	CHECK(file);
	while (fgets(line, sizeof(line), file)) {
		in_link |= strstr(line, "nudapl-link") != NULL;
		if (in_link && strncmp(line, "Rss:", strlen("Rss:")) == 0) {
			sum += strtoul(line + strlen("Rss:"), NULL, 10) * 1024;
			in_link = false;
		}
	}
	fclose(file);
	return sum;
}

static void send_pieces(const struct side *from, size_t count)
{
	const struct region source = new_region(from, count * PIECE, DAT_MEM_PRIV_ALL_FLAG);

	fill(source.bytes, source.size, 0);
	for (size_t n = 0; n < count; n++) {
		DAT_LMR_TRIPLET piece = local_part(&source, n * PIECE, PIECE);

		OK(dat_ep_post_send(from->ep, 1, &piece, cookie(n), DAT_COMPLETION_SUPPRESS_FLAG));
	}
}

static void receive_pieces(const struct side *to, size_t count)
{
	const struct region sink = new_region(to, PIECE, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET piece = local_part(&sink, 0, PIECE);

	for (size_t n = 0; n < count; n++) {
		OK(dat_ep_post_recv(to->ep, 1, &piece, cookie(n), 0));
		expect_completion(to->recv_evd, n, DAT_DTO_SUCCESS);
		CHECK(holds(sink.bytes, PIECE, n * PIECE));
	}
}

CASE(pages_go_back_after_a_stall)
{
	connect_pair();
	send_pieces(client, PIECES);
	nap(2 * SECOND + 10 * MOMENT);
	CHECK(resident_in_links() >= (size_t)PIECES * PIECE);
	receive_pieces(server, PIECES);
	for (const uint64_t since = now(); resident_in_links() > KEPT; nap(MOMENT)) {
		expect_empty(client->request_evd);
		keep_waiting(SITE("the pages"), since);
	}
}

CASE(pages_go_back_apart_from_those_of_a_send_that_waits)
{
	connect_pair();

	const struct side sender = sibling(client), taker = sibling(server);
	join(&sender, &taker);
	send_pieces(&sender, 1);
	send_pieces(client, PIECES);
	send_pieces(server, PIECES);
	receive_pieces(server, PIECES);
	receive_pieces(client, PIECES);
	CHECK(resident_in_links() >= (size_t)2 * PIECES * PIECE);
	for (const uint64_t since = now(); resident_in_links() > 2 * KEPT + PIECE; nap(MOMENT))
		keep_waiting(SITE("the pages"), since);
	receive_pieces(&taker, 1);
	send_pieces(client, PIECES);
	receive_pieces(server, PIECES);
}
