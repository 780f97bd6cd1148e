$(call test_program,unit,$(wildcard test/unit/*.c) \
	$(addprefix dapl_common/,state.c timers.c keys.c lock.c) providers/soft_common/place.c \
	$(BASE),-lcunit)
