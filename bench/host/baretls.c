/*
 * OpenSSL on a loopback socket, with the tcp provider's version, cipher and kind of key, and
 * nothing else in the way. Both ends poll, and read ahead. Prints one mean, in microseconds.
 *
 *   baretls TEST CPU OTHER_CPU
 *
 *   ping             half a round trip of 8 bytes
 *   stream           1 MiB of a stream, each written and read as one message
 *   stream-buffered  the same, with a buffer that gathers records into one call
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include <openssl/ssl.h>

#include "bench/host/host.h"

#define KEY_SIZE 32
#define MIB ((size_t)1 << 20)
#define PINGS 30000
#define MESSAGES 600
#define READ_AHEAD (128 * 1024)
#define WRITE_BEHIND (64 * 1024)

static SSL *ssl;
static int fd;
static uint8_t message[MIB];

static unsigned int give_key(SSL *own, const char *identity, unsigned char *key, unsigned int room)
{
	(void)own, (void)identity, (void)room;
	memset(key, 1, KEY_SIZE);
	return KEY_SIZE;
}

static unsigned int give_callers_key(SSL *own, const char *hint, char *identity,
				     unsigned int identity_room, unsigned char *key,
				     unsigned int room)
{
	snprintf(identity, identity_room, "bench");
	return give_key(own, hint, key, room);
}

/* Through a buffer, several records go in one call. */
static void start_tls(bool listening, bool buffering)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	BIO *socket = BIO_new_socket(fd, BIO_NOCLOSE), *out = socket;

	MUST(context && SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
	     SSL_CTX_set_num_tickets(context, 0));
	SSL_CTX_set_psk_client_callback(context, give_callers_key);
	SSL_CTX_set_psk_server_callback(context, give_key);
	SSL_CTX_set_read_ahead(context, 1);
	SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
	if (buffering) {
		out = BIO_push(BIO_new(BIO_f_buffer()), BIO_new_socket(fd, BIO_NOCLOSE));
		MUST(BIO_set_write_buffer_size(out, WRITE_BEHIND) == 1);
	}
	MUST((ssl = SSL_new(context)));
	SSL_set_bio(ssl, socket, out);
	MUST((listening ? SSL_accept(ssl) : SSL_connect(ssl)) == 1);
	MUST(SSL_version(ssl) == TLS1_3_VERSION && fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
}

static void put(size_t size)
{
	for (size_t done; !SSL_write_ex(ssl, message, size, &done);)
		MUST(SSL_want_write(ssl));
	while (BIO_flush(SSL_get_wbio(ssl)) != 1)
		MUST(BIO_should_retry(SSL_get_wbio(ssl)));
}

static void get(size_t size)
{
	for (size_t at = 0, done; at < size;) {
		if (SSL_read_ex(ssl, message + at, size - at, &done))
			at += done;
		else
			MUST(SSL_want_read(ssl));
	}
}

static void ping(bool answering, int count)
{
	while (count--) {
		(answering ? get : put)(sizeof(uint64_t));
		(answering ? put : get)(sizeof(uint64_t));
	}
}

static void stream(bool answering, int count)
{
	while (count--)
		(answering ? get : put)(MIB);
	(answering ? put : get)(1);
}

int main(int argc, char **argv)
{
	static const char reno[] = "reno";
	const bool pinging = argc == 4 && !strcmp(argv[1], "ping");
	int sockets[2];

	if (!pinging && (argc != 4 || strncmp(argv[1], "stream", 6) != 0))
		errx(2, "usage: baretls ping|stream|stream-buffered CPU OTHER_CPU");
	connect_sockets(sockets);

	const bool answering = !fork_follower();
	const int count = pinging ? PINGS : MESSAGES;
	void (*const test)(bool, int) = pinging ? ping : stream;

	fd = sockets[answering];
	/* As the provider does within one host. */
	setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, reno, strlen(reno));
	pin(argv[2 + answering]);
	memset(message, 1, sizeof(message));
	start_tls(answering, !strcmp(argv[1], "stream-buffered"));
	test(answering, count / 10);

	const double start = microseconds();
	test(answering, count);
	if (answering)
		return 0;
	printf("%g\n", (microseconds() - start) / count / (pinging ? 2 : 1));
	wait(NULL);
	return 0;
}
