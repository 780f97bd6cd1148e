#include "providers/shm/line.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include <dapl/kit/log.h>

#define PAUSE_MIN DAPL_MILLISECONDS(1)
#define PAUSE_MAX DAPL_MILLISECONDS(250)

void log_other_user(const struct shm *shm, struct ucred other)
{
	log_print(shm->has_others ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
		  "%s: refusing a connection with process %d of another user (uid %u)%s",
		  shm->ia->name, (int)other.pid, (unsigned int)other.uid,
		  shm->has_others ? " in shared memory" : "; NUDAPL_SHM_DIR lets users meet");
}

void line_send_early(int socket, const struct shm_message *message)
{
	/* Both ends then see a hang-up, and the caller tries again. */
	if (!message_send(socket, message, NULL))
		shutdown(socket, SHUT_RDWR);
}

void line_say(int socket, enum shm_message_type type)
{
	const struct shm_message message = message_make(type, (struct dapl_private_data){ 0 });

	line_send_early(socket, &message);
}

bool line_send(struct line *line, const struct shm_message *message, const int *fds)
{
	if (message_send(line->watch.fd, message, fds))
		return true;
	if (errno == EAGAIN) {
		line->full = true;
	} else if (errno == EPIPE || errno == ECONNRESET) {
		/* The other end may only have stopped reading. What it has sent can still be read.
		 */
		shutdown(line->watch.fd, SHUT_RDWR);
	} else {
		log_shortage(line->shm);
		line_pause(line);
	}
	return false;
}

bool line_send_hello(struct line *line)
{
	const struct shm_message hello = message_make(SHM_HELLO, (struct dapl_private_data){ 0 });

	return line_send(line, &hello, line->shm->fds);
}

bool line_watch(struct line *line)
{
	const uint32_t events = (line->deaf ? 0 : EPOLLIN) | (line->full ? EPOLLOUT : 0);

	if (line->watch.started && events == line->events)
		return true;
	line->events = events;
	return dapl_watch_start(line->shm->ia, &line->watch, events) == DAT_SUCCESS;
}

void line_pause(struct line *line)
{
	const uint64_t now = dapl_now();

	if (line->retry.started)
		return;
	line->pause = MIN(MAX(2 * line->pause, PAUSE_MIN), PAUSE_MAX);
	/* The proof is a random number, and differs between adapters. */
	dapl_timer_start(line->shm->ia, &line->retry,
			 now + line->pause / 2 + (line->shm->proof ^ now) % line->pause);
}

void line_forget_peer(struct line *line)
{
	if (line->board)
		board_put(line->board);
	if (line->peer)
		peer_put(line->peer);
	line->board = NULL;
	line->peer = NULL;
}

void line_hang_up(struct line *line)
{
	dapl_timer_stop(line->shm->ia, &line->retry);
	dapl_watch_stop(line->shm->ia, &line->watch);
	dapl_fd_close(&line->watch.fd);
	line_forget_peer(line);
	line->full = false;
}

/* One within this process may be the other end of that which is asking. */
static bool any_open(const struct list *lines, const struct line *own)
{
	list_for_each (node, lines) {
		const struct line *line = container_of(node, struct line, node);

		if (line != own && line->watch.fd >= 0 && line->pid != getpid())
			return true;
	}
	return false;
}

bool lines_may_end(const struct shm *shm, const struct line *own)
{
	return any_open(&shm->calls, own) || any_open(&shm->desks, own);
}

void log_shortage(struct shm *shm)
{
	if (errno != shm->shortage)
		log_warn("%s: connections have to wait: %m", shm->ia->name);
	shm->shortage = errno;
}

void spare_release(struct shm *shm)
{
	dapl_fd_close(&shm->spare_fd);
}

void spare_reserve(struct shm *shm)
{
	if (shm->spare_fd < 0)
		shm->spare_fd = dapl_fd_own(
			fcntl(shm->fds[SHM_FD_HOME], F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

static int open_own_process(const struct shm *shm)
{
	const int fd = process_descriptor(shm, getpid());

	return fd >= 0 ? fd : dapl_fd_own(fcntl(shm->fds[SHM_FD_LIFE], F_DUPFD_CLOEXEC, 0));
}

/* The pipe outlives us in a child that ran no fork handlers; a pidfd does not. */
static bool open_signs_of_life(struct shm *shm)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	shm->fds[SHM_FD_LIFE] = dapl_fd_own(ends[0]);
	shm->life_fd = dapl_fd_own(ends[1]);
	if (shm->life_fd < 0 || shm->fds[SHM_FD_LIFE] < 0)
		return false;
	shm->fds[SHM_FD_PROCESS] = open_own_process(shm);
	return shm->fds[SHM_FD_PROCESS] >= 0;
}

bool lines_prepare(struct shm *shm)
{
	if (shm->life_fd >= 0)
		return true;
	dapl_fd_guard_begin();
	if (open_signs_of_life(shm))
		spare_reserve(shm);
	dapl_fd_guard_end();
	if (shm->spare_fd >= 0)
		return true;
	log_error("%s: cannot create the adapter's descriptors: %m", shm->ia->name);
	dapl_fd_close(&shm->fds[SHM_FD_PROCESS]);
	dapl_fd_close(&shm->fds[SHM_FD_LIFE]);
	dapl_fd_close(&shm->life_fd);
	return false;
}
