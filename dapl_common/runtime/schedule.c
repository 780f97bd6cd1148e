/*
 * The adapter's thread competes with consumers that spin. Since Linux 6.12 a thread that asks for a
 * short time slice preempts them when it wakes; older kernels ignore the request. This has a file
 * to itself because the kernel's header clashes with <sched.h>.
 */
#include "dapl_common/runtime/os.h"

#if HAVE_SCHED_ATTR

#include <linux/sched.h>
#include <linux/sched/types.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SLICE_NS 100000

void schedule_promptly(void)
{
	struct sched_attr attr = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) != 0 ||
	    attr.sched_policy != SCHED_NORMAL)
		return;
	attr.sched_runtime = SLICE_NS;
	syscall(SYS_sched_setattr, 0, &attr, 0);
}

#else

void schedule_promptly(void)
{
}

#endif
