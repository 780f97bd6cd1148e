PROVIDER_BASE := $(LIBKIT) providers/provider.map $(LIBCOMMON)
SOFTWARE_BASE := $(LIBKIT) providers/software.map $(LIBCOMMON)

$(call library,libdaplshm.so.2,$(wildcard providers/shm/*.c) $(SOFTWARE_BASE))
$(call library,libdapltcp.so.2,$(wildcard providers/tcp/*.c) $(SOFTWARE_BASE),-ldl)
$(call library,libdaplauto.so.2,$(wildcard providers/auto/*.c) $(PROVIDER_BASE) \
	$(LIB)/libdaplshm.so.2 $(LIB)/libdapltcp.so.2)

ifeq ($(HAVE_OPENSSL),1)
$(call library,libdapltls.so.2,$(wildcard providers/tcp/tls/*.c) $(LIBKIT) providers/tcp/tls/tls.map \
	$(LIBCOMMON),-lssl -lcrypto)
endif

OPENIB_COMMON := $(wildcard providers/openib_common/*.c)
OPENIB_DIRECT := $(wildcard providers/openib_direct/*.c) $(OPENIB_COMMON)

ifeq ($(HAVE_VERBS)$(HAVE_RDMACM),11)
$(call library,libdaplofa.so.2,$(wildcard providers/openib_cma/*.c) $(OPENIB_COMMON) \
	$(PROVIDER_BASE),-lrdmacm -libverbs)
else
LEFT_OUT := the providers for RDMA devices. They need the headers of libibverbs and librdmacm, \
	version 23 or later (libibverbs-dev and librdmacm-dev on Debian).
endif

ifeq ($(HAVE_VERBS)$(HAVE_RDMACM)$(HAVE_GID_TABLE),111)
$(call library,libdaploucm.so.2,$(wildcard providers/ucm/*.c) $(OPENIB_DIRECT) \
	$(PROVIDER_BASE),-lrdmacm -libverbs)
$(call library,libdaploscm.so.2,$(wildcard providers/scm/*.c) $(OPENIB_DIRECT) \
	$(PROVIDER_BASE),-libverbs)
else
LEFT_OUT ?= the ucm and scm providers. They need libibverbs of rdma-core 32 or later.
endif

.PHONY: left-out
all: left-out
left-out:
	$(if $(filter 1,$(HAVE_VALGRIND)),,@echo "Left out: support for programs under valgrind. It needs valgrind's headers.")
	$(if $(filter 1,$(HAVE_SDT)),,@echo 'Left out: the probes for tracers. They need sys/sdt.h (systemtap-sdt-dev on Debian).')
	$(if $(filter 1,$(HAVE_OPENSSL)),,@echo 'Left out: keys for tcp. They need the headers of OpenSSL 1.1.1 or later (libssl-dev on Debian).')
	$(if $(filter 1,$(HAVE_MPTCP)),,@echo 'Left out: alternate paths for tcp. They need the headers of Linux 5.16 and glibc 2.35, or later.')
	$(if $(LEFT_OUT),@echo 'Left out: $(LEFT_OUT)')
