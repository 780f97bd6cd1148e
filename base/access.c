/*
 * The kernel tries the access on one word of each page. Futex operations do that in every kernel
 * and sandbox: one compares a word, and another adds 0 to it atomically.
 */
#include <dapl/kit/access.h>

#include <errno.h>
#include <linux/futex.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <dapl/kit/valgrind.h>

static bool word_allows(uintptr_t word, enum access access)
{
	uint32_t nobody_waits = 0;
	const long result =
		access == ACCESS_WRITE
			? syscall(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0L, word,
				  FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0))
			: syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &nobody_waits,
				  0);

	return result >= 0 || errno != EFAULT;
}

bool memory_allows(const void *bytes, size_t size, enum access access)
{
	const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	const uintptr_t start = (uintptr_t)bytes;
	bool allowed = true;

	valgrind_look_away();
	for (uintptr_t at = start; allowed && at - start < size; at += page - at % page)
		allowed = word_allows(at - at % sizeof(uint32_t), access);
	valgrind_look_back();
	return allowed;
}

bool memory_allows_in_bulk(const void *bytes, size_t size, enum access access)
{
#ifdef MADV_POPULATE_WRITE
	const size_t before = (uintptr_t)bytes % (uintptr_t)sysconf(_SC_PAGESIZE);

	if (madvise((uint8_t *)bytes - before, before + size,
		    access == ACCESS_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0)
		return true;
#endif
	return memory_allows(bytes, size, access);
}
