#include "test/common/traffic.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

void serve_transfers(void)
{
	const struct region written = new_region(server, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	const struct region received = new_region(server, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET segment = local_part(&received, 0, LARGE);

	OK(dat_ep_post_recv(server->ep, 1, &segment, cookie(0), 0));
	tell(&written, sizeof(written));
	meet();
	CHECK(holds(written.bytes, LARGE, 7));
	CHECK(holds(received.bytes, LARGE, 7));
	expect_done(server, 0, DAT_DTO_RECEIVE, LARGE);
}

void make_transfers(void)
{
	const struct region out = new_region(client, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	const struct region in = new_region(client, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET source = local_part(&out, 0, LARGE), sink = local_part(&in, 0, LARGE);
	struct region remote;

	hear(&remote, sizeof(remote));
	fill(out.bytes, LARGE, 7);

	const DAT_RMR_TRIPLET target = remote_part(&remote, 0, LARGE);
	OK(dat_ep_post_rdma_write(client->ep, 1, &source, cookie(1), &target, 0));
	OK(dat_ep_post_send(client->ep, 1, &source, cookie(2), 0));
	OK(dat_ep_post_rdma_read(client->ep, 1, &sink, cookie(3), &target, 0));
	expect_done(client, 1, DAT_DTO_RDMA_WRITE, LARGE);
	expect_done(client, 2, DAT_DTO_SEND, LARGE);
	expect_done(client, 3, DAT_DTO_RDMA_READ, LARGE);
	CHECK(holds(in.bytes, LARGE, 7));
	meet();
}

void filter_cross_memory(uint32_t verdict)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, verdict),
	};
	const struct sock_fprog program = { COUNT(code), code };

	EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	EQUAL(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program),
	      0);
}

void forbid_cross_memory(void)
{
	char byte = 0;
	const struct iovec vector = { &byte, 1 };

	filter_cross_memory(SECCOMP_RET_ERRNO | EPERM);
	CHECK(process_vm_writev(getpid(), &vector, 1, &vector, 1, 0) < 0 && errno == EPERM);
}

/* The libraries may lie where another user cannot read them, so they are loaded first. */
void become_user(uid_t someone)
{
	struct side loader;

	open_adapter(&loader);
	close_side(&loader, DAT_CLOSE_ABRUPT_FLAG);
	check_context("this case has to run as root");
	CHECK(setgid(someone) == 0 && setuid(someone) == 0);
}

void become_another_user(void)
{
	become_user(ANOTHER_USER);
}
