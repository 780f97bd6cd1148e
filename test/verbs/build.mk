ifneq ($(filter %/libdaplofa.so.2,$(LIBRARIES)),)
# datcheck's harness with other cases.
VERBS_HARNESS := test/verbs/probe.c $(wildcard tools/datcheck/*.c) $(TOOL_COMMON) $(LIBDAT)
SPY := $(BUILD)/test/libspy.so

$(call test_library,libspy.so,test/verbs/spy.c,-lrdmacm -ldl)
$(call test_library,libgrh.so,test/verbs/grh.c,-libverbs -ldl)
$(call test_program,verbscheck,$(wildcard test/verbs/cases/*.c) $(SPY) $(VERBS_HARNESS),\
	-Xlinker -rpath='$$$$ORIGIN' -lrdmacm -lcunit -ljson-c)
$(call test_program,interop,test/verbs/interop.c test/verbs/debian_libdat.c $(VERBS_HARNESS),\
	-lcunit -ljson-c)
endif
