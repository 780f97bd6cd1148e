$(call tool,datcheck,$(wildcard tools/datcheck/*.c tools/datcheck/cases/*.c) $(TOOL_COMMON) $(LIBDAT),-lcunit -ljson-c)
