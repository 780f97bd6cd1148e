/* Hints to the compiler and the processor, and the few macros that every layer needs. */
#ifndef DAPL_KIT_COMPILER_H
#define DAPL_KIT_COMPILER_H

#include <stdatomic.h>
#include <stddef.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))

/* Processors fetch cache lines in pairs, so what different threads write is this far apart. */
#define LINE_PAIR 128

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define load_acquire(object) atomic_load_explicit(object, memory_order_acquire)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)

/* These order accesses to other processes' memory. gcc refuses the C11 spelling under TSan. */
#define full_fence() __sync_synchronize()
#if defined(__x86_64__) || defined(__i386__)
#define release_fence() atomic_signal_fence(memory_order_seq_cst)
#else
#define release_fence() __sync_synchronize()
#endif

/* Asks for a cache line in order to write it. Compilers emit x86's instruction only with a flag. */
static inline void prefetch_to_write(const void *address)
{
#if defined(__x86_64__)
	__asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
	__builtin_prefetch(address, 1);
#endif
}

/* Asks for all lines of a small object at once, so that their misses overlap. */
static ALWAYS_INLINE void prefetch_range(const void *start, size_t size)
{
	for (size_t at = 0; at < size; at += LINE_PAIR / 2)
		__builtin_prefetch((const char *)start + at);
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

#endif
