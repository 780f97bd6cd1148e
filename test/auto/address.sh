#!/bin/bash
# Which address auto takes, and what datinfo says of it. Each case has a host of its own.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

here=$(realpath "$(dirname "$0")")
# shellcheck source=test/lib.sh
. "$here/../lib.sh"
# shellcheck source=test/auto/lib.sh
. "$here/lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")
own_network "$0" "$@"
unset NUDAPL_NETWORK

# chooses ADDRESS INTERFACE REASON
chooses() {
	run datinfo 0 nsenter --net="$HOST_NETWORK" "$build/bin/datinfo" auto
	expect datinfo "^  address +$1\$" "^  note: its address is that of $2: .*$3"
}

# refused PATTERN
refused() {
	run datinfo 1 nsenter --net="$HOST_NETWORK" "$build/bin/datinfo" auto
	expect datinfo 'cannot open: DAT_INVALID_ADDRESS' "$1"
}

# Each step adds something better than all that is there.
ladder() {
	new_host HOST
	chooses 127.0.0.1 lo 'only this host'
	interface HOST off 10.9.0.1/24
	on HOST ip link set off down
	chooses 127.0.0.1 lo 'only this host'
	on HOST ip link add unplugged type veth peer name plug
	on HOST ip link set unplugged addrgenmode none up
	on HOST ip address add 10.8.0.1/24 dev unplugged
	chooses 10.8.0.1 unplugged 'no carrier'
	interface HOST docker0 172.17.0.1/16
	chooses 172.17.0.1 docker0 'container bridge'
	interface HOST zeroconf 169.254.3.4/16
	on HOST ip route add default dev zeroconf
	chooses 169.254.3.4 zeroconf link-local
	interface HOST six 2001:db8:6::1/64
	chooses 2001:db8:6::1 six 'first ordinary'
	interface HOST first 10.1.0.1/24
	interface HOST second 10.2.0.1/24 10.3.0.1/24
	chooses 10.1.0.1 first 'first ordinary'
	on HOST ip route add default via 2001:db8:6::2
	chooses 2001:db8:6::1 six 'default route'
	on HOST ip route replace default via 10.3.0.2
	chooses 10.3.0.1 second 'default route'
}

# A bridge whose name says nothing is a container's if only guests are on it.
bridges() {
	new_host HOST
	interface HOST guest
	on HOST ip link add br-4f2a type bridge || die "cannot add a bridge"
	on HOST ip link set guest master br-4f2a
	on HOST ip link set br-4f2a addrgenmode none up
	on HOST ip address add 172.18.0.1/16 dev br-4f2a
	interface HOST wire 10.1.0.1/24
	chooses 10.1.0.1 wire 'first ordinary'
	on HOST ip route add default via 172.18.0.2
	await HOST sh -c "nsenter --net=$HOST_NETWORK ip link show br-4f2a | grep -q LOWER_UP"
	chooses 172.18.0.1 br-4f2a 'default route'
}

# As on a host that routes for itself.
source_on_loopback() {
	new_host HOST
	interface HOST uplink 10.0.0.1/31
	on HOST ip address add 10.200.0.7/32 dev lo
	chooses 10.0.0.1 uplink 'first ordinary'
	NUDAPL_NETWORK=lo chooses 127.0.0.1 lo NUDAPL_NETWORK
	on HOST ip route add default via 10.0.0.0 src 10.200.0.7
	chooses 10.200.0.7 lo 'default route'
}

no_interface_is_up() {
	run datperf 0 unshare --net "$build/bin/datperf" --loopback --adapter auto --verify -n 10 --json
	expect datperf '"transport": *"SHM"'
}

cluster_node() {
	new_host HOST
	interface HOST docker0 172.17.0.1/16
	interface HOST eth0 192.0.2.7/24 2001:db8::7/64
	interface HOST ib0 fe80::7/64
	interface HOST ib1 10.1.129.7/17
	on HOST ip address add 10.5.0.7/24 dev eth0 label eth0:5
	on HOST ip route add default via 192.0.2.1
}

lists() {
	local list address interface

	cluster_node
	while IFS='|' read -r list address interface; do
		echo "with $list"
		NUDAPL_NETWORK=$(printf %b "$list") chooses "$address" "$interface" NUDAPL_NETWORK
	done <<'END'
ib1|10.1.129.7|ib1
ib*|10.1.129.7|ib1
absent,ib0,eth0|192.0.2.7|eth0
ib0|fe80::7%ib0|ib0
*|192.0.2.7|eth0
docker0,eth0|172.17.0.1|docker0
lo|127.0.0.1|lo
eth0:5|10.5.0.7|eth0:5
10.1.128.0/17|10.1.129.7|ib1
10.1.0.0/17,10.5.0.7|10.5.0.7|eth0:5
2001:db8::/32|2001:db8::7|eth0
0.0.0.0/0|192.0.2.7|eth0
!eth0|10.1.129.7|ib1
!192.0.2.0/24|10.5.0.7|eth0:5
10.0.0.0/8,!eth*|10.1.129.7|ib1
 !eth*, !ib?,\r|172.17.0.1|docker0
END
}

bad_lists() {
	local list message

	cluster_node
	while IFS='|' read -r list message; do
		echo "with $list"
		NUDAPL_NETWORK=$list refused "NUDAPL_NETWORK.*$message"
	done <<END
eth9|"eth9", which allows no address
!*|allows no address
eth0,10.0.0.0/33|the length of a prefix
10.0.0.0/|the length of a prefix
10.1/16|a subnet is written as
10.1.*|a subnet is written as
^docker0|write a ! before each
eth0,! ib0|a ! stands before nothing
$(printf 'x%.0s' {1..64})|at most 63 characters
$(printf 'x,%.0s' {1..65})|at most 64 items
END
}

list_in_dat_conf() {
	cluster_node
	echo 'auto u2.0 threadsafe default libdaplauto.so.2 dapl.2.0 "ib* !ib0" ""' >dat.conf
	NUDAPL_NETWORK=eth0 DAT_OVERRIDE=dat.conf chooses 10.1.129.7 ib1 'dat.conf has ib\*'
}

comes_last() {
	cluster_node
	run datinfo 0 nsenter --net="$HOST_NETWORK" "$build/bin/datinfo" --json
	[[ $(jq -r '[.adapters[].name] | first, last' datinfo.out | xargs) == 'shm auto' ]] ||
		die "auto is not listed last"
}

# The verbs suite asks the same beside a device of the kernel's.
cards() {
	run none 0 "$build/bin/datinfo" auto
	[[ -e /sys/class/infiniband ]] || refuse none RDMA.device
	# shellcheck disable=SC2016 # the inner shell expands it
	run two 0 unshare --mount sh -ec 'mount -t tmpfs none /sys/class
		mkdir -p /sys/class/infiniband/mlx5_1 /sys/class/infiniband/mlx5_0
		"$0" auto' "$build/bin/datinfo"
	expect two 'note: it never uses an RDMA device, and leaves mlx5_0 mlx5_1 unused'
}

check ladder ladder
check bridges bridges
check source-on-loopback source_on_loopback
check no-interface-is-up no_interface_is_up
check lists lists
check bad-lists bad_lists
check list-in-dat-conf list_in_dat_conf
check comes-last comes_last
check cards cards
summary
