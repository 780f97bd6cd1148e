# Recipes shared by every build.mk. Paths are relative to the top of the tree.

LIB := $(BUILD)/lib
BIN := $(BUILD)/bin

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(if $(WERROR),-Werror)
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
OUR_CPPFLAGS := -I. -Iinclude -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 \
	-DNUDAPL_SYSCONFDIR='"$(sysconfdir)"'
# $(call first_known,FLAGS): the first that the compiler takes, if any.
first_known = $(firstword $(foreach flag,$(1),$(shell $(CC) -Werror $(flag) -c -x c /dev/null \
	-o /dev/null 2>/dev/null && echo $(flag))))
# Many Xeons do not cache the decoding of a jump that touches a 32-byte boundary.
ALIGN_JUMPS := -mbranches-within-32B-boundaries -Wa,-mbranches-within-32B-boundaries
# Merging neighbouring fields into vector loads stalls the data path on the stores just before.
OUR_CFLAGS := -std=c11 -pthread -fPIC -fno-plt -fno-semantic-interposition \
	-fno-tree-slp-vectorize $(call first_known,$(ALIGN_JUMPS)) $(WARNINGS) $(SANITIZER)

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-4s %s\n' $(1) $@)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
LINK = $(CC) $(OUR_CFLAGS) $(CFLAGS) $(LDFLAGS) -Wl,-rpath-link,$(LIB) -o $@ \
	$(filter-out %.map %/link-flags,$^)

# Programs look in libdir as seen from bindir, and in the build tree. RUNPATH=no leaves that out.
LIBDIR_FROM_BINDIR := $(shell realpath -ms --relative-to='$(bindir)' '$(libdir)')
runpath = $(if $(filter no,$(RUNPATH)),,$(foreach path,$(1),-Xlinker -rpath='$$ORIGIN$(path:/.=)'))
LIBRARY_RUNPATH := $(call runpath,/.)
PROGRAM_RUNPATH := $(call runpath,$(filter-out /../lib,/$(LIBDIR_FROM_BINDIR)) /../lib)

# Holds the compiler's command line, so that a change of flags or of PREFIX rebuilds.
COMPILE = $(CC) $(OUR_CPPFLAGS) $(CPPFLAGS) $(OUR_CFLAGS) $(CFLAGS)
ifneq ($(file <$(BUILD)/flags),$(COMPILE))
$(shell mkdir -p $(BUILD))
$(file >$(BUILD)/flags,$(COMPILE))
endif
ifneq ($(file <$(BUILD)/link-flags),$(strip link $(LDFLAGS) $(PROGRAM_RUNPATH)))
$(file >$(BUILD)/link-flags,$(strip link $(LDFLAGS) $(PROGRAM_RUNPATH)))
endif

$(BUILD)/obj/%.o: %.c $(BUILD)/flags $(BUILD)/probes.mk
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(COMPILE) $(PROBED) -MMD -MP -c -o $@ $<

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

# $(call shared,PATH,INPUTS,FLAGS): a shared object. INPUTS are C files, our libraries and a
# version script. Nothing is ever unloaded, because a freed handle must stay readable.
define shared_rule
$(1): $(call objects,$(2)) $(BUILD)/link-flags
	$$(call say,LD)
	@mkdir -p $$(@D)
	$$(Q)$$(LINK) -shared -Wl,-soname,$$(@F) -Wl,-z,nodelete -Wl,-Bsymbolic-functions \
		$$(LIBRARY_RUNPATH) $$(addprefix -Xlinker --version-script=,$$(filter %.map,$$^)) $(3)
endef
shared = $(eval $(shared_rule))

# $(call executable,PATH,INPUTS,FLAGS): a program that finds our libraries.
define executable_rule
$(1): $(call objects,$(2)) $(BUILD)/link-flags
	$$(call say,LD)
	@mkdir -p $$(@D)
	$$(Q)$$(LINK) $$(PROGRAM_RUNPATH) $(3)
endef
executable = $(eval $(executable_rule))

# What `make` builds and `make install` installs: $(call library,SONAME,...), $(call tool,NAME,...).
library = $(call shared,$(LIB)/$(1),$(2),$(3))$(eval LIBRARIES += $(LIB)/$(1))$(eval all: $(LIB)/$(1))
tool = $(call executable,$(BIN)/$(1),$(2),$(3))$(eval TOOLS += $(BIN)/$(1))$(eval all: $(BIN)/$(1))

# What `make tests` builds, in $(BUILD)/test.
test_program = $(call executable,$(BUILD)/test/$(1),$(2),$(3))$(eval tests: $(BUILD)/test/$(1))
test_library = $(call shared,$(BUILD)/test/$(1),$(2),$(3))$(eval tests: $(BUILD)/test/$(1))

LIBDAT := $(LIB)/libdat2.so.2
LIBCOMMON := $(LIB)/libdaplcommon.so.1
