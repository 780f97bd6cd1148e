$(call check_program,statcheck,$(addprefix test/status/,journal.c stalls.c) test/common/command.c)
$(call check_program,operatorcheck,$(addprefix test/status/,datstat.c log.c) test/common/command.c)
