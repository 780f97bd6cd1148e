ifneq ($(filter %/libdaplofa.so.2,$(LIBRARIES)),)
$(call test_library,libspy.so,test/verbs/spy.c,-lrdmacm -ldl)
$(call test_library,libgrh.so,test/verbs/grh.c,-libverbs -ldl)
# It names no symbol of libibverbs, which it must still find behind itself.
$(call test_library,libsettle.so,test/verbs/settle.c test/verbs/workers.c, \
	-Xlinker --no-as-needed -libverbs -ldl)
$(call check_program,verbscheck,$(wildcard test/verbs/cases/*.c) test/verbs/probe.c \
	$(BUILD)/test/libspy.so,-Xlinker -rpath='$$$$ORIGIN' -lrdmacm)
$(call check_program,interop,$(addprefix test/verbs/,interop.c debian_libdat.c probe.c))
endif
