/*
 * Preloaded, it spreads a program that knows of one host over several network namespaces.
 *
 *   HOSTS        their files. Each open of an adapter, in any process forked since, takes the next.
 *   HOSTS_HIDE   N: every Nth connect finds no listener in shared memory.
 *   HOSTS_TALLY  a file that gets an "s" for each accept by shm, and a "t" for each answer by tcp.
 *
 * A socket stays in the namespace where it was made, so a thread enters an adapter's before each
 * call that makes one.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#include <dat2/udat.h>

#include "test/common/next.h"

#define HOSTS_MAX 4
#define OPENS_REMEMBERED 256

static int hosts[HOSTS_MAX], tally = -1;
static unsigned int host_count, hide_every;
static struct turns {
	_Atomic unsigned int opens, connects;
} * turns;

static struct {
	_Atomic(DAT_IA_HANDLE) ia;
	_Atomic int host;
} opens[OPENS_REMEMBERED];
static _Atomic unsigned int open_count;
static _Thread_local bool hiding;

__attribute__((constructor)) static void read_settings(void)
{
	const char *list = getenv("HOSTS"), *hide = getenv("HOSTS_HIDE"),
		   *file = getenv("HOSTS_TALLY");
	char *paths = list ? strdup(list) : NULL;

	for (char *rest = paths, *path; host_count < HOSTS_MAX && (path = strsep(&rest, " "));)
		hosts[host_count++] = open(path, O_RDONLY | O_CLOEXEC);
	free(paths);
	hide_every = hide ? (unsigned int)strtoul(hide, NULL, 10) : 0;
	if (file)
		tally = open(file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
	turns = mmap(NULL, sizeof(*turns), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
}

static void enter(int host)
{
	if (setns(host, CLONE_NEWNET) != 0)
		abort();
}

static void enter_host_of(DAT_IA_HANDLE ia)
{
	for (unsigned int i = 1; host_count && ia && i <= OPENS_REMEMBERED; i++) {
		const unsigned int at = (open_count - i) % OPENS_REMEMBERED;

		if (opens[at].ia == ia) {
			enter(opens[at].host);
			return;
		}
	}
}

static void begin_connect(DAT_EP_HANDLE ep)
{
	DAT_EP_PARAM param;

	if (host_count && NEXT(dat_ep_query)(ep, DAT_EP_FIELD_ALL, &param) == DAT_SUCCESS)
		enter_host_of(param.ia_handle);
	hiding = hide_every && turns->connects++ % hide_every == 0;
}

static DAT_RETURN end_connect(DAT_RETURN status)
{
	hiding = false;
	return status;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

DAT_RETURN dat_ia_openv(const DAT_NAME_PTR name, DAT_COUNT length, DAT_EVD_HANDLE *evd,
			DAT_IA_HANDLE *ia, DAT_UINT32 major, DAT_UINT32 minor, DAT_BOOLEAN safe)
{
	const int host = host_count ? hosts[turns->opens++ % host_count] : -1;

	if (host_count)
		enter(host);

	const DAT_RETURN status = NEXT(dat_ia_openv)(name, length, evd, ia, major, minor, safe);
	if (status == DAT_SUCCESS) {
		const unsigned int at = open_count++ % OPENS_REMEMBERED;

		opens[at].host = host;
		opens[at].ia = *ia;
	}
	return status;
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qual, DAT_EVD_HANDLE evd,
			  DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp)
{
	enter_host_of(ia);
	return NEXT(dat_psp_create)(ia, qual, evd, flags, psp);
}

DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL *qual, DAT_EVD_HANDLE evd,
			      DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp)
{
	enter_host_of(ia);
	return NEXT(dat_psp_create_any)(ia, qual, evd, flags, psp);
}

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qual, DAT_EP_HANDLE ep,
			  DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *rsp)
{
	enter_host_of(ia);
	return NEXT(dat_rsp_create)(ia, qual, ep, evd, rsp);
}

DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM *comm, DAT_IA_ADDRESS_PTR address,
			  DAT_EVD_HANDLE evd, DAT_CSP_HANDLE *csp)
{
	enter_host_of(ia);
	return NEXT(dat_csp_create)(ia, comm, address, evd, csp);
}

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qual,
			  DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos,
			  DAT_CONNECT_FLAGS flags)
{
	begin_connect(ep);
	return end_connect(
		NEXT(dat_ep_connect)(ep, address, qual, timeout, size, bytes, qos, flags));
}

DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE model, DAT_TIMEOUT timeout,
			      DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos)
{
	begin_connect(ep);
	return end_connect(NEXT(dat_ep_dup_connect)(ep, model, timeout, size, bytes, qos));
}

DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
				 DAT_COUNT size, DAT_PVOID bytes)
{
	begin_connect(ep);
	return end_connect(NEXT(dat_ep_common_connect)(ep, address, timeout, size, bytes));
}

int connect(int fd, __CONST_SOCKADDR_ARG to, socklen_t size)
{
	const struct sockaddr_un *name = to.__sockaddr_un__;

	if ((hiding || hide_every == 1) && name->sun_family == AF_UNIX && !name->sun_path[0]) {
		errno = ECONNREFUSED;
		return -1;
	}
	return NEXT(connect)(fd, to, size);
}

static void count(const char *letter)
{
	if (tally >= 0 && write(tally, letter, 1) != 1)
		abort();
}

int memfd_create(const char *name, unsigned int flags)
{
	if (strcmp(name, "nudapl-link") == 0)
		count("s");
	return NEXT(memfd_create)(name, flags);
}

ssize_t send(int fd, const void *bytes, size_t size, int flags)
{
	static const char reply[] = "MPA ID Rep Frame";

	if (size >= sizeof(reply) && memcmp(bytes, reply, sizeof(reply) - 1) == 0)
		count("t");
	return NEXT(send)(fd, bytes, size, flags);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
