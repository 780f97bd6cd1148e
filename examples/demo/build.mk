$(call executable,$(BUILD)/examples/demo,examples/demo/demo.c $(LIBDAT))
all: $(BUILD)/examples/demo
