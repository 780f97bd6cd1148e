PROVIDER_BASE := $(BASE) providers/provider.map $(LIBCOMMON)
SOCKET_COMMON := $(wildcard providers/socket_common/*.c)
SOFT_COMMON := $(wildcard providers/soft_common/*.c) $(SOCKET_COMMON)

$(call library,libdaplshm.so.2,$(wildcard providers/shm/*.c) $(SOFT_COMMON) $(PROVIDER_BASE))
