#!/bin/bash
# Open MPI and MPICH under datrun, with two network namespaces as hosts. It needs root.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
build=$(realpath "${1:?usage: $0 BUILD_DIR}")
mpich=$build/mpich
# Before the network is left.
[[ ${TEST_OWN_NETWORK-} ]] || "$top/scripts/mpich.sh" "$mpich" || (($? == 77)) || exit
: "${TEST_TIMEOUT:=180}"
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"
# shellcheck source=test/auto/lib.sh
. "$top/test/auto/lib.sh"
# shellcheck source=test/mpi/lib.sh
. "$top/test/mpi/lib.sh"

own_network "$0" "$@"
[[ ${TEST_OWN_NETWORK-} ]] || die "$0 needs network namespaces"
unset NUDAPL_NETWORK NUDAPL_SHM_DIR
export HOME=$scratch/home
mkdir "$HOME"
readonly both=192.0.2.1:2,192.0.2.2:2

# These set `launcher`. The ranks outnumber the cores, so they give way when they have nothing to do.
openmpi() {
	launcher=(mpirun.openmpi --mca plm_rsh_agent "$top/test/mpi/agent" --mca oob_tcp_if_include wire
		--mca mpi_yield_when_idle 1 --bind-to none --host "$1")
}

mpich() {
	launcher=("$mpich/bin/mpiexec" -launcher ssh -launcher-exec "$top/test/mpi/agent" -iface wire
		-hosts "$1")
}

# job MPI HOSTS RANKS [ARGUMENT]: starts it, on hosts that exist.
job() {
	"$1" "$2"
	mkdir -p tmp
	TMPDIR=$PWD/tmp start job nsenter --net="$NEAR_NETWORK" "$build/bin/datrun" "${launcher[@]}" -n "$3" \
		env LD_PRELOAD="$build/test/libcarried.so" "$scratch/$1" "${@:4}"
}

across_hosts() {
	two_hosts
	job "$1" $both 4
	finish job
	checked_all job 4
	carried job SHM 4
	carried job TCP 8
}

# Their word that they have used DAT has to come by stderr.
only_on_the_far_host() {
	two_hosts
	job "$1" 192.0.2.2:2 2
	finish job
	checked_all job 2
	carried job SHM 2
}

# fails: the job ends by itself, and not well.
fails() {
	local status=0

	wait "${started[job]}" || status=$?
	unset 'started[job]'
	((status != 0 && status != 124)) || die "the job's status was $status"
	refuse job 'has checked all'
}

killed_rank() {
	two_hosts
	job "$1" $both 4 kill
	fails
	expect job 'the last rank dies'
}

adapter_that_does_not_reach() {
	two_hosts
	FI_DAT_ADAPTER=shm FI_DAT_CONNECT_TIMEOUT=1 job "$1" 192.0.2.1:1,192.0.2.2:1 2
	fails
	expect job 'is on another host, which this adapter does not reach'
}

# The rule covers DAT's qualifiers, and not the launcher's ports.
unreachable_host() {
	two_hosts
	on NEAR ip rule add ipproto tcp dport 10240-30719 unreachable || die "cannot add a rule"
	on FAR ip rule add ipproto tcp dport 10240-30719 unreachable
	FI_DAT_CONNECT_TIMEOUT=1 job "$1" 192.0.2.1:1,192.0.2.2:1 2
	fails
	expect job 'gives up on 192\.0\.2\.. port [0-9]+ after 1 s .*: that host cannot be reached'
}

wrong_selection_is_told() {
	two_hosts
	OMPI_MCA_pml=ob1 job openmpi 192.0.2.1:2 2
	finish job
	expect job 'rank 1 of 2 has checked all' '^datrun: the job has ended without having used DAT' \
		'^datrun: your OMPI_MCA_pml=ob1 was left'
	refuse job carried
}

users_exports_go_with_ours() {
	two_hosts
	openmpi 192.0.2.2:1
	mkdir tmp
	MINE=kept NUDAPL_LANES=3 TMPDIR=$PWD/tmp run job 0 nsenter --net="$NEAR_NETWORK" "$build/bin/datrun" \
		"${launcher[@]}" -x MINE -n 1 env
	expect job '^MINE=kept$' '^NUDAPL_LANES=3$' '^FI_DAT_ADAPTER=auto$'
}

cases_of() {
	check "$1-across-hosts" across_hosts "$1"
	check "$1-far-host" only_on_the_far_host "$1"
	check "$1-killed-rank" killed_rank "$1"
	check "$1-wrong-adapter" adapter_that_does_not_reach "$1"
	check "$1-unreachable" unreachable_host "$1"
}

# The provider's own cases, with the same binary in the other version.
with_libfabric_2() {
	run oficheck 0 env LIBFABRIC="$mpich/lib/libfabric.so.1" "$top/test/ofi/run.sh" "$build" auto
}

ln -s "$build/test/traffic" "$scratch/openmpi"
cases_of openmpi
check wrong-selection wrong_selection_is_told
check users-exports users_exports_go_with_ours
if [[ -x $mpich/bin/mpiexec ]]; then
	MPICH_CC=cc "$mpich/bin/mpicc" -O2 "$top/test/mpi/traffic.c" -o "$scratch/mpich" -Wl,-rpath,"$mpich/lib" || exit
	cases_of mpich
	check libfabric-2 with_libfabric_2
else
	echo "Left out: MPICH and libfabric 2. They need micromamba."
fi
summary
