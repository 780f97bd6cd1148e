$(call library,libdaplcommon.so.1,$(wildcard dapl_common/*/*.c) $(BASE) dapl_common/libdaplcommon.map \
	$(LIBDAT))
