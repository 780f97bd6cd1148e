# Like Debian's providers, these two do not link libdat2.
$(call test_library,libregistry_plain.so,test/registry/provider.c,-ldl)
$(call test_library,libregistry_discover.so,test/registry/provider.c test/registry/discover.c,-ldl)
$(call test_program,registry_dlopen,test/registry/dlopen.c,-ldl)

REGISTRY_TESTS := $(addprefix test/registry/,main.c fixture.c $(notdir $(wildcard test/registry/test_*.c)))
$(call test_program,registry,$(REGISTRY_TESTS) dat/conf.c dat/entries.c $(BASE) $(LIBDAT),-lcunit -ldl)
$(BUILD)/test/registry: | $(addprefix $(BUILD)/test/,libregistry_plain.so libregistry_discover.so registry_dlopen)
