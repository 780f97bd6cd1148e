# datcheck's harness with other cases: those that only this provider has.
$(call test_program,shmcheck,$(wildcard tools/datcheck/*.c test/shm/*.c) $(TOOL_COMMON) $(BASE) \
	providers/shm/message.c providers/shm/memory.c $(LIBCOMMON) $(LIBDAT),-lcunit -ljson-c)
