# What rdma-core, libfabric, OpenSSL, the C library and the kernel's headers offer here, found by compiling. A yes is
# kept until the flags change. A no is asked again each time, because a header that is installed
# later keeps its package's old date.

comma := ,

# $(call probe,NAME,HEADER,EXPRESSION,LIBRARIES) sets HAVE_NAME to 1 or 0.
probe = printf '\043include <$(2)>\nint main(void) { return (int)($(3)); }\n' | \
	$(CC) -D_GNU_SOURCE $(CPPFLAGS) $(LDFLAGS) -Werror=implicit-function-declaration -x c - -o $@.out $(4) 2>/dev/null && \
	echo 'HAVE_$(1) ?= 1' >>$@.part || echo 'HAVE_$(1) ?= 0' >>$@.part

$(BUILD)/probes.mk: $(BUILD)/flags mk/probe.mk \
		$(if $(filter 0,$(file <$(BUILD)/probes.mk)),ask-again)
	@rm -f $@.part
	@$(call probe,VERBS,infiniband/verbs.h,ibv_inc_rkey(0) + !ibv_get_device_list(0),-libverbs)
	@$(call probe,RDMACM,rdma/rdma_cma.h,rdma_establish(0),-lrdmacm)
	@$(call probe,IBV_IS_FORK_INITIALIZED,infiniband/verbs.h,ibv_is_fork_initialized(),-libverbs)
	@$(call probe,GID_TABLE,infiniband/verbs.h,_ibv_query_gid_table == 0,-libverbs)
	@$(call probe,LIBFABRIC,rdma/providers/fi_prov.h,fi_version() + FI_PROTO_XNET,-lfabric)
	@$(call probe,OPENSSL,openssl/ssl.h,SSL_key_update(0$(comma) 0) + !SSL_CTX_set_psk_server_callback,-lssl -lcrypto)
	@$(call probe,MPTCP,linux/mptcp.h,MPTCP_SUBFLOW_ADDRS + IPPROTO_MPTCP + SOL_MPTCP)
	@$(call probe,MEMFD_CREATE,sys/mman.h,memfd_create(""$(comma) MFD_CLOEXEC))
	@$(call probe,GETRANDOM,sys/random.h,getrandom(0$(comma) 0$(comma) 0))
	@$(call probe,MEMBARRIER,linux/membarrier.h,MEMBARRIER_CMD_PRIVATE_EXPEDITED)
	@$(call probe,SCHED_ATTR,linux/sched/types.h,sizeof(struct sched_attr))
	@$(call probe,VALGRIND,valgrind/memcheck.h,RUNNING_ON_VALGRIND)
	@$(call probe,SDT,sys/sdt.h,({ STAP_PROBE(nudapl$(comma) probe); 0; }))
	@rm -f $@.out
	@if cmp -s $@.part $@ && [ $@ -nt $(BUILD)/flags ] && [ $@ -nt mk/probe.mk ]; then rm $@.part; else mv $@.part $@; fi

.PHONY: ask-again

ifneq ($(MAKECMDGOALS),clean)
-include $(BUILD)/probes.mk
endif

PROBED := $(foreach name,IBV_IS_FORK_INITIALIZED MEMFD_CREATE GETRANDOM MEMBARRIER SCHED_ATTR VALGRIND SDT MPTCP, \
	-DHAVE_$(name)=$(HAVE_$(name)))
