#include "tools/datperf/beside.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLLER_PAUSE_US 200
/* For a thread to fall asleep, and for a stream to be under way. */
#define SETTLING_US 20000
#define STREAM_SIZE (1U << 20)

static struct {
	enum beside kind;
	DAT_EVD_HANDLE evd;
	DAT_CNO_HANDLE cno;
	pthread_t thread;
	atomic_bool over;

	pid_t child;
	int socket;
	struct options options;
	struct end end;
} beside;

/* What the child needs in order to write to us. */
struct invitation {
	struct service service;
	DAT_RMR_TRIPLET target;
};

static void *sleep_on_evd(void *unused)
{
	DAT_EVENT event;
	DAT_COUNT more;

	pin(UNSET);
	if (DAT_GET_TYPE(dat_evd_wait(beside.evd, DAT_TIMEOUT_INFINITE, 1, &event, &more)) !=
	    DAT_INVALID_STATE)
		fail("a wait on an idle EVD has ended");
	return unused;
}

static uint64_t time_dequeue(void)
{
	DAT_EVENT event;

	usleep(POLLER_PAUSE_US);

	const uint64_t start = ticks_now();
	if (DAT_GET_TYPE(dat_evd_dequeue(beside.evd, &event)) != DAT_QUEUE_EMPTY)
		fail("an idle EVD is not empty");
	return ticks_now() - start;
}

static void *poll_evd(void *argument)
{
	struct beside_result *result = argument;

	pin(UNSET);
	usleep(SETTLING_US);
	result->first = time_dequeue();
	do
		histogram_add(&result->later, time_dequeue());
	while (!beside.over);
	return NULL;
}

static _Noreturn void stream_writes(void)
{
	struct end *end = &beside.end;
	struct invitation invitation;
	DAT_EVENT event;

	if (recv(beside.socket, &invitation, sizeof(invitation), 0) != sizeof(invitation))
		_exit(0);
	end_open(end, &beside.options, false);
	end_prepare(end);
	establish(end, NULL, &invitation.service, 0);
	for (;;) {
		DAT_LMR_TRIPLET local = { (uintptr_t)end->memory + end->sources.offset, STREAM_SIZE,
					  end->lmr_context };

		CHECK(dat_ep_post_rdma_write, end->ep, 1, &local, (DAT_DTO_COOKIE){ 0 },
		      &invitation.target, 0);
		while (!poll_completion(end, end->request_evd, &event))
			continue;
	}
}

void stopped_fork(const struct options *options, int channel)
{
	int sockets[2];

	beside.options = (struct options){ .adapter = options->adapter,
					   .cpu = UNSET,
					   .timeout_s = options->timeout_s,
					   .operation = OPERATION_WRITE,
					   .size = STREAM_SIZE,
					   .window = 1,
					   .connections = 1 };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) ||
	    (beside.child = fork()) < 0)
		fail("cannot start the process that is to be stopped: %m");
	beside.socket = sockets[!beside.child];
	close(sockets[!!beside.child]);
	if (beside.child)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	close(channel);
	stream_writes();
}

static void *free_endpoint(void *unused)
{
	pin(UNSET);
	CHECK(dat_ep_free, beside.end.ep);
	end_release(&beside.end);
	end_free_memory(&beside.end);
	return unused;
}

/* Where the writer does the copying, it is nearly always stopped in the middle of one. */
static void stop_a_writer(const struct end *first)
{
	struct end *end = &beside.end;

	end_share(end, first, &beside.options, true);
	end_prepare(end);

	struct invitation invitation = {
		service_open(end),
		{ (uintptr_t)end->memory + end->sinks.offset, STREAM_SIZE, end->rmr_context },
	};
	if (send(beside.socket, &invitation, sizeof(invitation), MSG_NOSIGNAL) < 0)
		fail("cannot reach the process that is to be stopped: %m");
	establish(NULL, end, &invitation.service, 0);
	service_close(&invitation.service);
	usleep(SETTLING_US);
	if (kill(beside.child, SIGSTOP) || waitpid(beside.child, NULL, WUNTRACED) < 0)
		fail("cannot stop the writer: %m");
}

void beside_start(const struct end *end, struct beside_result *result)
{
	static void *(*const threads[])(void *) = { [BESIDE_SLEEPER] = sleep_on_evd,
						    [BESIDE_POLLER] = poll_evd,
						    [BESIDE_STOPPED] = free_endpoint };
	DAT_FD fd;

	beside.kind = end->options->beside;
	if (beside.kind == BESIDE_NOTHING)
		return;
	beside.evd = end->idle_evds[0];
	if (beside.kind == BESIDE_DESCRIPTOR) {
		CHECK(dat_cno_fd_create, end->ia, &fd, &beside.cno);
		CHECK(dat_evd_modify_cno, beside.evd, beside.cno);
		return;
	}
	if (beside.kind == BESIDE_STOPPED)
		stop_a_writer(end);
	errno = pthread_create(&beside.thread, NULL, threads[beside.kind], result);
	if (errno)
		fail("cannot start a thread: %m");
	if (beside.kind != BESIDE_POLLER)
		usleep(SETTLING_US);
}

void beside_stop(void)
{
	if (beside.kind == BESIDE_NOTHING)
		return;
	if (beside.kind == BESIDE_DESCRIPTOR) {
		CHECK(dat_evd_modify_cno, beside.evd, DAT_HANDLE_NULL);
		CHECK(dat_cno_free, beside.cno);
		return;
	}
	beside.over = true;
	if (beside.kind == BESIDE_SLEEPER)
		CHECK(dat_evd_set_unwaitable, beside.evd);
	if (beside.kind == BESIDE_STOPPED) {
		kill(beside.child, SIGKILL);
		waitpid(beside.child, NULL, 0);
		close(beside.socket);
	}
	pthread_join(beside.thread, NULL);
}
