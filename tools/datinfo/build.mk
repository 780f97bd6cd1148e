$(call tool,datinfo,$(wildcard tools/datinfo/*.c) $(TOOL_COMMON) $(TOOL_JSON) $(BASE) $(LIBDAT),-ljson-c)
