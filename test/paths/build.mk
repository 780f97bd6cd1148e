$(call check_program,pathcheck,$(addprefix test/paths/,failures.c flags.c hosts.c) test/status/command.c,-rdynamic -ldl)
