/*
 * TLS 1.3 with a pre-shared key. This is a library of its own, which the tcp provider loads if a
 * key is set, so that no other program loads OpenSSL. docs/security.md has the design.
 */
#ifndef PROVIDERS_TCP_TLS_TLS_H
#define PROVIDERS_TCP_TLS_TLS_H

#include <dapl/provider.h>

#define TLS_LIBRARY "libdapltls.so.2"
#define TLS_SYMBOL "dapl_tls_ops"

/* A record's header: its type, a version that begins with 3, and the length of what follows. */
enum tls_record_type {
	TLS_RECORD_ALERT = 21,
	TLS_RECORD_HANDSHAKE = 22,
};
#define TLS_RECORD_MAJOR 3
#define TLS_HEADER_SIZE 5U
#define TLS_PAYLOAD_MAX 16384U
/* What one write adds to its payload at most, a change of keys included. */
#define TLS_OVERHEAD_MAX 512U
/* No step of a handshake sends more. */
#define TLS_FLIGHT_MAX 4096U

/* What a call may take in, and where it puts what has to be sent. Each call advances it. */
struct tls_wire {
	const uint8_t *input;
	size_t input_left;
	int fd; /* is read when `input` runs out, never beyond a record's end; or -1 */
	uint8_t *output;
	size_t output_size, output_room;
};

enum tls_status {
	TLS_DONE,
	TLS_PENDING, /* it needs more input */
	TLS_GOODBYE, /* the peer has ended its stream in good order */
	TLS_HUNG_UP, /* the socket has ended without that */
	TLS_FAILED,  /* for good; `problem` says why, and the output may tell the peer */
};

/* One end of a connection. Any thread may use it, one at a time. */
struct tls {
	const struct tls_ops *ops;
	char problem[128];
};

/* An adapter's keys. */
struct tls_keys;

struct tls_ops {
	const char *release; /* NUDAPL_VERSION, which has to be the caller's */

	/* The first logs why it fails. */
	DAT_RETURN (*keys_open)(const char *adapter, const char *path, struct tls_keys **keys);
	void (*keys_close)(struct tls_keys *keys);

	/* NULL without memory. */
	struct tls *(*open)(struct tls_keys *keys, bool listening);
	void (*close)(struct tls *tls);

	/* A listener begins with this, until it has the whole hello. It sends nothing. */
	enum tls_status (*hear_hello)(struct tls *tls, int fd);
	/*
	 * Takes the handshake on, over a wire that has a socket. It may read the key file, so only
	 * one may run at a time for the same keys.
	 */
	enum tls_status (*shake)(struct tls *tls, struct tls_wire *wire);

	/* Gives bytes of one record that has verified. `size` is the room, and then their count. */
	enum tls_status (*read)(struct tls *tls, struct tls_wire *wire, void *to, size_t *size);
	/* Makes one record, of 1 to TLS_PAYLOAD_MAX bytes. False is as TLS_FAILED. */
	bool (*write)(struct tls *tls, struct tls_wire *wire, const void *from, size_t size);
	/* Frees the 33 KiB of buffers that records leave, unless one is still in them. */
	void (*rest)(struct tls *tls);
	/* Makes the record that ends the stream, unless that has been made or it has failed. */
	void (*say_goodbye)(struct tls *tls, struct tls_wire *wire);
};

extern const struct tls_ops dapl_tls_ops;

#endif
