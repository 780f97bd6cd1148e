#!/bin/bash
# What `make demo` shows. Usage: run.sh BUILD_DIR
set -euo pipefail

build=${1:?usage: run.sh BUILD_DIR}

# Prints datperf's line of results for one size.
measure() {
	"$build/bin/datperf" --loopback --adapter auto --verify --duration 0.1 --warmup 10 "$@" | tail -n 1
}

row() {
	printf '%-9s %8s %12s %9s %10s\n' "$@"
}

echo "A reject and an accept between two processes, on the auto adapter, which listens on the network too"
echo
"$build/examples/demo"

echo
echo "Transfers between two processes; the times include filling and checking every byte"
echo
row operation bytes 'latency[us]' MB/s verified
for operation in send write read; do
	for size in 8 4K 1M; do
		latency=$(measure --operation "$operation" --size "$size")
		bandwidth=$(measure --operation "$operation" --size "$size" --measure bandwidth)
		read -r bytes _ _ typical _ _ _ checked <<<"$latency"
		read -r _ _ rate _ streamed <<<"$bandwidth"
		row "$operation" "$bytes" "$typical" "$rate" $((checked + streamed))
	done
done
echo
echo "For speed without the checks: $build/bin/datperf --adapter auto --loopback --all"
