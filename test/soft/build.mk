$(call check_program,softcheck,$(addprefix test/soft/,faults.c keys.c lanes.c order.c seen.c storm.c))
$(call check_program,rootcheck,test/soft/root.c test/common/traffic.c)
$(call check_program,memcheck,test/soft/memcheck.c)
