$(call tool,datperf,$(wildcard tools/datperf/*.c) $(TOOL_COMMON) $(TOOL_JSON) $(LIBDAT),-ljson-c)
