$(call tool,datrun,$(wildcard tools/datrun/*.c) $(BASE) $(LIBDAT),-ldl)
