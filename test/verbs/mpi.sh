# shellcheck shell=bash
# The libfabric provider on cma: its own cases, and Open MPI. Sourced by groups.sh.
# shellcheck disable=SC2154 # groups.sh sets the variables

# shellcheck source=test/mpi/lib.sh
. "$top/test/mpi/lib.sh"

# A guest has no name, and Open MPI insists on one.
open_mpi_on_cma() {
	TEST_TIMEOUT=600 run job 0 unshare --uts sh -c 'hostname localhost && exec "$@"' sh \
		"$build/bin/datrun" -d "ofa-v2-$netdev" mpirun.openmpi --oversubscribe \
		--mca mpi_yield_when_idle 1 -n 2 env LD_PRELOAD="$build/test/libcarried.so" "$build/test/traffic"
	checked_all job 2
	carried job CMA 2
}

not_offered_on_iwarp() {
	run fi_info 61 "$build/bin/datrun" -d "ofa-v2-$netdev" fi_info
	expect fi_info 'not offered to libfabric: a send that finds no receive'
}

if has_direct_providers; then
	suite ofi "$top/test/ofi/run.sh" "$build" "ofa-v2-$netdev" --filter 'rxm.[iw]*'
	check mpi open_mpi_on_cma
else
	check mpi not_offered_on_iwarp
fi
