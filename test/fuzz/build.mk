# Not part of `tests`: it needs clang and SANITIZE=fuzzer, which run.sh gives it.
$(call executable,$(BUILD)/test/tcpfuzz,$(wildcard test/fuzz/*.c) $(BASE) \
	$(addprefix providers/tcp/,crc32c.c framing.c link.c mpa.c output.c rdmap.c) \
	$(addprefix providers/soft_common/,atomic.c place.c))
