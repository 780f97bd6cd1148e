/* A pairing heap of timers. It allocates nothing, so starting a timer cannot fail. */
#ifndef DAPL_COMMON_TIMERS_H
#define DAPL_COMMON_TIMERS_H

#include <dapl/provider.h>

/* `*first` is the timer with the earliest deadline, or NULL. */
void timers_insert(struct dapl_timer **first, struct dapl_timer *timer);
void timers_remove(struct dapl_timer **first, struct dapl_timer *timer);

#endif
