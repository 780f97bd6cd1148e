ifneq ($(filter %/libdaplofa.so.2,$(LIBRARIES)),)
$(call check_program,iwarpcheck,test/iwarp/crossed.c)
endif
