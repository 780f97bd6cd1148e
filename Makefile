# NuDAPL. Each directory lists what it builds in its build.mk; mk/rules.mk has the recipes.
#
#   make [BUILD=dir] [SANITIZE=address,undefined] [WERROR=1]

VERSION := $(shell sed -n 's/^.define NUDAPL_VERSION "\(.*\)"/\1/p' include/dat2/dat_nudapl.h)

PREFIX ?= $(or $(prefix),/usr/local)
bindir ?= $(PREFIX)/bin
libdir ?= $(PREFIX)/lib
includedir ?= $(PREFIX)/include
datadir ?= $(PREFIX)/share
sysconfdir ?= $(if $(filter /usr,$(PREFIX)),/etc,$(PREFIX)/etc)

BUILD ?= build
CFLAGS ?= -O2 -g

.PHONY: all tests clean
all:

include mk/rules.mk mk/probe.mk
include $(wildcard base/build.mk dat/build.mk dapl_common/build.mk kit/build.mk)
include $(wildcard providers/build.mk tools/*/build.mk ofi/build.mk examples/*/build.mk test/*/build.mk bench/*/build.mk)

include mk/install.mk mk/pkgconfig.mk mk/cmake.mk mk/manual.mk mk/check.mk mk/release.mk

clean:
	rm -rf $(BUILD)
