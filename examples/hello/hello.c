/*
 * The least that a DAT client and server do: one sends a text, and the other prints it.
 *
 *   hello shm 7000 &
 *   hello shm 7000 127.0.0.1 'Hello, world'
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dat2/udat.h>

#define CHECK(call, ...) check(call(__VA_ARGS__), #call)

static void check(DAT_RETURN status, const char *call)
{
	const char *type;

	if (status != DAT_SUCCESS) {
		dat_strerror(status, &type, NULL);
		errx(1, "%s: %s", call, type);
	}
}

static DAT_EVENT_DATA await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number, const char *otherwise)
{
	DAT_EVENT event;
	DAT_COUNT more;

	CHECK(dat_evd_wait, evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
	if (event.event_number != number || (number == DAT_DTO_COMPLETION_EVENT &&
					     event.event_data.dto_completion_event_data.status))
		errx(1, "%s", otherwise);
	return event.event_data;
}

int main(int argc, char **argv)
{
	static char text[256];
	struct sockaddr_in server = { .sin_family = AF_INET };
	DAT_LMR_TRIPLET buffer = { (uintptr_t)text, sizeof(text), 0 };
	const DAT_DTO_COOKIE cookie = { 0 };
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL, evd;
	DAT_HANDLE ia, pz, lmr, ep, psp;
	char *end = NULL;
	const DAT_CONN_QUAL port = argc > 2 ? strtoul(argv[2], &end, 10) : 0;

	if (!port || *end ||
	    (argc != 3 && (argc != 5 || !inet_pton(AF_INET, argv[3], &server.sin_addr))))
		errx(2, "usage: hello ADAPTER PORT [SERVER_IPV4_ADDRESS TEXT]");
	if (argc == 5 && snprintf(text, sizeof(text), "%s", argv[4]) >= (int)sizeof(text))
		errx(2, "the text can have %zu bytes", sizeof(text) - 1);

	/* An adapter, a protection zone, registered memory, a queue of events and an endpoint. */
	CHECK(dat_ia_open, argv[1], 8, &async_evd, &ia);
	CHECK(dat_pz_create, ia, &pz);
	CHECK(dat_lmr_create, ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ .for_va = text },
	      sizeof(text), pz, DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
	      DAT_VA_TYPE_VA, &lmr, &buffer.lmr_context, NULL, NULL, NULL);
	CHECK(dat_evd_create, ia, 8, DAT_HANDLE_NULL,
	      DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG, &evd);
	CHECK(dat_ep_create, ia, pz, evd, evd, evd, NULL, &ep);

	if (argc == 5) {
		CHECK(dat_ep_connect, ep, (DAT_IA_ADDRESS_PTR)&server, port, 10000000, 0, NULL,
		      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
		await(evd, DAT_CONNECTION_EVENT_ESTABLISHED, "no server answered");
		CHECK(dat_ep_post_send, ep, 1, &buffer, cookie, DAT_COMPLETION_DEFAULT_FLAG);
		await(evd, DAT_DTO_COMPLETION_EVENT, "the send failed");
	} else {
		/* The receive is in place before the client can send. */
		CHECK(dat_ep_post_recv, ep, 1, &buffer, cookie, DAT_COMPLETION_DEFAULT_FLAG);
		CHECK(dat_psp_create, ia, port, evd, DAT_PSP_CONSUMER_FLAG, &psp);
		warnx("listening");

		const DAT_EVENT_DATA request =
			await(evd, DAT_CONNECTION_REQUEST_EVENT, "no request");
		CHECK(dat_psp_free, psp);
		CHECK(dat_cr_accept, request.cr_arrival_event_data.cr_handle, ep, 0, NULL);
		await(evd, DAT_CONNECTION_EVENT_ESTABLISHED, "the client gave up");
		await(evd, DAT_DTO_COMPLETION_EVENT, "the receive failed");
		printf("%.*s\n", (int)sizeof(text), text);
		await(evd, DAT_CONNECTION_EVENT_DISCONNECTED, "the connection broke");
	}
	/* An abrupt close frees every object of the adapter, and so disconnects. */
	CHECK(dat_ia_close, ia, DAT_CLOSE_ABRUPT_FLAG);
	return 0;
}
