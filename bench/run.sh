#!/bin/bash
# Runs the benchmarks beside their peers. docs/performance.md explains the rows.
set -u

here=$(realpath "$(dirname "$0")")
# shellcheck source=bench/lib.sh
. "$here/lib.sh"

product=$(realpath "${1:?usage: $0 BUILD_DIR}")
shm='ucx ucx_perftest posix,cma,self'

heading shm
row '8-byte send, half a round trip (us)' '<=2' 'datperf shm .mean_us -s 8' \
	"UCX=$shm latency tag_lat 8 500000"
row '1 MiB sends a second' '>=0.9' 'datperf shm ".iterations / .seconds" -m bandwidth -s 1M' \
	"UCX=$shm rate tag_bw 1048576 3000"
