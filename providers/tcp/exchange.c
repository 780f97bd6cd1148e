#include "providers/tcp/exchange.h"

#include <sys/socket.h>

/* So that callers cannot starve our own connects. A handshake has about three answers. */
#define TURNS_PER_BEGINNING 4

static void run(struct dapl_errand *errand)
{
	struct exchanges *all = container_of(errand, struct exchanges, errand);

	/* A peer that has left meanwhile is not worth the work, unless it has said why. */
	all->status = recv(all->stream.fd, &(char){ 0 }, 1, MSG_PEEK) == 0
			      ? TLS_HUNG_UP
			      : stream_shake(all->stream);
}

static void run_next(struct exchanges *all)
{
	if (all->is_busy || (list_empty(&all->answers) && list_empty(&all->beginnings)))
		return;

	const bool begins = list_empty(&all->answers) || (++all->turns % TURNS_PER_BEGINNING == 0 &&
							  !list_empty(&all->beginnings));
	all->is_busy = true;
	all->running = container_of(list_pop(begins ? &all->beginnings : &all->answers),
				    struct exchange, node);
	all->stream = all->running->stream;
	dapl_errand_start(all->ia, &all->errand);
}

static void has_run(struct dapl_errand *errand)
{
	struct exchanges *all = container_of(errand, struct exchanges, errand);
	struct exchange *exchange = all->running;

	all->running = NULL;
	if (exchange) {
		exchange->all = NULL;
		exchange->done(exchange, all->status);
	} else {
		dapl_fd_close(&all->stream.fd);
		tls_drop(&all->stream.tls);
	}
	all->is_busy = false;
	run_next(all);
}

void exchanges_init(struct exchanges *all, struct dapl_ia *ia)
{
	*all = (struct exchanges){ .ia = ia, .errand = { .run = run, .done = has_run } };
	list_init(&all->answers);
	list_init(&all->beginnings);
}

void exchange_start(struct exchanges *all, struct exchange *exchange, bool is_answer)
{
	exchange->all = all;
	list_append(is_answer ? &all->answers : &all->beginnings, &exchange->node);
	run_next(all);
}

bool exchange_stop(struct exchange *exchange)
{
	struct exchanges *all = exchange->all;

	exchange->all = NULL;
	if (!all)
		return false;
	if (all->running != exchange) {
		list_remove(&exchange->node);
		return false;
	}
	all->running = NULL;
	return true;
}
