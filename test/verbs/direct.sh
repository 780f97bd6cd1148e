# shellcheck shell=bash
# scm and ucm, on any active InfiniBand or RoCE port. The cases connect only to its own addresses.
# shellcheck disable=SC2154,SC2317 # groups.sh sets the variables, and `check` calls the functions

if ! has_direct_providers; then
	echo "skip  scm and ucm: $device is an iWARP device"
	return
fi
scm=ofa-v2-$device-${port}s
ucm=ofa-v2-$device-${port}u

# own_cases NAME ADAPTER GROUP
own_cases() {
	suite "$1" "$build/test/verbscheck" "$2" --filter "$3.*"
}

# ucm_converse SERVER_STACK CLIENT_STACK. On RoCE, Debian's end needs the preload.
ucm_converse() {
	local role=server

	[[ $1 == debian ]] || role=client
	if [[ $(<"/sys/class/infiniband/$device/ports/$port/link_layer") == Ethernet ]]; then
		converse ucm "$@" "$role.preload=$build/test/libgrh.so"
	else
		converse ucm "$@"
	fi
}

# stale_entry LIBRARY: a line for a device that is gone says so, and spares the next.
stale_entry() {
	{ conf_line gone "$1" "mlx9_9 1" && conf_line here "$1" "$device $port"; } >dat.conf
	export DAT_OVERRIDE=$PWD/dat.conf
	complains 'gone: .*mlx9_9' "$build/bin/datperf" --loopback --adapter gone
	transfer here write
}

check error-missing-device-scm stale_entry libdaploscm.so.2
check error-missing-device-ucm stale_entry libdaploucm.so.2
own_cases own-scm "$scm" direct
own_cases own-scm "$scm" scm
own_cases own-ucm "$ucm" direct
own_cases own-ucm "$ucm" ucm
suite own-ucm-default-timers "$datcheck" "$ucm" --filter 'peer.killed_while_idle*'

for ends in 'ours debian' 'debian ours'; do
	read -r server client <<<"$ends"
	DAPL_SCM_NETDEV=$netdev check "interop-scm-$server-serves-$client" \
		converse scm "$server" "$client"
	DAPL_SCM_NETDEV=$netdev mixed_tools scm "$server" "$client"
	check "interop-ucm-$server-serves-$client" ucm_converse "$server" "$client"
done

behaves "$scm" soft-roce -u
# A dead peer is then noticed within 3 s instead of 15.
NUDAPL_KEEPALIVE_MS=300 DAPL_ACK_TIMER=16 behaves "$ucm" soft-roce -u
