$(call test_program,unit,$(wildcard test/unit/*.c) \
	$(addprefix dapl_common/,state.c timers.c keys.c lock.c) kit/place.c \
	$(BASE),-lcunit)
