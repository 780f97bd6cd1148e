/* The key file: what it may look like, and changing it under a running adapter. */
#define GROUP "file"
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "test/common/command.h"
#include "test/key/keys.h"

static void is_refused(const char *name, const char *cause)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	check_context("%s", name);
	EQUAL(setenv(KEY_SETTING, name, 1), 0);
	FAILS(dat_ia_open(adapter->name, QUEUE_LENGTH, &async_evd, &ia), DAT_INVALID_PARAMETER);
	EQUAL(log_lines("error: .* key file %s \\(" KEY_SETTING "\\): %s", name, cause), 1);
}

#define TEXT(text) text, sizeof(text) - 1

CASE(unusable_one_fails_the_open_with_the_cause)
{
	static const char blanks[2000] = OUR_KEY;
	static const struct {
		const char *name, *bytes;
		size_t size;
		mode_t mode;
		const char *cause;
	} files[] = {
		{ "empty", TEXT(""), 0600, "it is too short" },
		{ "short", OUR_KEY, 63, 0600, "its key is too short: it has 63 " },
		{ "long", TEXT(OUR_KEY "0"), 0600, "its key is too long: it has 65 " },
		{ "prefixed", TEXT("0x" OUR_KEY), 0600, "its key has a character that is no" },
		{ "second", TEXT(OUR_KEY "\nabc\n"), 0600, "its second key is too short" },
		{ "three", TEXT(OUR_KEY "\n" OUR_KEY "\n" OUR_KEY), 0600, "it has more than two" },
		{ "binary", TEXT(OUR_KEY "\0"), 0600, "it is binary" },
		{ "huge", blanks, sizeof(blanks), 0600, "it is too long" },
		{ "public", TEXT(OUR_KEY), 0604, "it is readable by others, with mode 604" },
		{ "grouped", TEXT(OUR_KEY), 0640, "it is readable by others" },
		{ "writable", TEXT(OUR_KEY), 0602, "it is accessible by others" },
	};

	capture_log();
	for (size_t i = 0; i < COUNT(files); i++) {
		write_file(files[i].name, files[i].bytes, files[i].size, files[i].mode);
		is_refused(files[i].name, files[i].cause);
	}
	is_refused("missing", "No such file");
	is_refused(".", "it is not a regular file");
	EQUAL(mkfifo("fifo", 0600), 0);
	is_refused("fifo", "it is not a regular file");
	EQUAL(unlink("fifo"), 0);
	CHECK(!logged("00112233"));
}

CASE(line_ends_and_case_make_no_difference)
{
	static const char *const texts[] = {
		OUR_KEY "\n",
		OUR_KEY "\r\n",
		"\xef\xbb\xbf" OUR_KEY " \r\n\r\n",
		OUR_KEY "\r\n" OTHER_KEY "\r\n",
		"00112233445566778899AABBCCDDEEFF0123456789ABCDEF02468ACE13579BDF",
	};

	open_with_key(server, "server.key", OUR_KEY);
	listen_on(server);
	for (size_t i = 0; i < COUNT(texts); i++) {
		const struct side passive = sibling(server);

		check_context("text %zu", i);
		open_with_key(client, "client.key", texts[i]);
		join(client, &passive);
		close_side(client, DAT_CLOSE_ABRUPT_FLAG);
		expect_connection(&passive, DAT_CONNECTION_EVENT_DISCONNECTED);
	}
}

static void rewrite(const char *name, const char *text)
{
	write_file(name, text, strlen(text), 0600);
}

static void connects(const struct side *active, const struct side *passive, bool wanted)
{
	const struct side from = sibling(active), to = sibling(passive);

	if (wanted) {
		join(&from, &to);
		return;
	}
	start_connect(&from, to.contact);
	expect_connection(&from, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_empty(to.cr_evd);
}

CASE(second_key_is_only_accepted)
{
	open_with_key(server, "server.key", OUR_KEY "\n" OTHER_KEY "\n");
	open_with_key(client, "client.key", OTHER_KEY);
	listen_on(server);
	listen_on(client);
	connects(client, server, true);
	connects(server, client, false);
}

CASE(keys_are_changed_on_a_running_service)
{
	static const char *const steps[] = { OUR_KEY "\n" OTHER_KEY, OTHER_KEY "\n" OUR_KEY,
					     OTHER_KEY };
	static const char *const files[] = { "client.key", "server.key" };

	open_with_key(server, "server.key", OUR_KEY);
	open_with_key(client, "client.key", OUR_KEY);
	listen_on(server);
	listen_on(client);
	join(client, server);
	for (size_t i = 0; i < COUNT(steps) * COUNT(files); i++) {
		check_context("change %zu", i);
		rewrite(files[i % 2], steps[i / 2]);
		connects(client, server, true);
		connects(server, client, true);
	}
	rewrite("client.key", OUR_KEY);
	connects(client, server, false);
	exchange(client, server, 0);
}

/* It has been left alone for long enough that only its status is looked at. */
CASE(old_one_is_read_again_when_it_changes_and_wherever_the_program_has_gone)
{
	const int home = open(".", O_RDONLY | O_CLOEXEC);

	open_with_key(server, "server.key", OUR_KEY);
	open_with_key(client, "client.key", OTHER_KEY);
	listen_on(server);
	nap(3 * SECOND);
	connects(client, server, false);
	rewrite("server.key", OTHER_KEY);
	EQUAL(chdir("/"), 0);
	connects(client, server, true);
	EQUAL(fchdir(home), 0);
}

CASE(keys_stay_if_it_becomes_unusable)
{
	open_with_key(server, "server.key", OUR_KEY);
	open_with_key(client, "client.key", OUR_KEY);
	listen_on(server);
	capture_log();
	rewrite("server.key", "0011");
	connects(client, server, true);
	connects(client, server, true);
	EQUAL(log_lines("keeping the keys .*server.key .*too short"), 1);
	EQUAL(unlink("server.key"), 0);
	connects(client, server, true);
	EQUAL(log_lines("keeping the keys .*server.key .*No such file"), 1);
}
