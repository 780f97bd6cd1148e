/* Processes that the system keeps apart, or keeps short of something. */
#define GROUP "confined"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/common/traffic.h"

CASE(transfers_work_where_cross_memory_calls_are_forbidden)
{
	forbid_cross_memory();
	connect_to_peer(serve_transfers);
	make_transfers();
}

static void serve_forbidding(void)
{
	serve_transfers();
	forbid_cross_memory();
	serve_transfers();
	serve_transfers();
}

static void serve_thrice(void)
{
	for (int i = 0; i < 3; i++)
		serve_transfers();
}

static void forbid_in_mid_run(void (*peer)(void), bool here)
{
	connect_to_peer(peer);
	make_transfers();
	if (here)
		forbid_cross_memory();
	make_transfers();
	make_transfers();
}

CASE(target_can_lose_cross_memory_calls_in_mid_run)
{
	forbid_in_mid_run(serve_forbidding, false);
}

CASE(initiator_can_lose_cross_memory_calls_in_mid_run)
{
	forbid_in_mid_run(serve_thrice, true);
}

CASE(both_can_lose_cross_memory_calls_in_mid_run)
{
	forbid_in_mid_run(serve_forbidding, true);
}

CASE(needs_no_privilege_and_no_locked_memory)
{
	const struct rlimit none = { 0, 0 };

	EQUAL(setrlimit(RLIMIT_MEMLOCK, &none), 0);
	if (geteuid() == 0)
		become_another_user();
	connect_to_peer(serve_transfers);
	make_transfers();
	new_region(client, 64 << 20, DAT_MEM_PRIV_ALL_FLAG);
}

/* A process that has TSan's thread cannot make a user namespace. */
#ifndef __SANITIZE_THREAD__

/* Runs the rest of the caller as process 1 of new namespaces. The old process ends as that does. */
static void enter_namespaces(void)
{
	int status;

	EQUAL(unshare(CLONE_NEWUSER | CLONE_NEWPID), 0);

	const pid_t inner = fork();
	CHECK(inner >= 0);
	if (inner == 0)
		return;
	EQUAL(waitpid(inner, &status, 0), inner);
	_exit(status != 0);
}

static _Noreturn void isolated_end(bool serves, int channel)
{
	enter_namespaces();
	use_channel(channel);
	open_side(serves ? server : client);
	if (serves) {
		listen_on(server);
		tell(&server->contact, sizeof(server->contact));
		OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
		serve_transfers();
	} else {
		hear(&server->contact, sizeof(server->contact));
		start_connect(client, server->contact);
		expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
		make_transfers();
	}
	_exit(0);
}

CASE(each_side_can_have_its_own_user_and_pid_namespace)
{
	int channel[2];
	int status;

	EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel), 0);
	for (int i = 0; i < 2; i++) {
		if (fork() == 0)
			isolated_end(i, channel[i]);
	}
	for (int i = 0; i < 2; i++)
		CHECK(wait(&status) > 0 && status == 0);
}

CASE(address_from_another_network_namespace_is_unreachable)
{
	start_peer(NULL);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	EQUAL(unshare(CLONE_NEWUSER | CLONE_NEWNET), 0);
	open_side(client);
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_UNREACHABLE);
}

#endif

/* It runs no fork handlers, and so keeps every descriptor of its parent. */
static void leave_raw_child(void)
{
	if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
		for (;;)
			syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
	}
	meet();
}

CASE(killed_peer_is_noticed_although_a_child_holds_its_descriptors)
{
	connect_to_peer(leave_raw_child);
	post_recvs(client, 2);
	meet();
	kill_peer();

	const uint64_t killed = now();
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
	CHECK(now() - killed < 5 * SECOND);
	expect_flushed(client->recv_evd, 2);
}

static void mount_own_dev_shm(void)
{
	EQUAL(unshare(CLONE_NEWNS | (geteuid() ? CLONE_NEWUSER : 0)), 0);
	EQUAL(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	EQUAL(mount("small", "/dev/shm", "tmpfs", 0, "size=1M"), 0);
}

CASE(nothing_appears_in_dev_shm)
{
	mount_own_dev_shm();

	const size_t before = count_entries("/dev/shm");

	connect_to_peer(serve_transfers);
	make_transfers();
	EQUAL(count_entries("/dev/shm"), before);
}

CASE(small_dev_shm_is_no_limit)
{
	mount_own_dev_shm();
	open_pair();
	for (size_t n = 0; n < 64; n++) {
		const struct side active = sibling(client), passive = sibling(server);

		join(&active, &passive);
		exchange(&active, &passive, n);
	}
}

#define REGISTRATIONS 1000

static void *register_without_calls(void *done)
{
	struct sock_filter allow_only_exit[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	const struct sock_fprog filter = { COUNT(allow_only_exit), allow_only_exit };
	const struct region *memory = &client->memory;

	for (int i = 0; i < 2 * REGISTRATIONS; i++) {
		if (i == REGISTRATIONS)
			CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
			      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
		OK(dat_lmr_free(
			register_bytes(client, memory->bytes, memory->size, DAT_MEM_PRIV_ALL_FLAG)
				.lmr));
	}
	*(atomic_bool *)done = true;
	syscall(SYS_exit, 0);
	return NULL;
}

CASE(registering_makes_no_system_call)
{
	atomic_bool done = false;

	open_side(client);
	/* So that the adapter's thread, which is starting, does not hold the lock. */
	nap(10 * MOMENT);
	start_thread(register_without_calls, &done);
	EVENTUALLY(atomic_load(&done));
	/* A sanitizer would wait for that thread. */
	_exit(0);
}

CASE(limit_on_file_size_names_itself)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	capture_log();
	set_limit(RLIMIT_FSIZE, 4096);
	FAILS(dat_ia_open(adapter->name, 8, &async_evd, &ia), DAT_INSUFFICIENT_RESOURCES);
	CHECK(logged("4 KiB: raise ulimit -f"));
}

CASE(limit_on_file_size_that_comes_later_fails_only_new_connections)
{
	capture_log();
	connect_pair();
	set_limit(RLIMIT_FSIZE, 4096);

	const struct side active = sibling(client), passive = sibling(server);
	OK(dat_cr_accept(request_from(&active, server), passive.ep, 0, NULL));
	expect_connection(&passive, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	expect_connection(&active, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK(logged("raise ulimit -f"));
	exchange(client, server, 0);
}

CASE(log_that_cannot_be_written_raises_no_signal)
{
	int ends[2];

	open_side(client);
	capture_log();
	set_limit(RLIMIT_FSIZE, 0);
	FAILS(connect_with(client, client->contact, SECOND, SLOT, slot(client, 0)),
	      DAT_INVALID_PARAMETER);
	set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
	CHECK(!logged("private data"));
	FAILS(connect_with(client, client->contact, SECOND, SLOT, slot(client, 0)),
	      DAT_INVALID_PARAMETER);
	CHECK(logged("private data"));
	CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
	FAILS(connect_with(client, client->contact, SECOND, SLOT, slot(client, 0)),
	      DAT_INVALID_PARAMETER);
}

static void offer_read_only_memory(void)
{
	void *bytes = mmap(NULL, SLOT, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct region region = register_bytes(server, bytes, SLOT, DAT_MEM_PRIV_ALL_FLAG);

	tell(&region, sizeof(region));
	meet();
}

CASE(small_write_to_read_only_memory_of_an_absent_target_is_refused)
{
	struct region remote;

	EQUAL(setenv("NUDAPL_SHM_PTRACER", "1", 1), 0);
	connect_to_peer(offer_read_only_memory);
	hear(&remote, sizeof(remote));
	/* Until its thread has seen that nobody polls. */
	nap(10 * MOMENT);
	OK(post_write(client, 0, remote_part(&remote, 0, SMALL)));
	expect_completion(client->request_evd, 0, DAT_DTO_ERR_REMOTE_ACCESS);
	meet();
}

/* With one, the listener would wait for the program to close a file, as on tcp. */
CASE(connect_that_lacks_descriptors_fails_unless_a_line_will_end)
{
	size_t offered = 0;

	capture_log();
	open_side(server);
	listen_on(server);
	for (size_t spare = 2; spare < 10; spare++) {
		const struct side active = sibling(server);
		DAT_EVENT event;

		check_context("%zu descriptors", spare);
		nap(MOMENT);
		set_limit(RLIMIT_NOFILE, RLIM_INFINITY);
		/* Counting takes one, and finds "." and "..". */
		set_limit(RLIMIT_NOFILE, count_descriptors() - 3 + spare);
		start_connect(&active, server->contact);
		for (const uint64_t since = now(); dat_evd_dequeue(server->conn_evd, &event);) {
			if (dat_evd_dequeue(server->cr_evd, &event) == DAT_SUCCESS) {
				offered++;
				OK(dat_cr_reject(event.event_data.cr_arrival_event_data.cr_handle,
						 0, NULL));
			}
			keep_waiting(SITE("the connect's outcome"), since);
		}
	}
	CHECK(offered > 0 && offered < 8);
	CHECK(logged("raise ulimit -n"));
}
