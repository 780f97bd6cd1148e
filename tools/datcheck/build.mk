HARNESS := $(wildcard tools/datcheck/*.c) $(TOOL_COMMON)
HARNESS_LIBS := -lcunit -ljson-c
$(call tool,datcheck,$(HARNESS) $(wildcard tools/datcheck/cases/*.c) $(LIBDAT),$(HARNESS_LIBS))

# $(call check_program,NAME,INPUTS,FLAGS): a test program that is datcheck with other cases.
check_program = $(call test_program,$(1),$(HARNESS) $(2) $(LIBDAT),$(3) $(HARNESS_LIBS))
