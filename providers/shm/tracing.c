#include <errno.h>
#include <sys/prctl.h>

#include <dapl/kit/limit.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "providers/shm/shm.h"

enum ptrace_scope {
	SCOPE_OWN_USER,
	SCOPE_ANCESTORS, /* and whoever a process names */
};

static long ptrace_scope(void)
{
	const int saved_errno = errno;
	const long scope = kernel_setting("/proc/sys/kernel/yama/ptrace_scope");

	errno = saved_errno;
	return scope;
}

const char *tracing_advice(void)
{
	return ptrace_scope() == SCOPE_ANCESTORS
		       ? "; Yama's ptrace_scope is 1: set NUDAPL_SHM_PTRACER=1 in both processes"
		       : "";
}

void tracing_open(struct shm *shm)
{
	const long scope = ptrace_scope();
	const bool wanted = setting_number(SETTING_SHM_PTRACER);
	/* A kernel without Yama refuses this, and needs none. */
	const bool invited =
		wanted && shm->direct && prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0) == 0;
	const char *state = "on";

	if (!shm->direct) {
		state = shm->under_valgrind ? "off: under valgrind" : "off: NUDAPL_SHM_DIRECT=0";
	} else if (scope > SCOPE_ANCESTORS) {
		state = "off: Yama's ptrace_scope is above 1";
	} else if (scope == SCOPE_ANCESTORS && !invited) {
		state = "off: Yama's ptrace_scope is 1; set NUDAPL_SHM_PTRACER=1";
		if (wanted)
			log_warn("%s: cannot let peers into this process's memory: %m",
				 shm->ia->name);
	}
	dapl_ia_describe(shm->ia, NUDAPL_ATTR_SHM_DIRECT, "%s", state);
}
