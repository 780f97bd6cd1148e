/*
 * A preload for Debian's providers in a guest. They stop a QP as soon as the peer's goodbye comes,
 * which discards acknowledgements that the device has received but not yet handled. Soft-RoCE
 * handles them in a kernel thread, which can wait milliseconds for the processor while everything
 * else goes on. So that thread runs first. Acknowledgements that are still on their way get no
 * help.
 */
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/next.h"

#define KERNEL_THREADS "/proc/2/task/2/children"

static bool is_runnable(const char *pid)
{
	char text[256];

	snprintf(text, sizeof(text), "/proc/%s/stat", pid);

	FILE *file = fopen(text, "re");
	if (!file)
		return false;

	const bool runnable = fgets(text, sizeof(text), file) && strstr(text, ") R ");
	fclose(file);
	return runnable;
}

static void await_kernel_threads(void)
{
	FILE *list = fopen(KERNEL_THREADS, "re");
	char pid[16];

	if (!list) {
		perror(KERNEL_THREADS);
		abort();
	}
	while (fscanf(list, "%15s", pid) == 1) {
		while (is_runnable(pid))
			usleep(1000);
	}
	fclose(list);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if ((attr_mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_ERR && qp->state != IBV_QPS_ERR)
		await_kernel_threads();
	return NEXT(ibv_modify_qp)(qp, attr, attr_mask);
}
