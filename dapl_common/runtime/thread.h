/*
 * What the library knows of the process and its threads, above all whether one is in the middle of
 * a call. One that makes another then is running a signal handler, and is refused.
 */
#ifndef DAPL_COMMON_THREAD_H
#define DAPL_COMMON_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include <dapl/kit/compiler.h>
#include <dapl/provider.h>

/* Only glibc keeps room for the quick kind of variable in libraries that are loaded later. */
#ifdef __GLIBC__
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL _Thread_local
#endif

#define INSIDE_BY_MUTEX UINT32_MAX

struct thread {
	_Atomic uint32_t inside;   /* the id of a lock held as owner, INSIDE_BY_MUTEX or 0 */
	_Atomic uint32_t revokers; /* threads that may be waiting for it to leave as owner */
	struct lock *by_mutex;	   /* the lock that it holds on the data path, if not as owner */
	/* The record outlives the thread, and so others may keep a pointer to it. */
	bool lasting;
	_Atomic bool gone;
	uint32_t number;
	struct thread *next_free;
};

/* Until thread_enter(), all threads share one record, whose `inside` keeps them from writing it. */
extern THREAD_LOCAL struct thread *this_thread __attribute__((visibility("hidden")));

/* Both are false, with a message the first time, if it is in a call already. */
bool thread_may_enter(void);
bool thread_enter(void);
bool thread_is_in_call(void);

static ALWAYS_INLINE void thread_leave(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	store_relaxed(&this_thread->inside, 0);
}

/* Starts one of the library's own, which blocks all signals. The second logs why that failed. */
bool thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);
DAT_RETURN no_thread(const char *adapter);

/* The innermost locks. Their holder takes no lane's or adapter's lock, and counts as in a call. */
void mutex_lock(pthread_mutex_t *mutex);
void mutex_unlock(pthread_mutex_t *mutex);

/* Guards this library's globals. */
extern pthread_mutex_t process_mutex;
/* Is another in a forked child, and never 0. */
extern uint32_t process_generation __attribute__((visibility("hidden")));

/* Installs the fork handlers, once. They call the other two in the child, with process_mutex. */
bool process_init(void);
void descriptors_close_inherited(void);
/* No record that may own one of the parent's locks is used again. */
void threads_forget(void);

#endif
