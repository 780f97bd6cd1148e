#!/bin/bash
# run.sh BUILD_DIR: datstat, the log and the probes. It needs root, to be other users.
# shellcheck disable=SC2317 # `check` calls the functions
# shellcheck disable=SC2016 # the dollars are gdb's
set -u

# shellcheck source=test/lib.sh
. "$(dirname "$0")/../lib.sh"

own_network "$0" "$@"
build=$(realpath "${1:?usage: $0 BUILD_DIR}")

# Most of their time is spent waiting for something to count as stalled.
cases_pass() {
	local adapter

	start operator "$build/test/operatorcheck" shm
	for adapter in shm tcp; do
		start $adapter "$build/test/statcheck" $adapter
	done
	for adapter in operator shm tcp; do
		finish $adapter
		expect $adapter ' 0 failed, 0 skipped$'
	done
}

# probe NAME FORMAT ARGUMENTS: has gdb, which reads the same notes as other tracers, print each hit.
probe() {
	printf '%s\n' "break -probe-stap nudapl:$1" commands silent \
		"printf \"$1 $2\\n\", ${3//@/\$_probe_arg}" continue end
}

# datperf blocks, and sends messages of 24 bytes.
probes_fire() {
	{
		echo 'set breakpoint pending on'
		probe post '%d %d' '@2, @3'
		probe complete '%d %d %d' '@2, @3, @4'
		probe state '%s %s' '@1, @2'
		probe end '%#x %s' '@1, @2'
		probe sleep '%#lx' @0
		probe wake '%#lx' @0
		echo run
	} >commands
	run gdb 0 env NUDAPL_SPIN_US=0 gdb -nx -batch -return-child-result -x commands --args \
		"$build/bin/datperf" --loopback --adapter "$1" --size 24 --iterations 20 --warmup 0 --wait block
	expect gdb '^post 0 24$' '^post 9 24$' '^complete 9 24 0$' '^state [A-Z_]+_PENDING CONNECTED$' \
		'^end 0x4005 .*(disconnected|freed)' '^sleep 0x' '^wake 0x'
	(($(grep -c '^complete 9 24 0$' gdb.out) >= 20)) || die "some receives had no probe"
}

check cases cases_pass
check probes-shm probes_fire shm
check probes-tcp probes_fire tcp
summary
