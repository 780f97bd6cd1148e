#!/bin/bash
# loss.sh BUILD_DIR SHARED_DIR server|client: one guest's part in verified transfers over a link
# that drops packets. The server leaves a file in SHARED_DIR for each port that it listens on.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

# shellcheck source=test/lib.sh
. "$(dirname "$0")/../lib.sh"

datperf=$1/bin/datperf
ready=$2
role=$3
# The chance that 1% loss spares them all is 2 in a billion.
readonly packets=2000 mtu=1024
size=4096
window=16

dropped() {
	tc -statistics qdisc show dev "$GUEST_NETDEV" | sed -n 's/.*(dropped \([0-9]*\),.*/\1/p'
}

server() {
	start server "$datperf" --port "$port"
	await server listens_on "$port"
	touch "$ready/$port"
	finish server
}

# client ADAPTER OPERATION
client() {
	local messages=$((packets * mtu / size))

	# shellcheck disable=SC2016
	run ready 0 sh -c 'until [ -e "$0" ]; do sleep 0.1; done' "$ready/$port"
	run client 0 "$datperf" --port "$port" --adapter "$1" --operation "$2" --measure bandwidth \
		--size "$size" --window "$window" --iterations "$messages" --warmup 0 --wait block --verify --json \
		"$GUEST_PEER"
	expect client "\"verified\": *$messages\b"
}

# lossy ADAPTER OPERATION SENDER: the end that sends the data must have lost some.
lossy() {
	local before

	before=$(dropped)
	"$role" "$@" || return
	[[ $role != "$3" ]] || (($(dropped) > before)) || die "no packet was dropped"
}

# Each loss at the end of a window costs this timer, which is a second by default on scm and ucm.
export DAPL_ACK_TIMER=16
port=18516
for adapter in "ofa-v2-$GUEST_NETDEV" "ofa-v2-$GUEST_DEVICE"-1{s,u}; do
	for test in send:client write:client read:server; do
		port=$((port + 1))
		check "$adapter-${test%:*}-$role" lossy "$adapter" "${test%:*}" "${test#*:}"
	done
done

# The reply to a lone read is lost, and a probe for a dead peer is due before the read is repeated.
export NUDAPL_KEEPALIVE_MS=50
size=$mtu window=1 port=$((port + 1))
check "ofa-v2-$GUEST_DEVICE-1u-probed-read-$role" lossy "ofa-v2-$GUEST_DEVICE-1u" read server
summary
