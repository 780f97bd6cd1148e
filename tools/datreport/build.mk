TOOLS += $(BIN)/datreport
all: $(BIN)/datreport

$(BIN)/datreport: tools/datreport/datreport
	$(call say,CP)
	$(Q)install -D $< $@
