/* Other adapters: mapping their home, waking them, and noticing their death. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <dapl/kit/log.h>

#include "providers/shm/shm.h"

#define BELL_RETRY DAPL_MILLISECONDS(1)

/* A full socket is readable already, and a closed one is noticed by its watch. */
static void wake(struct peer *peer)
{
	/* Not send(), which is a cancellation point. */
	if (syscall(SYS_sendto, peer->bell.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0) < 0 &&
	    (errno == ENOMEM || errno == ENOBUFS))
		dapl_timer_start(peer->shm->ia, &peer->bell_retry, dapl_now() + BELL_RETRY);
}

static void wake_again(struct dapl_timer *timer)
{
	wake(container_of(timer, struct peer, bell_retry));
}

void peer_ring(const struct link *link, bool urgent)
{
	struct peer *peer = link->peer;
	struct shm_home *home = peer->home;
	const uint32_t word = link->peer_id / 64;

	/* These pair with the exchanges in answer_bells(),
	 * and the load with the store in shm_arm(). */
	atomic_fetch_or(&home->bells[word], UINT64_C(1) << link->peer_id % 64);
	atomic_fetch_or(&home->bell_groups, UINT64_C(1) << word / SHM_WORDS_PER_GROUP);

	const uint32_t alarm = atomic_load(&home->alarm);
	const uint32_t sleep = alarm % (1U << SHM_SLEEP_BITS);
	if (sleep < (urgent ? SHM_WAKE_IF_URGENT : SHM_WAKE_ALWAYS) || alarm == peer->woken_for)
		return;
	peer->woken_for = alarm;
	wake(peer);
}

static void mark_dead(struct peer *peer)
{
	peer->dead = true;
	peer->reachable = false;
	peer->pid = 0;
}

static bool has_died(const struct peer *peer, long wait_ns)
{
	struct pollfd signs[] = { { .fd = peer->bell.fd, .events = POLLRDHUP },
				  { .fd = peer->process.fd, .events = POLLIN } };
	struct timespec wait = { .tv_nsec = wait_ns };

	return syscall(SYS_ppoll, signs, ARRAY_SIZE(signs), &wait, NULL, 0) > 0;
}

bool peer_wait(struct peer *peer)
{
	if (!peer->dead && has_died(peer, 50000))
		mark_dead(peer);
	return peer->dead;
}

static void sign_of_death(struct peer *peer)
{
	if (!has_died(peer, 0))
		return;
	mark_dead(peer);
	dapl_watch_stop(peer->shm->ia, &peer->bell);
	dapl_watch_stop(peer->shm->ia, &peer->process);
	list_for_each (node, &peer->links)
		link_peer_died(container_of(node, struct link, peer_node));
}

static void bell_hung_up(struct dapl_watch *watch, uint32_t events)
{
	(void)events;
	sign_of_death(container_of(watch, struct peer, bell));
}

static void process_ended(struct dapl_watch *watch, uint32_t events)
{
	(void)events;
	sign_of_death(container_of(watch, struct peer, process));
}

static bool probe(const struct peer *peer)
{
	uint64_t proof = 0;
	const struct iovec local = { &proof, sizeof(proof) };
	const struct iovec remote = { (void *)(uintptr_t)peer->home->proof_address, sizeof(proof) };

	if (!peer->pid)
		errno = ESRCH;
	else if (process_vm_readv(peer->pid, &local, 1, &remote, 1, 0) == sizeof(proof))
		return proof == peer->home->proof;
	log_info("%s: all data for process %d takes the ring, because its memory is out of reach: "
		 "%m%s",
		 peer->shm->ia->name, (int)peer->pid, errno == EPERM ? tracing_advice() : "");
	return false;
}

static int take(int *fd)
{
	const int taken = *fd;

	*fd = -1;
	return taken;
}

static struct peer *peer_new(struct shm *shm, int *fds, pid_t pid, uint64_t identity)
{
	struct peer *peer = malloc(sizeof(*peer));

	if (!peer)
		return NULL;
	*peer = (struct peer){
		.shm = shm,
		.home = memory_map(fds[SHM_FD_HOME], sizeof(*peer->home), SHARED_READ_WRITE),
		.pid = pid,
		.bell = { .ready = bell_hung_up, .fd = take(&fds[SHM_FD_BELL]) },
		.process = { .ready = process_ended, .fd = take(&fds[SHM_FD_PROCESS]) },
		.bell_retry.expired = wake_again,
		.identity = identity,
		.users = 1,
	};
	list_init(&peer->links);
	list_init(&peer->accepts);
	list_append(&shm->peers, &peer->node);
	if (!peer->home || dapl_watch_start(shm->ia, &peer->bell, EPOLLRDHUP) ||
	    dapl_watch_start(shm->ia, &peer->process, EPOLLIN)) {
		peer_put(peer);
		return NULL;
	}
	peer->reachable = shm->direct && !peer->home->keeps_out && probe(peer);
	return peer;
}

struct peer *peer_get(struct shm *shm, int *fds, pid_t pid)
{
	struct stat home;

	/*
	 * Inside a user namespace all unmapped users look alike. Only a file's true owner may
	 * change its mode, so this tells them apart. Root's was made before a setuid.
	 */
	if (fstat(fds[SHM_FD_HOME], &home) != 0 ||
	    (home.st_uid != 0 && fchmod(fds[SHM_FD_HOME], home.st_mode) != 0))
		return NULL;
	list_for_each (node, &shm->peers) {
		struct peer *peer = container_of(node, struct peer, node);

		if (peer->identity == home.st_ino && !peer->dead) {
			peer->users++;
			return peer;
		}
	}
	return peer_new(shm, fds, pid, home.st_ino);
}

struct peer *peer_find(struct shm *shm, pid_t pid, const uint64_t *identity)
{
	list_for_each (node, &shm->peers) {
		struct peer *peer = container_of(node, struct peer, node);

		if (pid && peer->pid == pid && (!identity || peer->identity == *identity)) {
			peer->users++;
			return peer;
		}
	}
	return NULL;
}

void peer_put(struct peer *peer)
{
	if (--peer->users)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(peer->mappings); i++)
		backing_unmap(&peer->mappings[i]);
	dapl_timer_stop(peer->shm->ia, &peer->bell_retry);
	dapl_watch_stop(peer->shm->ia, &peer->bell);
	dapl_watch_stop(peer->shm->ia, &peer->process);
	dapl_fd_close(&peer->bell.fd);
	dapl_fd_close(&peer->process.fd);
	if (peer->home)
		munmap(peer->home, sizeof(*peer->home));
	list_remove(&peer->node);
	free(peer);
}
