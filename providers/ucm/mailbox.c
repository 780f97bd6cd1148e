/* The CM QP. What cannot be sent is dropped, as the network might have: the protocol repeats it. */
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "providers/ucm/ucm.h"

#define GRH_SIZE 40
#define BATCH 32

#define LINGER_TIME DAPL_MILLISECONDS(400)
#define LINGER_REPEAT DAPL_MILLISECONDS(50)

struct letter {
	struct route *route; /* while it is being sent */
	uint8_t grh[GRH_SIZE];
	uint8_t bytes[CM_MESSAGE_MAX];
};

static int post_receive(const struct mailbox *mailbox, uint64_t index)
{
	struct ibv_sge segment = { (uintptr_t)mailbox->letters[index].grh,
				   GRH_SIZE + CM_MESSAGE_MAX, mailbox->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = index, .sg_list = &segment, .num_sge = 1 };
	struct ibv_recv_wr *refused;

	return ibv_post_recv(mailbox->qp, &wr, &refused);
}

static struct letter *outgoing(const struct mailbox *mailbox, uint32_t number)
{
	return &mailbox->letters[mailbox->depth + number % mailbox->depth];
}

/* A poll that fails may have lost entries, and their buffers with them. */
static int poll_queue(struct ucm *ucm, struct ibv_cq *cq, struct ibv_wc entries[BATCH])
{
	const int count = ibv_poll_cq(cq, BATCH, entries);

	if (count < 0)
		device_lost(&ucm->port.device,
			    "the connection manager's completion queue has failed");
	return count;
}

static void reap_sends(struct ucm *ucm)
{
	struct mailbox *mailbox = &ucm->mailbox;
	struct ibv_wc entries[BATCH];

	for (int count; (count = poll_queue(ucm, mailbox->send_cq, entries)) > 0;) {
		while (count--)
			outgoing(mailbox, mailbox->reaped++)->route->sends--;
	}
}

bool mailbox_has_room(struct ucm *ucm)
{
	if (ucm->port.device.dead)
		return false;
	reap_sends(ucm);
	return ucm->mailbox.sent - ucm->mailbox.reaped < ucm->mailbox.depth;
}

void mailbox_post(struct ucm *ucm, struct route *route, uint32_t qpn,
		  const struct cm_message *message)
{
	struct mailbox *mailbox = &ucm->mailbox;
	struct letter *letter = outgoing(mailbox, mailbox->sent);
	struct ibv_sge segment = { (uintptr_t)letter->bytes,
				   (uint32_t)cm_encode(message, letter->bytes), mailbox->mr->lkey };
	struct ibv_send_wr *refused;
	struct ibv_send_wr wr = {
		.sg_list = &segment,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { route->verbs, qpn, DATAGRAM_QKEY },
	};

	if (ibv_post_send(mailbox->qp, &wr, &refused) != 0)
		return;
	letter->route = route;
	route->sends++;
	mailbox->sent++;
}

/* A request that is repeated may have gone by a way that its peer's port does not take. */
void mailbox_send(struct protocol *protocol, const struct cm_side *to,
		  const struct cm_message *message)
{
	struct ucm *ucm = container_of(protocol, struct ucm, protocol);
	const bool repeated = message->op == CM_REQUEST && message->retries;
	struct ibv_ah_attr path;

	path_to(&ucm->port, to, &path);
	route_send(ucm, &path, to->cm_qpn, message);
	if (repeated && path_alternative(&ucm->port, to, &path))
		route_send(ucm, &path, to->cm_qpn, message);
	if (message->op == CM_WAIT)
		dapl_count(ucm->port.device.ia, DCNT_IA_CM_MRA_TX);
	else if (repeated)
		dapl_count(ucm->port.device.ia, DCNT_IA_CM_ERR_REQ_RETRY);
}

static void deliver(struct ucm *ucm, const struct ibv_wc *wc)
{
	struct mailbox *mailbox = &ucm->mailbox;
	struct dapl_ia *ia = ucm->port.device.ia;
	struct cm_message message;

	if (wc->status != IBV_WC_SUCCESS) {
		device_lost(&ucm->port.device, "the connection manager's queue pair has failed");
		return;
	}

	const enum cm_decoding decoding =
		cm_decode_datagram(mailbox->letters[wc->wr_id].bytes,
				   MAX(wc->byte_len, GRH_SIZE) - GRH_SIZE, &message);
	post_receive(mailbox, wc->wr_id);
	if (decoding == CM_DECODED && message.from.cm_qpn == wc->src_qp) {
		protocol_receive(&ucm->protocol, &message);
		return;
	}
	dapl_count(ia, DCNT_IA_CM_ERR_UNEXPECTED);
	if (decoding == CM_OTHER_VERSION)
		log_warn(
			"%s: ignoring a peer with an unsupported version of the connection message",
			ia->name);
}

static int receive_batch(struct ucm *ucm)
{
	struct ibv_wc entries[BATCH];
	const int count = poll_queue(ucm, ucm->mailbox.recv_cq, entries);

	for (int i = 0; i < count; i++)
		deliver(ucm, &entries[i]);
	return count;
}

/* The event is left unread while there may be more, so that the thread comes back at once. */
static void mailbox_ready(struct dapl_watch *watch, uint32_t events)
{
	struct ucm *ucm = container_of(watch, struct ucm, mailbox.watch);
	struct ibv_cq *cq;
	void *context;

	(void)events;
	if (receive_batch(ucm) > 0)
		return;
	if (ibv_get_cq_event(ucm->mailbox.channel, &cq, &context) == 0) {
		ibv_ack_cq_events(cq, 1);
		ibv_req_notify_cq(cq, 0);
		/* What comes from here on has an event of its own. */
		for (uint32_t left = ucm->mailbox.depth / BATCH + 1; left && receive_batch(ucm) > 0;
		     left--)
			continue;
	} else if (errno != EAGAIN) {
		dapl_watch_stop(ucm->port.device.ia, watch);
		device_lost(&ucm->port.device, "the connection manager's events cannot be read");
	}
}

void mailbox_linger(struct ucm *ucm)
{
	struct mailbox *mailbox = &ucm->mailbox;
	const uint64_t start = dapl_now();
	uint64_t repeated = start;

	for (uint64_t now = start; now - start < LINGER_TIME && !ucm->port.device.dead;
	     now = dapl_now()) {
		reap_sends(ucm);
		if (receive_batch(ucm) > 0)
			continue;
		if (mailbox->reaped == mailbox->sent && !ucm->protocol.disconnecting_count)
			return;
		if (now - repeated > LINGER_REPEAT) {
			protocol_hurry(&ucm->protocol);
			repeated = now;
		}
		poll(NULL, 0, 1);
	}
}

static bool create_queues(const struct device *device, struct mailbox *mailbox)
{
	const int depth = (int)mailbox->depth;

	mailbox->channel = ibv_create_comp_channel(device->context);
	if (!mailbox->channel || !descriptor_adopt(mailbox->channel->fd))
		return false;
	mailbox->send_cq = ibv_create_cq(device->context, depth, NULL, NULL, 0);
	if (mailbox->send_cq)
		mailbox->recv_cq = ibv_create_cq(device->context, depth, NULL, mailbox->channel,
						 completion_vector(device));
	if (!mailbox->recv_cq)
		return false;

	struct ibv_qp_init_attr attr = {
		.send_cq = mailbox->send_cq,
		.recv_cq = mailbox->recv_cq,
		.cap = { .max_send_wr = mailbox->depth,
			 .max_recv_wr = mailbox->depth,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_UD,
	};
	mailbox->qp = ibv_create_qp(mailbox->pd, &attr);
	return mailbox->qp;
}

DAT_RETURN mailbox_open(struct ucm *ucm)
{
	struct mailbox *mailbox = &ucm->mailbox;
	const struct device *device = &ucm->port.device;
	const int64_t wanted = setting_number(SETTING_UCM_QP_SIZE);

	list_init(&mailbox->surveys);
	/* A power of two, so that the numbers of sends can wrap. */
	for (mailbox->depth = 1;
	     mailbox->depth < wanted && 2 * (int64_t)mailbox->depth <= device->attr.max_qp_wr;)
		mailbox->depth *= 2;
	mailbox->letters = calloc(2 * (size_t)mailbox->depth, sizeof(struct letter));
	if (mailbox->letters)
		mailbox->pd = ibv_alloc_pd(device->context);
	if (mailbox->pd)
		mailbox->mr = ibv_reg_mr(mailbox->pd, mailbox->letters,
					 2 * sizeof(struct letter) * mailbox->depth,
					 IBV_ACCESS_LOCAL_WRITE);
	if (!mailbox->mr || !create_queues(device, mailbox))
		return device_error(device, "create the connection manager's queues");

	ucm->port.self.cm_qpn = mailbox->qp->qp_num;

	int error = datagram_qp_start(device, mailbox->qp);
	for (uint32_t i = 0; i < mailbox->depth && !error; i++)
		error = post_receive(mailbox, i);
	errno = error ? error : ibv_req_notify_cq(mailbox->recv_cq, 0);
	if (errno)
		return device_error(device, "start the connection manager's queue pair");
	mailbox->watch = (struct dapl_watch){ .ready = mailbox_ready, .fd = mailbox->channel->fd };
	return dapl_watch_start(device->ia, &mailbox->watch, EPOLLIN);
}

void mailbox_close(struct ucm *ucm)
{
	struct mailbox *mailbox = &ucm->mailbox;

	dapl_watch_stop(ucm->port.device.ia, &mailbox->watch);
	if (mailbox->qp)
		ibv_destroy_qp(mailbox->qp);
	for (size_t i = 0; i < ROUTES; i++) {
		if (mailbox->routes[i].verbs)
			ibv_destroy_ah(mailbox->routes[i].verbs);
	}
	if (mailbox->recv_cq)
		ibv_destroy_cq(mailbox->recv_cq);
	if (mailbox->send_cq)
		ibv_destroy_cq(mailbox->send_cq);
	if (mailbox->channel) {
		dapl_fd_disown(mailbox->channel->fd);
		ibv_destroy_comp_channel(mailbox->channel);
	}
	if (mailbox->mr)
		ibv_dereg_mr(mailbox->mr);
	if (mailbox->pd)
		ibv_dealloc_pd(mailbox->pd);
	free(mailbox->letters);
}
