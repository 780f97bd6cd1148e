/* oldkernel PROGRAM ARGS...: runs it without the system calls that came after Linux 3.17. */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The first of 3.18. Later ones have higher numbers. */
#define FIRST_NEWER SYS_bpf

int main(int argc, char **argv)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_NEWER, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

	if (argc < 2)
		errx(2, "usage: oldkernel PROGRAM ARGS...");
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
		err(2, "cannot install the filter");
	if (syscall(SYS_pidfd_open, getpid(), 0) >= 0)
		errx(2, "the filter lets newer calls through");
	execvp(argv[1], argv + 1);
	err(2, "cannot run %s", argv[1]);
}
