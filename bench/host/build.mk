$(call test_program,floor,bench/host/floor.c)
ifeq ($(HAVE_OPENSSL),1)
$(call test_program,baretls,bench/host/baretls.c,-lssl -lcrypto)
endif
$(call test_program,crowd,bench/host/crowd.c $(TOOL_COMMON) $(LIBDAT))
$(call test_program,mixed,bench/host/mixed.c $(TOOL_COMMON) $(LIBDAT),-rdynamic -ldl)
