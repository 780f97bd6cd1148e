/*
 * How datstat asks an open adapter what it is doing.
 *
 * The adapter has a pipe and a memfd, which datstat opens through /proc/PID/fd. So the kernel
 * decides who may ask, nothing has a name that outlives the process, and namespaces make no
 * difference. A byte in the pipe is a question. The adapter's thread writes its answer into the
 * memfd, and so never waits for whoever has asked.
 */
#ifndef BASE_STATUS_H
#define BASE_STATUS_H

#include <stdint.h>

#define STATUS_VERSION 1

/*
 * The memfd's name is this and four words: the version, the pipe's descriptor, the pipe's inode and
 * the adapter's name, which may have spaces. Only the first word is the same in every version.
 */
#define STATUS_NAME "nudapl-status"
#define STATUS_ADAPTER_MAX 190

/* It begins the memfd, which is empty until the first answer. */
struct status_header {
	uint64_t sequence; /* odd while the rest is being written */
	uint64_t size;	   /* of the items that follow */
	int64_t error;	   /* the errno that has kept it from answering, or 0 */
};

/*
 * An item is one of these bytes, a key and a value, each of the two ended by a zero byte. The first
 * items are the adapter's own. Keys are those of datstat's JSON.
 */
enum status_item {
	STATUS_OBJECT = 'O', /* begins an element of the adapter's array of that key */
	STATUS_PART = 'P',   /* the same, in an array of the last object */
	STATUS_TEXT = 'T',
	STATUS_NUMBER = 'N', /* decimal and unsigned, as is the next */
	STATUS_NANOSECONDS = 'S',
};

#endif
