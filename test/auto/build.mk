# These need the networks that run.sh makes.
$(call check_program,autocheck,$(addprefix test/auto/,fallback.c mixed.c scene.c twins.c) \
	$(addprefix test/common/,command.c network.c traffic.c))
$(call test_library,libhosts.so,test/auto/hosts.c,-ldl)
