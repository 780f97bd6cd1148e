/* What the programs here share. */
#ifndef BENCH_HOST_HOST_H
#define BENCH_HOST_HOST_H

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

static inline double microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static inline void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	MUST(memory != MAP_FAILED);
	return memory;
}

static inline void shared_barrier_init(pthread_barrier_t *barrier, unsigned int count)
{
	pthread_barrierattr_t attr;

	pthread_barrierattr_init(&attr);
	pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(barrier, &attr, count);
}

static inline void pin(const char *cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(strtoul(cpu, NULL, 10), &set);
	MUST(sched_setaffinity(0, sizeof(set), &set) == 0);
}

static inline int by_value(const void *left, const void *right)
{
	const double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static inline void connect_sockets(int sockets[2])
{
	struct sockaddr_in in = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct sockaddr *address = (struct sockaddr *)&in;
	socklen_t size = sizeof(in);
	const int listener = socket(AF_INET, SOCK_STREAM, 0);

	sockets[0] = socket(AF_INET, SOCK_STREAM, 0);
	MUST(!bind(listener, address, size) && !listen(listener, 1) &&
	     !getsockname(listener, address, &size) && !connect(sockets[0], address, size));
	sockets[1] = accept(listener, NULL, NULL);
	for (size_t i = 0; i < 2; i++)
		MUST(!setsockopt(sockets[i], IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	close(listener);
}

/* The child dies with its parent. */
pid_t fork_follower(void);
/* For one whose part is done. */
static inline _Noreturn void await_the_end(void)
{
	for (;;)
		pause();
}

/* Stops them first, so that none complains of its connections' end. */
_Noreturn void end_with_followers(void);

#endif
