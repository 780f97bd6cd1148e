#include "test/key/keys.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void write_file(const char *name, const void *bytes, size_t size, mode_t mode)
{
	const int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	EQUAL(write(fd, bytes, size), size);
	EQUAL(fchmod(fd, mode), 0);
	EQUAL(close(fd), 0);
}

void open_with_key(struct side *side, const char *name, const char *text)
{
	if (name)
		write_file(name, text, strlen(text), 0600);
	EQUAL(name ? setenv(KEY_SETTING, name, 1) : unsetenv(KEY_SETTING), 0);
	open_side(side);
}

void open_keyed_pair(void)
{
	open_with_key(client, "job.key", OUR_KEY);
	open_side(server);
	listen_on(server);
}
