# datcheck's harness with the message channel's cases.
$(call test_program,channelcheck,$(wildcard tools/datcheck/*.c) test/examples/channel.c \
	examples/channel/channel.c $(TOOL_COMMON) $(LIBDAT),-lcunit -ljson-c)
