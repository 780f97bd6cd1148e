/*
 * A device that fails under traffic. The script that runs a case has made the device for it, and
 * names the shell command that does the harm in TROUBLE, and one that mends it in REPAIR.
 */
#define GROUP "trouble"
#include <arpa/inet.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/datcheck/fixture.h"

#define WINDOW 8
#define WRITES_BEFORE 100

static char *variable(const char *name)
{
	char *value = getenv(name);

	check_context("%s", name);
	CHECK(value);
	check_context("%s=%s", name, value);
	return value;
}

static pid_t start_command(const char *name)
{
	char *const arguments[] = { "sh", "-ec", variable(name), NULL };
	pid_t pid;

	EQUAL(posix_spawnp(&pid, arguments[0], NULL, NULL, arguments, environ), 0);
	return pid;
}

static void finish_command(pid_t pid)
{
	int status = -1;

	EVENTUALLY(waitpid(pid, &status, WNOHANG) == pid);
	EQUAL(status, 0);
}

/* Whether write n succeeded. It has to complete, and in its turn. */
static bool reap_write(size_t n)
{
	const DAT_EVENT event = next_event(client->request_evd);
	const DAT_DTO_COMPLETION_STATUS status = event.event_data.dto_completion_event_data.status;

	check_completion(event, n, status);
	return status == DAT_DTO_SUCCESS;
}

/* Keeps WINDOW writes in flight until one fails. Returns the command, which may still run. */
static pid_t write_into_trouble(void)
{
	const uint64_t start = now();
	size_t posted = 0, reaped = 0;
	pid_t command = 0;

	do {
		for (; posted < reaped + WINDOW; posted++)
			OK(post_write(client, posted, remote_slot(server, posted, SLOT)));
		if (reaped == WRITES_BEFORE)
			command = start_command("TROUBLE");
		CHECK(now() - start < WAIT_LIMIT);
	} while (reap_write(reaped++));
	CHECK(command);
	while (reaped < posted)
		CHECK(!reap_write(reaped++));
	return command;
}

static void expect_catastrophe(const struct side *side)
{
	DAT_EVENT event;

	do
		event = next_event(side->async_evd);
	while (event.event_number == DAT_ASYNC_ERROR_EP_BROKEN);
	EQUAL(event.event_number, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	CHECK(event.event_data.asynch_error_event_data.dat_handle == side->ia);
}

static void expect_end(const struct side *side)
{
	expect_catastrophe(side);
	expect_loss(side);
	expect_flushed(side->recv_evd, WINDOW);
	expect_quiet(side->conn_evd);
}

/* A graceful close succeeds only if nothing is left. */
static void free_everything(struct side *side)
{
	if (side->psp)
		OK(dat_psp_free(side->psp));
	OK(dat_ep_free(side->ep));
	OK(dat_lmr_free(side->memory.lmr));
	OK(dat_evd_free(side->cr_evd));
	OK(dat_evd_free(side->conn_evd));
	OK(dat_evd_free(side->recv_evd));
	OK(dat_evd_free(side->request_evd));
	OK(dat_pz_free(side->pz));
	close_side(side, DAT_CLOSE_GRACEFUL_FLAG);
}

static void live_through_trouble(void)
{
	post_recvs(client, WINDOW);
	post_recvs(server, WINDOW);

	const pid_t command = write_into_trouble();

	expect_end(client);
	expect_end(server);
	free_everything(client);
	free_everything(server);
	finish_command(command);
}

static void expect_device(const char *name)
{
	DAT_PROVIDER_ATTR provider;
	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR ia;

	OK(dat_ia_query(client->ia, &async_evd, DAT_IA_FIELD_ALL, &ia, DAT_PROVIDER_FIELD_ALL,
			&provider));

	const char *device = tool_attr(&ia, &provider, "DAT_IB_DEVICE_NAME");

	CHECK(device && strcmp(device, variable(name)) == 0);
}

CASE(ends_connections_and_everything_can_be_freed)
{
	connect_pair();
	live_through_trouble();
}

CASE(passes_and_the_same_name_opens_again)
{
	connect_pair();
	expect_device("DEVICE_BEFORE");
	live_through_trouble();
	finish_command(start_command("REPAIR"));
	connect_pair();
	expect_device("DEVICE_AFTER");
	exchange(client, server, 0);
}

/* The device loops a connection to itself back, so it needs no carrier. */
CASE(of_a_port_is_reported_and_breaks_nothing_that_still_works)
{
	connect_pair();
	finish_command(start_command("TROUBLE"));
	expect_catastrophe(client);
	expect_catastrophe(server);
	exchange(client, server, 0);
	finish_command(start_command("REPAIR"));
	exchange(server, client, 1);
	expect_quiet(client->conn_evd);
	free_everything(client);
	free_everything(server);
	connect_pair();
	exchange(client, server, 0);
}

/* The end that only receives has the event about its port to go by. */
CASE(of_a_port_for_good_fails_the_requests_and_everything_can_be_freed)
{
	connect_pair();
	post_recvs(client, WINDOW);
	post_recvs(server, WINDOW);

	const pid_t command = write_into_trouble();

	expect_end(client);
	expect_catastrophe(server);
	OK(dat_ep_disconnect(server->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_loss(server);
	expect_flushed(server->recv_evd, WINDOW);
	free_everything(client);
	free_everything(server);
	finish_command(command);
}

CASE(reaches_an_idle_adapter_and_wakes_its_waiter)
{
	open_side(client);

	struct waiter *waiter = wait_on_evd(client->async_evd, 1);
	const pid_t command = start_command("TROUBLE");

	OK(wait_result(waiter));
	EQUAL(waiter->event.event_number, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	finish_command(command);
}

CASE(of_a_silent_address_is_unreachable)
{
	open_pair();

	struct contact nobody = server->contact;
	struct sockaddr_in *address = (struct sockaddr_in *)address_of(&nobody);

	EQUAL(inet_pton(AF_INET, variable("SILENT_ADDRESS"), &address->sin_addr), 1);
	start_connect(client, nobody);
	expect_connection(client, DAT_CONNECTION_EVENT_UNREACHABLE);
	OK(dat_ep_reset(client->ep));
	join(client, server);
}
