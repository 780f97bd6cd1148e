bench_program = $(call test_program,$(1),$(addprefix bench/host/,host.c $(2)) $(3),$(4))
bench_on_dat = $(call bench_program,$(1),rank.c $(2),$(TOOL_COMMON) $(LIBDAT),$(3))

$(call bench_program,floor,floor.c)
$(call bench_program,fan-sockets,fan.c fan_sockets.c)
ifeq ($(HAVE_LIBFABRIC),1)
$(call bench_program,fan-fabric,fan.c fan_fabric.c,,-lfabric)
endif
ifeq ($(HAVE_OPENSSL),1)
$(call bench_program,baretls,baretls.c,,-lssl -lcrypto)
endif
$(call bench_on_dat,crowd,crowd.c)
$(call bench_on_dat,fan,fan.c fan_dat.c)
$(call bench_on_dat,idle,idle.c)
$(call bench_on_dat,mixed,mixed.c,-rdynamic -ldl)
$(call bench_on_dat,window,window.c)
