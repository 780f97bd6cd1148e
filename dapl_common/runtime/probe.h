/*
 * USDT probes: each is one no-op instruction until a tracer attaches. docs/tracing.md lists them.
 * No argument is narrower than an int, because gdb does not know the names of all byte registers.

 */
#ifndef DAPL_COMMON_PROBE_H
#define DAPL_COMMON_PROBE_H

#if HAVE_SDT
#define SDT_USE_VARIADIC
#include <sys/sdt.h>
#define PROBE(...) STAP_PROBEV(nudapl, __VA_ARGS__)
#else
#define PROBE(...) ((void)0)
#endif

#endif
