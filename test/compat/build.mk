# datcheck's harness with cases in DAT 1.2's spelling, linked as such a program is.
$(call test_program,compatcheck,$(HARNESS) test/compat/cases.c,-L$(LIB) -ldat $(HARNESS_LIBS))
$(BUILD)/test/compatcheck: | $(LIB)/libdat.so
