$(call test_program,floor,bench/host/floor.c)
$(call test_program,crowd,bench/host/crowd.c $(TOOL_COMMON) $(LIBDAT))
$(call test_program,mixed,bench/host/mixed.c $(TOOL_COMMON) $(LIBDAT),-rdynamic -ldl)
