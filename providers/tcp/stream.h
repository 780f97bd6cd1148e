/* A socket during its handshake. With a key, all that is sent and received is inside TLS. */
#ifndef PROVIDERS_TCP_STREAM_H
#define PROVIDERS_TCP_STREAM_H

#include "providers/tcp/tls/tls.h"

struct stream {
	int fd;
	struct tls *tls; /* or NULL */
};

/* Takes TLS's own handshake as far as it can go now. */
enum tls_status stream_shake(struct stream stream);

/* As recv, with EPROTO if TLS has failed. */
ssize_t stream_receive(struct stream stream, void *bytes, size_t size);
/* These are the first bytes on their socket, which takes them whole. */
bool stream_send(struct stream stream, const void *bytes, size_t size);

/* Closes a session, unless it is NULL, and sets it to NULL. */
void tls_drop(struct tls **tls);

#endif
