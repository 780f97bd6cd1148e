HARNESS := $(wildcard tools/datcheck/*.c) $(TOOL_COMMON) $(LIBDAT)
$(call test_program,stresscheck,$(addprefix test/stress/,actor.c crowd.c soak.c traffic.c usage.c) \
	$(HARNESS),-lcunit -ljson-c)
# One replaces malloc and the other counts threads, so neither can run under a sanitizer.
ifeq ($(SANITIZE),)
$(call test_program,shortagecheck,$(addprefix test/stress/,shortage.c spoiler.c usage.c) $(HARNESS), \
	-rdynamic -lcunit -ljson-c)
$(call test_program,unloadcheck,test/stress/unload.c,-lcunit)
endif
