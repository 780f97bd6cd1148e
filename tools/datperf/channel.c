#include "tools/datperf/channel.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define CHANNEL_MAGIC "datperf"
/* The second has the same frames, and more tests. A server answers in its client's version. */
#define FIRST_VERSION 1u
#define CHANNEL_VERSION 2u
#define TICKS_PER_SECOND 4
#define LINGER_MS 1000
/* An end sends at most two messages before it needs an answer. */
#define INBOX_SIZE 2

/* Numbers are big-endian. Every version starts with the magic and the version. */
struct frame {
	char magic[sizeof(CHANNEL_MAGIC)];
	uint32_t version, type;
	struct message message;
};

_Static_assert(sizeof(struct frame) == 400, "the frame has no padding");

_Alignas(64) atomic_bool channel_moved;

static struct {
	int fd, timer;
	const char *peer, *required;
	bool shared_stderr;
	atomic_uint timeout_s, version;
	pthread_t thread;

	/* Guards the inbox, said_bye and writes to the socket. */
	pthread_mutex_t lock;
	pthread_cond_t arrived;
	struct frame inbox[INBOX_SIZE];
	unsigned int delivered, taken;
	bool said_bye;

	/* The thread's own. */
	struct frame partial;
	size_t partial_size;
	unsigned int quiet_ticks;
} channel = {
	.fd = -1,
	.version = FIRST_VERSION,
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.arrived = PTHREAD_COND_INITIALIZER,
};

/* Never blocks. Returns false if the peer is gone, or has not been reading for a long time. */
static bool transmit(enum message_type type, const struct message *message)
{
	struct frame frame = { CHANNEL_MAGIC, htobe32(channel.version), htobe32(type), *message };

	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		frame.message.words[i] = htobe64(message->words[i]);
	pthread_mutex_lock(&channel.lock);
	const bool sent = channel.said_bye || send(channel.fd, &frame, sizeof(frame),
						   MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof(frame);
	channel.said_bye |= type == MESSAGE_BYE;
	pthread_mutex_unlock(&channel.lock);
	return sent;
}

/* Only the first caller gets past this: its cause is the one that counts. */
static void claim_exit(void)
{
	static pthread_mutex_t exiting = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&exiting);
}

void fail(const char *format, ...)
{
	struct message cause = { 0 };
	char text[2 * MESSAGE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	claim_exit();
	for (char *c = text; *c; c++) {
		if (iscntrl((unsigned char)*c))
			*c = '?';
	}
	fprintf(stderr, "datperf: %s\n", text);
	memcpy(cause.bytes, text, strnlen(text, MESSAGE_BYTES - 1));
	/* Our connection stays up until the peer has the cause, or it would report a flush. */
	if (channel.fd >= 0 && transmit(MESSAGE_FAILED, &cause)) {
		shutdown(channel.fd, SHUT_WR);
		poll(&(struct pollfd){ .fd = channel.fd, .events = POLLRDHUP }, 1, LINGER_MS);
	}
	/* The other thread may be inside the library, so no destructor may run. */
	_exit(EXIT_FAILURE);
}

static void deliver(struct frame *frame)
{
	frame->type = be32toh(frame->type);
	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		frame->message.words[i] = be64toh(frame->message.words[i]);
	frame->message.bytes[MESSAGE_BYTES - 1] = '\0';
	channel.quiet_ticks = 0;

	if (frame->type == MESSAGE_PROGRESS)
		return;
	if (frame->type == MESSAGE_FAILED && channel.shared_stderr) {
		claim_exit();
		_exit(EXIT_FAILURE);
	}
	if (frame->type == MESSAGE_FAILED)
		fail("the %s failed: %s", channel.peer, frame->message.bytes);

	pthread_mutex_lock(&channel.lock);
	const bool room = channel.delivered - channel.taken < INBOX_SIZE;
	if (room)
		channel.inbox[channel.delivered++ % INBOX_SIZE] = *frame;
	pthread_cond_signal(&channel.arrived);
	pthread_mutex_unlock(&channel.lock);
	if (!room)
		fail("the %s sent a message out of turn", channel.peer);
}

static void agree_on_version(uint32_t version)
{
	if (version < FIRST_VERSION || version > CHANNEL_VERSION)
		fail("the %s speaks version %" PRIu32
		     " of datperf's protocol, and this end version %u",
		     channel.peer, version, CHANNEL_VERSION);
	if (channel.required && version < CHANNEL_VERSION)
		fail("the %s's datperf is too old for %s: install this version there too",
		     channel.peer, channel.required);
	channel.version = version;
}

/* Returns false once the peer has said goodbye. */
static bool read_socket(void)
{
	struct frame *frame = &channel.partial;
	const ssize_t got = recv(channel.fd, (char *)frame + channel.partial_size,
				 sizeof(*frame) - channel.partial_size, 0);

	if (got <= 0)
		fail("the %s went away before the test ended", channel.peer);
	channel.partial_size += (size_t)got;
	if (channel.partial_size < offsetof(struct frame, type))
		return true;
	if (memcmp(frame->magic, CHANNEL_MAGIC, sizeof(frame->magic)) != 0)
		fail("the %s is not datperf", channel.peer);
	agree_on_version(be32toh(frame->version));
	if (channel.partial_size < sizeof(*frame))
		return true;
	channel.partial_size = 0;
	deliver(frame);
	return frame->type != MESSAGE_BYE;
}

/* The target of a write or read does nothing for a whole round, so either end's progress counts. */
static void tick(void)
{
	const unsigned int timeout_s = channel.timeout_s;
	uint64_t expirations;

	if (read(channel.timer, &expirations, sizeof(expirations)) < 0)
		fail("cannot read the timer: %m");
	if (atomic_exchange(&channel_moved, false)) {
		channel.quiet_ticks = 0;
		/* A peer that has gone is for read_socket to report: it may have left a cause. */
		transmit(MESSAGE_PROGRESS, &(struct message){ 0 });
	} else if (++channel.quiet_ticks > timeout_s * TICKS_PER_SECOND) {
		fail("no progress for %u s (--timeout): the %s is stopped or out of reach, or a "
		     "message was lost",
		     timeout_s, channel.peer);
	}
}

static bool main_thread_finished(void)
{
	pthread_mutex_lock(&channel.lock);
	const bool finished = channel.said_bye;
	pthread_mutex_unlock(&channel.lock);
	return finished;
}

static void *watch(void *unused)
{
	struct pollfd fds[] = { { channel.fd, POLLIN, 0 }, { channel.timer, POLLIN, 0 } };

	while (fds[0].fd >= 0 || !main_thread_finished()) {
		if (poll(fds, 2, -1) < 0)
			continue;
		if (fds[0].revents && !read_socket())
			fds[0].fd = -1;
		if (fds[1].revents)
			tick();
	}
	return unused;
}

static void arm_timer(long first_ns)
{
	const struct itimerspec period = {
		.it_interval.tv_nsec = 1000000000 / TICKS_PER_SECOND,
		.it_value.tv_nsec = first_ns,
	};

	if (channel.timer < 0 || timerfd_settime(channel.timer, 0, &period, NULL))
		fail("cannot start a timer: %m");
}

void channel_set_timeout(uint32_t timeout_s)
{
	channel.timeout_s = timeout_s;
}

void channel_require(const char *feature)
{
	channel.required = feature;
	channel.version = CHANNEL_VERSION;
}

void channel_start(int fd, const char *peer, bool shared_stderr, uint32_t timeout_s)
{
	channel.fd = fd;
	channel.peer = peer;
	channel.shared_stderr = shared_stderr;
	channel.timeout_s = timeout_s;
	channel.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	arm_timer(1);
	errno = pthread_create(&channel.thread, NULL, watch, NULL);
	if (errno)
		fail("cannot start a thread: %m");
}

void channel_start_alone(uint32_t timeout_s)
{
	channel_start(-1, "other end", false, timeout_s);
	pthread_detach(channel.thread);
}

void channel_finish(void)
{
	channel_send(MESSAGE_BYE, &(struct message){ 0 });
	channel_receive(MESSAGE_BYE);
	/* Wakes the thread, if the peer said goodbye first. */
	arm_timer(1);
	pthread_join(channel.thread, NULL);
	close(channel.timer);
	close(channel.fd);
	channel.fd = -1;
}

void channel_send(enum message_type type, const struct message *message)
{
	/* If this fails no answer comes, and the thread reports why. */
	transmit(type, message);
}

struct message channel_receive(enum message_type type)
{
	pthread_mutex_lock(&channel.lock);
	while (channel.taken == channel.delivered)
		pthread_cond_wait(&channel.arrived, &channel.lock);
	const struct frame frame = channel.inbox[channel.taken++ % INBOX_SIZE];
	pthread_mutex_unlock(&channel.lock);
	if (frame.type != type)
		fail("the %s sent message %" PRIu32 " where %u was due", channel.peer, frame.type,
		     type);
	return frame.message;
}
