/* fan.c on libfabric's provider NAME at 127.0.0.1: connected endpoints, with one CQ for all. */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <string.h>

#include "bench/host/fan.h"
#include "bench/host/host.h"

#define DEPTH 4

static struct fid_domain *domain;
static struct fid_eq *eq;
static struct fid_cq *cq;
static struct fid_ep *eps[FAN_MAX];
static uint64_t in[FAN_MAX], out;
static uint64_t *to_post; /* a receive, once its message has been answered */

static void post_receive(uint64_t *word)
{
	MUST(!fi_recv(eps[word - in], word, sizeof(*word), NULL, 0, word));
}

static struct fi_info *await(uint32_t wanted)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;

	MUST(fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0) > 0 && event == wanted);
	return entry.info;
}

static void open_ep(size_t i, struct fi_info *info)
{
	MUST(!fi_endpoint(domain, info, &eps[i], NULL) && !fi_ep_bind(eps[i], &eq->fid, 0) &&
	     !fi_ep_bind(eps[i], &cq->fid, FI_TRANSMIT | FI_RECV) && !fi_enable(eps[i]));
	for (int n = 0; n < DEPTH; n++)
		post_receive(&in[i]);
}

bool fan_open(const char *name, size_t connections)
{
	struct {
		pthread_barrier_t barrier;
		struct sockaddr_in address;
	} *board = shared_memory(sizeof(*board));
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_pep *listener;

	shared_barrier_init(&board->barrier, 2);

	const bool is_child = !fork_follower();
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_MSG;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->fabric_attr->prov_name = strdup(name);
	MUST(!fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", "0", FI_SOURCE, hints, &info));
	MUST(!fi_fabric(info->fabric_attr, &fabric, NULL) &&
	     !fi_domain(fabric, info, &domain, NULL));
	MUST(!fi_eq_open(fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_UNSPEC }, &eq, NULL));
	MUST(!fi_cq_open(domain,
			 &(struct fi_cq_attr){ .size = connections * 2 * DEPTH,
					       .format = FI_CQ_FORMAT_CONTEXT },
			 &cq, NULL));
	if (is_child)
		MUST(!fi_passive_ep(fabric, info, &listener, NULL) &&
		     !fi_pep_bind(listener, &eq->fid, 0) && !fi_listen(listener) &&
		     !fi_getname(&listener->fid, &board->address,
				 &(size_t){ sizeof(board->address) }));
	pthread_barrier_wait(&board->barrier);
	for (size_t i = 0; i < connections; i++) {
		open_ep(i, is_child ? await(FI_CONNREQ) : info);
		MUST(!(is_child ? fi_accept(eps[i], NULL, 0)
				: fi_connect(eps[i], &board->address, NULL, 0)));
		await(FI_CONNECTED);
		pthread_barrier_wait(&board->barrier);
	}
	return is_child;
}

void fan_send(size_t connection)
{
	MUST(!fi_send(eps[connection], &out, sizeof(out), NULL, 0, NULL));
}

size_t fan_receive(void)
{
	struct fi_cq_entry entry = { 0 };

	if (to_post)
		post_receive(to_post);
	while (!entry.op_context) {
		const ssize_t count = fi_cq_read(cq, &entry, 1);

		MUST(count == 1 || count == -FI_EAGAIN);
	}
	to_post = entry.op_context;
	return (size_t)(to_post - in);
}
