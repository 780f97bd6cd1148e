/* Without NUDAPL_SHM_DIR, each user has all qualifiers, and reaches no other's. */
#define GROUP "apart"
#include <stdlib.h>
#include <unistd.h>

#include "test/users/users.h"

static DAT_CONN_QUAL qual;

static void listen_and_call_oneself(void)
{
	DAT_PSP_HANDLE second;

	hear(&qual, sizeof(qual));
	open_side(server);
	open_side(client);
	server->contact.qual = qual;
	OK(dat_psp_create(server->ia, qual, server->cr_evd, 0, &server->psp));
	FAILS(dat_psp_create(client->ia, qual, client->cr_evd, 0, &second), DAT_CONN_QUAL_IN_USE);
	meet();
	meet();
	FAILS(dat_psp_create(client->ia, qual, client->cr_evd, 0, &second), DAT_CONN_QUAL_IN_USE);
	join(client, server);
	exchange(client, server, 0);
	expect_empty(server->cr_evd);
}

static void share_a_qualifier(bool first_leaves)
{
	const struct person people[] = { start_as(ANOTHER_USER, listen_and_call_oneself),
					 start_as(THIRD_USER, listen_and_call_oneself) };

	open_pair();
	for (size_t i = 0; i < COUNT(people); i++) {
		turn_to(people[i]);
		tell(&server->contact.qual, sizeof(qual));
		meet();
	}
	join(client, server);
	if (first_leaves)
		OK(dat_psp_free(server->psp));
	for (size_t i = 0; i < COUNT(people); i++) {
		turn_to(people[i]);
		meet();
		await_success(people[i]);
	}
	expect_empty(server->cr_evd);
}

CASE(three_users_listen_on_one_qualifier_and_each_reaches_its_own)
{
	share_a_qualifier(false);
}

CASE(later_users_keep_it_when_the_first_has_left)
{
	share_a_qualifier(true);
}

static void listen_and_hear_nothing(void)
{
	open_side(server);
	listen_on(server);
	tell(&server->contact, sizeof(server->contact));
	meet();
	expect_empty(server->cr_evd);
}

CASE(not_even_root_reaches_another_user_and_the_message_names_the_setting)
{
	const struct person other = start_as(ANOTHER_USER, listen_and_hear_nothing);
	struct contact to;

	capture_log();
	open_side(client);
	hear(&to, sizeof(to));
	start_connect(client, to);
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK(logged("of another user (uid 65533); NUDAPL_SHM_DIR"));
	meet();
	await_success(other);
}

CASE(process_with_a_directory_and_one_without_do_not_meet)
{
	capture_log();
	open_side(client);
	listen_on(client);
	new_directory(0777);
	open_side(server);
	listen_on(server);
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_UNREACHABLE);
	CHECK(logged("NUDAPL_SHM_DIR"));
	start_connect(server, client->contact);
	expect_connection(server, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_empty(client->cr_evd);
	expect_empty(server->cr_evd);
}
