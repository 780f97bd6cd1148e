/* Who can meet in a directory, and what is left there. */
#define GROUP "directory"
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/users/users.h"

/* "." and ".." */
#define EMPTY 2

static void serve(void)
{
	open_side(server);
	listen_on_qual(server);
	meet();
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	serve_transfers();
	meet();
}

static void be_served_by(uid_t user, bool shares_home)
{
	const char *directory = new_directory(01777);
	const struct person service = start_as(user, serve);

	meet();
	call_qual(DAT_CONNECTION_EVENT_ESTABLISHED);
	make_transfers();
	CHECK(has_mapped(service.pid, "nudapl-link"));
	/* A process maps its own home to write it, and a peer's only to read. */
	EQUAL(has_mapped(service.pid, " r--s "), shares_home);
	EQUAL(has_mapped(getpid(), " r--s "), shares_home);
	meet();
	await_success(service);
	EQUAL(count_entries(directory), EMPTY);
}

CASE(different_users_transfer_and_map_no_table_of_keys)
{
	be_served_by(ANOTHER_USER, false);
}

CASE(one_user_keeps_the_direct_path)
{
	be_served_by(0, true);
}

/* It could, and is killed if it tries. */
CASE(not_even_root_touches_another_users_memory)
{
	filter_cross_memory(SECCOMP_RET_KILL_PROCESS);
	be_served_by(ANOTHER_USER, false);
}

static void be_refused(void)
{
	DAT_PSP_HANDLE psp;

	capture_log();
	meet();
	call_qual(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK(logged("cannot connect through NUDAPL_SHM_DIR=") && logged("Permission denied"));
	meet();
	meet();
	call_qual(DAT_CONNECTION_EVENT_ESTABLISHED);
	FAILS(dat_psp_create(client->ia, QUAL + 1, client->cr_evd, 0, &psp),
	      DAT_CONN_QUAL_UNAVAILABLE);
	CHECK(logged("cannot listen on qualifier 7001 in NUDAPL_SHM_DIR="));
}

CASE(searching_it_lets_a_user_connect_and_only_writing_it_lets_one_listen)
{
	const char *directory = new_directory(0700);
	const struct person other = start_as(ANOTHER_USER, be_refused);

	open_side(server);
	listen_on_qual(server);
	meet();
	meet();
	expect_empty(server->cr_evd);
	EQUAL(chmod(directory, 0711), 0);
	meet();
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	await_success(other);
}

CASE(setting_that_names_no_directory_fails_the_open)
{
	static const char *const paths[] = { "/absent", "/dev/null" };
	static char *const names[] = { "shm", "auto" };
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	capture_log();
	for (size_t i = 0; i < COUNT(paths); i++) {
		EQUAL(setenv("NUDAPL_SHM_DIR", paths[i], 1), 0);
		FAILS(dat_ia_open(names[i], 8, &async_evd, &ia), DAT_INVALID_PARAMETER);
	}
	CHECK(logged("NUDAPL_SHM_DIR=/absent: No such file") &&
	      logged("NUDAPL_SHM_DIR=/dev/null: it is no directory"));
}

static uint32_t pretended_system;

/* In the place of the C library's, since the tests have no file server. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int statfs(const char *path, struct statfs *system)
{
	const int fd = open(path, O_PATH | O_CLOEXEC), result = fstatfs(fd, system);

	close(fd);
	if (pretended_system)
		system->f_type = pretended_system;
	return result;
}

CASE(directory_that_hosts_share_fails_the_open)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	capture_log();
	new_directory(0777);
	pretended_system = NFS_SUPER_MAGIC;
	FAILS(dat_ia_open("shm", 8, &async_evd, &ia), DAT_INVALID_PARAMETER);
	CHECK(logged("other hosts share its file system"));
}

/* As a service manager does when it restarts the service. */
CASE(client_outlives_a_directory_that_is_made_anew)
{
	const char *directory = new_directory(0777);
	const int old = open(directory, O_PATH);

	open_side(client);
	CHECK(old >= 0 && rmdir(directory) == 0 && mkdir(directory, 0700) == 0);
	open_side(server);
	listen_on_qual(server);
	start_connect(client, (struct contact){ client->contact.address, QUAL });
	accept_request(next_request(server).cr_handle, client, server);
}

static void listen_in_turn(void)
{
	meet();
	open_side(server);
	listen_on_qual(server);
	meet();
	OK(dat_cr_reject(next_request(server).cr_handle, 0, NULL));
	pause();
}

/* In a sticky directory nobody can remove what another user has left. */
CASE(killed_listener_blocks_neither_its_own_user_nor_another)
{
	const char *directory = new_directory(01777);
	struct person people[6];

	for (size_t i = 0; i < COUNT(people); i++)
		people[i] = start_as(i / 2 % 2 ? THIRD_USER : ANOTHER_USER, listen_in_turn);
	for (size_t i = 0; i < COUNT(people); i++) {
		DAT_PSP_HANDLE psp;

		turn_to(people[i]);
		meet();
		meet();
		call_qual(DAT_CONNECTION_EVENT_PEER_REJECTED);
		FAILS(dat_psp_create(client->ia, QUAL, client->cr_evd, 0, &psp),
		      DAT_CONN_QUAL_IN_USE);
		kill_person(people[i]);
		CHECK(count_entries(directory) <= EMPTY + 2);
	}
	call_qual(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

#define RIVALS 3
#define CONTESTS 300

static struct contest {
	pthread_barrier_t barrier;
	_Atomic unsigned int winners[CONTESTS];
} * contest;

static void compete(void)
{
	open_side(server);
	for (size_t round = 0; round < CONTESTS; round++) {
		pthread_barrier_wait(&contest->barrier);

		const DAT_RETURN status =
			dat_psp_create(server->ia, QUAL, server->cr_evd, 0, &server->psp);
		if (status)
			FAILS(status, DAT_CONN_QUAL_IN_USE);
		contest->winners[round] += !status;
		pthread_barrier_wait(&contest->barrier);
		if (!status)
			OK(dat_psp_free(server->psp));
	}
}

CASE(exactly_one_of_those_who_listen_at_once_succeeds)
{
	const char *directory = new_directory(0777);
	struct person people[RIVALS];
	pthread_barrierattr_t shared;

	contest = mmap(NULL, sizeof(*contest), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	CHECK(contest != MAP_FAILED);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&contest->barrier, &shared, RIVALS);
	for (size_t i = 0; i < RIVALS; i++)
		people[i] = start_as(ANOTHER_USER - (uid_t)i, compete);
	for (size_t i = 0; i < RIVALS; i++)
		await_success(people[i]);
	for (size_t round = 0; round < CONTESTS; round++)
		EQUAL(contest->winners[round], 1);
	EQUAL(count_entries(directory), EMPTY);
}

static void exit_while_listening(void)
{
	open_side(server);
	listen_on_qual(server);
	meet();
	meet();
	exit(0);
}

CASE(exit_without_a_close_leaves_no_file)
{
	const char *directory = new_directory(0777);
	const struct person other = start_as(ANOTHER_USER, exit_while_listening);

	meet();
	EQUAL(count_entries(directory), EMPTY + 1);
	meet();
	await_success(other);
	EQUAL(count_entries(directory), EMPTY);
}

CASE(files_that_are_no_sockets_are_left_alone)
{
	const int directory = open(new_directory(0777), O_PATH);

	EQUAL(close(openat(directory, "127.0.0.1-7000.0", O_CREAT, 0600)), 0);
	EQUAL(symlinkat("127.0.0.1-7000.0", directory, "127.0.0.1-7000.1"), 0);
	open_side(server);
	listen_on_qual(server);
	open_side(client);
	join(client, server);
	OK(dat_psp_free(server->psp));

	struct stat status;
	EQUAL(fstatat(directory, "127.0.0.1-7000.1", &status, 0), 0);
	EQUAL(status.st_mode, S_IFREG | 0600);
}

#define CONNECTIONS 200

static void accept_many(void)
{
	open_side(server);
	listen_on_qual(server);
	meet();
	for (size_t i = 0; i < CONNECTIONS; i++) {
		const struct side passive = sibling(server);

		OK(dat_cr_accept(next_request(server).cr_handle, passive.ep, 0, NULL));
		expect_connection(&passive, DAT_CONNECTION_EVENT_ESTABLISHED);
		meet();
	}
	meet();
}

CASE(connections_between_two_users_take_no_descriptors_of_their_own)
{
	new_directory(0777);
	set_limit(RLIMIT_NOFILE, 64);

	const struct person service = start_as(ANOTHER_USER, accept_many);
	open_side(client);
	meet();
	for (size_t i = 0; i < CONNECTIONS; i++) {
		const struct side active = sibling(client);

		start_connect(&active, (struct contact){ client->contact.address, QUAL });
		expect_connection(&active, DAT_CONNECTION_EVENT_ESTABLISHED);
		meet();
	}
	meet();
	await_success(service);
}

#define SLEEPERS 3
#define ROUNDS 100

static void *echo(void *argument)
{
	const struct side *side = argument;

	for (size_t n = 0; n < ROUNDS; n++) {
		expect_received(side, 0, SMALL);
		OK(post_recv(side, 0));
		OK(post_send(side, 1, SMALL, DAT_COMPLETION_SUPPRESS_FLAG));
	}
	return NULL;
}

static void echo_in_threads(void)
{
	struct side sides[SLEEPERS];
	pthread_t threads[SLEEPERS];

	open_side(server);
	listen_on_qual(server);
	meet();
	for (size_t i = 0; i < SLEEPERS; i++) {
		sides[i] = with_memory(server, DAT_MEM_PRIV_ALL_FLAG);
		sides[i].recv_evd = sides[i].request_evd = new_evd(server, 8, DAT_EVD_DTO_FLAG);
		sides[i] = sibling(&sides[i]);
		OK(post_recv(&sides[i], 0));
		OK(dat_cr_accept(next_request(server).cr_handle, sides[i].ep, 0, NULL));
		expect_connection(&sides[i], DAT_CONNECTION_EVENT_ESTABLISHED);
		threads[i] = start_thread(echo, &sides[i]);
	}
	for (size_t i = 0; i < SLEEPERS; i++)
		join_thread(threads[i]);
	meet();
}

/* All of them sleep on one socket for this peer, and whichever reads it has to tell the others. */
CASE(each_sleeping_thread_is_woken_for_its_own_connection)
{
	struct side sides[SLEEPERS];

	new_directory(0777);
	EQUAL(setenv("NUDAPL_SPIN_US", "0", 1), 0);

	const struct person service = start_as(ANOTHER_USER, echo_in_threads);
	open_side(client);
	meet();
	for (size_t i = 0; i < SLEEPERS; i++) {
		sides[i] = sibling(client);
		start_connect(&sides[i], (struct contact){ client->contact.address, QUAL });
		expect_connection(&sides[i], DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	for (size_t n = 0; n < (size_t)SLEEPERS * ROUNDS; n++) {
		const struct side *side = &sides[n % SLEEPERS];

		OK(post_recv(side, 1));
		OK(post_send(side, 0, SMALL, DAT_COMPLETION_SUPPRESS_FLAG));
		expect_received(side, 1, SMALL);
	}
	meet();
	await_success(service);
}

/* Unmapped users appear as this one, so its processes guard against each other. */
CASE(storm_of_guarded_callers_fits_an_ordinary_users_limits)
{
	new_directory(0777);
	become_user(65534);
	set_limit(RLIMIT_NOFILE, 1024);
	raise_storm((struct storm){ .callers = 96, .connects = 16, .batch = 768 });
}
