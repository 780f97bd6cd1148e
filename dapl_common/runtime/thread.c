#include "dapl_common/runtime/thread.h"

#include <errno.h>
#include <signal.h>

#include <dapl/kit/log.h>

/* Threads beyond this many at a time use mutexes only. */
#define LASTING_RECORDS 1024

static struct thread newcomer = { .inside = INSIDE_BY_MUTEX };
THREAD_LOCAL struct thread *this_thread = &newcomer;
static THREAD_LOCAL struct thread passing_record;
static THREAD_LOCAL volatile unsigned int mutexes_held;

/* Under process_mutex. */
static struct {
	_Alignas(LINE_PAIR) struct thread thread;
} records[LASTING_RECORDS];
static uint32_t records_used;
static struct thread *free_records;
static pthread_key_t exit_key;
static bool have_exit_key;

void mutex_lock(pthread_mutex_t *mutex)
{
	mutexes_held++;
	pthread_mutex_lock(mutex);
}

void mutex_unlock(pthread_mutex_t *mutex)
{
	pthread_mutex_unlock(mutex);
	mutexes_held--;
}

static void thread_exited(void *record)
{
	struct thread *thread = record;

	if (thread != this_thread)
		return;
	this_thread = &newcomer;
	mutex_lock(&process_mutex);
	thread->gone = true;
	thread->next_free = free_records;
	free_records = thread;
	mutex_unlock(&process_mutex);
}

static COLD void take_record(void)
{
	struct thread *thread = NULL;

	mutex_lock(&process_mutex);
	if (!have_exit_key)
		have_exit_key = pthread_key_create(&exit_key, thread_exited) == 0;
	if (!free_records && records_used < LASTING_RECORDS) {
		free_records = &records[records_used].thread;
		free_records->number = records_used++;
		free_records->lasting = true;
	}
	if (free_records && have_exit_key && pthread_setspecific(exit_key, free_records) == 0) {
		thread = free_records;
		free_records = thread->next_free;
		thread->gone = false;
	}
	this_thread = thread ? thread : &passing_record;
	mutex_unlock(&process_mutex);
}

void threads_forget(void)
{
	this_thread = &newcomer;
	free_records = NULL;
}

bool thread_is_in_call(void)
{
	return mutexes_held || (load_relaxed(&this_thread->inside) && this_thread != &newcomer);
}

bool thread_may_enter(void)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	if (likely(!thread_is_in_call()))
		return true;
	if (!atomic_flag_test_and_set(&said))
		log_warn(
			"refusing the calls of a signal handler that has interrupted another call");
	return false;
}

bool thread_enter(void)
{
	if (!thread_may_enter())
		return false;
	if (unlikely(this_thread == &newcomer))
		take_record();
	store_relaxed(&this_thread->inside, INSIDE_BY_MUTEX);
	atomic_signal_fence(memory_order_seq_cst);
	return true;
}

bool thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	const int error = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = error;
	return !error;
}

DAT_RETURN no_thread(const char *adapter)
{
	log_error("%s: cannot start the adapter's thread, which counts against ulimit -u and "
		  "a container's pids.max, and its stack against ulimit -v: %m",
		  adapter);
	return DAPL_NO_RESOURCE;
}
