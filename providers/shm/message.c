#include "providers/shm/message.h"

#include <errno.h>
#include <sys/socket.h>

#include <dapl/kit/log.h>

#define HEADER_SIZE offsetof(struct shm_message, data)

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(SHM_FD_COUNT * sizeof(int))];
};

static size_t descriptor_count(uint16_t type)
{
	if (type == SHM_PAIR)
		return SHM_PAIR_COUNT;
	return type == SHM_HELLO ? SHM_FD_COUNT : type == SHM_ACCEPT || type == SHM_BOARD;
}

struct shm_message message_make(enum shm_message_type type, struct dapl_private_data data)
{
	struct shm_message message = { .magic = SHM_MAGIC,
				       .version = SHM_VERSION,
				       .type = type,
				       .size = (uint32_t)data.size };

	if (data.size)
		memcpy(message.data, data.bytes, data.size);
	return message;
}

bool message_send(int socket, const struct shm_message *message, const int *fds)
{
	const size_t fd_bytes = descriptor_count(message->type) * sizeof(int);
	struct iovec bytes = { (void *)message, HEADER_SIZE + message->size };
	struct msghdr header = { .msg_iov = &bytes, .msg_iovlen = 1 };
	union control control = { .bytes = { 0 } };

	if (fd_bytes && fds) {
		control.header.cmsg_len = CMSG_LEN(fd_bytes);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, fd_bytes);
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(fd_bytes);
	}
	return sendmsg(socket, &header, MSG_NOSIGNAL) >= 0;
}

/* Returns how many descriptors are now ours. */
static size_t take_descriptors(struct msghdr *header, int *fds)
{
	const struct cmsghdr *control = CMSG_FIRSTHDR(header);
	size_t owned = 0;

	if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
		return 0;

	const size_t count = (control->cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(fds, CMSG_DATA(control), count * sizeof(int));
	for (size_t i = 0; i < count; i++) {
		fds[i] = dapl_fd_own(fds[i]);
		owned += fds[i] >= 0;
	}
	return owned;
}

enum receipt message_receive(const char *adapter, int socket, struct envelope *envelope)
{
	struct shm_message *message = &envelope->message;
	struct iovec bytes = { message, sizeof(*message) };
	union control control;
	struct msghdr header = { .msg_iov = &bytes,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };

	_Static_assert(sizeof(control) == CMSG_LEN(sizeof(envelope->fds)), "no more can arrive");
	*envelope = (struct envelope){ .fds = { -1, -1, -1, -1 } };

	dapl_fd_guard_begin();
	ssize_t size = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
	/* This comes once, ahead of the last messages of a peer that left some of ours unread. */
	if (size < 0 && errno == ECONNRESET)
		size = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
	dapl_fd_guard_end();
	if (size < 0)
		return errno == EAGAIN ? RECEIPT_NOTHING_YET : RECEIPT_CLOSED;

	const size_t fd_count = take_descriptors(&header, envelope->fds);
	if (size == 0)
		return RECEIPT_CLOSED;
	if (message->magic == SHM_MAGIC && message->version != SHM_VERSION) {
		log_error("%s: the peer uses version %u of the shared-memory format, and this is "
			  "version %u: run both on the same release",
			  adapter, message->version, SHM_VERSION);
		return RECEIPT_OTHER_VERSION;
	}
	if (message->magic != SHM_MAGIC || (header.msg_flags & MSG_TRUNC) ||
	    message->size > SHM_PRIVATE_DATA || (size_t)size != HEADER_SIZE + message->size ||
	    message->link_id >= SHM_LINKS) {
		log_limited(LOG_LEVEL_WARN, "%s: dropping a peer that sent a malformed handshake",
			    adapter);
		return RECEIPT_BAD;
	}
	if (fd_count == descriptor_count(message->type))
		return RECEIPT_MESSAGE;
	errno = EMFILE;
	if ((header.msg_flags & MSG_CTRUNC) && fd_count < descriptor_count(message->type))
		return RECEIPT_NO_ROOM;
	log_error("%s: cannot take the peer's descriptors: some are missing", adapter);
	return RECEIPT_BAD;
}

void envelope_close(struct envelope *envelope)
{
	for (size_t i = 0; i < ARRAY_SIZE(envelope->fds); i++)
		dapl_fd_close(&envelope->fds[i]);
}
