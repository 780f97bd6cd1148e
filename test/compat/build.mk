# datcheck's harness with cases in DAT 1.2's spelling, linked as such a program is.
$(call test_program,compatcheck,$(wildcard tools/datcheck/*.c) test/compat/cases.c $(TOOL_COMMON),\
	-L$(LIB) -ldat -lcunit -ljson-c)
$(BUILD)/test/compatcheck: | $(LIB)/libdat.so
