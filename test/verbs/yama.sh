# shellcheck shell=bash
# shm under Yama's ptrace_scope 1, which only a guest of ours may be given.
# shellcheck disable=SC2154,SC2317 # groups.sh sets the variables, and `check` calls the functions

# without_privilege NAME COMMAND...: root may attach to anything, so it gives that up.
without_privilege() {
	start "$1" env NUDAPL_LOG=info setpriv --bounding-set -sys_ptrace "${@:2}"
}

# siblings PTRACER: two processes of which neither is the other's parent.
siblings() {
	local port=$((18600 + $1))

	export NUDAPL_SHM_PTRACER=$1
	echo 1 >/proc/sys/kernel/yama/ptrace_scope || die "the guest's kernel has no Yama"
	without_privilege datinfo "$build/bin/datinfo" shm
	finish datinfo
	without_privilege server "$build/bin/datperf" --port $port
	await server listens_on $port
	without_privilege client "$build/bin/datperf" --port $port --adapter shm --operation write \
		--measure bandwidth --size 100000 --iterations 20 --warmup 0 --wait block --verify --json 127.0.0.1
	finish client
	finish server
	expect client '"verified": *20\b'
}

points_to_the_setting() {
	siblings 0
	expect datinfo 'NUDAPL_SHM_DIRECT_PATH +off: .*NUDAPL_SHM_PTRACER=1'
	expect client 'takes the ring.*NUDAPL_SHM_PTRACER=1'
}

setting_opens_the_direct_path() {
	siblings 1
	expect datinfo 'NUDAPL_SHM_DIRECT_PATH +on$'
	refuse client 'takes the ring'
	refuse server 'takes the ring'
}

check yama-points-to-the-setting points_to_the_setting
check yama-setting-opens-the-direct-path setting_opens_the_direct_path
