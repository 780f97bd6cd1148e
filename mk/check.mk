# The targets that get what they need and run something.

JOBS ?= $(shell nproc)
SUBMAKE = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
DEBIAN := $(BUILD)/debian

.PHONY: demo test test-iwarp test-cards check bench lint format tidy
demo:
	@scripts/packages.sh build
	+@$(if $(V),,examples/demo/quietly.sh) $(SUBMAKE) all
	@examples/demo/run.sh $(BUILD)

# Everything. `make test SUITES="unit shm"` picks from those in test/run.sh.
test:
	@scripts/packages.sh build test guest
	@scripts/debian-dapl.sh $(DEBIAN)
	@$(SUBMAKE) all tests
	@test/run.sh $(BUILD) $(DEBIAN) $(SUITES)

# Apart from the rest, because it downloads the kernel's source and builds a module.
test-iwarp:
	@scripts/packages.sh build guest iwarp
	@$(SUBMAKE) all $(BUILD)/test/iwarpcheck
	@test/iwarp/run.sh $(BUILD)

# The same; `make test` has a short selection of these.
test-cards:
	@scripts/packages.sh build test guest iwarp
	@scripts/debian-dapl.sh $(DEBIAN)
	@$(SUBMAKE) all tests
	@test/cards/run.sh $(BUILD) $(DEBIAN)

# For the edit loop.
check:
	@$(SUBMAKE) all tests
	@test/run.sh $(BUILD) $(DEBIAN) unit registry shm

bench:
	@scripts/packages.sh build bench guest
	@scripts/debian-dapl.sh $(DEBIAN)
	@$(SUBMAKE) all tests
	@bench/host/run.sh $(BUILD) docs
	@bench/mpi/run.sh $(BUILD)
	@$(BUILD)/test/ucmbench
	@bench/verbs/run.sh $(BUILD) $(DEBIAN)

SOURCE_DIRS := $(wildcard base bench dapl_common dat examples include kit ofi providers scripts test tools .ci)
C_FILES = $(shell find $(SOURCE_DIRS) -name '*.[ch]' -not -path 'test/kit/version1/*')
SCRIPTS = $(shell grep -rlE '^(\#!/.*sh$$|\# shellcheck shell)' $(SOURCE_DIRS))

lint:
	@scripts/packages.sh build lint
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck -x $(SCRIPTS)
	scripts/layers.sh dapl_common
	@$(SUBMAKE) BUILD=$(BUILD)/clang CC=clang WERROR=1 all tests
	@$(SUBMAKE) tidy

format:
	clang-format -i $(C_FILES)

# The object file stands for the headers that the source includes.
tidy: $(patsubst %.c,$(BUILD)/obj/%.tidy,$(filter %.c,$(C_FILES)))
$(BUILD)/obj/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy
	$(call say,TIDY)
	$(Q)clang-tidy --quiet $< -- $(OUR_CPPFLAGS) $(PROBED) -std=c11 2>$@.log || { cat $@.log; exit 1; }
	@touch $@
