# What providers share, ours and others'. It is linked into each, and so has no ABI to keep.
LIBKIT := $(LIB)/libdaplkit.a

$(LIBKIT): $(call objects,$(wildcard kit/*.c) $(BASE))
	$(call say,AR)
	@mkdir -p $(@D) && rm -f $@
	$(Q)$(AR) rcsD $@ $^

LIBRARIES += $(LIBKIT)
all: $(LIBKIT)
