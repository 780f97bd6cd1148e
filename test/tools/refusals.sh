# shellcheck shell=bash
# What datperf refuses. A part of run.sh.
# shellcheck disable=SC2154,SC2317 # run.sh sets the variables, and `check` calls the functions

bad_options() {
	local pattern options

	while IFS='|' read -r pattern options; do
		read -ra options <<<"$options"
		refuses 2 "$pattern" "$datperf" --loopback "${options[@]}"
	done <<-'END'
		unrecognized option|--fast
		requires an argument|--size
		--size 0: expected a number from 1 to 1073741824|--size 0
		--size 2G: expected|--size 2G
		--size 8x: expected|--size 8x
		--size 17179869185G: expected|--size 17179869185G
		--iterations -1: expected|--iterations -1
		--port 65536: expected|--port 65536
		--duration nan: expected seconds|--duration nan
		--operation jump: expected send|--operation jump
		either --iterations or --duration|-n 1 -D 1
		--loopback takes no host|127.0.0.1
		expected one host|127.0.0.1 127.0.0.1
		--signal is larger than the window|--signal 9 --window 8
		write latency cannot use --wait block|-o write --wait block
		register has no peer|-o register --verify
		an atomic has 8 bytes|-o fetch-add --size 16
		an atomic has 8 bytes|-o compare-swap --all
		only send and write-imm have a latency test|-o fetch-add --threads 2
		--srq takes --operation send or write-imm|--srq -o read -m bandwidth
		churn takes --operation send|-m churn -o write
		churn makes one connection at a time|-m churn --connections 2
		churn makes one connection at a time|-m churn --srq
		--progress soon: expected seconds|--progress soon
		--progress : expected seconds|--progress=
	END
}

# lacks PATTERN OPTIONS...
lacks() {
	refuses 1 "adapter $adapter cannot do $1" \
		"${preloaded[@]}" LD_PRELOAD="$build/test/lacking.so" "${loopback[@]}" "${@:2}"
}

check datperf-bad-options bad_options
check datperf-no-fetch-add lacks '--operation fetch-add: .* DAT_IB_FETCH_AND_ADD$' -o fetch-add
check datperf-no-compare-swap lacks '--operation compare-swap: .* DAT_IB_CMP_AND_SWAP$' -o compare-swap
check datperf-no-write-imm lacks '--operation write-imm: .* DAT_IB_IMMED_DATA$' -o write-imm
check datperf-no-srq lacks '--srq: it has no shared receive queues' --srq
check datperf-no-adapter refuses 1 'cannot open adapter none' "$datperf" --loopback --adapter none
check datperf-no-cpu refuses 1 'cannot run on CPU 1023' "${loopback[@]}" --server-cpu 1023
check datperf-too-much-memory refuses 1 'more than 4 GiB' "${loopback[@]}" -s 1G -w 64 --verify
check datperf-window-too-large refuses 1 'allows at most 50$' env DAPL_WR_MAX=100 "${loopback[@]}"
check datperf-full-disk full_disk "${loopback[@]}" -n 1 --warmup 1
check datperf-help refuses 0 '--server-cpu CPU' "$datperf" --help
