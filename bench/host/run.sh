#!/bin/bash
# Runs shm and tcp beside UCX, libfabric and the machine's floors, and prints tables in Markdown.
# The plots go to PLOT_DIR. docs/performance.md has the method.
set -u

here=$(realpath "$(dirname "$0")")
# shellcheck source=bench/host/lib.sh
. "$here/lib.sh"

(($# == 2)) || die "usage: $0 BUILD_DIR PLOT_DIR"
build=$(realpath "$1")

if [[ ! ${results-} ]]; then
	if [[ ! -x $build/ucx/bin/ucx_perftest ]] && command -v micromamba >/dev/null; then
		micromamba create -q -y -p "$build/ucx" -c conda-forge ucx >&2 || exit
	fi
	results=$(mktemp -d) || exit
	trap 'rm -rf "$results"' EXIT
	as_user=()
	((EUID)) || as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
	((EUID)) || chown 65534 "$results"
	results=$results "${as_user[@]}" "$here/run.sh" "$@" || exit
	[[ $BENCH_FILTER ]] || gnuplot -c "$here/plots.gp" "$results" "$2"
	exit
fi

find_ucx
ulimit -n "$(ulimit -Hn)"

readonly mib=1048576 shm=posix,cma,self
readonly millions='".messages_per_s / 1e6" -m bandwidth' gigabytes='".mb_per_s / 1e3" -m bandwidth'

declare -A pings=([shm]=300000 [tcp]=10000)

# window_rows ADAPTER MESSAGES TARGET: beside `peers`.
window_rows() {
	row '8-byte sends in a window of 64, million a second' ">=$3" "pinned window $1 full 64 $2" \
		"${peers[@]}" "+datperf=datperf $1 $2 $millions -s 8"
	row 'the same with a poll after each post' ">=$3" "pinned window $1 eager 64 $2" "${peers[@]}"
	row 'the same with both EVDs emptied after each post' '>' "pinned window $1 drain 64 $2" "${peers[@]}"
	row 'the same in a window of 16' '>' "pinned window $1 drain 16 $2" "${peers[@]}"
}

shm_rows() {
	local n=${pings[shm]} count

	heading shm
	ucx_peers $shm tag_lat 8 "$n" us
	row '8-byte send, µs' '<=1.0' "datperf shm $n .mean_us" "${peers[@]}" \
		'+libfabric=libfabric shm 8 100000 us' '+shared line=floor line'
	for count in 64:2 512:4; do
		row "8-byte send, each on the next of ${count%:*} connections, µs" "<=${count#*:}" \
			"pinned fan shm turns ${count%:*} $n" "on one=pinned fan shm turns 1 $n" \
			"+in random order=pinned fan shm any ${count%:*} $n"
	done
	row '8-byte send, both ends blocking on one core, µs' '<=1.1' \
		"SERVER_CPU=$CLIENT_CPU datperf shm 30000 .mean_us --wait block" \
		"socket pair=SERVER_CPU=$CLIENT_CPU floor pair"
	ucx_peers $shm tag_bw 8 4000000 rate/1e6
	window_rows shm 6000000 2
	ucx_peers $shm tag_bw $mib 1500 "rate*$mib/1e9"
	row '1 MiB sends, GB/s' '>=1.5' "datperf shm 1500 $gigabytes" "${peers[@]}" \
		"+memcpy=floor memcpy $mib/us/1e3"
	ucx_peers posix,self tag_bw $mib 3000 "rate*$mib/1e9"
	row '1 MiB sends with no direct path on either side, GB/s' '>=1.2' \
		"NUDAPL_SHM_DIRECT=0 datperf shm 3000 $gigabytes" "${peers[@]}"
	row '8-byte write, target watches memory, µs' '<=1.25' 'datperf shm 50000 .mean_us -o write' \
		'process_vm_writev=floor writev'
	row '8-byte write, target polls an EVD, µs' '<=1.5' "datperf shm $n .mean_us -o write --target evd" \
		"our send=datperf shm $n .mean_us"
	ucx_peers $shm ucp_put_lat 8 "$n" us
	row '8-byte write to shared memory, µs' '<=1.2' "datperf shm $n .mean_us -o write --memory shared" \
		"${peers[@]}" '+shared line=floor line'
	row '1 MiB writes to shared memory, GB/s' '>=0.9' \
		"datperf shm 2000 $gigabytes -o write --memory shared" "memcpy=floor memcpy $mib/us/1e3"
	row 'register and free 1 MiB, µs' '<=0.5' "datperf shm $n .mean_us -o register" \
		'process_vm_writev=floor call'
}

tcp_rows() {
	local n=${pings[tcp]} count

	heading tcp
	ucx_peers tcp tag_lat 8 "$n" us
	row '8-byte send, µs' '<=0.9' "datperf tcp $n .mean_us" "${peers[@]}" \
		"libfabric=libfabric tcp 8 $n us" '+bare socket=floor socket'
	ucx_peers tcp tag_bw 8 50000 rate/1e6
	window_rows tcp 500000 10
	for count in 64 512; do
		row "one message on each of $count connections and then one from each, million a second" '>=0.9' \
			"pinned fan tcp all $count 30000" "bare sockets=pinned fan-sockets tcp all $count 30000" \
			"libfabric=pinned fan-fabric tcp all $count 4096"
	done
	ucx_peers tcp tag_bw $mib 600 "rate*$mib/1e9"
	row '1 MiB sends, GB/s' '>=1.15' "datperf tcp 600 $gigabytes" "${peers[@]}" \
		"libfabric=libfabric tcp $mib 300 $mib/us/1e3" \
		"+ours with CRC=NUDAPL_TCP_CRC=1 datperf tcp 600 $gigabytes"
}

# growth_rows ADAPTER KIB
growth_rows() {
	local resident='"[.client_resident_bytes, .server_resident_bytes] | max / 1024"' count
	local latency="datperf $1 ${pings[$1]} .mean_us"

	for count in 100 1000; do
		row "$1: 8-byte send beside $count idle connections, µs" '<=1.5' "$latency --idle $count" \
			"alone=$latency"
	done
	row "$1: one of 1000 idle connections, KiB" '<=1' "datperf $1 1 $resident --idle 1000" \
		"limit=echo $2" "+of 100:=datperf $1 1 $resident --idle 100"
	row "$1: one of 1000 connects, µs" '<=1.25' "datperf $1 1 .connect_us --idle 1000" \
		"of 100:=datperf $1 1 .connect_us --idle 100"
	row "$1: all-to-all round of 8 processes, 99th percentile, µs" '<=1' "crowd $1 p99_us" \
		"time slice=echo $slice" "+our mean=crowd $1 mean_us" '+pipes=crowd pipes p99_us'
}

idle_rows() {
	local idle=${build@Q}/test/idle pairs=$((128 * 127 / 2))

	row 'shm: free an LMR that a peer has written, beside 5000 connections, µs' '<=1.25' \
		"$idle shm lmr 5000" "beside 10:=$idle shm lmr 10"
	row 'shm: 8-byte send to a thread that sleeps on a CNO of 10000 idle EVDs, µs' '<=1.25' \
		"taskset -c $CLIENT_CPU $idle shm cno 10000" "of 10:=taskset -c $CLIENT_CPU $idle shm cno 10"
	ANY_DISTANCE=1 ROUNDS=1 row 'shm: 128 ranks 3 s after 1 MiB each way between all, MiB' '<=1' \
		"$idle shm rest 128" 'limit=echo 1024' "+at once:=$idle shm peak 128" &&
		ANY_DISTANCE=1 ROUNDS=1 row 'shm: one of those connections, KiB' '<=1' \
			"awk 'BEGIN { print ${shown[ours]} * 1024 / $pairs }'" 'limit=echo 64'
	ANY_DISTANCE=1 ROUNDS=3 row 'tcp: 200 senders and an empty SRQ, MiB' '<=1' "$idle tcp srq 200" 'limit=echo 64'
}

# thread_rows ADAPTER MESSAGES GAIN
thread_rows() {
	local stream="datperf $1 $2 $millions -s 8" latency="datperf $1 ${pings[$1]} .mean_us" count

	row "$1: two threads on one adapter, million a second" ">=$3" "$stream --self -T 2" \
		"one thread=$stream --self"
	row "$1: 8-byte send beside a thread that is blocked, µs" '<=1.1' "$latency --beside sleeper" \
		"alone=$latency"
	row "$1: 8-byte send beside a CNO's descriptor, µs" '<=1.1' "$latency --beside descriptor" \
		"alone=$latency"
	row "$1: 8-byte send beside a stopped peer whose endpoint is being freed, µs" '<=1.1' \
		"$latency --beside stopped" "alone=$latency"
	row "$1: 8-byte send, two threads in turns of 100, µs" '<=1.5' "$latency --turns 100 -T 2" \
		"one thread=$latency --turns 100"
	for count in 64 1000; do
		row "$1: 8-byte send within one thread that has $count EVDs, µs" '<=1.05' \
			"$latency --self --own-evds --idle $((count / 2))" "no idle ones=$latency --self"
	done
	stream="datperf $1 1000 .poller.p99_us -m bandwidth --self --beside poller"
	row "$1: dequeue on an idle EVD beside a stream of 1 MiB sends, 99th percentile, µs" '<=0.1' \
		"$stream" "one of the sends=datperf $1 1000 '1e6 / .messages_per_s' -m bandwidth --self" \
		"+the first dequeue=${stream/p99_us/first_us}"
}

# handover_row ADAPTER WHAT LIMIT OPTIONS
handover_row() {
	row "$1: $2, µs" '<=1' "datperf $1 5 .typical_us -m handover $4" "limit=echo $3"
	row "$1: $2, 99th percentile, µs" '<=2' "datperf $1 300 .p99_us -m handover --poll-for 5 $4" \
		'timerfd thread=floor timer'
}

handover_rows() {
	heading 'computing after polling'
	handover_row shm 'read by an initiator that polls' 100 '-o read'
	handover_row shm 'read by an initiator that waits' 100 '-o read --wait block'
	handover_row shm 'read by an initiator that makes no call' 2000 '-o read --wait memory'
	handover_row tcp 'read' 1000 '-o read'
	handover_row tcp 'four sends and their answer' 1000 ''
}

# pattern_rows ADAPTER MESSAGES
pattern_rows() {
	local stream="datperf $1 $2 $millions -s 8" latency="datperf $1 10000 .mean_us"

	row "$1: both directions, million a second" '>' "$stream --duplex" "one direction=$stream"
	row "$1: each on the next of 64 connections, million a second" '>' \
		"datperf $1 $(($2 / 4)) $millions -s 8 -C 64" "on one=$stream"
	row "$1: 20 µs of computing after each, million a second" '>' \
		"datperf $1 10000 $millions -s 8 --compute 20" 'no calls=echo 0.05'
	row "$1: 8-byte send, waiting on a CNO's descriptor, µs" '<' "$latency --wait descriptor" \
		"in dat_evd_wait=NUDAPL_SPIN_US=0 $latency --wait block"
}

size_rows() {
	local size n

	heading 'shm, half a round trip by size'
	for ((size = 8; size <= 4 * mib; size *= 2)); do
		n=$((300000000 / (size + 2000)))
		ucx_peers $shm tag_lat $size $n us
		row "sends of $size bytes, µs" '<=1.15' "datperf shm $n .mean_us -s $size" \
			"${peers[@]}" && point latency $size
	done
	heading 'shm, bandwidth by size'
	for ((size = 8; size <= 4 * mib; size *= 2)); do
		n=$((500000000 / (size + 1000)))
		ucx_peers $shm tag_bw $size $n "rate*$size/1e9"
		row "sends of $size bytes, GB/s" '>' "datperf shm $n $gigabytes -s $size" "${peers[@]}" &&
			point bandwidth $size
	done
}

# A process that spins keeps its core until a tick of the scheduler, which the coarse clock follows.
slice=$(pinned floor tick) || exit

echo "$(lscpu | sed -n 's/^Model name: *//p'), $(nproc) cores, Linux $(uname -r), user $EUID, $ROUNDS rounds"
for _ in {1..100}; do cores_are_near; sleep 0.1; done
shm_rows
tcp_rows
"$here/keyed.sh" "$build" || exit
"$here/hosts.sh" "$build" || exit
heading growth
growth_rows shm 32
growth_rows tcp 8
idle_rows
heading threads
thread_rows shm 4000000 1.7
thread_rows tcp 500000 1.5
ANY_DISTANCE=1 handover_rows
heading 'other patterns'
pattern_rows shm 2000000
pattern_rows tcp 200000
ANY_DISTANCE=1 "$here/watched.sh" "$build" || exit
size_rows
exit 0
