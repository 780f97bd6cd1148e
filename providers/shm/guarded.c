/*
 * A guarded peer is one of another user or network namespace, met in a directory. It gets neither
 * our home nor our hints, and we have none of its. All that the two share is one board, its links,
 * and two socket pairs, which the listener makes. So nothing that such a peer can touch matters to
 * a third, and every transfer takes the ring, where the target checks it.
 *
 * Each side copies its lanes' state to the board. A byte on the `bell` socket names a lane to wake.
 * Every lane that uses the board sleeps on that, and passes on what is for another. A byte on the
 * `life` socket is an alert, for the adapter's thread.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <dapl/kit/log.h>

#include "providers/shm/line.h"

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif

/* For where the sysctl cannot be read. */
#define USUAL_UNMAPPED_USER 65534

#define BYTES_PER_READ 64
#define EVENTS_PER_WAKE 64

void descriptors_admit(int socket, bool admitted)
{
	setsockopt(socket, SOL_SOCKET, SO_PASSRIGHTS, &(int){ admitted }, sizeof(int));
}

bool user_is_own(const struct shm *shm, uid_t user)
{
	if (user != geteuid() || !shm->directory)
		return user == geteuid();
	return user != shm->unmapped_user && user != USUAL_UNMAPPED_USER;
}

/* This and the next are no cancellation points, and do not trust the descriptor not to block. */
bool guarded_signal(int socket, uint32_t lane)
{
	return syscall(SYS_sendto, socket, &(uint8_t){ (uint8_t)lane }, 1,
		       MSG_NOSIGNAL | MSG_DONTWAIT, NULL, 0) >= 0;
}

/* Returns the lanes that were named, as bits. A socket that has ended takes the peer with it. */
static uint32_t read_signals(const struct peer *peer, int socket)
{
	uint8_t bytes[BYTES_PER_READ] = { 0 };
	const long count =
		syscall(SYS_recvfrom, socket, bytes, sizeof(bytes), MSG_DONTWAIT, NULL, NULL);
	uint32_t lanes = 0;

	if (count == 0 || (count < 0 && errno != EAGAIN))
		shutdown(peer->life.fd, SHUT_RDWR);
	for (long i = 0; i < count; i++)
		lanes |= UINT32_C(1) << bytes[i] % SHM_LANES;
	return lanes;
}

static void life_ready(struct dapl_watch *watch, uint32_t events)
{
	struct peer *peer = container_of(watch, struct peer, life);

	for (uint32_t lanes = read_signals(peer, watch->fd); lanes; lanes &= lanes - 1) {
		const struct lane *lane = peer->shm->lanes[__builtin_ctz(lanes)];

		if (lane)
			dapl_lane_check_poller(lane->pub);
	}
	if (events != EPOLLIN)
		peer_check_life(peer);
}

void guarded_clear(const struct lane *lane)
{
	struct epoll_event events[EVENTS_PER_WAKE];
	const long count =
		syscall(SYS_epoll_pwait, lane->pub->wake_fd, events, EVENTS_PER_WAKE, 0, NULL, 0);
	uint32_t lanes = 0;

	for (long i = 0; i < count; i++) {
		const struct peer *peer = events[i].data.ptr;

		if (peer)
			lanes |= read_signals(peer, peer->bell);
		else
			wake_socket_clear(lane->socket);
	}
	for (lanes &= ~(UINT32_C(1) << lane->pub->index); lanes; lanes &= lanes - 1)
		peer_wake(&lane->shm->self, (uint32_t)__builtin_ctz(lanes), true);
}

int guarded_wake_fd(int socket)
{
	int fd = dapl_fd_own(epoll_create1(EPOLL_CLOEXEC));

	if (fd >= 0 &&
	    epoll_ctl(fd, EPOLL_CTL_ADD, socket, &(struct epoll_event){ .events = EPOLLIN }) != 0)
		dapl_fd_close(&fd);
	return fd;
}

static void copy_state(const struct lane *lane, const struct board *board)
{
	struct shm_lane *copy = &board->shared->states[board->side][lane->pub->index];

	if (load_relaxed(&copy->polling) != lane->polling)
		store_relaxed(&copy->polling, lane->polling);
	store_relaxed(&copy->processor, load_relaxed(&lane->shared->processor));
	store_relaxed(&copy->alarm, load_relaxed(&lane->shared->alarm));
}

void guarded_publish(const struct lane *lane)
{
	list_for_each (node, &lane->guarded)
		copy_state(lane, container_of(node, struct board_use, guarded_node)->board);
	/* Pairs with alarm_for(), as the store in shm_arm() does. */
	full_fence();
}

void guarded_join(struct lane *lane, struct board_use *use)
{
	struct peer *peer = use->board->peer;
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = peer };

	list_append(&lane->guarded, &use->guarded_node);
	if (!lane->guarded_count++) {
		lane_offer_futex(lane);
		dapl_lane_rearm(lane->pub);
	}
	copy_state(lane, use->board);
	if (epoll_ctl(lane->pub->wake_fd, EPOLL_CTL_ADD, peer->bell, &event) == 0)
		return;
	log_error("%s: breaking the connections with a peer: cannot watch a descriptor: %m",
		  lane->pub->ia->name);
	shutdown(peer->life.fd, SHUT_RDWR);
}

void guarded_leave(struct lane *lane, struct board_use *use)
{
	list_remove(&use->guarded_node);
	lane->guarded_count--;
	lane_offer_futex(lane);
	epoll_ctl(lane->pub->wake_fd, EPOLL_CTL_DEL, use->board->peer->bell, NULL);
}

/* Takes over the two sockets. The line gets a use of the peer. */
static bool meet(struct line *line, uint64_t identity, int *bell, int *life)
{
	struct peer *peer = peer_new(line->shm, line->pid, identity);

	if (!peer)
		return false;
	line->peer = peer;
	peer->user = line->user;
	peer->bell = descriptor_take(bell);
	peer->life = (struct dapl_watch){ .ready = life_ready, .fd = descriptor_take(life) };
	peer->process.fd = line->pid ? process_descriptor(line->shm, line->pid) : -1;
	descriptors_admit(peer->bell, false);
	descriptors_admit(peer->life.fd, false);
	return dapl_watch_start(line->shm->ia, &peer->life, EPOLLIN | EPOLLRDHUP) == DAT_SUCCESS &&
	       (peer->process.fd < 0 ||
		dapl_watch_start(line->shm->ia, &peer->process, EPOLLIN) == DAT_SUCCESS);
}

static bool take_board(struct line *line, struct board *board)
{
	line->board = board;
	if (board)
		line->peer->lanes = board->shared->states[!board->side];
	return board;
}

bool guarded_find(struct line *line, enum side_index side, uint64_t identity)
{
	list_for_each (node, &line->shm->boards) {
		struct board *board = container_of(node, struct board, node);
		struct peer *peer = board->peer;

		if (peer_is_guarded(peer) && !peer->dead && peer->user == line->user &&
		    board->side == side &&
		    identity == (side == SIDE_ACTIVE ? peer->identity : board->identity)) {
			board->users++;
			peer->users++;
			line->board = board;
			line->peer = peer;
			return true;
		}
	}
	return false;
}

static bool open_pair(int *ours, int *theirs)
{
	int ends[2];

	dapl_fd_guard_begin();
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0) {
		*ours = dapl_fd_own(ends[0]);
		*theirs = dapl_fd_own(ends[1]);
	}
	dapl_fd_guard_end();
	return *ours >= 0 && *theirs >= 0;
}

bool guarded_offer(struct line *line)
{
	const struct shm_message message = message_make(SHM_PAIR, (struct dapl_private_data){ 0 });
	struct envelope theirs = { .fds = { -1, -1, -1, -1 } };
	int bell = -1, life = -1;
	const bool sent = open_pair(&bell, &theirs.fds[SHM_PAIR_BELL]) &&
			  open_pair(&life, &theirs.fds[SHM_PAIR_LIFE]) &&
			  meet(line, 0, &bell, &life) &&
			  take_board(line, board_create(line->peer, &theirs.fds[SHM_PAIR_BOARD])) &&
			  message_send(line->watch.fd, &message, theirs.fds);
	const int error = errno;

	envelope_close(&theirs);
	dapl_fd_close(&bell);
	dapl_fd_close(&life);
	if (sent)
		line->unread = SHM_PAIR_COUNT;
	else
		line_forget_peer(line);
	errno = error;
	return sent;
}

bool guarded_take(struct line *line, uint64_t listener, int *fds)
{
	line_forget_peer(line);
	return meet(line, listener, &fds[SHM_PAIR_BELL], &fds[SHM_PAIR_LIFE]) &&
	       take_board(line, board_map(line->peer, fds[SHM_PAIR_BOARD]));
}
