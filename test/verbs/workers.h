/*
 * Soft-RoCE handles a QP's acknowledgements in a kernel thread, which can wait milliseconds for the
 * processor while later packets are handled by others. Stopping the QP meanwhile discards them.
 */
#ifndef TEST_VERBS_WORKERS_H
#define TEST_VERBS_WORKERS_H

/* In a guest: returns when the device has handled what it had received. */
void await_kernel_threads(void);

#endif
