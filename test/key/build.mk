KEY_CASES := $(addprefix test/key/,callers.c file.c keys.c process.c relay.c wire.c)
$(call check_program,keycheck,$(KEY_CASES) test/common/command.c test/tcp/stranger.c providers/tcp/crc32c.c,-rdynamic -ldl)
