/* What tls.h offers, by OpenSSL. It gets its input and leaves its output through a BIO of ours. */
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <dapl/kit/compiler.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/list.h>
#include <dapl/kit/log.h>

#include "providers/tcp/tls/gate.h"
#include "providers/tcp/tls/key_file.h"
#include "providers/tcp/tls/tls.h"

/* Both use SHA-256, which OpenSSL assumes for a key that is given as bytes. */
#define CIPHER_SUITES "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256"
/* It tells nothing of the key, and a listener takes any. */
#define IDENTITY "NuDAPL"

/* AES-GCM is good for 2^24.5 records (RFC 8446, section 5.5). OpenSSL does not count them. */
#define RECORDS_PER_KEY 65536U

/* A handshake message begins with its type, and the length of the rest in 3 bytes. */
#define MESSAGE_HEADER_SIZE 4U

#define NO_ALERT (-1)

struct tls_keys {
	struct key_file file;
	SSL_CTX *context;
	BIO_METHOD *method;
};

/* A caller's first record. It is kept whole, to be tried with each key. */
struct hello {
	size_t filled;
	uint8_t bytes[TLS_FLIGHT_MAX];
};

struct session {
	struct tls pub;
	struct tls_keys *keys;
	SSL *ssl;
	struct hello *hello;   /* until the caller is recognised */
	uint8_t key[KEY_SIZE]; /* during the handshake, which the file may not outlast */
	uint32_t records;      /* written since the traffic's keys last changed */
	bool has_given_key, is_established, is_in_record;
	int alert_heard, alert_sent; /* the last of each, or NO_ALERT */
	bool is_over;		     /* nothing more can be written */

	/* During a call. */
	struct tls_wire *wire;
	enum tls_status lack; /* why input has run out, or TLS_DONE if it has not */
};

static struct session *session_of(const struct tls *tls)
{
	return container_of(tls, struct session, pub);
}

/* ---- The wire */

static size_t take_input(struct session *session, void *to, size_t size)
{
	struct tls_wire *wire = session->wire;

	if (wire->input_left) {
		size = MIN(size, wire->input_left);
		memcpy(to, wire->input, size);
		wire->input += size;
		wire->input_left -= size;
		return size;
	}

	const ssize_t got = wire->fd < 0 ? -1 : recv(wire->fd, to, size, 0);
	if (got > 0)
		return (size_t)got;
	session->lack = wire->fd < 0 || (got < 0 && errno == EAGAIN) ? TLS_PENDING : TLS_HUNG_UP;
	return 0;
}

static int bio_read(BIO *bio, char *to, size_t size, size_t *taken)
{
	*taken = take_input(BIO_get_data(bio), to, size);
	if (!*taken)
		BIO_set_retry_read(bio);
	return *taken > 0;
}

static int bio_write(BIO *bio, const char *from, size_t size, size_t *taken)
{
	struct tls_wire *wire = ((struct session *)BIO_get_data(bio))->wire;

	if (size > wire->output_room - wire->output_size)
		return 0;
	memcpy(wire->output + wire->output_size, from, size);
	wire->output_size += size;
	*taken = size;
	return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
	(void)bio, (void)number, (void)pointer;
	return command == BIO_CTRL_FLUSH;
}

/* ---- Calls, and their failures */

static enum tls_status fail(struct session *session, const char *problem)
{
	snprintf(session->pub.problem, sizeof(session->pub.problem), "%s", problem);
	session->is_over = true;
	return TLS_FAILED;
}

/* If this succeeds, gate_leave follows. */
static bool begin(struct session *session, struct tls_wire *wire)
{
	session->wire = wire;
	session->lack = TLS_DONE;
	if (likely(gate_enter()))
		return true;
	fail(session, "the program has shut OpenSSL down, as its exit does");
	return false;
}

static const char *error_text(unsigned long error)
{
	const char *text = ERR_reason_error_string(error);

	return text ? text : "no reason given";
}

/*
 * Alerts say more than OpenSSL's errors, which differ between its versions and can be mixed with
 * those that the program has left in this thread's queue.
 */
static void note_alert(const SSL *ssl, int event, int alert)
{
	struct session *session = SSL_get_app_data(ssl);

	if (event == SSL_CB_READ_ALERT)
		session->alert_heard = (uint8_t)alert;
	else if (event == SSL_CB_WRITE_ALERT)
		session->alert_sent = (uint8_t)alert;
}

static bool is_for_damage(int alert)
{
	return alert == SSL_AD_BAD_RECORD_MAC || alert == SSL_AD_RECORD_OVERFLOW;
}

/* Versions of OpenSSL differ in the alert for a wrong key. */
static const char *meaning_of(const struct session *session, unsigned long error)
{
	const int heard = session->alert_heard;

	if (ERR_GET_REASON(error) == SSL_R_BINDER_DOES_NOT_VERIFY ||
	    (!session->is_established &&
	     (heard == SSL_AD_DECRYPT_ERROR || heard == SSL_AD_ILLEGAL_PARAMETER)))
		return "it has another key";
	if (heard == SSL_AD_UNKNOWN_PSK_IDENTITY)
		return "it has no key";
	if (is_for_damage(heard))
		return "what was sent to it was altered on the way";
	return is_for_damage(session->alert_sent) ? "what it sent was altered on the way" : NULL;
}

/* Says why OpenSSL did not do what it was asked to. */
static COLD enum tls_status judge(struct session *session)
{
	const unsigned long error = ERR_peek_last_error();
	const char *meaning = meaning_of(session, error);
	char text[sizeof(session->pub.problem)];

	if (session->alert_heard == SSL_AD_CLOSE_NOTIFY)
		return TLS_GOODBYE;
	ERR_clear_error();
	snprintf(text, sizeof(text), "TLS has failed: %s", error_text(error));
	return fail(session, meaning ? meaning : text);
}

static enum tls_status outcome(struct session *session, int result)
{
	if (likely(result == 1))
		return TLS_DONE;
	return session->lack != TLS_DONE ? session->lack : judge(session);
}

/* ---- The handshake */

static unsigned int give_key(SSL *ssl, const char *identity, unsigned char *key, unsigned int room)
{
	struct session *session = SSL_get_app_data(ssl);

	(void)identity;
	if (room < KEY_SIZE)
		return 0;
	memcpy(key, session->key, KEY_SIZE);
	session->has_given_key = true;
	return KEY_SIZE;
}

static unsigned int give_callers_key(SSL *ssl, const char *hint, char *identity,
				     unsigned int identity_room, unsigned char *key,
				     unsigned int room)
{
	snprintf(identity, identity_room, IDENTITY);
	return give_key(ssl, hint, key, room);
}

static int refuse_certificate(int is_valid, X509_STORE_CTX *store)
{
	(void)is_valid, (void)store;
	return 0;
}

static bool start_ssl(struct session *session, size_t key)
{
	memcpy(session->key, session->keys->file.set.keys[key], KEY_SIZE);
	SSL_free(session->ssl);
	session->ssl = SSL_new(session->keys->context);
	session->alert_heard = session->alert_sent = NO_ALERT;

	BIO *bio = session->ssl ? BIO_new(session->keys->method) : NULL;
	if (!bio)
		return false;
	BIO_set_data(bio, session);
	SSL_set_bio(session->ssl, bio, bio);
	if (session->hello) {
		SSL_set_accept_state(session->ssl);
	} else {
		SSL_set_connect_state(session->ssl);
		SSL_set_verify(session->ssl, SSL_VERIFY_PEER, refuse_certificate);
	}
	return SSL_set_app_data(session->ssl, session);
}

static size_t hello_size(const struct hello *hello)
{
	return TLS_HEADER_SIZE + (hello->filled < TLS_HEADER_SIZE
					  ? 0
					  : (size_t)hello->bytes[3] << 8 | hello->bytes[4]);
}

/* OpenSSL sees none of it until it is whole, so a stranger never holds any of its memory. */
static enum tls_status collect_hello(struct session *session)
{
	struct hello *hello = session->hello;
	const uint8_t *message = hello->bytes + TLS_HEADER_SIZE;

	session->lack = TLS_DONE;
	while (hello->filled < hello_size(hello)) {
		if (hello_size(hello) > sizeof(hello->bytes))
			return fail(session, "its first message is too long");
		hello->filled += take_input(session, hello->bytes + hello->filled,
					    hello_size(hello) - hello->filled);
		if (session->lack != TLS_DONE)
			return session->lack;
	}
	if (hello->filled !=
	    TLS_HEADER_SIZE + MESSAGE_HEADER_SIZE +
		    ((size_t)message[1] << 16 | (size_t)message[2] << 8 | message[3]))
		return fail(session, "its first record is not one whole message");
	return TLS_DONE;
}

static enum tls_status hear_hello(struct tls *tls, int fd)
{
	struct session *session = session_of(tls);

	session->wire = &(struct tls_wire){ .fd = fd };

	const enum tls_status status = collect_hello(session);
	session->wire = NULL;
	return status;
}

/* OpenSSL takes one key for a caller, and so gets the hello once for each. */
static enum tls_status recognise(struct session *session)
{
	struct tls_wire *wire = session->wire;
	const struct key_file *file = &session->keys->file;
	struct tls_wire replay = { .fd = -1,
				   .output = wire->output,
				   .output_room = wire->output_room };
	enum tls_status status = TLS_FAILED;

	session->wire = &replay;
	for (size_t key = 0; status == TLS_FAILED && key < file->set.count; key++) {
		replay.input = session->hello->bytes;
		replay.input_left = session->hello->filled;
		replay.output_size = 0;
		status = start_ssl(session, key) ? outcome(session, SSL_do_handshake(session->ssl))
						 : fail(session, "there is no memory for TLS");
	}
	session->wire = wire;
	wire->output_size = replay.output_size;
	if (status == TLS_FAILED)
		return status;
	if (status != TLS_PENDING || !session->has_given_key)
		return fail(session, "it has no key");
	free(session->hello);
	session->hello = NULL;
	/* It may have failed with the first key. */
	session->is_over = false;
	*session->pub.problem = '\0';
	return status;
}

static enum tls_status advance(struct session *session)
{
	if (session->hello)
		return recognise(session);
	if (!session->ssl && !start_ssl(session, 0))
		return fail(session, "there is no memory for TLS");

	const enum tls_status status = outcome(session, SSL_do_handshake(session->ssl));
	if (status != TLS_DONE)
		return status;
	/* No certificate is trusted, so this only makes sure. */
	if (!SSL_session_reused(session->ssl))
		return fail(session, "it has no key");
	session->is_established = true;
	OPENSSL_cleanse(session->key, KEY_SIZE);
	return status;
}

static enum tls_status shake(struct tls *tls, struct tls_wire *wire)
{
	struct session *session = session_of(tls);

	if (!session->ssl)
		key_file_refresh(&session->keys->file);
	if (!begin(session, wire))
		return TLS_FAILED;

	const enum tls_status status = advance(session);
	if (status == TLS_DONE)
		SSL_free_buffers(session->ssl);
	gate_leave();
	return status;
}

/* ---- Records */

static enum tls_status read_record(struct tls *tls, struct tls_wire *wire, void *to, size_t *size)
{
	struct session *session = session_of(tls);

	if (!begin(session, wire))
		return TLS_FAILED;

	const size_t room = *size;
	const enum tls_status status = outcome(session, SSL_read_ex(session->ssl, to, room, size));
	session->is_in_record =
		status != TLS_DONE || (room < TLS_PAYLOAD_MAX && SSL_pending(session->ssl));
	gate_leave();
	return status;
}

static bool write_record(struct tls *tls, struct tls_wire *wire, const void *from, size_t size)
{
	struct session *session = session_of(tls);

	if (unlikely(session->is_over) || !begin(session, wire))
		return false;
	if (unlikely(++session->records >= RECORDS_PER_KEY) &&
	    SSL_key_update(session->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
		session->records = 0;
	if (unlikely(!SSL_write_ex(session->ssl, from, size, &size)) &&
	    judge(session) != TLS_FAILED)
		fail(session, "TLS has failed to make a record");
	gate_leave();
	return !session->is_over;
}

/* Before 3.0.14, OpenSSL would free a buffer that holds a part of a record. */
static void rest(struct tls *tls)
{
	const struct session *session = session_of(tls);

	if (session->is_in_record || !gate_enter())
		return;
	SSL_free_buffers(session->ssl);
	gate_leave();
}

static void say_goodbye(struct tls *tls, struct tls_wire *wire)
{
	struct session *session = session_of(tls);

	if (session->is_over || !begin(session, wire))
		return;
	if (SSL_shutdown(session->ssl) < 0)
		ERR_clear_error();
	session->is_over = true;
	gate_leave();
}

/* ---- Opening and closing */

static void close_session(struct tls *tls)
{
	struct session *session = session_of(tls);

	if (gate_enter()) {
		SSL_free(session->ssl);
		gate_leave();
	}
	OPENSSL_cleanse(session->key, KEY_SIZE);
	free(session->hello);
	free(session);
}

static struct tls *open_session(struct tls_keys *keys, bool listening)
{
	struct session *session = heap_zeroed(sizeof(*session));

	if (!session)
		return NULL;
	session->pub.ops = &dapl_tls_ops;
	session->keys = keys;
	if (listening && !(session->hello = heap_zeroed(sizeof(*session->hello)))) {
		free(session);
		return NULL;
	}
	return &session->pub;
}

/* Whatever the machine's openssl.cnf has allowed, there is always the key and an exchange. */
static bool configure(SSL_CTX *context)
{
	SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_info_callback(context, note_alert);
	SSL_CTX_set_psk_client_callback(context, give_callers_key);
	SSL_CTX_set_psk_server_callback(context, give_key);
	return SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
	       SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) &&
	       SSL_CTX_set_ciphersuites(context, CIPHER_SUITES) &&
	       SSL_CTX_set_num_tickets(context, 0);
}

static bool prepare_openssl(struct tls_keys *keys)
{
	if (!gate_open() || !gate_enter()) {
		log_error("%s: cannot start OpenSSL", keys->file.adapter);
		return false;
	}
	keys->context = SSL_CTX_new(TLS_method());
	keys->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "NuDAPL");

	const bool prepared = keys->context && keys->method && configure(keys->context) &&
			      BIO_meth_set_read_ex(keys->method, bio_read) &&
			      BIO_meth_set_write_ex(keys->method, bio_write) &&
			      BIO_meth_set_ctrl(keys->method, bio_control);
	if (!prepared) {
		log_error("%s: cannot set up TLS: %s", keys->file.adapter,
			  error_text(ERR_peek_last_error()));
		ERR_clear_error();
	}
	gate_leave();
	return prepared;
}

static void close_keys(struct tls_keys *keys)
{
	if (gate_enter()) {
		SSL_CTX_free(keys->context);
		BIO_meth_free(keys->method);
		gate_leave();
	}
	OPENSSL_cleanse(keys, sizeof(*keys));
	free(keys);
}

static DAT_RETURN open_keys(const char *adapter, const char *path, struct tls_keys **opened)
{
	struct tls_keys *keys = heap_zeroed(sizeof(*keys));
	DAT_RETURN status = DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);

	if (!keys)
		return DAPL_NO_MEMORY;
	if (key_file_open(&keys->file, adapter, path))
		status = prepare_openssl(keys) ? DAT_SUCCESS : DAPL_NO_RESOURCE;
	if (status)
		close_keys(keys);
	else
		*opened = keys;
	return status;
}

const struct tls_ops dapl_tls_ops = {
	.release = NUDAPL_VERSION,
	.keys_open = open_keys,
	.keys_close = close_keys,
	.open = open_session,
	.close = close_session,
	.shake = shake,
	.hear_hello = hear_hello,
	.rest = rest,
	.read = read_record,
	.write = write_record,
	.say_goodbye = say_goodbye,
};
