#include <dapl/kit/soft.h>

_Atomic uint64_t *soft_atomic_target(const struct dapl_ep *ep, uint32_t key, uint64_t address)
{
	void *word = dapl_remote_access(ep, key, address, sizeof(uint64_t), SOFT_ATOMIC_RIGHTS);

	return (uintptr_t)word % sizeof(uint64_t) ? NULL : word;
}
