/* Sending and receiving the handshake's messages, with their descriptors. */
#ifndef PROVIDERS_SHM_MESSAGE_H
#define PROVIDERS_SHM_MESSAGE_H

#include "providers/shm/format.h"

struct envelope {
	struct shm_message message;
	int fds[SHM_FD_COUNT]; /* -1 where there is none */
};

enum receipt {
	RECEIPT_NOTHING_YET,
	RECEIPT_MESSAGE,
	RECEIPT_CLOSED,
	RECEIPT_OTHER_VERSION,
	RECEIPT_NO_ROOM, /* for its descriptors, which are lost; errno is set */
	RECEIPT_BAD,
};

struct shm_message message_make(enum shm_message_type type, struct dapl_private_data data);

/* `fds` has as many descriptors as the message's type carries. Sets errno on failure. */
bool message_send(int socket, const struct shm_message *message, const int *fds);

/* Logs what is wrong with a message. After any receipt, envelope_close() has to follow. */
enum receipt message_receive(const char *adapter, int socket, struct envelope *envelope);
void envelope_close(struct envelope *envelope);

#endif
