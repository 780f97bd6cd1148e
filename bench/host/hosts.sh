#!/bin/bash
# tcp beside UCX, and auto beside shm and tcp, with two network namespaces as hosts.
# shellcheck disable=SC2317 # `row` calls the functions
set -u

here=$(realpath "$(dirname "$0")")
# shellcheck source=bench/host/lib.sh
. "$here/lib.sh"

(($# == 1)) || die "usage: $0 BUILD_DIR"
if [[ ! ${BENCH_OWN_NETWORK-} ]]; then
	unshare --map-root-user --net true && BENCH_OWN_NETWORK=1 exec unshare --map-root-user --net "$0" "$@"
	printf '\nLeft out: the rows between hosts. They need user namespaces.\n'
	exit
fi
build=$(realpath "$1")
PATH+=:/usr/sbin

exec {holder}< <(exec unshare --net sh -c 'echo $$; exec sleep infinity')
read -r -u "$holder" far_pid || die "cannot make a second namespace"
meeting=$(mktemp -d)
trap 'kill "$far_pid"; rm -rf "$meeting"' EXIT
far=(nsenter "--net=/proc/$far_pid/ns/net")
ip link add wire type veth peer name wire netns "$far_pid" || exit
ip address add 192.0.2.1/24 dev wire && ip link set wire up && ip link set lo up || exit
"${far[@]}" sh -ec 'ip address add 192.0.2.2/24 dev wire; ip link set wire up; ip link set lo up' || exit
until [[ $(ip link show wire) == *'state UP'* && $("${far[@]}" ip link show wire) == *'state UP'* ]]; do
	sleep 0.05
done

# across ADAPTER ITERATIONS EXPRESSION OTHERS OPTIONS...: as datperf, with the server on the other host.
across() {
	local server

	"${far[@]}" "$build/bin/datperf" -p "$port" --others "$4" 2>/dev/null &
	server=$!
	await_port "$port" "$server" "${far[@]}" &&
		jq -e ".results[0] | $3" <<<"$("$build/bin/datperf" --json -p "$port" -d "$1" -c "$CLIENT_CPU" \
			--server-cpu "$SERVER_CPU" -n "$2" --warmup $(($2 / 10)) --others "$4" "${@:5}" 192.0.2.2)"
	wait "$server"
}

# mixed LOCAL REMOTE EXPRESSION
mixed() {
	jq -e "$3" <<<"$(pinned mixed "$1" "$2")"
}

readonly sockets='--others 8 --others-on tcp-wire' millions='".messages_per_s / 1e6"' stream='-m bandwidth -s 8'

# UCX looks for the interface in /sys, which shows the namespace of whoever has mounted it.
ucx_client=(unshare --mount sh -c 'mount -t sysfs sysfs /sys && exec "$@"' -)
ucx_server=("${far[@]}" "${ucx_client[@]}") ucx_address=192.0.2.2 ucx_interface=wire
find_ucx
ucx_peers tcp tag_bw 1048576 400 'rate*1048576/1e9'
heading 'tcp between namespaces'
row 'tcp: 1 MiB sends at an MTU of 1500, GB/s' '>=1.15' 'across tcp-wire 600 .mb_per_s/1e3 0 -m bandwidth' \
	"${peers[@]}"

heading auto
row 'auto: local 8-byte send beside 8 idle sockets, µs' '<=1.1' "datperf auto 1000000 .mean_us $sockets" \
	'shm=datperf shm 1000000 .mean_us'
row 'auto: local 8-byte sends beside 8 idle sockets, million a second' '>=0.91' \
	"datperf auto 4000000 $millions $stream $sockets" \
	"shm=datperf shm 4000000 $millions $stream"
row 'auto: remote 8-byte send beside 8 idle local connections, µs' '<=1.1' 'across auto 20000 .mean_us 8' \
	'tcp=across tcp-wire 20000 .mean_us 0'
row 'auto: remote 8-byte sends beside 8 idle local connections, million a second' '>=0.91' \
	"across auto 500000 $millions 8 $stream" \
	"tcp=across tcp-wire 500000 $millions 0 $stream"
row 'auto: between looks at idle sockets beside a local exchange, 99th percentile, µs' '<=1' \
	'mixed 1 0 .p99_us' 'limit=echo 50' '+median=mixed 1 0 .typical_us'
row 'auto: both busy, local 8-byte send, µs' '<' 'mixed 1 1 1/.local_per_us' 'alone=mixed 1 0 1/.local_per_us'
row 'auto: both busy, remote 8-byte send, µs' '<' 'mixed 1 1 1/.remote_per_us' \
	'alone=mixed 0 1 1/.remote_per_us'
row 'auto: both busy with 32 in flight, local, million a second' '>' 'mixed 32 32 .local_per_us' \
	'alone=mixed 32 0 .local_per_us'
row 'auto: both busy with 32 in flight, remote, million a second' '>' 'mixed 32 32 .remote_per_us' \
	'alone=mixed 0 32 .remote_per_us'

guarded="NUDAPL_SHM_DIR=${meeting@Q} across auto"
row 'auto: 8-byte send between guarded peers, µs' '<' "$guarded 1000000 .mean_us 0" \
	'shm=datperf shm 1000000 .mean_us'
row 'auto: 1 MiB sends between guarded peers, GB/s' '>' "$guarded 1500 .mb_per_s/1e3 0 -m bandwidth" \
	'shm=datperf shm 1500 .mb_per_s/1e3 -m bandwidth' '+tcp=across tcp-wire 600 .mb_per_s/1e3 0 -m bandwidth'
exit 0
