ifneq ($(filter %/libdaplofa.so.2,$(LIBRARIES)),)
$(call check_program,verbsbench,bench/verbs/count.c test/verbs/debian_libdat.c)
endif
