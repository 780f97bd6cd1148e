#!/bin/bash
# One MPI program over DAT and over the MPI's other ways. docs/performance.md has the method.
set -u

top=$(realpath "$(dirname "$0")/../..")
# shellcheck source=bench/host/lib.sh
. "$top/bench/host/lib.sh"

(($# == 1)) || die "usage: $0 BUILD_DIR"
build=$(realpath "$1")
mpich=$build/mpich
# With only loopback, every tcp provider takes the same interface.
if [[ ! ${BENCH_OWN_NETWORK-} ]]; then
	"$top/scripts/mpich.sh" "$mpich" || (($? == 77)) || exit
	unshare --map-root-user --net true && BENCH_OWN_NETWORK=1 exec unshare --map-root-user --net "$0" "$@"
	printf '\nLeft out: the rows of MPI. They need user namespaces.\n'
	exit
fi
PATH+=:/usr/sbin
ip link set lo up || exit
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
unset "${!FI_@}" "${!OMPI_MCA_@}" "${!MPIR_CVAR_@}"
readonly mib=1048576

# A job that has not used DAT gets a message from datrun, and so gives no figure.
over_dat() {
	"$build/bin/datrun" -d "$1" "${@:2}" 2>&1
}

# mpich_row LABEL TARGET ARGUMENTS
mpich_row() {
	local job="timeout 60 ${mpich@Q}/bin/mpiexec -n 2 -bind-to user:$CLIENT_CPU,$SERVER_CPU ${mpich@Q}/bin/speed $3"
	local libfabric='MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 FI_PROVIDER'

	row "MPICH over tcp: $1" "$2" "over_dat tcp $job" "libfabric tcp=$libfabric=tcp $job" \
		"tcp;ofi_rxm=$libfabric='tcp;ofi_rxm' $job"
}

# open_mpi_row LABEL TARGET ARGUMENTS
open_mpi_row() {
	local job="timeout 60 mpirun.openmpi -n 2 --cpu-list $CLIENT_CPU,$SERVER_CPU --bind-to cpu-list:ordered"

	row "Open MPI on one host: $1" "$2" "over_dat auto $job ${build@Q}/test/speed $3" \
		"its shared memory=$job --mca pml ob1 --mca btl self,vader ${build@Q}/test/speed $3"
}

heading MPI
if [[ -x $mpich/bin/mpiexec ]]; then
	MPICH_CC=cc "$mpich/bin/mpicc" -O2 "$top/bench/mpi/speed.c" -o "$mpich/bin/speed" -Wl,-rpath,"$mpich/lib" || exit
	mpich_row '8 bytes, µs' '<=0.95' 'latency 8 20000'
	mpich_row '8-byte messages, million a second' '>=8' 'rate 8 2000'
	mpich_row '64 KiB, µs' '<=1.0' 'latency 65536 5000'
	mpich_row '1 MiB, µs' '<=1.0' "latency $mib 800"
fi
open_mpi_row '8 bytes, µs' '<=2.5' 'latency 8 300000'
open_mpi_row '4 KiB, µs' '<=0.4' 'latency 4096 100000'
open_mpi_row '1 MiB, µs' '<=0.6' "latency $mib 2000"
[[ -x $mpich/bin/mpiexec ]] || printf '\nLeft out: the rows of MPICH. They need micromamba.\n'
