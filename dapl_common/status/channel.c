/* The pipe and the memfd through which datstat asks, served by the adapter's thread. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "base/compat.h"
#include "dapl_common/status/status.h"

/* A pipe's pages count against a limit of its user's, whether they are used or not. */
#define PIPE_SIZE 4096
/* It tells a long queue that moves from one that does not. */
#define PREPARING_TIME DAPL_MILLISECONDS(250)
/* After this an answer's memory is given back. */
#define KEEPING_TIME DAPL_MILLISECONDS(10000)

struct status_channel {
	struct ia *ia;
	struct dapl_watch questions;
	int answers;
	uint64_t sequence;
	struct dapl_timer prepared, stale;
};

static bool write_at(int fd, const void *bytes, size_t size, off_t offset)
{
	/* Only a limit on files' sizes cuts it short. */
	errno = EFBIG;
	return pwrite(fd, bytes, size, offset) == (ssize_t)size;
}

static void write_header(struct status_channel *channel, size_t size, int error)
{
	const struct status_header header = { ++channel->sequence, size, error };

	write_at(channel->answers, &header, sizeof(header), 0);
}

static void forget_answer(struct dapl_timer *timer)
{
	struct status_channel *channel = container_of(timer, struct status_channel, stale);

	write_header(channel, 0, 0);
	write_header(channel, 0,
		     ftruncate(channel->answers, sizeof(struct status_header)) ? errno : ESTALE);
}

static void answer(struct dapl_timer *timer)
{
	struct status_channel *channel = container_of(timer, struct status_channel, prepared);
	char *items = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&items, &size);
	int error = ENOMEM;

	write_header(channel, 0, 0);
	if (out) {
		snapshot_write(channel->ia, out);

		const bool whole = !ferror(out);
		if (fclose(out) == 0 && whole)
			error = write_at(channel->answers, items, size,
					 sizeof(struct status_header))
					? 0
					: errno;
	}
	write_header(channel, size, error);
	free(items);
	dapl_timer_start(&channel->ia->runtime.transports->pub, &channel->stale,
			 dapl_now() + KEEPING_TIME);
}

static void asked(struct dapl_watch *watch, uint32_t events)
{
	struct status_channel *channel = container_of(watch, struct status_channel, questions);
	struct dapl_ia *pub = &channel->ia->runtime.transports->pub;
	char questions[PIPE_SIZE];

	(void)events;
	if (read(watch->fd, questions, sizeof(questions)) <= 0 || channel->prepared.started)
		return;
	dapl_timer_stop(pub, &channel->stale);
	dapl_timer_start(pub, &channel->prepared,
			 snapshot_prepare(channel->ia) ? dapl_now() + PREPARING_TIME : 0);
}

/* datstat opens a writing end for itself. Without one the pipe has hung up, so it is watched for
 * edges. */
static bool open_descriptors(struct status_channel *channel)
{
	struct dapl_ia *pub = &channel->ia->runtime.transports->pub;
	char name[sizeof(STATUS_NAME) + 40 + STATUS_ADAPTER_MAX];
	struct stat pipe_file;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
		return false;
	close(ends[1]);
	channel->questions.fd = dapl_fd_own(ends[0]);
	if (channel->questions.fd < 0 || fstat(channel->questions.fd, &pipe_file) != 0)
		return false;
	fcntl(channel->questions.fd, F_SETPIPE_SZ, PIPE_SIZE);
	snprintf(name, sizeof(name), STATUS_NAME " %d %d %" PRIu64 " %.*s", STATUS_VERSION,
		 channel->questions.fd, (uint64_t)pipe_file.st_ino, STATUS_ADAPTER_MAX, pub->name);
	channel->answers = dapl_fd_own(memfd_create(name, MFD_CLOEXEC));
	return channel->answers >= 0 &&
	       dapl_watch_start(pub, &channel->questions, EPOLLIN | EPOLLET) == DAT_SUCCESS;
}

void status_open(struct ia *ia)
{
	if (!setting_number(SETTING_STAT))
		return;
	ia->status = malloc(sizeof(*ia->status));
	if (ia->status)
		*ia->status = (struct status_channel){ .ia = ia,
						       .questions = { .ready = asked, .fd = -1 },
						       .answers = -1,
						       .prepared.expired = answer,
						       .stale.expired = forget_answer };
	if (ia->status && open_descriptors(ia->status))
		return;
	log_info("%s: datstat will not see this adapter: %m", ia->info.name);
	status_close(ia);
}

void status_close(struct ia *ia)
{
	struct status_channel *channel = ia->status;
	struct dapl_ia *pub = &ia->runtime.transports->pub;

	if (!channel)
		return;
	dapl_timer_stop(pub, &channel->prepared);
	dapl_timer_stop(pub, &channel->stale);
	dapl_watch_stop(pub, &channel->questions);
	dapl_fd_close(&channel->questions.fd);
	dapl_fd_close(&channel->answers);
	free(channel);
	ia->status = NULL;
}
