$(call check_program,userscheck,$(wildcard test/users/*.c) test/common/traffic.c $(BASE) \
	providers/shm/message.c kit/system.c $(LIBCOMMON),-rdynamic)
