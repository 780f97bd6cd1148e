# shellcheck shell=bash
# The guest's half of a job: its network, its RDMA device and the command. The job sets the
# variables. Whatever is printed here goes to the console, which is shown if the guest fails.
# shellcheck disable=SC2154
set -e
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp
control=/run/control

# Both guests of a pair pass this point together.
meet() {
	[[ $peer ]] || return 0
	: >"$control/$guest.$1"
	until [[ -e $control/$peer.$1 ]]; do
		sleep 0.1
	done
}

declare -A number=([a]=1 [b]=2)
export GUEST_NETDEV=d0 GUEST_DEVICE=${driver}0
export GUEST_ADDRESS=192.0.2.${number[$guest]} GUEST_ADDRESS6=2001:db8::${number[$guest]}
if [[ $peer ]]; then
	export GUEST_PEER=192.0.2.${number[$peer]} GUEST_PEER6=2001:db8::${number[$peer]}
	create_netdev="link set eth0 name d0"
	# GID 0 is the link-local address. While that is checked for duplicates, for a second or two,
	# the peer cannot resolve it, and so cannot connect a queue pair.
	echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
fi
ip -batch - <<-END
	link set lo up
	${create_netdev:-link add d0 type dummy}
	address add $GUEST_ADDRESS/24 dev d0
	address add $GUEST_ADDRESS6/64 dev d0 nodad
	link set d0 up
END
rdma link add "$GUEST_DEVICE" type "$driver" netdev d0
((${#netem[@]} == 0)) || tc qdisc add dev d0 root netem "${netem[@]}"
for index in "${!shares[@]}"; do
	mount -t 9p -o trans=virtio,msize=512000 "share$index" "${shares[index]}"
done
# Debian's tools listen on fixed ports between 43000 and 47000, which a connection must not draw.
echo 49152 60999 >/proc/sys/net/ipv4/ip_local_port_range
# libibverbs loads every driver that is listed there, which is most of a short program's time.
mkdir /run/drivers
cp /etc/libibverbs.d/{rxe,siw}.driver /run/drivers
mount --bind /run/drivers /etc/libibverbs.d
ulimit -l unlimited -n 65536
cd "$directory"

meet ready
status=0
env -- "${environment[@]}" "${command[@]}" </dev/null \
	>>"$control/$guest.1" 2>>"$control/$guest.$error_stream" || status=$?
echo "$status" >"$control/$guest.status"
# The peer may still need this guest's device to acknowledge a packet.
meet finished
