ifeq ($(HAVE_LIBFABRIC),1)
# It stands between the provider and two of DAT's calls, and so exports its symbols.
$(call check_program,oficheck,$(wildcard test/ofi/*.c),-rdynamic -lfabric -ldl)
endif
