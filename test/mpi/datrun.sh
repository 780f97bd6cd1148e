#!/bin/bash
# datrun, with commands that are no MPI.
# shellcheck disable=SC2317 # `check` calls the functions
# shellcheck disable=SC2016 # the inner shells expand these
set -u

top=$(realpath "$(dirname "$0")/../..")
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"
# shellcheck source=test/mpi/lib.sh
. "$top/test/mpi/lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")
datrun=$build/bin/datrun
connects=("$build/bin/datperf" --loopback -d shm -n 1)
export HOME=$scratch/home TMPDIR=$scratch/tmp
mkdir "$HOME" "$TMPDIR"
readonly unused='^datrun: the job has ended without having used DAT'

sets_what_is_unset() {
	run env 0 "$datrun" env
	expect env '^FI_PROVIDER=dat$' "^FI_PROVIDER_PATH=$build/lib/libfabric\$" '^OMPI_MCA_mtl=ofi$' \
		'^MPIR_CVAR_NOLOCAL=1$' '^MV2_DAPL_PROVIDER=auto$' "$unused"
	refuse env 'datrun: your'
	FI_DAT_ADAPTER=tcp run env 0 "$datrun" env
	expect env '^MV2_DAPL_PROVIDER=tcp$'
	FI_DAT_ADAPTER=tcp run env 0 "$datrun" -d shm env -- A=-d
	expect env '^FI_DAT_ADAPTER=shm$' '^A=-d$'
}

leaves_what_the_user_has_set() {
	HOME=$PWD
	mkdir .openmpi
	printf '# mtl = psm\r\n\tpml=ucx\r\n' >.openmpi/mca-params.conf
	FI_PROVIDER=tcp FI_PROVIDER_PATH=/nowhere MPICH_NO_LOCAL=0 OMPI_MCA_osc='' \
		OMPI_MCA_mtl_ofi_provider_exclude=dat run env 0 "$datrun" env
	expect env '^FI_PROVIDER=tcp$' '^FI_PROVIDER_PATH=/nowhere$' '^OMPI_MCA_osc=$' '^OMPI_MCA_mtl=ofi$' \
		'your FI_PROVIDER=tcp was left' 'your MPICH_NO_LOCAL=0' 'your pml in ~/.openmpi' \
		'your FI_PROVIDER_PATH was left as it is, and lacks' 'your OMPI_MCA_mtl_ofi_provider_exclude=dat'
	refuse env '^(MPIR_CVAR_NOLOCAL|OMPI_MCA_pml|OMPI_MCA_mtl_ofi_provider_include)='
}

hears_of_a_connection() {
	run file 0 "$datrun" sh -c 'exec "$@" 2>/dev/null' sh "${connects[@]}"
	refuse file datrun
	NUDAPL_LOG=none run stderr 0 "$datrun" env NUDAPL_RUN_MARK=/nowhere "${connects[@]}"
	refuse stderr datrun
	run opened 0 "$datrun" "$build/bin/datinfo" shm
	expect opened "$unused"
	[[ -z $(ls "$TMPDIR") ]] || die "left: $(ls "$TMPDIR")"
}

spoils_no_other_file() {
	echo precious >file
	NUDAPL_RUN_MARK=$PWD/file run marked 0 "${connects[@]}"
	[[ $(<file) == precious ]] || die "the file has changed"
}

passes_the_streams_on() {
	{ head -c 300000 /dev/urandom | tr -d '\n' && head -c 300000 /dev/urandom; } >bytes
	"$datrun" sh -c 'tee /dev/fd/3 3>&2; "$@" >/dev/null' sh "${connects[@]}" <bytes >stdout 2>stderr || return
	cmp bytes stdout && cmp bytes stderr || return
	start prompt "$datrun" sh -c 'printf "no newline" >&2; exec sleep infinity'
	await prompt says prompt 'no newline'
}

ends_as_the_job_does() {
	run status 42 "$datrun" sh -c 'exit 42'
	run signal 138 "$datrun" sh -c 'kill -USR1 $$'
	run absent 127 "$datrun" ./absent
	expect absent 'cannot run ./absent: No such file'
	refuse absent "$unused"
	run daemon 0 "$datrun" sh -c 'sleep 1000 >/dev/null & echo $! >pid'
	kill "$(<pid)"
	run none 125 "$datrun"
	expect none 'name a command'
	run option 125 "$datrun" --wrong true
	TMPDIR=/nowhere run directory 125 "$datrun" true
	expect directory 'cannot create a file in /nowhere'
}

passes_signals_on() {
	start job "$datrun" sh -c 'trap "exit 7" TERM; echo ready; while :; do sleep 0.05; done'
	await job says job ready
	kill "$(child_of "${started[job]}")"
	finish job 7
}

# script(1) gives it a terminal, which hangs up when that is killed.
passes_a_hang_up_on() {
	echo 'trap "echo >hung-up; exit" HUP; echo >ready; for _ in $(seq 1200); do sleep 0.05; done' >job.sh
	start terminal script -qc "exec ${datrun@Q} sh job.sh" /dev/null
	await terminal test -e ready
	kill -KILL "$(child_of "${started[terminal]}")"
	finish terminal 137
	run hung-up 0 sh -c 'until test -e hung-up; do sleep 0.05; done'
}

check sets sets_what_is_unset
check leaves leaves_what_the_user_has_set
check hears hears_of_a_connection
check other-file spoils_no_other_file
check streams passes_the_streams_on
check status ends_as_the_job_does
check signals passes_signals_on
check hang-up passes_a_hang_up_on
summary
