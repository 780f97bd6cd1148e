ifdef UCM_SIMULATION
$(call test_program,ucmbench,bench/ucm/alltoall.c $(UCM_SIMULATION))
endif
