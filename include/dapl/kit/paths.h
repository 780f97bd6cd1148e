/* The paths of a stream socket: TCP has one, and Multipath TCP (RFC 8684) one for each subflow. */
#ifndef DAPL_KIT_PATHS_H
#define DAPL_KIT_PATHS_H

#include <dapl/provider.h>

/* No kernel's limit on subflows is higher. */
#define PATHS_MAX 65

/* What the kernel knows of a path that has been established, and is not closed. */
struct path {
	union dapl_address local, peer; /* if they were asked for, and are known */
	uint32_t heard_ms, sent_ms;	/* since anything came, and since data was sent */
	uint32_t round_trip_us, timeout_us;
	uint32_t tries, probes; /* in a row, without an answer: of data, and of nothing */
	uint32_t resent;	/* segments, in all */
	bool has_unacknowledged;
	bool has_unsent;		 /* known only of Multipath TCP */
	uint64_t acknowledged, received; /* bytes */
	size_t subflow;			 /* its place among them */
};

struct paths {
	size_t count;
	size_t subflows; /* those that are opening or closed included */
	struct path each[PATHS_MAX];
};

/*
 * The protocol for socket() that offers Multipath TCP. It is 0, for plain TCP, if this build or
 * this host lacks that, and -1 if errno says why that cannot be found out.
 */
int multipath_protocol(int family);

/* Whether both ends of a connected socket have agreed on Multipath TCP. */
bool socket_is_multipath(int fd);

/* `multipath` says that it may have several. */
void socket_paths(int fd, bool multipath, struct paths *paths);
/* Adds the addresses to what that has just found, for Multipath TCP. */
void socket_name_paths(int fd, struct paths *paths);

#endif
