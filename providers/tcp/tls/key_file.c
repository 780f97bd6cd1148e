/* No message here shows any of the file's contents. */
#include "providers/tcp/tls/key_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <openssl/crypto.h>

#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>
#include <dapl/provider.h>

#define FILE_SIZE_MAX 1024
#define DIGITS (2 * (size_t)KEY_SIZE)
#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The coarsest clock of a file system. Within it, a second change may look like the first. */
#define SETTLING_SECONDS 2

__attribute__((format(printf, 2, 3))) static bool refuse(char *problem, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(problem, KEY_PROBLEM_SIZE, format, args);
	va_end(args);
	return false;
}

static bool parse_key(const char *text, size_t length, struct key_set *set, char *problem)
{
	const char *which = set->count ? "second key" : "key";

	if (strspn(text, "0123456789abcdefABCDEF") < length)
		return refuse(problem, "its %s has a character that is no hexadecimal digit",
			      which);
	if (length != DIGITS)
		return refuse(problem, "its %s is too %s: it has %zu hexadecimal digits, not %zu",
			      which, length < DIGITS ? "short" : "long", length, DIGITS);
	for (size_t i = 0; i < KEY_SIZE; i++)
		set->keys[set->count][i] =
			(uint8_t)(OPENSSL_hexchar2int((uint8_t)text[2 * i]) << 4 |
				  OPENSSL_hexchar2int((uint8_t)text[2 * i + 1]));
	set->count++;
	return true;
}

static bool parse(const char *text, size_t size, struct key_set *set, char *problem)
{
	if (strlen(text) != size)
		return refuse(problem,
			      "it is binary or UTF-16, and has to be hexadecimal ASCII text");
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	while (*(text += strspn(text, BLANKS))) {
		const size_t length = strcspn(text, BLANKS);

		if (set->count == KEYS_MAX)
			return refuse(problem, "it has more than two keys");
		if (!parse_key(text, length, set, problem))
			return false;
		text += length;
	}
	return set->count ||
	       refuse(problem, "it is too short: it has none of a key's %zu hexadecimal digits",
		      DIGITS);
}

static bool read_keys(int fd, struct stat *status, struct key_set *set, char *problem)
{
	char text[FILE_SIZE_MAX + 1] = "";

	if (fd < 0 || fstat(fd, status) != 0)
		return refuse(problem, "%m");
	if (!S_ISREG(status->st_mode))
		return refuse(problem, "it is not a regular file");
	if (status->st_mode & (S_IRWXG | S_IRWXO))
		return refuse(problem, "it is %s by others, with mode %03o; use chmod 600",
			      status->st_mode & (S_IRGRP | S_IROTH) ? "readable" : "accessible",
			      status->st_mode & 0777U);
	if (status->st_size > FILE_SIZE_MAX)
		return refuse(problem, "it is too long for two keys");

	const ssize_t size = read(fd, text, FILE_SIZE_MAX);
	const bool parsed =
		size < 0 ? refuse(problem, "%m") : parse(text, (size_t)size, set, problem);
	OPENSSL_cleanse(text, sizeof(text));
	return parsed;
}

static bool load(struct key_file *file, char *problem)
{
	struct key_set set = { 0 };

	dapl_fd_guard_begin();

	/* Opening a FIFO would wait for a writer. */
	int fd = dapl_fd_own(open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
	dapl_fd_guard_end();

	const bool loaded = read_keys(fd, &file->status, &set, problem);
	dapl_fd_close(&fd);
	file->is_settled = loaded && time(NULL) - file->status.st_ctime > SETTLING_SECONDS;
	if (loaded)
		file->set = set;
	OPENSSL_cleanse(&set, sizeof(set));
	return loaded;
}

/* The program may change its directory. Links are kept, since replacing one changes keys. */
static bool anchor(struct key_file *file, const char *path, char *problem)
{
	char start[PATH_MAX] = "";

	if (*path != '/' && !getcwd(start, sizeof(start)))
		return refuse(problem, "%m");
	errno = ENAMETOOLONG;
	return snprintf(file->path, PATH_MAX, "%s%s%s", start, *start ? "/" : "", path) <
		       PATH_MAX ||
	       refuse(problem, "%m");
}

bool key_file_open(struct key_file *file, const char *adapter, const char *path)
{
	char problem[KEY_PROBLEM_SIZE];

	file->adapter = adapter;
	if (anchor(file, path, problem) && load(file, problem))
		return true;
	log_error("%s: cannot use the key file %.400s (%s): %s", adapter, path,
		  settings[SETTING_TCP_KEY_FILE].name, problem);
	return false;
}

static bool is_unchanged(const struct key_file *file)
{
	const struct stat *then = &file->status;
	struct stat status;

	return file->is_settled && stat(file->path, &status) == 0 &&
	       status.st_dev == then->st_dev && status.st_ino == then->st_ino &&
	       status.st_ctime == then->st_ctime;
}

void key_file_refresh(struct key_file *file)
{
	char problem[KEY_PROBLEM_SIZE] = "";

	if (!is_unchanged(file) && !load(file, problem) && strcmp(problem, file->problem) != 0)
		log_limited(LOG_LEVEL_WARN,
			    "%s: keeping the keys that it has, since the key file %.400s cannot be "
			    "used now: %s",
			    file->adapter, file->path, problem);
	memcpy(file->problem, problem, sizeof(problem));
}
