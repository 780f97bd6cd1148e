#!/bin/bash
# auto with local peers, remote peers and both, and shm between namespaces. It needs root.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

here=$(realpath "$(dirname "$0")")
: "${TEST_TIMEOUT:=600}"
# shellcheck source=test/lib.sh
. "$here/../lib.sh"
# shellcheck source=test/auto/lib.sh
. "$here/lib.sh"

(($# == 2)) || die "usage: $0 BUILD_DIR DEBIAN_ROOT"
build=$(realpath "$1")
debian=$(realpath "$2")
own_network "$0" "$@"
unset NUDAPL_NETWORK NUDAPL_SHM_DIR

# near NAME COMMAND...
near() {
	run "$1" 0 nsenter --net="$NEAR_NETWORK" "${@:2}"
}

own_cases() {
	two_hosts
	new_host TWIN
	interface TWIN wire 192.0.2.2/24
	near autocheck "$build/test/autocheck" auto
}

# spread local|remote|both|apart: has hosts.c place the adapters, and their connections.
spread() {
	two_hosts
	export HOSTS_TALLY=$PWD/links
	case $1 in
	remote) export HOSTS="$NEAR_NETWORK $FAR_NETWORK" HOSTS_HIDE=1 ;;
	both) export HOSTS_HIDE=2 ;;
	apart) export HOSTS="$NEAR_NETWORK $FAR_NETWORK" ;;
	esac
	spreading=(env LD_PRELOAD="$build/test/libhosts.so")
}

# used WHAT COUNT yes|no LEAST: a kind of connection was made that often, or never.
used() {
	echo "$1: $2"
	if [[ $3 == yes ]]; then (($2 >= $4)); else (($2 == 0)); fi || die "$1 had $2 connections"
}

# carried SHM TCP LEAST
carried() {
	used shm "$(tr -cd s <links | wc -c)" "$1" "$3"
	used tcp "$(tr -cd t <links | wc -c)" "$2" "$3"
}

# behaviour PLACING SHM TCP
behaviour() {
	spread "$1"
	near datcheck "$here/../behaviour.sh" "$build/bin/datcheck" auto "$here/../skips/tcp" "${spreading[@]}"
	carried "$2" "$3" 100
}

shm_between_namespaces() {
	spread apart
	mkdir meeting
	NUDAPL_SHM_DIR=meeting near datcheck "$here/../behaviour.sh" "$build/bin/datcheck" shm \
		"$here/../skips/shm" "${spreading[@]}"
	carried yes no 100
}

# stress PLACING SHM TCP
stress() {
	spread "$1"
	near stress "${spreading[@]}" "$build/test/stresscheck" auto --filter 'stress.*' \
		--timeout $((300 + ${STRESS_SECONDS:-0}))
	carried "$2" "$3" 1
}

stress_in_a_directory() {
	mkdir meeting
	NUDAPL_SHM_DIR=meeting stress apart yes no
}

# The rest of the stress suite: long repetitions, and shortages.
endurance() {
	two_hosts
	STRESS_CYCLES=200 STRESS_SECONDS=1 near stress "$here/../stress/run.sh" "$build" auto
}

# debian_tools SERVERS_HOST ADDRESS [OPTION...]
debian_tools() {
	local network=$1_NETWORK hosts=$build/test/libhosts.so

	TEST_FILTER='' TEST_TIMEOUT=60 near debian "$here/../debian/run.sh" -h "$2" \
		-s server.network="${!network}" -s server.preload="$hosts" -s client.preload="$hosts" \
		"${@:3}" "$build" "$debian" auto
}

debian_local() {
	spread local
	debian_tools NEAR 192.0.2.1
	carried yes no 200
}

debian_remote() {
	spread local
	debian_tools FAR 192.0.2.2
	carried no yes 200
}

# Those that make several connections at once.
debian_both() {
	spread both
	debian_tools NEAR 192.0.2.1 -f 'dtestcm|dtestsrq|dapltest-T'
	carried yes yes 10
}

# One server of dapltest, with a client on each host at the same time.
dapltest_both() {
	local dapltest=(env LD_LIBRARY_PATH="$build/lib" stdbuf -oL "$debian/usr/bin/dapltest") host network

	spread local
	start server nsenter --net="$NEAR_NETWORK" "${spreading[@]}" "${dapltest[@]}" -T S -D auto
	await server says server 'Service Point Ready'
	for host in NEAR FAR; do
		network=${host}_NETWORK
		start "client$host" nsenter --net="${!network}" "${dapltest[@]}" -T T -D auto -s 192.0.2.1 -i 2048 -w 2 -V \
			client RW 4096 1 client SR 1024 3 server SR 512 2
	done
	for host in NEAR FAR; do
		finish "client$host"
		expect "client$host" 'Total RDMA Write +: +16\.77 MB'
		refuse "client$host" '[Ee]rror|[Ff]ail|FAIL'
	done
	carried yes yes 3
}

check own-cases own_cases
# A sanitizer has to be the first library, which hosts.c would be.
if [[ $(<"$build/flags") != *-fsanitize* ]]; then
	check datcheck-local behaviour local yes no
	check datcheck-remote behaviour remote no yes
	check datcheck-both behaviour both yes yes
	check datcheck-shm-between-namespaces shm_between_namespaces
	check stress-local stress local yes no
	check stress-remote stress remote no yes
	check stress-both stress apart yes yes
	check stress-in-a-directory stress_in_a_directory
	check endurance endurance
	check debian-local debian_local
	check debian-remote debian_remote
	check debian-both debian_both
	check dapltest-both dapltest_both
fi
summary
