$(call check_program,statcheck,$(addprefix test/status/,command.c journal.c stalls.c))
$(call check_program,operatorcheck,$(addprefix test/status/,command.c datstat.c log.c))
