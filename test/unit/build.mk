$(call test_program,unit,$(wildcard test/unit/*.c) \
	dapl_common/connection/state.c dapl_common/transfer/phase.c \
	$(addprefix dapl_common/runtime/,descriptor.c fair_mutex.c lock.c os.c process.c thread.c timers.c) kit/place.c \
	$(BASE),-lcunit)
