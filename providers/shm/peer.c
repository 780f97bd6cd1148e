/* Other adapters: mapping their home, and noticing their death. */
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

bool peer_has_died(const struct peer *peer)
{
	struct pollfd signs[] = { { .fd = peer->life.fd, .events = POLLRDHUP },
				  { .fd = peer->process.fd, .events = POLLIN } };

	return peer->dead || poll(signs, ARRAY_SIZE(signs), 0) > 0;
}

void peer_check_life(struct peer *peer)
{
	if (!peer_has_died(peer))
		return;
	peer->dead = true;
	peer->reachable = false;
	peer->pid = 0;
	dapl_watch_stop(peer->shm->ia, &peer->life);
	dapl_watch_stop(peer->shm->ia, &peer->process);
	list_for_each (node, &peer->links)
		link_peer_died(container_of(node, struct link, peer_node));
}

static void pipe_hung_up(struct dapl_watch *watch, uint32_t events)
{
	(void)events;
	peer_check_life(container_of(watch, struct peer, life));
}

static void process_ended(struct dapl_watch *watch, uint32_t events)
{
	(void)events;
	peer_check_life(container_of(watch, struct peer, process));
}

static bool probe(struct peer *peer)
{
	uint64_t proof = 0;
	const struct iovec local = { &proof, sizeof(proof) };
	const struct iovec remote = { (void *)(uintptr_t)peer->home->proof_address, sizeof(proof) };

	if (!peer->pid)
		errno = ESRCH;
	else if (process_vm_readv(peer->pid, &local, 1, &remote, 1, 0) == sizeof(proof))
		return proof == peer->home->proof;
	peer->obstacle = errno;
	log_info("%s: all data for process %d takes the ring, because its memory is out of reach: "
		 "%m%s",
		 peer->shm->ia->name, (int)peer->pid, errno == EPERM ? tracing_advice() : "");
	return false;
}

int process_descriptor(const struct shm *shm, pid_t pid)
{
	int fd = -1;

#ifdef SYS_pidfd_open
	dapl_fd_guard_begin();
	/* Old versions of valgrind complain of the call. */
	if (!shm->under_valgrind)
		fd = dapl_fd_own((int)syscall(SYS_pidfd_open, pid, 0));
	dapl_fd_guard_end();
#else
	(void)shm, (void)pid;
#endif
	return fd;
}

struct peer *peer_new(struct shm *shm, pid_t pid, uint64_t identity)
{
	struct peer *peer = malloc(sizeof(*peer));

	if (!peer)
		return NULL;
	*peer = (struct peer){
		.shm = shm,
		.bell = -1,
		.pid = pid,
		.life = { .ready = pipe_hung_up, .fd = -1 },
		.process = { .ready = process_ended, .fd = -1 },
		.wake_retry.expired = peer_wake_again,
		.identity = identity,
		.users = 1,
	};
	list_init(&peer->links);
	list_init(&peer->boards);
	list_init(&peer->accepts);
	list_append(&shm->peers, &peer->node);
	return peer;
}

static struct peer *peer_map(struct shm *shm, int *fds, pid_t pid, uint64_t identity)
{
	struct peer *peer = peer_new(shm, pid, identity);

	if (!peer)
		return NULL;
	peer->home = memory_map(fds[SHM_FD_HOME], sizeof(*peer->home), SHARED_READ_ONLY);
	peer->hints = memory_map(fds[SHM_FD_HINTS], sizeof(*peer->hints), SHARED_READ_WRITE);
	peer->life.fd = descriptor_take(&fds[SHM_FD_LIFE]);
	peer->process.fd = descriptor_take(&fds[SHM_FD_PROCESS]);
	if (!peer->home || !peer->hints || !peer_can_be_woken(peer) ||
	    dapl_watch_start(shm->ia, &peer->life, 0) ||
	    dapl_watch_start(shm->ia, &peer->process, EPOLLIN)) {
		peer_put(peer);
		return NULL;
	}
	peer->lanes = peer->home->lanes;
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

		if (peer->identity == home.st_ino && !peer->dead && !peer_is_guarded(peer)) {
			peer->users++;
			return peer;
		}
	}
	return peer_map(shm, fds, pid, home.st_ino);
}

struct peer *peer_find(struct shm *shm, pid_t pid, const uint64_t *identity)
{
	list_for_each (node, &shm->peers) {
		struct peer *peer = container_of(node, struct peer, node);

		if (pid && peer->pid == pid && !peer_is_guarded(peer) &&
		    (!identity || peer->identity == *identity)) {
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
	dapl_timer_stop(peer->shm->ia, &peer->wake_retry);
	dapl_watch_stop(peer->shm->ia, &peer->life);
	dapl_watch_stop(peer->shm->ia, &peer->process);
	dapl_fd_close(&peer->bell);
	dapl_fd_close(&peer->life.fd);
	dapl_fd_close(&peer->process.fd);
	if (peer->home)
		munmap((void *)peer->home, sizeof(*peer->home));
	if (peer->hints)
		munmap(peer->hints, sizeof(*peer->hints));
	list_remove(&peer->node);
	free(peer);
}
