ifneq ($(filter %/libdaplofa.so.2,$(LIBRARIES)),)
$(call check_program,verbsbench,bench/verbs/write.c test/verbs/debian_libdat.c)
endif
