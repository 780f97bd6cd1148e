$(call check_program,pathcheck,$(addprefix test/paths/,failures.c flags.c hosts.c) \
	test/common/command.c test/common/network.c,-rdynamic -ldl)
