/*
 * Calls that can take long on a card. The model holds one for as long as a case likes, so nothing
 * is timed: if the data path needs a lock that the call has, the case hangs.
 */
#define GROUP "slow"
#include "test/cards/model/card.h"
#include "test/verbs/probe.h"

/* They share their EVDs, and so their lanes, with the client and the server. */
static struct side active, passive;

static void set_scene(void)
{
	connect_pair();
	exchange(client, server, 0);
	exchange(server, client, 0);
	active = sibling(client);
	passive = sibling(server);
}

static void *send_soon(void *side)
{
	nap(MOMENT);
	OK(post_send(side, 1, SMALL, 0));
	return NULL;
}

/* The receiver is asleep when the message comes. */
static void send_to_sleeper(struct side *from, const struct side *to)
{
	OK(post_recv(to, 1));

	const pthread_t thread = start_thread(send_soon, from);
	expect_received(to, 1, SMALL);
	join_thread(thread);
	expect_done(from, 1, DAT_DTO_SEND, SMALL);
}

static void move_data(void)
{
	EVENTUALLY(card.holding);
	send_to_sleeper(client, server);
	send_to_sleeper(server, client);
}

/* An MPI registers memory on its data path. */
static void move_data_and_register(void)
{
	move_data();
	OK(dat_lmr_free(new_region(client, SLOT, DAT_MEM_PRIV_ALL_FLAG).lmr));
	OK(dat_lmr_free(new_region(server, SLOT, DAT_MEM_PRIV_ALL_FLAG).lmr));
}

static void accept_while_held(enum card_call call)
{
	set_scene();

	DAT_CR_HANDLE request = request_from(&active, &passive);
	card.hold = call;
	OK(dat_cr_accept(request, passive.ep, 0, NULL));
	move_data_and_register();
}

static void let_it_connect(void)
{
	card.holding = false;
	expect_established(&active, &passive);
	exchange(&active, &passive, 2);
}

#define SOFT_IWARP_GIVES_UP (UINT64_C(10) * SECOND)

/* On iWARP the kernel cannot withdraw it: its identifier goes with the answer, or that late. */
CASE(request_that_is_given_up_stops_no_data)
{
	set_scene();

	DAT_CR_HANDLE request = request_from(&active, &passive);
	const uint64_t began = now();
	OK(dat_ep_free(active.ep));
	send_to_sleeper(client, server);
	CHECK(now() - began < SOFT_IWARP_GIVES_UP / 2);
	OK(dat_cr_reject(request, 0, NULL));
	active = sibling(client);
	join(&active, &passive);
}

static void *free_active(void *unused)
{
	OK(dat_ep_free(active.ep));
	return unused;
}

static void free_while_held(enum card_call call, void (*meanwhile)(void))
{
	set_scene();
	active.recv_evd = DAT_HANDLE_NULL;
	renew_ep(&active, usual_attributes());
	join(&active, &passive);
	post_recvs(&active, 1);
	card.hold = call;

	const pthread_t thread = start_thread(free_active, NULL);
	meanwhile();
	card.holding = false;
	join_thread(thread);
	expect_connection(&passive, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(stopping_a_queue_pair_stops_no_data)
{
	free_while_held(CALL_STOP_QP, move_data);
}

CASE(destroying_a_completion_queue_stops_no_data)
{
	free_while_held(CALL_DESTROY_CQ, move_data);
}

CASE(destroying_a_queue_pair_stops_no_data)
{
	free_while_held(CALL_DESTROY_QP, move_data_and_register);
}

static void *create_endpoint(void *side)
{
	sibling(side);
	return NULL;
}

CASE(creating_a_queue_pair_stops_no_data)
{
	set_scene();
	card.hold = CALL_CREATE_QP;

	const pthread_t thread = start_thread(create_endpoint, client);
	move_data();
	card.holding = false;
	join_thread(thread);
}

#undef GROUP
#define GROUP "slow_cma"

CASE(accepting_stops_no_data)
{
	accept_while_held(CALL_ACCEPT);
	let_it_connect();
}

CASE(connecting_stops_no_data_and_no_other_connect)
{
	set_scene();

	const struct side other = sibling(client), its_peer = sibling(server);
	card.hold = CALL_CONNECT;
	start_connect(&active, server->contact);
	move_data_and_register();
	join(&other, &its_peer);
	card.holding = false;
	accept_request(next_request(server).cr_handle, &active, &passive);
}

CASE(connecting_times_out_meanwhile_and_all_can_be_freed)
{
	open_pair();
	post_recvs(client, 2);
	card.hold = CALL_CONNECT;
	OK(connect_with(client, server->contact, 2 * SECOND, 0, NULL));
	expect_connection(client, DAT_CONNECTION_EVENT_TIMED_OUT);
	expect_flushed(client->recv_evd, 2);
	OK(dat_ep_free(client->ep));
	OK(dat_lmr_free(client->memory.lmr));
	OK(dat_evd_free(client->recv_evd));
	OK(dat_evd_free(client->request_evd));
	OK(dat_pz_free(client->pz));
	card.hold = CALL_NONE;
	card.holding = false;
}

/* On iWARP the kernel does these, with the connect and the disconnect. */
#undef GROUP
#define GROUP "slow_path"

/* The provider gives up on a flush in the end, so a lock would be let go too, but only then. */
static void poll_during_the_flush(void)
{
	DAT_EVENT event;

	EVENTUALLY(dat_evd_dequeue(client->request_evd, &event) == DAT_QUEUE_EMPTY &&
		   card.polls_during_flush > 0);
}

CASE(flush_stops_no_data)
{
	free_while_held(CALL_FLUSH, poll_during_the_flush);
}

static void *disconnect_active(void *unused)
{
	OK(dat_ep_disconnect(active.ep, DAT_CLOSE_ABRUPT_FLAG));
	return unused;
}

/* An MPI's progress loop looks at its connection EVD too. */
CASE(stopping_a_queue_pair_stops_no_look_for_events)
{
	DAT_EVENT event;

	set_scene();
	join(&active, &passive);
	post_recvs(&active, 1);
	card.hold = CALL_STOP_QP;

	const pthread_t thread = start_thread(disconnect_active, NULL);
	EVENTUALLY(card.holding);
	CHECK(dat_evd_dequeue(client->conn_evd, &event) == DAT_QUEUE_EMPTY);
	card.holding = false;
	join_thread(thread);
	expect_connection(&active, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(resolving_a_neighbour_stops_no_data)
{
	accept_while_held(CALL_RESOLVE);
	let_it_connect();
}

CASE(resolving_a_neighbour_does_not_hold_up_a_free)
{
	accept_while_held(CALL_RESOLVE);
	OK(dat_ep_free(passive.ep));
	card.holding = false;
	expect_connection(&active, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}
