#!/bin/bash
# What it costs that datstat can ask, and that it does. docs/performance.md has the method.
# shellcheck disable=SC2317 # `row` calls the functions
set -u

# shellcheck source=bench/host/lib.sh
. "$(dirname "$0")/lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")

hidden() {
	NUDAPL_STAT=0 "$@"
}

watched() {
	"$build/bin/datstat" --watch >/dev/null &
	"$@"
	kill $!
	wait $!
}

# compare LABEL TARGET DATPERF_ARGUMENTS: runs long enough for several ticks and questions.
compare() {
	row "$1" "$2" "datperf $3" "turned off=hidden datperf $3" "+under --watch=watched datperf $3"
}

readonly millions='".messages_per_s / 1e6" -m bandwidth -s 8'

heading 'being watched'
compare 'shm: 8-byte send, µs' '<=1.05' 'shm 10000000 .mean_us'
compare 'shm: 8-byte sends, million a second' '>=0.95' "shm 50000000 $millions"
compare 'shm: the same on each of 1000 connections in turn' '>=0.95' "shm 15000000 $millions -C 1000 -w 8"
compare 'tcp: 8-byte send, µs' '<=1.05' 'tcp 300000 .mean_us'
exit 0
