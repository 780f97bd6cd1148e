$(call test_program,transitions,test/manual/transitions.c dapl_common/state.c)
