ifeq ($(HAVE_LIBFABRIC),1)
# It stands between the provider and some of DAT's calls, and so exports its symbols.
$(call check_program,oficheck,$(wildcard test/ofi/*.c),-rdynamic -lfabric -ldl)
endif
