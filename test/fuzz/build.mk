# Not part of `tests`: these need clang and SANITIZE=fuzzer-no-link, which run.sh gives them.
fuzzer = $(call executable,$(BUILD)/test/$(1)fuzz,test/fuzz/$(1).c $(2),-fsanitize=fuzzer)

$(call fuzzer,conf,dat/conf.c dat/entries.c $(BASE))
$(call fuzzer,message,providers/openib_direct/message.c)
$(call fuzzer,shm,test/shm/caller.c providers/shm/message.c kit/system.c $(BASE) \
	$(addprefix tools/datcheck/,adapter.c connection.c event.c memory.c peer.c side.c transfer.c) \
	$(TOOL_COMMON) $(LIBCOMMON) $(LIBDAT))
$(BUILD)/test/shmfuzz: | $(LIB)/libdaplshm.so.2
$(call fuzzer,tcp,test/fuzz/world.c $(addprefix kit/,address.c netlink.c paths.c route.c) $(BASE) \
	$(addprefix providers/tcp/,backlog.c crc32c.c framing.c link.c mpa.c outlet.c output.c rdmap.c records.c \
	stream.c terminate.c trial.c) \
	$(addprefix kit/,atomic.c place.c))
