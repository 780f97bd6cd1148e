# shellcheck shell=bash
# Network namespaces as hosts, for cases that run in one of their own.

PATH+=:/usr/sbin

# new_host NAME: sets NAME_NETWORK to the file of a namespace that lasts as long as the case.
new_host() {
	start "$1" unshare --net sh -c 'ip link set lo up; echo $$; exec sleep infinity'
	await "$1" says "$1" '^[0-9]+$'
	export "$1_NETWORK=/proc/$(<"$1.out")/ns/net"
}

# on NAME COMMAND...
on() {
	local network=$1_NETWORK

	nsenter --net="${!network}" "${@:2}"
}

# interface HOST NAME [ADDRESS...]: one that is up and has a carrier, and leads nowhere.
interface() {
	local address

	on "$1" ip link add "$2" type veth peer name "end$RANDOM$RANDOM" || die "cannot add a veth"
	on "$1" sh -ec "ip -o link show '$2' | sed 's/^[^@]*@//; s/:.*//' | xargs -I % ip link set % addrgenmode none up
		ip link set '$2' addrgenmode none up"
	for address in "${@:3}"; do
		on "$1" ip address add "$address" dev "$2" nodad 2>/dev/null || die "cannot add $address"
	done
}

has_carrier() {
	[[ $(on NEAR ip link show wire && on FAR ip link show wire) == *'state UP'*'state UP'* ]]
}

# NEAR and FAR, as scene.h describes them. docker0 comes first, as it may after a driver is reloaded.
two_hosts() {
	local host

	for host in NEAR FAR; do
		new_host $host
		interface $host docker0 172.17.0.1/16
	done
	on NEAR ip link add wire type veth peer name wire netns "$(<FAR.out)" || die "cannot add a veth"
	on NEAR ip address add 192.0.2.1/24 dev wire
	on FAR ip address add 192.0.2.2/24 dev wire
	for host in NEAR FAR; do
		on $host ip link set wire up
		# Debian's tools listen on fixed ports between 43000 and 47000.
		on $host sh -c 'echo 49152 60999 >/proc/sys/net/ipv4/ip_local_port_range'
	done
	await NEAR has_carrier
}
