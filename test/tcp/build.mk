# datcheck's harness with other cases: those that only this provider has.
TCP_HARNESS := $(wildcard tools/datcheck/*.c) $(TOOL_COMMON) $(LIBDAT)
$(call test_program,tcpcheck,$(addprefix test/tcp/,crc.c frames.c handshake.c stranger.c) \
	providers/tcp/crc32c.c $(TCP_HARNESS),-lcunit -ljson-c)
# These need the networks that run.sh makes.
$(call test_program,tcpscenes,test/tcp/scenes.c $(TCP_HARNESS),-lcunit -ljson-c)
