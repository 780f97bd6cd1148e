$(call test_program,transitions,test/manual/transitions.c dapl_common/connection/state.c \
	dapl_common/transfer/phase.c)
