$(call test_library,libcarried.so,test/mpi/carried.c $(TOOL_COMMON) $(LIBDAT),\
	$$(call runpath,/../lib) -ldl)

# Built here for Open MPI, where it is installed. The scripts compile them for MPICH.
MPI_PROGRAMS := test/mpi/traffic.c bench/mpi/speed.c
MPI_CPPFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I ompi-c 2>/dev/null))
$(call objects,$(MPI_PROGRAMS)) $(MPI_PROGRAMS:%.c=$(BUILD)/obj/%.tidy): private OUR_CPPFLAGS += $(MPI_CPPFLAGS)
ifneq ($(MPI_CPPFLAGS),)
$(call test_program,traffic,test/mpi/traffic.c,$(shell pkg-config --libs ompi-c))
$(call test_program,speed,bench/mpi/speed.c,$(shell pkg-config --libs ompi-c))
endif
