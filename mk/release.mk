# What is handed to others: the source tarball, the Debian packages, and another architecture.

RELEASE := nudapl-$(VERSION)

.PHONY: dist deb test-release test-ports cross cross-build
dist:
	scripts/dist.sh $(RELEASE) $(BUILD)

# From the tarball, because dpkg-buildpackage writes both into the tree and beside it.
deb: dist
	@scripts/packages.sh build deb
	rm -rf $(BUILD)/deb
	mkdir $(BUILD)/deb
	tar -xf $(BUILD)/$(RELEASE).tar.gz -C $(BUILD)/deb
	cd $(BUILD)/deb/$(RELEASE) && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --no-sign
	rm -rf $(BUILD)/deb/$(RELEASE)

# Apart from `make test`, because it builds three times and needs a git checkout.
test-release: deb
	@scripts/packages.sh release
	@test/run.sh $(BUILD) $(DEBIAN) source deb

# Apart too, because it needs micromamba.
test-ports:
	@scripts/packages.sh build cross ports
	@test/run.sh $(BUILD) $(DEBIAN) ports

# The headers of rdma-core, json-c and CUnit are the same on aarch64, so the host's serve. Their
# libraries are not there, so what needs them is compiled but not linked.
CROSS ?= aarch64-linux-gnu
cross:
	@scripts/packages.sh build cross
	@$(SUBMAKE) BUILD=$(BUILD)/$(CROSS) CC=$(CROSS)-gcc WERROR=1 LDFLAGS=-Wl,--no-undefined \
		HAVE_IBV_IS_FORK_INITIALIZED=$(HAVE_IBV_IS_FORK_INITIALIZED) cross-build

cross-build: $(LIBRARIES) $(call objects,$(wildcard providers/*/*.c tools/*/*.c tools/*/*/*.c))
