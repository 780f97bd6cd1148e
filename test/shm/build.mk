$(call check_program,shmcheck,$(wildcard test/shm/*.c) $(BASE) \
	providers/shm/message.c providers/shm/memory.c $(LIBCOMMON))
