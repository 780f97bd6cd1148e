ifneq ($(filter %/libdaploucm.so.2,$(LIBRARIES)),)
UCM_SIMULATION := test/ucm/network.c test/ucm/job.c providers/ucm/protocol.c providers/ucm/table.c \
	providers/openib_direct/message.c dapl_common/runtime/timers.c $(BASE)
$(call test_program,ucmcheck,$(sort $(wildcard test/ucm/*.c) $(UCM_SIMULATION)) \
	providers/openib_direct/gid.c,-lcunit)
endif
