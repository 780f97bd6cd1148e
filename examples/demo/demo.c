/*
 * Two processes on the auto adapter. The client asks for a protocol that the server does not speak,
 * and is rejected with private data that names the right one. It resets its endpoint, asks for
 * that one, and is accepted.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dat2/udat.h>

#include <dat2/dat_nudapl.h>

#define TIMEOUT_US 10000000
#define EVENTS 8
#define TEXT_MAX 32
#define CHECK(call, ...) check(call(__VA_ARGS__), #call)

struct side {
	DAT_IA_HANDLE ia;
	DAT_EVD_HANDLE evd;
	DAT_EP_HANDLE ep;
};

/* What a client needs to find a server. DAT leaves its delivery to the program: here, a pipe. */
struct contact {
	struct sockaddr address;
	DAT_CONN_QUAL qualifier;
};

static const char *role = "client";

static _Noreturn void fail(const char *what, const char *cause)
{
	fprintf(stderr, "%s: %s: %s\n", role, what, cause);
	exit(EXIT_FAILURE);
}

static void check(DAT_RETURN status, const char *call)
{
	const char *type, *subtype;

	if (status != DAT_SUCCESS) {
		dat_strerror(status, &type, &subtype);
		fail(call, type);
	}
}

/* One EVD takes every kind of event, because this program waits for one thing at a time. */
static struct side open_side(void)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_PZ_HANDLE pz;
	struct side side;

	CHECK(dat_ia_open, "auto", EVENTS, &async_evd, &side.ia);
	CHECK(dat_pz_create, side.ia, &pz);
	CHECK(dat_evd_create, side.ia, EVENTS, DAT_HANDLE_NULL,
	      DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG, &side.evd);
	CHECK(dat_ep_create, side.ia, pz, side.evd, side.evd, side.evd, NULL, &side.ep);
	return side;
}

static DAT_EVENT_DATA wait_for(const struct side *side, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	CHECK(dat_evd_wait, side->evd, TIMEOUT_US, 1, &event, &more);
	if (event.event_number != number)
		fail("dat_evd_wait", "not the event that was due");
	return event.event_data;
}

/* Private data is the peer's bytes, with no terminator, and lasts only as long as its owner. */
static void copy_text(char text[TEXT_MAX], const char *data, DAT_COUNT size)
{
	snprintf(text, TEXT_MAX, "%.*s", size, size ? data : "");
}

/* Returns whether the request was accepted. */
static bool answer_request(const struct side *server)
{
	static char protocol[] = "protocol 2", greeting[] = "welcome";
	DAT_CR_HANDLE request =
		wait_for(server, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle;
	DAT_CR_PARAM param;
	char wanted[TEXT_MAX];

	CHECK(dat_cr_query, request, DAT_CR_FIELD_ALL, &param);
	copy_text(wanted, param.private_data, param.private_data_size);
	if (strcmp(wanted, protocol) != 0) {
		printf("server: rejecting a request for \"%s\"\n", wanted);
		CHECK(dat_cr_reject, request, (DAT_COUNT)strlen(protocol), protocol);
		return false;
	}
	printf("server: accepting a request for \"%s\"\n", wanted);
	CHECK(dat_cr_accept, request, server->ep, (DAT_COUNT)strlen(greeting), greeting);
	return true;
}

static void run_server(int to_client)
{
	const struct side server = open_side();
	struct contact contact;
	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR attr;
	DAT_PSP_HANDLE psp;

	CHECK(dat_ia_query, server.ia, &async_evd, DAT_IA_FIELD_ALL, &attr, 0, NULL);
	contact.address = *attr.ia_address_ptr;
	CHECK(dat_psp_create_any, server.ia, &contact.qualifier, server.evd, DAT_PSP_CONSUMER_FLAG,
	      &psp);
	if (write(to_client, &contact, sizeof(contact)) != sizeof(contact))
		fail("write", "the client has gone");

	while (!answer_request(&server))
		;
	wait_for(&server, DAT_CONNECTION_EVENT_ESTABLISHED);
	wait_for(&server, DAT_CONNECTION_EVENT_DISCONNECTED);
	/* An abrupt close frees every object of the adapter. */
	CHECK(dat_ia_close, server.ia, DAT_CLOSE_ABRUPT_FLAG);
}

/* Sends `text` as the request's private data, and replaces it with the answer's. */
static void ask(const struct side *client, struct contact *contact, char text[TEXT_MAX],
		DAT_EVENT_NUMBER outcome)
{
	printf("client: connecting with private data \"%s\"\n", text);
	CHECK(dat_ep_connect, client->ep, &contact->address, contact->qualifier, TIMEOUT_US,
	      (DAT_COUNT)strlen(text), text, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);

	const DAT_CONNECTION_EVENT_DATA answer = wait_for(client, outcome).connect_event_data;
	copy_text(text, answer.private_data, answer.private_data_size);
}

static void print_transport(const struct side *side)
{
	DAT_EP_PARAM param;

	CHECK(dat_ep_query, side->ep, DAT_EP_FIELD_ALL, &param);
	for (DAT_COUNT i = 0; i < param.ep_attr.ep_transport_specific_count; i++) {
		const DAT_NAMED_ATTR *attribute = &param.ep_attr.ep_transport_specific[i];

		if (strcmp(attribute->name, NUDAPL_ATTR_TRANSPORT) == 0)
			printf("%s: the connection's transport is %s\n", role, attribute->value);
	}
}

static void run_client(int from_server)
{
	const struct side client = open_side();
	struct contact contact;
	char text[TEXT_MAX] = "protocol 1";

	if (read(from_server, &contact, sizeof(contact)) != sizeof(contact))
		fail("read", "the server did not start");

	ask(&client, &contact, text, DAT_CONNECTION_EVENT_PEER_REJECTED);
	printf("client: PEER_REJECTED with private data \"%s\"; resetting the endpoint\n", text);
	CHECK(dat_ep_reset, client.ep);

	ask(&client, &contact, text, DAT_CONNECTION_EVENT_ESTABLISHED);
	printf("client: ESTABLISHED with private data \"%s\"\n", text);
	print_transport(&client);

	CHECK(dat_ep_disconnect, client.ep, DAT_CLOSE_GRACEFUL_FLAG);
	wait_for(&client, DAT_CONNECTION_EVENT_DISCONNECTED);
	puts("client: DISCONNECTED");
	CHECK(dat_ia_close, client.ia, DAT_CLOSE_ABRUPT_FLAG);
}

int main(void)
{
	int fds[2], status;

	setlinebuf(stdout);
	const pid_t server = pipe(fds) ? -1 : fork();
	if (server < 0) {
		perror("cannot start the server");
		return EXIT_FAILURE;
	}
	if (server == 0) {
		role = "server";
		run_server(fds[1]);
		return EXIT_SUCCESS;
	}
	close(fds[1]);
	run_client(fds[0]);
	return waitpid(server, &status, 0) == server && status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
