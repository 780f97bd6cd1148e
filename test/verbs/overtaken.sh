#!/bin/bash
# overtaken.sh BUILD_DIR DEBIAN_ROOT SHARED_DIR server|client: one guest's part in dapltest on scm,
# where the client's goodbye travels faster than its device's acknowledgements. The server is
# Debian's, which fails whatever is unacknowledged when a goodbye comes.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

here=$(realpath "$(dirname "$0")")
# shellcheck source=test/lib.sh
. "$here/../lib.sh"
# shellcheck source=test/debian/sides.sh
. "$here/../debian/sides.sh"
# shellcheck source=test/verbs/common.sh
. "$here/common.sh"

take_directories "$1" "$2" lib/libdaploscm.so.2
ready=$3/ready
find_device || die "no active RDMA port has an IPv4 address"
write_confs
mapfile -t settings < <(stack server debian && stack client ours)
configure_sides "$build" "$debian" scm "${settings[@]}"
settle_debians_sides "$build"
export DAPL_SCM_NETDEV=$netdev

server() {
	launch server server dapltest -T S -D scm
	await server says server 'Service Point Ready'
	touch "$ready"
	conclude server server
	expect server Exiting
	refuse server 'ERR|[Ee]rror|[Ff]ail'
}

# Only TCP is spared.
delay_the_device() {
	tc -batch - <<-END
		qdisc add dev $netdev root handle 1: prio priomap 2 2 2 2 2 2 2 2 2 2 2 2 2 2 2 2
		qdisc add dev $netdev parent 1:3 netem delay 20ms
		filter add dev $netdev parent 1: protocol ip u32 match ip protocol 6 0xff flowid 1:1
	END
}

client() {
	delay_the_device || die "cannot delay the device's packets"
	# shellcheck disable=SC2016
	run ready 0 sh -c 'until [ -e "$0" ]; do sleep 0.1; done' "$ready"
	launch client client dapltest -T T -s "$GUEST_PEER" -D scm -i 2 -V client SR 256 server SR 256
	conclude client client
	launch quit client dapltest -T Q -s "$GUEST_PEER" -D scm
	conclude quit client
	tc -statistics qdisc show dev "$netdev" parent 1:3 >delayed.out
	expect delayed 'Sent [1-9][0-9]* bytes'
}

check "overtaken-$4" "$4"
summary
