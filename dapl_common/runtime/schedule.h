#ifndef DAPL_COMMON_SCHEDULE_H
#define DAPL_COMMON_SCHEDULE_H

/* Asks the kernel to run the calling thread soon after each wake-up, for short turns. */
void schedule_promptly(void);

#endif
