/* datstat builds one JSON report of what the processes answer, and prints that in three forms. */
#ifndef TOOLS_DATSTAT_H
#define TOOLS_DATSTAT_H

#include <sys/types.h>
#include <time.h>

#include <dat2/dat_nudapl.h>

#include "base/status.h"
#include "tools/common/json.h"

/* A member that is missing, or is no array where one is wanted, counts as empty. */

static inline const char *text_at(json_object *object, const char *key)
{
	const char *text = json_object_get_string(json_object_object_get(object, key));

	return text ? text : "";
}

static inline double number_at(json_object *object, const char *key)
{
	return json_object_get_double(json_object_object_get(object, key));
}

static inline size_t length_at(json_object *object, const char *key)
{
	json_object *array = json_object_object_get(object, key);

	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static inline json_object *element_at(json_object *object, const char *key, size_t index)
{
	return json_object_array_get_idx(json_object_object_get(object, key), index);
}

#define for_each_element(element, object, key)                                                     \
	for (size_t element##_index = 0; element##_index < length_at(object, key);                 \
	     element##_index++)                                                                    \
		for (json_object * (element) = element_at(object, key, element##_index);           \
		     (element); (element) = NULL)

static inline bool has(json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

static inline double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* proc.c */

struct process {
	pid_t pid, thread; /* one that lives, which the first need not */
	uid_t user;
	bool stopped;
	char command[32];
};

/* False if it has ended. */
bool process_read(pid_t pid, struct process *process);
/* Whether its processes have the ids that they have here. */
bool process_shares_ids(const struct process *process);
/* Calls `found` with each descriptor's number and target. Returns false, with errno, if it may not.
 */
bool process_descriptors(const struct process *process,
			 void (*found)(void *context, int fd, const char *target), void *context);
/* Opens one of them, provided that it still has that target. */
int process_open(const struct process *process, int fd, const char *target, int flags);

/* ask.c */

/* A process of the command line. */
struct named {
	pid_t pid;
	bool asked, shown; /* ever */
	bool accessible;   /* at the last question it lived, and could be looked at */
};

/* Asks these, or all if there are none. The first time, it complains of one with nothing to show.
 */
json_object *ask(struct named *named, size_t count, double timeout);

/* items.c */

/* Adds an answer's items to the adapter. False if they make no sense. */
bool items_read(json_object *adapter, char *items, size_t size);
/* Replaces what is not printable ASCII, since no process can be trusted with a terminal. */
char *printable(char *text);

/* rates.c */

/* The counters of an endpoint. Transfers and their bytes alternate, and atomics come last. */
#define COUNTER_COUNT 9
extern const char *const counters[COUNTER_COUNT];

/* Gives each endpoint of an adapter that is in both reports its rates. */
void rates_add(json_object *report, json_object *before);

/* text.c and prometheus.c */

void print_list(json_object *report);
void print_details(json_object *report);
void print_prometheus(json_object *report);

#endif
