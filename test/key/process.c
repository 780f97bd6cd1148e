/* OpenSSL in the program's process: loading it, forking, and exit. */
#define GROUP "process"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/common/command.h"
#include "test/key/keys.h"

static bool has_loaded(const char *library)
{
	return shell("grep -q '/%s[.]' /proc/$pid/maps", library) == 0;
}

static const char *encryption_of(const struct side *side)
{
	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR attributes;

	OK(dat_ia_query(side->ia, &async_evd, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
	for (DAT_COUNT i = 0; i < attributes.num_transport_attr; i++) {
		if (strcmp(attributes.transport_attr[i].name, NUDAPL_ATTR_TCP_ENCRYPTION) == 0)
			return attributes.transport_attr[i].value;
	}
	return "";
}

CASE(loads_openssl_only_for_a_key)
{
	open_with_key(client, NULL, NULL);
	open_side(server);
	listen_on(server);
	join(client, server);
	CHECK(!has_loaded("libssl") && !has_loaded("libcrypto"));
	CHECK(strcmp(encryption_of(client), "none") == 0 && !SHOWS("encryption"));
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	open_with_key(client, "job.key", OUR_KEY);
	CHECK(has_loaded("libssl") && has_loaded("libcrypto"));
	CHECK(strcmp(encryption_of(client), "TLS 1.3") == 0);
}

CASE(datstat_shows_the_encryption_and_not_the_key)
{
	open_keyed_pair();
	join(client, server);
	CHECK(SHOWS("^    encryption: TLS 1.3$"));
	EQUAL(shell("$datstat --json $pid"), 0);
	EQUAL(printed("\"encryption\": *\"TLS 1.3\""), 2);
	EQUAL(printed("00112233"), 0);
}

static void send_and_close(void)
{
	OK(post_send(server, 0, SMALL, 0));
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
}

/* A handler that was registered this early runs after any of OpenSSL's. */
CASE(exit_handler_can_send_and_close)
{
	int channel[2], status;

	write_file("job.key", OUR_KEY, strlen(OUR_KEY), 0600);
	EQUAL(setenv(KEY_SETTING, "job.key", 1), 0);
	EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, channel), 0);

	const pid_t child = fork();
	use_channel(channel[!child]);
	if (!child) {
		EQUAL(atexit(send_and_close), 0);
		open_side(server);
		listen_on(server);
		tell(&server->contact, sizeof(server->contact));
		OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
		expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
		exit(0);
	}
	hear(&server->contact, sizeof(server->contact));
	open_side(client);
	OK(post_recv(client, 0));
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	expect_received(client, 0, SMALL);
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
}

static bool openssl_is_gone;

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* Nothing of OpenSSL's can be freed after that. */
int __lsan_is_turned_off(void)
{
	return openssl_is_gone;
}
#endif

CASE(connection_breaks_once_the_program_has_shut_openssl_down)
{
	void *library;

	capture_log();
	open_keyed_pair();
	join(client, server);
	CHECK((library = dlopen("libdapltls.so.2", RTLD_NOW | RTLD_NOLOAD)));

	void (*const clean_up)(void) = (void (*)(void))dlsym(library, "OPENSSL_cleanup");
	CHECK(clean_up);
	clean_up();
	/* Since 4.0 that call leaves it running. */
	openssl_is_gone = dlsym(library, "OPENSSL_atexit");
	if (!openssl_is_gone) {
		exchange(client, server, 0);
		return;
	}
	OK(post_send(client, 0, SMALL, 0));
	expect_flushed(client->request_evd, 1);
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	CHECK(logged("the program has shut OpenSSL down"));
}

static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_forking;

static void lock_for_fork(void)
{
	is_forking = true;
	pthread_mutex_lock(&programs_lock);
}

static void unlock_after_fork(void)
{
	pthread_mutex_unlock(&programs_lock);
}

static void *fork_and_wait(void *unused)
{
	const pid_t child = fork();

	if (!child)
		_exit(0);
	EQUAL(waitpid(child, NULL, 0), child);
	return unused;
}

/* Handlers run in reverse, so this one's lock is taken after the library's. */
CASE(fork_handler_of_the_program_can_wait_for_a_thread_that_sends)
{
	EQUAL(pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork), 0);
	open_keyed_pair();
	join(client, server);
	exchange(client, server, 0);
	pthread_mutex_lock(&programs_lock);

	const pthread_t thread = start_thread(fork_and_wait, NULL);
	EVENTUALLY(is_forking);
	OK(post_send(client, 0, SMALL, 0));
	pthread_mutex_unlock(&programs_lock);
	join_thread(thread);
	expect_done(client, 0, DAT_DTO_SEND, SMALL);
}

CASE(fork_handler_from_after_the_open_can_wait_for_any_call)
{
	open_keyed_pair();
	join(client, server);
	EQUAL(pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork), 0);
	pthread_mutex_lock(&programs_lock);

	const pthread_t thread = start_thread(fork_and_wait, NULL);
	EVENTUALLY(is_forking);

	const struct side active = sibling(client), passive = sibling(server);
	join(&active, &passive);
	pthread_mutex_unlock(&programs_lock);
	join_thread(thread);
	exchange(&active, &passive, 0);
}

/* The sanitizers do not let a child go on that was forked while another thread allocated. */
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
CASE(child_that_is_forked_amid_handshakes_can_make_its_own)
{
	int status;

	open_keyed_pair();
	for (int i = 0; i < 20; i++) {
		const struct side active = sibling(client), passive = sibling(server);

		start_connect(&active, server->contact);
		nap((DAT_TIMEOUT)i * 200);

		const pid_t child = fork();
		if (!child) {
			connect_pair();
			_exit(0);
		}
		accept_request(next_request(server).cr_handle, &active, &passive);
		CHECK(waitpid(child, &status, 0) == child && status == 0);
	}
}
#endif
