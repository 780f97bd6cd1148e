$(call executable,$(BUILD)/examples/hello,examples/hello/hello.c $(LIBDAT))
all: $(BUILD)/examples/hello
