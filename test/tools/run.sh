#!/bin/bash
# Tests datperf, datinfo and the demo. Usage: run.sh BUILD_DIR [ADAPTER], after `make all tests`.
# shellcheck disable=SC2016,SC2317 # jq expands the variables, and `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

(($# == 1 || $# == 2)) || die "usage: $0 BUILD_DIR [ADAPTER]"
build=$(realpath -e "$1") || exit
adapter=${2:-shm}
datperf=$build/bin/datperf
datinfo=$build/bin/datinfo
loopback=("$datperf" --loopback --adapter "$adapter")
# For commands that are given an LD_PRELOAD next.
preloaded=(env ASAN_OPTIONS=verify_asan_link_order=0)

# holds NAME FILTER [JQ_OPTIONS...]: NAME printed just one JSON value, and the filter is true of it.
holds() {
	jq -es "${@:3}" "length == 1 and (.[0] | $2)" "$1.out" >/dev/null || die "$1: not true: $2"
}

# reports NAME COMMAND...: as `run` for a datperf that succeeds, with only its report in NAME.out. It
# may log one thing: a peer that gets no core for a while in the middle of a copy is warned of.
reports() {
	run_apart "$1" 0 "${@:2}"
	! grep -av 'which seems to be stopped in the middle of a copy' "$1-log.out" || die "$1 logged that"
}

# on_terminal NAME COMMAND...: as `run` for a command that succeeds, with a terminal for its output.
on_terminal() {
	local command=("${@:2}")

	run "$1" 0 env SHELL="$BASH" script --quiet --return --command "${command[*]@Q}" /dev/null
	sed -i 's/\r$//' "$1.out"
}

# refuses STATUS PATTERN COMMAND...
refuses() {
	run tool "$1" "${@:3}"
	expect tool "$2"
}

full_disk() {
	refuses 1 'cannot write .*No space left' bash -c '"$@" >/dev/full' - "$@"
}

# shellcheck source=test/tools/measure.sh
. "$top/test/tools/measure.sh"
# shellcheck source=test/tools/watch.sh
. "$top/test/tools/watch.sh"
# shellcheck source=test/tools/peers.sh
. "$top/test/tools/peers.sh"
# shellcheck source=test/tools/refusals.sh
. "$top/test/tools/refusals.sh"
# shellcheck source=test/tools/datinfo.sh
. "$top/test/tools/datinfo.sh"
# shellcheck source=test/tools/demo.sh
. "$top/test/tools/demo.sh"
summary
