#!/bin/bash
# The tcp provider on the wire: as Wireshark reads it, and between two network namespaces.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

# shellcheck source=test/lib.sh
. "$(dirname "$0")/../lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")
own_network "$0" "$@"
[[ ${TEST_OWN_NETWORK-} ]] || die "these tests change the network, and so need a namespace"
PATH+=:/usr/sbin
readonly port=18516 messages=300

scene() {
	run scene 0 "$build/test/tcpscenes" "$1" --filter "scene.$2"
}

# mark WORD: whether the capture has come as far as a datagram with this word.
mark() {
	echo "$1" >/dev/udp/127.0.0.1/9
	grep -sqa "$1" capture
}

# The payloads are not those of the protocols that usually run over iWARP.
decode() {
	tshark -r capture -o tcp.try_heuristic_first:TRUE -o tcp.reassemble_out_of_order:TRUE \
		--disable-protocol={rpcordma,smb_direct} "$@"
}

# wireshark CRC
wireshark() {
	local kind frames

	start dumpcap dumpcap -q -i lo -B 16 -w capture
	await dumpcap mark capture-begins
	NUDAPL_TCP_CRC=$1 scene tcp every_message
	await dumpcap mark capture-ends
	kill "${started[dumpcap]}"
	finish dumpcap
	decode -Y tcp -V >decoded.out || die "tshark failed"
	for kind in Write 'Read '{Request,Response} Send 'Send with '{Invalidate,SE,'SE and Invalidate'} \
		Terminate 'Atomic '{Request,Response}; do
		expect decoded "OpCode: $kind \("
	done
	expect decoded 'Request frame header' 'Reply frame header' 'rejected flag: True' \
		'Private data: [89a-f][0-9a-f]{3}[89a-f][0-9a-f]{3}02000200' 'Read Message Size: 200001 ' 'Invalid STag' \
		'FetchAdd' 'Add Data: 234$' 'Original [A-Za-z ]+: 1000$' \
		'CmpSwap' 'Compare Data: 1234$' 'Swap Data: 5678$'
	refuse decoded 'Malformed|Bad CRC|Expert Info \(Error'
	frames=$(grep -c 'ULPDU length:' decoded.out)
	# The ready message, 4 sends, 2 atomics and their results, a write with immediate data, a write
	# and a read of 4 frames each, and a refused read.
	((frames == 1 + 4 + 4 + 2 + 4 + 5 + 2)) || die "tshark found $frames frames"
	(($(grep -c 'Good CRC32' decoded.out) == $1 * frames)) || die "not every CRC is as expected"
}

far() {
	nsenter --net="$FAR_NETWORK" "$@"
}

# networks NEAR FAR [FLAG]: joins this network to a new one by an interface called `wire` in each.
networks() {
	nft flush ruleset
	ip link delete wire 2>/dev/null
	start holder unshare --net sh -c 'echo $$; exec sleep infinity'
	await holder says holder '^[0-9]+$'
	FAR_NETWORK=/proc/$(<holder.out)/ns/net
	export FAR_NETWORK
	ip link add wire type veth peer name wire netns "$(<holder.out)" || die "cannot add a veth"
	# Each packet has the size that it would have on Ethernet, and so can be lost by itself.
	ip link set wire gso_max_segs 1 up
	far ip link set wire gso_max_segs 1 up
	far ip link set lo up
	ip address add "$1" dev wire "${@:3}"
	far ip address add "$2" dev wire "${@:3}"
	far_host=${2%/*}
	await holder has_carrier
}

has_carrier() {
	[[ $(ip link show wire && far ip link show wire) == *'state UP'*'state UP'* ]]
}

ipv4() { networks 192.0.2.1/24 192.0.2.2/24; }
ipv6() { networks 2001:db8::1/64 2001:db8::2/64 nodad; }

far_listeners() {
	far ss -Hltn | awk '{ print $4 }'
}

far_listens() {
	far_listeners | grep -q ":$port$"
}

start_server() {
	start server nsenter --net="$FAR_NETWORK" "$build/bin/datperf" --port $port --bind "$far_host"
	await server far_listens
}

transfers() {
	local operation

	for operation in send write read; do
		start_server
		run client 0 "$build/bin/datperf" --port $port --adapter tcp-wire --operation $operation \
			--measure bandwidth --size 70001 --window 16 --iterations $messages --warmup 0 \
			--wait block --verify --json "$far_host"
		finish server
		expect client "\"verified\": *$messages\b"
	done
}

# across FAMILY
across() {
	"$1"
	transfers
}

# dropping MATCH: the ruleset that drops such packets as they arrive.
dropping() {
	echo "table inet test { chain in { type filter hook input priority 0; $1 counter drop; }; }"
}

# lossy FAMILY CRC
lossy() {
	local rules

	"$1"
	rules=$(dropping 'meta length > 1000 numgen inc mod 100 == 50')
	nft "$rules" || die "cannot add the rule"
	far nft "$rules"
	NUDAPL_TCP_CRC=$2 transfers
	nft list ruleset >near.out
	far nft list ruleset >far.out
	expect near 'counter packets [1-9][0-9]+ '
	expect far 'counter packets [1-9][0-9]+ '
}

# partition SCENE COMMAND
partition() {
	ipv4
	NUDAPL_TCP_TIMEOUT_MS=5000 CUT=$2 scene tcp-wire "$1_partition"
}

# binds FAMILY ADAPTER ADDRESS
binds() {
	"$1"
	start listener nsenter --net="$FAR_NETWORK" "$build/test/tcpscenes" "$2" --filter scene.listener
	await listener test -e listening
	far_listeners >listeners.out
	rm listening
	finish listener
	[[ $(<listeners.out) =~ ^"$3":[0-9]+$ ]] || die "it does not listen on $3 alone"
}

# A batch job's limits, and a host with many interfaces.
cramped() {
	local i

	ipv4
	for i in {1..20}; do
		ip link add "many$i" type veth peer name "other$i" && ip link set "many$i" up &&
			ip address add "198.51.100.$i/32" dev "many$i" || return
	done
	ulimit -l 64
	run datperf 0 setpriv --bounding-set -ipc_lock "$build/bin/datperf" --loopback --adapter tcp-wire \
		--measure bandwidth --size 64M --iterations 1 --warmup 0 --window 1 --verify --json
	expect datperf '"verified": *1\b'
	run datcheck 0 "$build/bin/datcheck" tcp-wire --filter 'connect.frozen_listener_times_out'
}

# A link-local address, as a host gets while it has no lease, comes before the real one.
link_local() {
	networks 169.254.7.1/16 169.254.7.2/16 scope link
	ip address add 192.0.2.1/24 dev wire
	run scoped 0 "$build/bin/datinfo" tcp-wire
	expect scoped 'address +192\.0\.2\.1$'
	ip address flush dev wire
	ip address add 169.254.7.1/16 dev wire
	run alone 0 "$build/bin/datinfo" tcp-wire
	expect alone 'address +169\.254\.7\.1$'
	ip address add 192.0.2.1/24 dev wire
	run global 0 "$build/bin/datinfo" tcp-wire
	expect global 'address +192\.0\.2\.1$'
}

# The address that the default route gives as its source is the one that a distant peer sees.
preferred_source() {
	ipv4
	ip address add 198.51.100.1/24 dev wire
	ip route add default via 198.51.100.2 dev wire
	run datinfo 0 "$build/bin/datinfo" tcp-wire
	expect datinfo 'address +198\.51\.100\.1$'
}

loopback_is_asked_for_another_host() {
	ipv4
	FAR_HOST=$far_host scene tcp another_host
}

ports_run_out() {
	local range=/proc/sys/net/ipv4/ip_local_port_range usual

	usual=$(<$range)
	echo 50000 50009 >$range
	start scene "$build/test/tcpscenes" tcp --filter scene.few_ports
	wait "${started[scene]}"
	echo "$usual" >$range
	expect scene '^1 passed'
}

check wireshark wireshark 0
check wireshark-crc wireshark 1
check across-ipv4 across ipv4
check across-ipv6 across ipv6
check lossy-ipv4 lossy ipv4 0
check lossy-ipv6-crc lossy ipv6 1
check partition-idle partition idle "nft '$(dropping '')'"
check partition-busy partition busy "nft '$(dropping '')'"
check partition-link-down partition busy 'ip link set wire down'
check binds-loopback binds ipv4 tcp 127.0.0.1
check binds-ipv4 binds ipv4 tcp-wire 192.0.2.2
check binds-ipv6 binds ipv6 tcp-wire '[2001:db8::2]'
check link-local-comes-last link_local
check preferred-source preferred_source
check loopback-asked-for-another-host loopback_is_asked_for_another_host
check ports-run-out ports_run_out
check many-interfaces-and-no-locked-memory cramped
summary
