$(call tool,datstat,$(wildcard tools/datstat/*.c) $(TOOL_JSON),-ljson-c)
