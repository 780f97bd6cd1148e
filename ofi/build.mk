# The libfabric provider. It is built in the folder that libfabric looks in, below our libraries.
OFI_PROVIDER := $(LIB)/libfabric/libdat-fi.so

ifeq ($(HAVE_LIBFABRIC),1)
$(call shared,$(OFI_PROVIDER),$(wildcard ofi/*.c) ofi/provider.map $(TOOL_COMMON) $(BASE) $(LIBDAT), \
	$$(call runpath,/..) -lfabric)
all: $(OFI_PROVIDER)
else
.PHONY: ofi-left-out
all: ofi-left-out
ofi-left-out:
	@echo "Left out: the libfabric provider. It needs libfabric's headers, with rdma/providers/fi_prov.h," \
		"version 1.17 or later (libfabric-dev on Debian)."
endif
