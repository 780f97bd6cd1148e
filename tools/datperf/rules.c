/* Which options go together, and what a test needs of the loops and of the server. */
#include "tools/datperf/handover.h"
#include "tools/datperf/options.h"

static bool has_pattern(const struct options *options)
{
	return options->threads > 1 || options->turns || options->connections > 1 ||
	       options->duplex || options->sliding || options->compute_us || options->self ||
	       options->srq;
}

bool options_need_flows(const struct options *options)
{
	return options->measure != MEASURE_HANDOVER && options->measure != MEASURE_CHURN &&
	       (has_pattern(options) || options->wait == WAIT_DESCRIPTOR);
}

static const char *handover_conflict(const struct options *options)
{
	if (options->operation != OPERATION_SEND && options->operation != OPERATION_READ)
		return "--measure handover takes --operation send or read";
	if (has_pattern(options) || options->verify || options->signal > 1 ||
	    options->window < HANDOVER_SENDS)
		return "--measure handover has a pattern of its own, with a window of at least 4";
	if (options->wait == WAIT_MEMORY && options->operation != OPERATION_READ)
		return "--wait memory is for the handover of a read";
	return NULL;
}

static const char *churn_conflict(const struct options *options)
{
	if (options->operation != OPERATION_SEND)
		return "--measure churn takes --operation send";
	if (has_pattern(options) || options->signal > 1)
		return "--measure churn makes one connection at a time: it takes no --threads, "
		       "--turns, --connections, --srq, --duplex, --sliding, --compute, --self or "
		       "--signal";
	return NULL;
}

static const char *flow_conflict(const struct options *options)
{
	const bool streams = options->measure == MEASURE_BANDWIDTH;

	if (options->srq && !takes_receive(options->operation))
		return "--srq takes --operation send or write-imm: the others use no receive";
	if (options->operation == OPERATION_REGISTER ||
	    (!takes_receive(options->operation) && (!streams || options->verify)))
		return "in this shape only send and write-imm have a latency test and --verify, "
		       "and nothing registers";
	if (options->self && options->wait != WAIT_POLL)
		return "--self polls, since each thread has two ends to look after";
	if (!streams && (options->duplex || options->sliding))
		return "--duplex and --sliding need --measure bandwidth";
	return options->signal > 1 ? "in this shape every request is signalled" : NULL;
}

const char *options_conflict(const struct options *options)
{
	if (is_atomic(options->operation) && (options->size != ATOMIC_BYTES || options->all_sizes))
		return "an atomic has 8 bytes: it takes no other --size, and no --all";
	if (options->measure == MEASURE_HANDOVER)
		return handover_conflict(options);
	if (options->wait == WAIT_MEMORY)
		return "--wait memory is for the handover of a read";
	if (options->measure == MEASURE_CHURN)
		return churn_conflict(options);
	if (options_need_flows(options))
		return flow_conflict(options);
	if (options->signal > options->window)
		return "--signal is larger than the window, so no completion would come";
	if (options->wait == WAIT_BLOCK && options->operation == OPERATION_WRITE &&
	    options->measure == MEASURE_LATENCY)
		return "write latency cannot use --wait block: a write gives its target no event";
	if (options->operation == OPERATION_REGISTER &&
	    (options->host || options->measure != MEASURE_LATENCY || options->verify ||
	     options->idle || options->beside || options->others))
		return "--operation register has no peer: it takes no host, --measure bandwidth, "
		       "--verify, --idle, --others or --beside";
	return NULL;
}

const char *options_novelty(const struct options *options)
{
	if (is_atomic(options->operation))
		return "atomics";
	if (options->operation == OPERATION_WRITE_IMM)
		return "--operation write-imm";
	if (options->measure == MEASURE_CHURN)
		return "--measure churn";
	return options->srq ? "--srq" : NULL;
}
