/*
 * One end of a conversation between two implementations of DAT: the case interop.server_end in
 * one process and interop.client_end in another. They meet on a socket in their working directory.
 */
#define GROUP "interop"
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "test/verbs/probe.h"

/* The most that both implementations send over InfiniBand and RoCE. Only cma lacks datagrams. */
#define REQUEST_SIZE (has(HAS_DATAGRAMS) ? 68 : 56)
#define ACCEPT_SIZE (has(HAS_DATAGRAMS) ? 67 : 160)
#define REJECT_SIZE (has(HAS_DATAGRAMS) ? 66 : 144)

/* No two bytes are alike, so that a wrong byte order shows. */
#define IMMEDIATE 0x01020384U
#define FIRST UINT64_C(0x0102030405060708)
#define ADDEND UINT64_C(0x10203040506070F9)
#define SWAPPED UINT64_C(0x8172635445362718)

enum transfer {
	SEND,
	WRITE,
	READ,
	WRITE_IMMEDIATE,
	ATOMIC
};

static const struct sockaddr_un meeting = { AF_UNIX, "interop.socket" };

static void introduce(int channel, const struct side *self, struct side *other)
{
	struct side heard;

	CHECK(channel >= 0);
	use_channel(channel);
	tell(self, sizeof(*self));
	hear(&heard, sizeof(heard));
	*other = (struct side){ .contact = heard.contact, .memory = heard.memory };
}

static void expect_data(const void *data, DAT_COUNT length, size_t size)
{
	CHECK(length >= (DAT_COUNT)size);
	CHECK(holds(data, size, size));
}

static DAT_IB_EXTENSION_EVENT_DATA expect_extension(DAT_EVD_HANDLE evd, size_t n,
						    DAT_IB_EXT_TYPE type)
{
	const DAT_EVENT event = expect_event(evd, (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT);
	DAT_IB_EXTENSION_EVENT_DATA data;

	check_completion(event, n, DAT_DTO_SUCCESS);
	memcpy(&data, event.event_extension_data, sizeof(data));
	EQUAL(data.type, type);
	return data;
}

static uint64_t *atomic_word(const struct side *side)
{
	return (uint64_t *)(void *)slot(side, ATOMIC);
}

static void use_atomics(const struct side *self, const struct side *other)
{
	DAT_LMR_TRIPLET result = local_slot(self, ATOMIC, sizeof(uint64_t));
	DAT_RMR_TRIPLET target = remote_slot(other, ATOMIC, sizeof(uint64_t));

	OK(dat_ib_post_fetch_and_add(self->ep, ADDEND, &result, cookie(ATOMIC), &target, 0));
	expect_extension(self->request_evd, ATOMIC, DAT_IB_FETCH_AND_ADD);
	EQUAL(*atomic_word(self), FIRST);
	OK(dat_ib_post_cmp_and_swap(self->ep, FIRST + ADDEND, SWAPPED, &result, cookie(ATOMIC),
				    &target, 0));
	expect_extension(self->request_evd, ATOMIC, DAT_IB_CMP_AND_SWAP);
	EQUAL(*atomic_word(self), FIRST + ADDEND);
}

static void be_initiator(const struct side *self, const struct side *other)
{
	DAT_LMR_TRIPLET source = local_slot(self, WRITE_IMMEDIATE, SMALL);
	DAT_RMR_TRIPLET target = remote_slot(other, WRITE_IMMEDIATE, SMALL);

	meet();
	OK(post_write(self, WRITE, remote_slot(other, WRITE, SLOT)));
	expect_done(self, WRITE, DAT_DTO_RDMA_WRITE, SLOT);
	OK(post_read(self, READ, remote_slot(other, READ, SLOT)));
	expect_done(self, READ, DAT_DTO_RDMA_READ, SLOT);
	CHECK(slot_holds(self, READ, SLOT));
	if (has(HAS_FETCH_ADD | HAS_COMPARE_SWAP))
		use_atomics(self, other);
	if (has(HAS_IMMEDIATE)) {
		fill_slot(self, WRITE_IMMEDIATE, SMALL);
		OK(dat_ib_post_rdma_write_immed(self->ep, 1, &source, cookie(WRITE_IMMEDIATE),
						&target, IMMEDIATE, 0));
		expect_extension(self->request_evd, WRITE_IMMEDIATE, DAT_IB_RDMA_WRITE_IMMED);
	}
	OK(post_send(self, SEND, SMALL, 0));
	expect_done(self, SEND, DAT_DTO_SEND, SMALL);
}

static void be_target(const struct side *self)
{
	blank(self->memory.bytes, self->memory.size);
	fill_slot(self, READ, SLOT);
	*atomic_word(self) = FIRST;
	if (has(HAS_IMMEDIATE))
		OK(post_recv(self, WRITE_IMMEDIATE));
	OK(post_recv(self, SEND));
	meet();
	if (has(HAS_IMMEDIATE)) {
		const DAT_IB_EXTENSION_EVENT_DATA arrived = expect_extension(
			self->recv_evd, WRITE_IMMEDIATE, DAT_IB_RDMA_WRITE_IMMED_DATA);

		EQUAL(arrived.val.immed.data, IMMEDIATE);
		CHECK(slot_holds(self, WRITE_IMMEDIATE, SMALL));
	}
	expect_received(self, SEND, SMALL);
	CHECK(slot_holds(self, WRITE, SLOT));
	if (has(HAS_FETCH_ADD | HAS_COMPARE_SWAP))
		EQUAL(*atomic_word(self), SWAPPED);
}

/* In the guest, nothing may be left out because an adapter disclaims it. */
static void require_extensions(void)
{
	if (getenv("GUEST_DEVICE"))
		CHECK(has(HAS_FETCH_ADD | HAS_COMPARE_SWAP | HAS_IMMEDIATE));
}

static DAT_CR_HANDLE take_request(void)
{
	DAT_CR_HANDLE request = next_request(server).cr_handle;
	const DAT_CR_PARAM param = query_request(request);

	expect_data(param.private_data, param.private_data_size, REQUEST_SIZE);
	return request;
}

CASE(server_end)
{
	const int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	require_extensions();
	open_side(server);
	listen_on(server);
	use_legacy_address(server);
	EQUAL(bind(listener, (const struct sockaddr *)&meeting, sizeof(meeting)), 0);
	EQUAL(listen(listener, 1), 0);
	introduce(accept(listener, NULL, NULL), server, client);

	OK(dat_cr_reject(take_request(), 0, NULL));
	OK(dat_cr_reject(take_request(), REJECT_SIZE, private_data(REJECT_SIZE)));
	OK(dat_cr_accept(take_request(), server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	meet();
	OK(dat_ep_disconnect(server->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
	renew_ep(server, usual_attributes());
	OK(dat_cr_accept(take_request(), server->ep, ACCEPT_SIZE, private_data(ACCEPT_SIZE)));
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	be_target(server);
	be_initiator(server, client);
	meet();
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
	meet();
}

/* Each attempt has a new endpoint, so that only the wire is under test. */
static void attempt(struct contact to, DAT_EVENT_NUMBER outcome, size_t answer_size)
{
	renew_ep(client, usual_attributes());
	OK(connect_with(client, to, WAIT_LIMIT, REQUEST_SIZE, private_data(REQUEST_SIZE)));

	const DAT_CONNECTION_EVENT_DATA answer = expect_connection(client, outcome);

	expect_data(answer.private_data, answer.private_data_size, answer_size);
}

CASE(client_end)
{
	const int channel = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	require_extensions();
	open_side(client);
	EVENTUALLY(connect(channel, (const struct sockaddr *)&meeting, sizeof(meeting)) == 0);
	introduce(channel, client, server);

	struct contact vacant = server->contact;

	while (vacant.qual == server->contact.qual)
		vacant.qual = vacant_contact(client).qual;
	/* Debian's providers do not all tell a missing listener from a reject. */
	if (adapter->has_nudapl_attributes)
		attempt(vacant, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, 0);
	attempt(server->contact, DAT_CONNECTION_EVENT_PEER_REJECTED, 0);
	attempt(server->contact, DAT_CONNECTION_EVENT_PEER_REJECTED, REJECT_SIZE);
	attempt(server->contact, DAT_CONNECTION_EVENT_ESTABLISHED, 0);
	meet();
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	attempt(server->contact, DAT_CONNECTION_EVENT_ESTABLISHED, ACCEPT_SIZE);
	be_initiator(client, server);
	be_target(client);
	meet();
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	meet();
}
