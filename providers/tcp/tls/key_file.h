/* The file of NUDAPL_TCP_KEY_FILE: one or two keys of 64 hexadecimal digits, a line each. */
#ifndef PROVIDERS_TCP_TLS_KEY_FILE_H
#define PROVIDERS_TCP_TLS_KEY_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define KEY_SIZE 32
#define KEYS_MAX 2
#define KEY_PROBLEM_SIZE 160

/* The first is the one to call with. */
struct key_set {
	size_t count;
	uint8_t keys[KEYS_MAX][KEY_SIZE];
};

struct key_file {
	const char *adapter;
	char path[PATH_MAX];
	struct key_set set;
	struct stat status; /* at the last reading */
	bool is_settled;    /* so any later change shows in that */
	char problem[KEY_PROBLEM_SIZE];
};

/* Logs why it fails. */
bool key_file_open(struct key_file *file, const char *adapter, const char *path);
/* Reads it again if it has changed. If it is now unusable, that is logged and the keys stay. */
void key_file_refresh(struct key_file *file);

#endif
