/*
 * Waking a peer. A consumer that waits for nothing else sleeps on a futex in the hints. For other
 * sleepers each lane has a datagram socket with a name, so that a peer can wake just that lane
 * without holding a descriptor for it. The adapter's thread has another, for alerts: a target that
 * seems to poll has left a request lying, and may have turned to computing.
 */
#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <dapl/kit/socket.h>

#include "providers/shm/shm.h"

#define RETRY_MIN DAPL_MILLISECONDS(1)
#define RETRY_MAX DAPL_MILLISECONDS(100)
#define DATAGRAMS_PER_READ 16

static socklen_t name_of(uint64_t id, struct sockaddr_un *name)
{
	static const char prefix[] = "\0nudapl/wake/";
	char *at = mempcpy(name->sun_path, prefix, sizeof(prefix) - 1);

	name->sun_family = AF_UNIX;
	for (int shift = 60; shift >= 0; shift -= 4)
		*at++ = "0123456789abcdef"[id >> shift & 0xf];
	return (socklen_t)(at - (char *)name);
}

/* Not sendto(), which is a cancellation point. */
static bool send_to(const struct shm *shm, uint64_t id, struct shm_wake wake)
{
	struct sockaddr_un name;
	const socklen_t size = name_of(id, &name);

	return syscall(SYS_sendto, shm->alerts.fd, &wake, sizeof(wake), MSG_NOSIGNAL, &name,
		       size) >= 0;
}

/* Any user can send to an abstract name. A sandbox that refuses the filter only lets them wake us.
 */
static void admit_only(int fd, uint32_t token)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct shm_wake, token)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(token), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, sizeof(struct shm_wake)),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog program;

	memset(&program, 0, sizeof(program));
	program.len = ARRAY_SIZE(steps);
	program.filter = steps;
	setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

/* A name is unknown in another network namespace, which a thread can have entered since. */
static bool is_known(const struct shm *shm, uint64_t id, uint32_t token)
{
	return send_to(shm, id, (struct shm_wake){ .token = ~token }) || errno != ECONNREFUSED;
}

int wake_socket_open(const struct shm *shm, uint64_t *id)
{
	struct sockaddr_un name;
	int fd = random_fill(id, sizeof(*id)) ? socket_open(AF_UNIX, SOCK_DGRAM) : -1;

	if (fd < 0)
		return -1;
	admit_only(fd, shm->home->token);
	if (bind(fd, (const struct sockaddr *)&name, name_of(*id, &name)) != 0 ||
	    (shm->alerts.fd >= 0 && !is_known(shm, *id, shm->home->token)))
		dapl_fd_close(&fd);
	return fd;
}

void wake_socket_clear(int fd)
{
	struct mmsghdr datagrams[DATAGRAMS_PER_READ] = { 0 };
	struct shm_wake unread;
	struct iovec sink = { &unread, sizeof(unread) };

	/* qemu-user takes no datagram for a message that has no buffer. */
	for (size_t i = 0; i < DATAGRAMS_PER_READ; i++) {
		datagrams[i].msg_hdr.msg_iov = &sink;
		datagrams[i].msg_hdr.msg_iovlen = 1;
	}
	syscall(SYS_recvmmsg, fd, datagrams, DATAGRAMS_PER_READ, 0, NULL);
}

bool peer_can_be_woken(const struct peer *peer)
{
	return is_known(peer->shm, peer->home->thread_socket_id, peer->home->token);
}

/* A socket that is gone is noticed with its adapter. A full one cannot be told from our own. */
static bool wake_lane(const struct peer *peer, uint32_t lane)
{
	const bool sent = peer_is_guarded(peer)
				  ? guarded_signal(peer->bell, lane)
				  : send_to(peer->shm, peer->lanes[lane].socket_id,
					    (struct shm_wake){ peer->home->token, lane });

	return sent || (errno != EAGAIN && errno != ENOMEM && errno != ENOBUFS);
}

void lane_offer_futex(const struct lane *lane)
{
	lane->pub->wake_word =
		lane->guarded_count ? NULL : &lane->shm->hints->lanes[lane->pub->index].futex;
}

static void wake_futex(uint32_t *futex)
{
	__atomic_fetch_add(futex, 1, __ATOMIC_SEQ_CST);
	syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX);
}

/* The lane's alarm if it has yet to be woken for such news, and otherwise 0. */
static uint32_t alarm_for(const struct peer *peer, uint32_t lane, bool urgent)
{
	/* Pairs with the store in shm_arm(). */
	const uint32_t alarm = atomic_load(&peer->lanes[lane].alarm);

	if (alarm % (1U << SHM_SLEEP_BITS) < (urgent ? SHM_WAKE_IF_URGENT : SHM_WAKE_ALWAYS))
		return 0;
	return alarm == load_relaxed(&peer->woken_for[lane]) ? 0 : alarm;
}

static void wake_for(struct peer *peer, uint32_t lane, uint32_t alarm)
{
	store_relaxed(&peer->woken_for[lane], alarm);
	if (alarm % (1U << SHM_SLEEP_BITS) == SHM_WAKE_BY_FUTEX && !peer_is_guarded(peer)) {
		wake_futex(&peer->hints->lanes[lane].futex);
		return;
	}
	if (wake_lane(peer, lane))
		return;
	peer->unwoken |= UINT32_C(1) << lane;
	peer->wake_pause = RETRY_MIN;
	dapl_timer_start(peer->shm->ia, &peer->wake_retry, dapl_now() + RETRY_MIN);
}

bool peer_wake(struct peer *peer, uint32_t lane, bool urgent)
{
	const uint32_t alarm = alarm_for(peer, lane, urgent);

	if (alarm)
		wake_for(peer, lane, alarm);
	return alarm;
}

/*
 * A sleeper on this very processor would take it from us, only to see an acknowledgement, and just
 * before our answer. So that waits for the answer, or for our next poll or sleep.
 */
void link_wake(const struct link *link, uint32_t lane, bool urgent)
{
	const uint32_t alarm = alarm_for(link->peer, lane, urgent);
	struct lane *own = link->lane;

	if (likely(!alarm))
		return;
	if (urgent || own->unwoken.peer || !(own->polling || own->just_woken) ||
	    load_relaxed(&link->peer->lanes[lane].processor) != sched_getcpu())
		wake_for(link->peer, lane, alarm);
	else
		own->unwoken = (struct sleeper){ link->peer, lane };
}

bool lane_wake_late(struct lane *lane)
{
	const struct sleeper sleeper = lane->unwoken;

	lane->unwoken.peer = NULL;
	return sleeper.peer && peer_wake(sleeper.peer, sleeper.lane, false);
}

void peer_wake_again(struct dapl_timer *timer)
{
	struct peer *peer = container_of(timer, struct peer, wake_retry);
	uint32_t failed = 0;

	for (uint32_t lanes = atomic_exchange(&peer->unwoken, 0); lanes; lanes &= lanes - 1) {
		const uint32_t lane = (uint32_t)__builtin_ctz(lanes);

		if (peer->lanes[lane].alarm == peer->woken_for[lane] && !wake_lane(peer, lane))
			failed |= UINT32_C(1) << lane;
	}
	if (!failed)
		return;
	peer->unwoken |= failed;
	peer->wake_pause = MIN(2 * peer->wake_pause, RETRY_MAX);
	dapl_timer_start(peer->shm->ia, timer, dapl_now() + peer->wake_pause);
}

/* One that is lost costs no more than the target's own timer takes. */
void link_alert(const struct link *link)
{
	const struct peer *peer = link->peer;
	const uint32_t lane = (uint32_t)(peer_lane(link) - peer->lanes);

	if (!load_relaxed(&peer->lanes[lane].polling))
		return;
	if (peer_is_guarded(peer))
		guarded_signal(peer->life.fd, lane);
	else
		send_to(link->shm, peer->home->thread_socket_id,
			(struct shm_wake){ peer->home->token, lane });
}

static void alert_ready(struct dapl_watch *watch, uint32_t events)
{
	const struct shm *shm = container_of(watch, struct shm, alerts);
	struct shm_wake wake;

	(void)events;
	if (recv(watch->fd, &wake, sizeof(wake), 0) == sizeof(wake) &&
	    wake.token == shm->home->token && wake.lane < SHM_LANES && shm->lanes[wake.lane])
		dapl_lane_check_poller(shm->lanes[wake.lane]->pub);
}

bool alerts_open(struct shm *shm)
{
	shm->alerts.ready = alert_ready;
	shm->alerts.fd = wake_socket_open(shm, &shm->home->thread_socket_id);
	return shm->alerts.fd >= 0 &&
	       dapl_watch_start(shm->ia, &shm->alerts, EPOLLIN) == DAT_SUCCESS;
}
