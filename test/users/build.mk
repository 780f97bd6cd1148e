$(call check_program,userscheck,$(wildcard test/users/*.c) test/shm/traffic.c $(BASE) \
	providers/shm/message.c kit/system.c $(LIBCOMMON),-rdynamic)
