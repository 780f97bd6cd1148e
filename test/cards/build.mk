ifneq ($(filter %/libdaploucm.so.2,$(LIBRARIES)),)
$(call test_library,libcard.so,$(wildcard test/cards/model/*.c), \
	-Xlinker --no-as-needed -lrdmacm -libverbs -ldl)
$(call check_program,cardscheck,$(wildcard test/cards/cases/*.c) test/verbs/probe.c test/verbs/workers.c \
	$(BUILD)/test/libcard.so,-Xlinker -rpath='$$$$ORIGIN')
endif
