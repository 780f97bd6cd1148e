ifneq ($(filter %/libdaplofa.so.2,$(LIBRARIES)),)
$(call test_program,verbsbench,bench/verbs/write.c test/verbs/debian_libdat.c \
	$(wildcard tools/datcheck/*.c) $(TOOL_COMMON) $(LIBDAT),-lcunit -ljson-c)
endif
