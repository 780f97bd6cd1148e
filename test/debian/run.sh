#!/bin/bash
# Runs Debian's dapl2-utils, unmodified, on our libraries. Most of those programs exit with 0 after
# a failure and print PASSED after skipping work, so each run is judged by what it prints.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

here=$(realpath "$(dirname "$0")")
# shellcheck source=test/lib.sh
. "$here/../lib.sh"
# shellcheck source=test/debian/sides.sh
. "$here/sides.sh"

usage="usage: $0 [-h HOST] [-f REGEX] [-u] [-s SIDE.KEY=VALUE]... BUILD_DIR DEBIAN_ROOT ADAPTER
  -h  the server adapter's IPv4 address; without it 127.0.0.1, in a network namespace of its own
  -f  only the runs whose name matches
  -u  also the runs on datagram endpoints
  -s  SIDE is server or client; libdat and provider take ours (the default) or debian,
      conf a dat.conf, adapter a name, preload a library, and network /proc/PID/ns/net"
arguments=("$@")
settings=()
host=
datagrams=
while getopts h:f:us: option; do
	case $option in
	h) host=$OPTARG ;;
	f) TEST_FILTER=$OPTARG ;;
	u) datagrams=yes ;;
	s) settings+=("$OPTARG") ;;
	*) die "$usage" ;;
	esac
done
shift $((OPTIND - 1))
(($# == 3)) || die "$usage"
[[ -e $1/lib/libdat2.so.2 ]] || die "$1 has no lib/libdat2.so.2: run make first"
[[ -x $2/usr/bin/dtest ]] || die "$2 has no usr/bin/dtest: unpack dapl2-utils there"
[[ $host ]] || own_network "$0" "${arguments[@]}"
: "${host:=127.0.0.1}"
configure_sides "$(realpath "$1")" "$(realpath "$2")" "$3" "${settings[@]}"
settle_debians_sides "$(realpath "$1")"

# An emulated guest is slow and small.
# Elsewhere a test must last a millisecond, or dapltest prints no statistics. A power of two keeps
# the totals off round figures, which it may print as one hundredth less.
iterations=256
[[ ${GUEST_ADDRESS-} ]] || iterations=4096
if [[ $host != 127.0.0.1 ]]; then
	gate=$(realpath -e "$1/test/libgate.so") || exit
	side[server.preload]+=" $gate" side[client.preload]+=" $gate"
fi
# Not dtest's WARNING: it prints that whenever its CNO names the other of its two EVDs first.
readonly trouble='[Ee]rror|ERR|Err |FAIL|[Ff]ail|[Mm]ismatch|MISMATCH|Warning|unexpected'

# judge NAME SIDE PATTERN...
judge() {
	conclude "$1" "$2"
	refuse "$1" "$trouble"
	expect "$1" "${@:3}"
}

judge_both() {
	judge client client "$@"
	judge server server "$@"
}

# gated SIDE OTHER_SIDE PROGRAM OPTIONS...: see gate.c.
gated() {
	GATE_LISTENING=$1.listens GATE_CONNECT=$2.listens launch "$1" "$1" "${@:3}"
}

# pair PROGRAM OPTIONS...: starts both ends with the same options.
pair() {
	gated server client "$1" -P "$(adapter_of server)" "${@:2}"
	if [[ $1 == dtestsrq ]]; then
		await server says server 'ready on port'
	else
		await server server_listens_on $side_port
	fi
	gated client server "$1" -P "$(adapter_of client)" -h "$host" "${@:2}"
}

# dtest PATTERN OPTIONS...
dtest() {
	pair dtest -b 4096 -B 100 "${@:2}"
	judge_both 'DAPL Test Complete\. PASSED' "$1"
}

dtest_with_reads() {
	dtest 'RDMA READ DATA' "$@"
	expect client 'write buffer contains: server RDMA write'
	expect server 'write buffer contains: client RDMA write'
	# Each end fills its buffer and reads the other's at once, so only the later one is sure of it.
	says client 'read buffer contains: server RDMA read' ||
		expect server 'read buffer contains: client RDMA read'
}

dtestcm() {
	GATE_DISCONNECT=connected pair dtestcm -c 100 -b 10 "$@"
	await server says server 'ALL 100 CONNECTED'
	: >connected
	judge_both 'ALL 100 CONNECTED' 'DAPL Connection Test Complete\.'
}

dtestx() {
	pair dtestx
	judge_both 'RDMA_WRITE_WITH_IMMEDIATE_DATA test - PASSED' 'CMP_SWAP test - PASSED' \
		'FETCH_ADD test - PASSED' 'IB extension test - .* test PASSED'
}

# Here -h alone does not make a client.
dtestx_datagrams() {
	gated server client dtestx -P "$(adapter_of server)" -u
	await server server_listens_on $side_port
	gated client server dtestx -P "$(adapter_of client)" -u -c -h "$host"
	judge_both 'IB extension test - UD test PASSED'
}

# dtestsrq RC|UD OPTIONS...
dtestsrq() {
	pair dtestsrq -c 4 -B 8 -t 3 "${@:2}"
	judge_both 'ALL 4 CONNECTED' "DAPL $1 SRQ Test Complete\."
}

# dapltest TYPE OPTIONS...: one client of a server that is then told to quit.
dapltest() {
	local connect=(-s "$host" -D "$(adapter_of client)")

	launch server server dapltest -T S -D "$(adapter_of server)"
	await server says server 'Service Point Ready'
	launch client client dapltest -T "$1" "${connect[@]}" "${@:2}"
	judge client client
	launch quit client dapltest -T Q "${connect[@]}"
	judge quit client
	judge server server Exiting
}

# total LABEL BYTES: the pattern of that line of the statistics.
total() {
	printf 'Total %s +: +%d\\.%02d MB' "$1" $(($2 / 1000000)) $(($2 % 1000000 / 10000))
}

# transactions THREADS ENDPOINTS OPTIONS...: each operation has its own size, to tell the totals apart.
transactions() {
	local count=$iterations added=0 rounds

	# To validate, dapltest adds a send of this size from the client and two from the server.
	[[ $* != *-V* ]] || added=4096 count=$((count / 8))
	rounds=$((count * $1 * $2))
	dapltest T -i "$count" -t "$1" -w "$2" "${@:3}" \
		client RW 4096 1 client RR 2048 1 client SR 1024 3 server SR 512 2
	expect client "Stats ---- : $1 threads, $2 EPs" \
		"$(total 'RDMA Write' $((rounds * 4096)))" "$(total 'RDMA Read' $((rounds * 2048)))" \
		"$(total Send $((rounds * (3072 + added))))" "$(total Recv $((rounds * (1024 + 2 * added))))"
}

# performance OPERATION MODE
performance() {
	dapltest P -i 256 -p 16 -m "$2" "$1" 4096 1
	expect client '- Statistics -' 'Number of Operations : 256$' 'Total Data Exchanged : 1\.0+ MB'
}

launch_limits() {
	launch client client dapltest -T L -D "$(adapter_of client)" -m 100 "$@"
}

# Running out of something is a pass to dapltest, so every count must reach the maximum.
object_limits() {
	launch_limits "$@" limit_{ia,pz,cno,evd,ep,rsp,psp,lmr}
	judge client client 'IAs opened: 100$' {PZ,CNO,EVD,EP,RSP,PSP,LMR}'s created: 100$'
}

# limit TEST PATTERN
limit() {
	launch_limits "limit_$1"
	judge client client "$2"
}

# functions GROUP PASSES: dapltest says PASS even after a failed assertion, but also prints
# "failed in file".
functions() {
	launch client client dapltest -T F -D "$(adapter_of client)" -f "$1"
	conclude client client
	refuse client 'failed in file|Result: FAIL'
	[[ $(grep -ac '^Result: PASS' client.out) == "$2" ]] || die "not all of its $2 cases passed"
}

check dtest dtest_with_reads
check dtest-poll dtest_with_reads -p
check dtest-cno dtest_with_reads -c
check dtest-write-only dtest 'RDMA write \(' -w
check dtest-write-pingpong dtest 'RDMA write PingPong' -W
check dtest-write-validate dtest 'RDMA write PingPong' -D
check dtestcm-wait dtestcm -w
check dtestcm-poll dtestcm
check dtestx dtestx
check dtestsrq dtestsrq RC
if [[ $datagrams ]]; then
	check dtestx-ud dtestx_datagrams
	check dtestcm-ud dtestcm -w -u
	check dtestsrq-ud dtestsrq UD -u
fi
check dapltest-T transactions 1 1
check dapltest-T-threads transactions 2 1
check dapltest-T-endpoints transactions 1 4
check dapltest-T-validate transactions 2 2 -V
check dapltest-T-rsp transactions 2 2 -V -r
check dapltest-T-poll transactions 1 2 -V -P
check dapltest-P-write-block performance RW b
check dapltest-P-write-poll performance RW p
check dapltest-P-read-block performance RR b
check dapltest-P-read-poll performance RR p
check dapltest-L object_limits
check dapltest-L-wide object_limits -w 8
check dapltest-L-receives limit rpost 'posted per EP: 100$'
[[ $host != 127.0.0.1 ]] || check dapltest-L-size limit size_lmr 'LMR of 0x40000000 bytes OK'
if [[ $3 == shm ]]; then
	# Of queryinfo's 18 cases, dapltest itself leaves out the one for dat_cr_query.
	for group in hwconn:4 endpoint:3 pz:3 mem:5 connmgt:2 queryinfo:17; do
		check "dapltest-F-${group%:*}" functions "${group%:*}" "${group#*:}"
	done
fi
summary
