/*
 * Setting up a link: REQUEST, then ACCEPT and READY, or REJECT. The two sides meet on an abstract
 * Unix socket named after the qualifier, and hanging up at any point ends the attempt.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "providers/shm/message.h"
#include "providers/shm/shm.h"
#include "providers/socket_common/address.h"
#include "providers/socket_common/listener.h"
#include "providers/soft_common/soft.h"

struct handshake {
	struct link *link;
	struct dapl_watch watch;
	struct dapl_timer retry;
	struct list accept_node;
	bool joined; /* the socket is connected */
	DAT_CONN_QUAL qual;
	uint64_t give_up; /* on a missing listener */
	pid_t pid;
	int segment_fd;
	struct shm_message message; /* to send */
};

struct request {
	struct caller caller;
	struct peer *peer;
	struct shm_segment *segment;
	struct shm_message message;
};

static const struct dapl_private_data no_data;

static socklen_t socket_name(DAT_CONN_QUAL qual, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };

	const int length = snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
				    "nudapl/shm/%" PRIu64, qual);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static bool same_user(const struct dapl_ia *ia, int socket, pid_t *pid)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
		return false;
	*pid = peer.pid;
	if (peer.uid != geteuid())
		log_warn("%s: refusing a connection with process %d of another user (uid %u)",
			 ia->name, (int)peer.pid, (unsigned int)peer.uid);
	return peer.uid == geteuid();
}

static void say(int socket, enum shm_message_type type, struct dapl_private_data data)
{
	const struct shm_message message = message_make(type, data);

	message_send(socket, &message, NULL);
}

void handshake_end(struct link *link)
{
	struct handshake *handshake = link->handshake;

	if (!handshake)
		return;
	list_remove(&handshake->accept_node);
	dapl_timer_stop(link->ep->ia, &handshake->retry);
	dapl_watch_stop(link->ep->ia, &handshake->watch);
	dapl_fd_close(&handshake->watch.fd);
	dapl_fd_close(&handshake->segment_fd);
	free(handshake);
	link->handshake = NULL;
}

static void conclude(struct link *link, enum dapl_report report,
		     const struct dapl_private_data *data)
{
	handshake_end(link);
	if (report == DAPL_ESTABLISHED)
		link_establish(link, data);
	else
		dapl_connection_report(link->ep, report, data);
}

static enum dapl_report accepted(struct handshake *handshake, struct envelope *envelope)
{
	struct link *link = handshake->link;
	struct peer *peer = peer_get(link->shm, envelope->fds, handshake->pid);

	if (!peer) {
		log_error("%s: cannot share memory with the listener: %m", link->ep->ia->name);
		return DAPL_FAILED;
	}
	link_meet(link, peer, &envelope->message);
	say(handshake->watch.fd, SHM_READY, no_data);
	return DAPL_ESTABLISHED;
}

static enum dapl_report judge_answer(struct handshake *handshake, struct envelope *envelope)
{
	const uint16_t type = envelope->message.type;

	if (handshake->message.type == SHM_ACCEPT)
		return type == SHM_READY ? DAPL_ESTABLISHED : DAPL_FAILED;
	if (type == SHM_ACCEPT)
		return accepted(handshake, envelope);
	return type == SHM_REJECT ? DAPL_REJECTED : DAPL_REFUSED;
}

static void answer_ready(struct dapl_watch *watch, uint32_t events)
{
	struct handshake *handshake = container_of(watch, struct handshake, watch);
	struct link *link = handshake->link;
	struct envelope envelope;
	const enum receipt receipt = message_receive(link->ep->ia->name, watch->fd, &envelope);
	const struct dapl_private_data data = { envelope.message.data, envelope.message.size };

	(void)events;
	if (receipt == RECEIPT_MESSAGE)
		conclude(link, judge_answer(handshake, &envelope), &data);
	else if (receipt != RECEIPT_NOTHING_YET)
		conclude(link, DAPL_REFUSED, NULL);
	envelope_close(&envelope);
}

static void try_later(struct handshake *handshake)
{
	dapl_timer_start(handshake->link->ep->ia, &handshake->retry, dapl_now() + LISTENER_RETRY);
}

static void send_opening(struct handshake *handshake)
{
	struct link *link = handshake->link;
	int fds[SHM_FD_COUNT];

	memcpy(fds, link->shm->fds, sizeof(link->shm->fds));
	fds[SHM_FD_LINK] = handshake->segment_fd;
	if (message_send(handshake->watch.fd, &handshake->message, fds)) {
		dapl_fd_close(&handshake->segment_fd);
		if (dapl_watch_start(link->ep->ia, &handshake->watch, EPOLLIN))
			conclude(link, DAPL_FAILED, NULL);
	} else if (errno == ETOOMANYREFS) {
		/* A storm of connects reaches the kernel's limit on descriptors in flight. */
		try_later(handshake);
	} else {
		conclude(link, DAPL_REFUSED, NULL);
	}
}

static void call_listener(struct handshake *handshake)
{
	struct link *link = handshake->link;
	struct sockaddr_un name;
	const socklen_t size = socket_name(handshake->qual, &name);

	if (connect(handshake->watch.fd, (const struct sockaddr *)&name, size) == 0)
		handshake->joined = same_user(link->ep->ia, handshake->watch.fd, &handshake->pid);
	else if (errno == EAGAIN || (errno == ECONNREFUSED && dapl_now() < handshake->give_up)) {
		try_later(handshake);
		return;
	}
	if (handshake->joined)
		send_opening(handshake);
	else
		conclude(link, DAPL_REFUSED, NULL);
}

static void retry_due(struct dapl_timer *timer)
{
	struct handshake *handshake = container_of(timer, struct handshake, retry);

	if (handshake->joined)
		send_opening(handshake);
	else
		call_listener(handshake);
}

static struct handshake *handshake_begin(struct link *link, enum shm_message_type type,
					 struct dapl_private_data data)
{
	struct handshake *handshake = malloc(sizeof(*handshake));

	if (!handshake)
		return NULL;
	*handshake = (struct handshake){
		.link = link,
		.watch = { .ready = answer_ready, .fd = -1 },
		.retry.expired = retry_due,
		.segment_fd = -1,
		.message = message_make(type, data),
	};
	list_init(&handshake->accept_node);
	handshake->message.link_id = link->id;
	handshake->message.zone = link->ep->pz->id;
	link->handshake = handshake;
	return handshake;
}

DAT_RETURN shm_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data)
{
	struct link *link = ep->provider;
	struct shm_segment *segment = NULL;

	if (host_is_other(&ep->ia->address, to) || !host_has_address(to)) {
		log_error(
			"%s: cannot connect: the address is another host's or network namespace's, "
			"and this adapter reaches only its own",
			ep->ia->name);
		dapl_connection_report(ep, DAPL_UNREACHABLE, NULL);
		return DAT_SUCCESS;
	}

	struct handshake *handshake = handshake_begin(link, SHM_REQUEST, data);
	if (!handshake)
		return DAPL_NO_MEMORY;
	handshake->qual = qual;
	handshake->give_up = dapl_now() + LISTENER_GRACE;
	handshake->watch.fd =
		dapl_fd_own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	if (handshake->watch.fd >= 0)
		handshake->segment_fd = memory_create("nudapl-link", sizeof(*segment));
	if (handshake->segment_fd >= 0)
		segment = memory_map(handshake->segment_fd, sizeof(*segment));
	if (!segment) {
		log_error("%s: cannot create a connection's socket and shared memory: %m",
			  ep->ia->name);
		handshake_end(link);
		return DAPL_NO_RESOURCE;
	}
	link_use_segment(link, segment, 0);
	call_listener(handshake);
	return DAT_SUCCESS;
}

static void request_free(struct request *request)
{
	if (request->peer)
		peer_put(request->peer);
	if (request->segment)
		munmap(request->segment, sizeof(*request->segment));
	caller_drop(&request->caller);
}

static bool offer(struct request *request, struct envelope *envelope)
{
	struct dapl_ia *ia = request->caller.ia;
	pid_t pid;

	if (envelope->message.type != SHM_REQUEST || !same_user(ia, request->caller.watch.fd, &pid))
		return false;
	request->message = envelope->message;
	request->peer = peer_get(ia->provider, envelope->fds, pid);
	if (request->peer)
		request->segment =
			memory_map(envelope->fds[SHM_FD_LINK], sizeof(*request->segment));
	if (!request->segment) {
		log_error("%s: refusing process %d: cannot share memory with it: %m", ia->name,
			  (int)pid);
		return false;
	}

	const struct dapl_caller caller = {
		.address = ia->address,
		.data = { request->message.data, request->message.size },
	};
	return dapl_request_arrived(caller_done(&request->caller), request, &caller);
}

static void read_request(struct caller *caller)
{
	struct request *request = container_of(caller, struct request, caller);
	struct envelope envelope;
	const enum receipt receipt = message_receive(caller->ia->name, caller->watch.fd, &envelope);

	if (receipt == RECEIPT_OTHER_VERSION)
		say(caller->watch.fd, SHM_MISMATCH, no_data);
	if (receipt != RECEIPT_NOTHING_YET &&
	    (receipt != RECEIPT_MESSAGE || !offer(request, &envelope)))
		request_free(request);
	envelope_close(&envelope);
}

DAT_RETURN shm_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	struct sockaddr_un name;
	const socklen_t size = socket_name(sp->qual, &name);

	return listener_open(ia, sp, SOCK_SEQPACKET, (const struct sockaddr *)&name, size,
			     sizeof(struct request), read_request);
}

void shm_accept(struct dapl_ep *ep, void *context, struct dapl_private_data data)
{
	struct request *request = context;
	struct link *link = ep->provider;
	struct handshake *handshake =
		request->peer->dead ? NULL : handshake_begin(link, SHM_ACCEPT, data);

	if (!handshake) {
		request_free(request);
		dapl_connection_report(ep, DAPL_FAILED, NULL);
		return;
	}
	link_use_segment(link, request->segment, 1);
	link_meet(link, request->peer, &request->message);
	list_append(&request->peer->accepts, &handshake->accept_node);
	handshake->joined = true;
	handshake->watch.fd = request->caller.watch.fd;
	request->caller.watch.fd = -1;
	caller_drop(&request->caller);
	send_opening(handshake);
}

void shm_reject(struct dapl_ia *ia, void *context, const struct dapl_private_data *data)
{
	struct request *request = context;

	(void)ia;
	if (data)
		say(request->caller.watch.fd, SHM_REJECT, *data);
	request_free(request);
}

void handshake_check(struct link *link)
{
	if (link->handshake && link->handshake->watch.started)
		answer_ready(&link->handshake->watch, EPOLLIN);
}

void handshake_check_accepts(struct peer *peer)
{
	list_for_each (node, &peer->accepts)
		handshake_check(container_of(node, struct handshake, accept_node)->link);
}
