/* Processes that the system keeps apart, or keeps short of something. */
#define GROUP "confined"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/shm/traffic.h"

#define NOBODY 65534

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

/* The libraries may lie where another user cannot read them, so they are loaded first. */
static void become_another_user(void)
{
	struct side loader;

	open_adapter(&loader);
	close_side(&loader, DAT_CLOSE_ABRUPT_FLAG);
	check_context("this case has to run as root");
	CHECK(setgid(NOBODY - 1) == 0 && setuid(NOBODY - 1) == 0);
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

static void expect_no_request(void)
{
	meet();
	expect_quiet(server->cr_evd);
}

static void connect_as_another_user(bool hidden)
{
	start_peer(expect_no_request);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	become_another_user();
	if (hidden)
		EQUAL(unshare(CLONE_NEWUSER), 0);
	open_side(client);
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	meet();
}

CASE(another_user_cannot_connect)
{
	connect_as_another_user(false);
}

/* A process that has TSan's thread cannot make a user namespace. */
#ifndef __SANITIZE_THREAD__

/* There both users look like "nobody", so the connecting side's own check passes. */
CASE(another_user_cannot_connect_from_a_user_namespace)
{
	connect_as_another_user(true);
}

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
