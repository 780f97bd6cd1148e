$(call check_program,shmcheck,$(wildcard test/shm/*.c) $(BASE) \
	providers/shm/message.c kit/system.c $(LIBCOMMON))
