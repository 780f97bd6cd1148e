$(call check_program,tcpcheck,$(addprefix test/tcp/,backlog.c burst.c crc.c frames.c handshake.c \
	leaving.c stranger.c) providers/tcp/crc32c.c,-rdynamic)
# These need the networks that run.sh makes.
$(call check_program,tcpscenes,test/tcp/scenes.c test/common/command.c test/common/network.c)
