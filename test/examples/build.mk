$(call check_program,channelcheck,test/examples/channel.c examples/channel/channel.c)
