# shellcheck shell=bash
# The cases that make and break devices. Each has interfaces and a subnet of its own.
# shellcheck disable=SC2154,SC2317 # groups.sh sets the variables, and `check` calls the functions

[[ ${GUEST_DEVICE-} ]] || die "faults.sh changes network interfaces: it runs only in a guest"

# number_netdev NETDEV: brings it up as host 1 of a /28 that no other case has, and sets `subnet`.
number_netdev() {
	subnet=$(($(ip -4 -brief address show to 198.51.100.0/24 | wc -l) * 16))
	ip address add "198.51.100.$((subnet + 1))/28" dev "$1" && ip link set "$1" up
}

# new_device NETDEV: a dummy interface with the RDMA device rxe_NETDEV.
new_device() {
	ip link add "$1" type dummy || exit
	number_netdev "$1" || exit
	rdma link add "rxe_$1" type rxe netdev "$1" || exit
}

# trouble NETDEV CASE
trouble() {
	run trouble 0 "$build/test/verbscheck" "ofa-v2-$1" --filter "trouble.$2*"
	expect trouble '^1 passed'
}

# removal NETDEV CASE. The command returns only when the consumer has exited, so it runs out here.
removal() {
	new_device "$1"
	mkfifo cue
	start removal sh -c "cat cue && exec rdma link del rxe_$1"
	TROUBLE=": >cue" trouble "$@"
	finish removal
	[[ ! -e /sys/class/infiniband/rxe_$1 ]] || die "rxe_$1 is still there"
}

# port_down NETDEV CASE DOWN UP: the last two are arguments of `ip link set`.
port_down() {
	new_device "$1"
	TROUBLE="ip link set $1 $3" \
		REPAIR="ip link set $1 $4; until rdma link show rxe_$1/1 | grep ACTIVE; do :; done" \
		trouble "$@"
}

# failover BOND CASE. The kernel reports an address change only if the bond's MAC address changes.
failover() {
	local slave

	ip link add "$1" type bond mode active-backup fail_over_mac active || return
	for slave in "$1"{a,b}; do
		ip link add "$slave" master "$1" type dummy &&
			rdma link add "rxe_$slave" type rxe netdev "$slave" || return
	done
	number_netdev "$1" && ip link set "$1" type bond active_slave "$1a" || return
	# The kernel moves the GIDs in the background.
	TROUBLE="ip link set $1 type bond active_slave $1b" \
		REPAIR="until grep -qsx $1 /sys/class/infiniband/rxe_$1b/ports/1/gid_attrs/ndevs/*
			do sleep 0.1; done" \
		DEVICE_BEFORE=rxe_$1a DEVICE_AFTER=rxe_$1b trouble "$@"
}

# Nobody answers ARP on the other end of the veth. The defaults would try for a minute.
silent_address() {
	ip link add quiet type veth peer name deaf && ip link set deaf up && number_netdev quiet &&
		rdma link add rxe_quiet type rxe netdev quiet || return
	SILENT_ADDRESS=198.51.100.$((subnet + 2)) DAPL_CM_ARP_TIMEOUT_MS=200 DAPL_CM_ARP_RETRY_COUNT=2 \
		trouble quiet of_a_silent_address
}

# refuses_to_open NETDEV PATTERN: by the built-in name and by a line of dat.conf. Nor is it listed.
refuses_to_open() {
	write_conf dat.conf named libdaplofa.so.2 "$1 0"
	complains "$2" env DAT_OVERRIDE=dat.conf "$build/bin/datperf" --loopback --adapter named
	complains "$2" "$build/bin/datperf" --loopback --adapter "ofa-v2-$1"
	run datinfo 0 "$build/bin/datinfo"
	expect datinfo "^adapter ofa-v2-$netdev\$"
	refuse datinfo "^adapter ofa-v2-$1\b"
}

port_is_down() {
	rdma link show "rxe_$1/1" | grep -q 'state DOWN'
}

# down_at_open NETDEV DOWN...
down_at_open() {
	new_device "$1"
	ip link set "$@"
	start deadline sleep "$TEST_TIMEOUT"
	await deadline port_is_down "$1"
	refuses_to_open "$1" "$1.* is down"
}

no_rdma_device() {
	ip link add plain type dummy && number_netdev plain || return
	refuses_to_open plain 'plain.*no RDMA device|no RDMA device.*plain'
}

# With two ports to draw from, two open adapters must leave one for a connection.
takes_no_port() {
	local range=/proc/sys/net/ipv4/ip_local_port_range usual status=0

	usual=$(<$range)
	echo 50000 50001 >$range || return
	"$datcheck" "ofa-v2-$netdev" --filter connect.request_and_endpoints_name_both_ends || status=$?
	echo "$usual" >$range
	return $status
}

# This name is in Debian's file, and is not one that discovery gives.
stock_dat_conf() {
	new_device eth2
	transfer ofa-v2-cma-roe-eth2 write env DAT_OVERRIDE="$debian/etc/dat.conf"
}

check stock-dat-conf stock_dat_conf
check adapter-takes-no-port takes_no_port
check error-port-down down_at_open unplugged carrier off
check error-interface-down down_at_open disabled down
check error-no-rdma-device no_rdma_device
check silent-address silent_address
check port-down-for-a-while port_down down0 of_a_port_is_reported 'carrier off' 'carrier on'
# Soft-RoCE connects nobody again, not even rping, once its interface was down under a connection.
check port-down-for-good port_down down1 of_a_port_for_good down up
check port-down-when-idle port_down down2 reaches_an_idle down up
check failover-under-traffic failover pair0 passes
check failover-when-idle failover pair1 reaches_an_idle
# Last, because a removal that hangs holds up every later change to a device.
check removal-under-traffic removal gone0 ends_connections
check removal-when-idle removal gone1 reaches_an_idle
