$(call check_program,shmcheck,$(wildcard test/shm/*.c) test/common/traffic.c $(BASE) \
	providers/shm/message.c kit/system.c $(LIBCOMMON))
