ifneq ($(filter %/libdaplofa.so.2,$(LIBRARIES)),)
$(call test_program,iwarpcheck,test/iwarp/crossed.c $(wildcard tools/datcheck/*.c) $(TOOL_COMMON) $(LIBDAT),\
	-lcunit -ljson-c)
endif
