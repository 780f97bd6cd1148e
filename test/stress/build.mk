$(call check_program,stresscheck,$(addprefix test/stress/,actor.c crowd.c mixer.c soak.c traffic.c usage.c))
# One replaces malloc and the other counts threads, so neither can run under a sanitizer.
ifeq ($(SANITIZE),)
$(call check_program,shortagecheck,$(addprefix test/stress/,shortage.c spoiler.c usage.c),-rdynamic)
$(call test_program,unloadcheck,test/stress/unload.c,-lcunit)
endif
