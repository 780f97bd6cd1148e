$(call check_program,tcpcheck,$(addprefix test/tcp/,crc.c frames.c handshake.c leaving.c stranger.c) \
	providers/tcp/crc32c.c)
# These need the networks that run.sh makes.
$(call check_program,tcpscenes,test/tcp/scenes.c)
