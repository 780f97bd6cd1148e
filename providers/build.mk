PROVIDER_BASE := $(BASE) providers/provider.map $(LIBCOMMON)
SOCKET_COMMON := $(wildcard providers/socket_common/*.c)
SOFT_COMMON := $(wildcard providers/soft_common/*.c) $(SOCKET_COMMON)

$(call library,libdaplshm.so.2,$(wildcard providers/shm/*.c) $(SOFT_COMMON) $(PROVIDER_BASE))

OPENIB_COMMON := $(wildcard providers/openib_common/*.c) providers/socket_common/address.c
$(call objects,$(OPENIB_COMMON)): $(BUILD)/probes.mk

ifeq ($(HAVE_VERBS)$(HAVE_RDMACM),11)
$(call library,libdaplofa.so.2,$(wildcard providers/openib_cma/*.c) $(OPENIB_COMMON) \
	$(PROVIDER_BASE),-lrdmacm -libverbs)
else
.PHONY: left-out
all: left-out
left-out:
	@echo 'Left out: the providers for RDMA devices. They need the headers of libibverbs and' \
		'librdmacm, version 23 or later (libibverbs-dev and librdmacm-dev on Debian).'
endif
