$(call executable,$(BUILD)/examples/echo,examples/channel/echo.c examples/channel/channel.c $(LIBDAT))
all: $(BUILD)/examples/echo
