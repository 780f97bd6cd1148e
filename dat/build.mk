$(call library,libdat2.so.2,$(wildcard dat/*.c) kit/library.c $(BASE) dat/libdat2.map,-ldl)

all: $(LIB)/libdat2.so
$(LIB)/libdat2.so: | $(LIBDAT)
	$(Q)ln -sf $(notdir $(LIBDAT)) $@
