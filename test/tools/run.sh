#!/bin/bash
# Tests datperf, datinfo and the demo. Usage: run.sh BUILD_DIR [ADAPTER], after `make all tests`.
# shellcheck disable=SC2016,SC2317 # jq expands the variables, and `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

(($# == 1 || $# == 2)) || die "usage: $0 BUILD_DIR [ADAPTER]"
build=$(realpath -e "$1") || exit
adapter=${2:-shm}
datperf=$build/bin/datperf
datinfo=$build/bin/datinfo
loopback=("$datperf" --loopback --adapter "$adapter")

# holds NAME FILTER [JQ_OPTIONS...]: NAME printed just one JSON value, and the filter is true of it.
holds() {
	jq -es "${@:3}" "length == 1 and (.[0] | $2)" "$1.out" >/dev/null || die "$1: not true: $2"
}

# The figures of each row agree with each other.
consistent='def near(a; b): (a / b - 1 | fabs) < 0.001;
	(if .measure == "latency" and (.operation | IN("send", "write")) then 2 else 1 end) as $legs |
	(if .duplex then 2 else 1 end) as $ways |
	.measure as $measure | .results | length > 0 and all(
		if $measure != "bandwidth" then
			0 < .min_us and .min_us <= .typical_us and .typical_us <= .p99_us and
			.p99_us <= .p99_9_us and .min_us <= .mean_us * 1.001 and
			near(.mean_us * $legs * .iterations; .seconds * 1e6)
		else
			near(.messages_per_s * .seconds; .iterations * $ways) and
			near(.mb_per_s * 1e6; .messages_per_s * .bytes)
		end)'

# measures FILTER OPTIONS...
measures() {
	run datperf 0 "${loopback[@]}" --json "${@:2}"
	holds datperf "$consistent"
	holds datperf "$1"
}

# transfers OPERATION MEASURE OPTIONS...: with and without verification, and more than fit the queues.
transfers() {
	local options=(-o "$1" -m "$2" -s 1001 -n 50 --warmup 7 -w 8 "${@:3}") checked=57

	[[ $2 == bandwidth || $1 == read ]] || checked=$((2 * checked))
	measures "[.operation, .measure, .verify, (.results[] | .bytes, .iterations, .verified)] ==
		[\"$1\", \"$2\", false, 1001, 50, 0]" "${options[@]}"
	measures ".verify and [.results[].verified] == [$checked]" "${options[@]}" --verify
}

all_sizes() {
	measures '[.results[].bytes] == [range(19) | pow(2; .)] and all(.results[]; .verified >= 6)' \
		-o "$1" -m "$2" --all -s 256K -n 5 --warmup 1 --verify
}

# The reported time comes from the cycle counter, so it is held against the system's clock.
lasts() {
	local before=${EPOCHREALTIME/[.,]/}

	measures '.results[0].seconds >= 0.3' -m "$1" -s 8 --warmup 1 --duration 0.3
	holds datperf ".results[0].seconds * 1e6 <= ${EPOCHREALTIME/[.,]/} - $before"
}

tables() {
	local number=' +[0-9.]+'

	run latency 0 "${loopback[@]}" -n 20 --warmup 2 --idle 2
	expect latency '^2 idle connections, each: ' 'half a round trip' \
		'bytes +iterations +min.* typical.* mean.* p99.* p99\.9' "^ +8 +20($number){5}\$"
	run bandwidth 0 "${loopback[@]}" -m bandwidth -s 2K -n 20 --warmup 2 --verify
	expect bandwidth 'MB/s +messages/s +verified$' "^ +2048 +20($number){2} +22\$"
}

# serve ADDRESS OPTIONS...: starts a server on a free port, and sets $port and $client.
serve() {
	start server "$datperf" --bind "$1" --port 0 "${@:2}"
	await server says server 'listening on .* port [0-9]+$'
	port=$(sed -n 's/.*listening on .* port //p' server.out)
	client=("$datperf" --adapter "$adapter" --port "$port" "$1")
}

two_commands() {
	serve "$1"
	run client 0 "${client[@]}" -o write -m bandwidth -s 3000 -n 40 --warmup 0 --verify --json
	finish server
	holds client '.results[0].verified == 40'
}

port_in_use() {
	serve 127.0.0.1
	run second 1 "$datperf" --bind 127.0.0.1 --port "$port"
	expect second 'cannot listen .*: Address already in use'
}

no_server() {
	serve 127.0.0.1
	kill "$(child_of "${started[server]}")"
	finish server 143
	run client 1 "${client[@]}"
	expect client 'cannot reach a server .*: Connection refused'
}

server_fails() {
	serve 127.0.0.1 --adapter no-such-adapter
	run client 1 "${client[@]}"
	finish server 1
	expect client 'the server failed: cannot open adapter no-such-adapter: DAT_PROVIDER_NOT_FOUND'
}

# stranger BYTES PATTERN: a client that sends these bytes, and then nothing.
stranger() {
	serve 127.0.0.1 --timeout 1
	exec 3<>"/dev/tcp/127.0.0.1/$port"
	printf %b "$1" >&3
	finish server 1
	expect server "$2"
}

# start_endless OPTIONS...: a server and a client, both in their timed loops.
start_endless() {
	serve 127.0.0.1
	start client "${client[@]}" -s 64 --duration 3600 "$@"
	await client says client iterations
}

# loses VICTIM SURVIVOR OPTIONS...
loses() {
	start_endless "${@:3}"
	kill -KILL "$(child_of "${started[$1]}")"
	finish "$2" 1
	expect "$2" "the $1 (went away|is lost)"
}

server_stops() {
	start_endless --timeout 2
	kill -STOP "$(child_of "${started[server]}")"
	finish client 1
	expect client 'no progress for 2 s'
}

# pinned PID: the CPUs that its main thread may use.
pinned() {
	sed -n 's/^Cpus_allowed_list:\s*//p' "/proc/$1/status"
}

pins() {
	local allowed first last

	allowed=$(pinned $$)
	first=${allowed%%[-,]*} last=${allowed##*[-,]}
	start_endless --cpu "$last" --server-cpu "$first"
	[[ $(pinned "$(child_of "${started[client]}")") == "$last" ]] || die "the client is not pinned"
	[[ $(pinned "$(child_of "${started[server]}")") == "$first" ]] || die "the server is not pinned"
}

# detects BYTE OPTIONS...
detects() {
	run datperf 1 env LD_PRELOAD="$build/test/corrupt.so" CORRUPT_POST=21 CORRUPT_BYTE="$1" \
		ASAN_OPTIONS=verify_asan_link_order=0 \
		"${loopback[@]}" -s 1001 -n 40 --warmup 2 -w 4 --verify "${@:2}"
	expect datperf "verification failed: byte $1 of message 21 "
}

# refuses STATUS PATTERN COMMAND...
refuses() {
	run tool "$1" "${@:3}"
	expect tool "$2"
}

within_one_process() {
	run datperf 0 "$datperf" --self --adapter "$adapter" --json -T 2 -C 2 --idle 3 --own-evds \
		--verify --iterations 100 --warmup 10
	holds datperf '.threads == 2 and .results[0].verified == 220'
}

others_stay_idle() {
	run datperf 0 "$datperf" --loopback --adapter auto --others 3 --others-on tcp --verify -n 50 --warmup 2
	expect datperf '^send latency on auto by SHM,'
	measures '.others == 2 and .results[0].verified > 0' --others 2 --verify -n 50 --warmup 2 -T 2
	refuses 1 'cannot open adapter absent' "${loopback[@]}" --others 1 --others-on absent
}

bad_options() {
	local pattern options

	while IFS='|' read -r pattern options; do
		read -ra options <<<"$options"
		refuses 2 "$pattern" "$datperf" --loopback "${options[@]}"
	done <<-'END'
		unrecognized option|--fast
		requires an argument|--size
		--size 0: expected a number from 1 to 1073741824|--size 0
		--size 2G: expected|--size 2G
		--size 8x: expected|--size 8x
		--size 17179869185G: expected|--size 17179869185G
		--iterations -1: expected|--iterations -1
		--port 65536: expected|--port 65536
		--duration nan: expected seconds|--duration nan
		--operation jump: expected send|--operation jump
		either --iterations or --duration|-n 1 -D 1
		--loopback takes no host|127.0.0.1
		expected one host|127.0.0.1 127.0.0.1
		--signal is larger than the window|--signal 9 --window 8
		write latency cannot use --wait block|-o write --wait block
		register has no peer|-o register --verify
	END
}

full_disk() {
	refuses 1 'cannot write .*No space left' bash -c '"$@" >/dev/full' - "$@"
}

describes_adapter() {
	run json 0 "$datinfo" --json "$adapter"
	holds json '[.adapters[] | .name, .error] == [$name, null] and (.adapters[0] |
		(.address | test("^[0-9a-f.:]+")) and .limits.max_dto_per_ep > 0 and
		(.attributes.NUDAPL_MAX_REJECT_DATA | tonumber > 0))' --arg name "$adapter"
	run text 0 "$datinfo" "$adapter"
	expect text "^adapter $adapter\$" "^ +address +$(jq -r '.adapters[0].address' json.out)\$" \
		"max_private_data_size +$(jq .adapters[0].limits.max_private_data_size json.out)\$" \
		'NUDAPL_MAX_REJECT_DATA +[0-9]+$' 'NUDAPL_SPIN_US = '
}

# explains SETTING: the causes come from the log, even if the setting silences it.
explains() {
	local command=(env DAT_OVERRIDE="$PWD/dat.conf" "$1" "$datinfo")

	printf '%s\n' 'gone u2.0 nonthreadsafe default libgone.so.2 dapl.2.0 "a 1" ""' 'nonsense' >dat.conf
	run json 0 "${command[@]}" --json
	holds json '(.adapters[0] | .name == "gone" and (.error | test("DAT_PROVIDER_NOT_FOUND")) and
			any(.messages[]; test("libgone.so.2"))) and
		any(.messages[]; test("dat.conf:2")) and
		any(.adapters[]; .name == "shm" and .address == "127.0.0.1")'
	run text 1 "${command[@]}" gone
	expect text 'cannot open: DAT_PROVIDER_NOT_FOUND' libgone.so.2
}

# As a rank does that tries whatever the registry lists.
first_adapter_works_in_silence() {
	local first

	export DAT_OVERRIDE=/dev/null
	run json 0 "$datinfo" --json
	holds json '.messages == [] and all(.adapters[]; .error == null and .messages == [])'
	first=$(jq -r '.adapters[0].name' json.out)
	run stderr 0 sh -c 'exec "$@" >/dev/null' sh "$datperf" --loopback --adapter "$first" --iterations 10
	refuse stderr .
}

lists_settings() {
	local names

	names=$(tr -d '\n\t' <"$top/base/settings.c" | grep -oE '(TEXT|NUMBER)\("[A-Z0-9_]+"' | cut -d '"' -f 2)
	run json 0 env -u DAPL_WR_MAX NUDAPL_SPIN_US=0x11 NUDAPL_LOG=none "$datinfo" --json shm
	holds json '([.settings[].name] | sort) == ($names | split("\n") | sort) and
		all(.settings[]; .help != "") and (.settings | INDEX(.name) |
			.NUDAPL_SPIN_US.value == 17 and .NUDAPL_SPIN_US.default != 17 and
			.NUDAPL_LOG.value == "none" and .DAPL_WR_MAX.value == null)' --arg names "$names"
}

odd_name() {
	local name=$'a"b\\ %s\té'

	run json 1 "$datinfo" --json "$name"
	holds json '.adapters[0] | .name == $name and .error != null' --arg name "$name"
}

demo() {
	run demo 0 "$top/examples/demo/run.sh" "$build"
	expect demo 'PEER_REJECTED with private data "protocol 2"' \
		'ESTABLISHED with private data "welcome"' 'transport is SHM$' '^read +1048576( +[0-9.]+){2} +[1-9][0-9]*$'
}

for operation in send write read; do
	for measure in latency bandwidth; do
		name=datperf-$operation-$measure
		check "$name" transfers $operation $measure
		check "$name-window-1" transfers $operation $measure --window 1
		check "$name-signal" transfers $operation $measure --signal 3
		check "$name-shared" transfers $operation $measure --memory shared
		[[ $operation == send ]] || check "$name-evd" transfers $operation $measure --target evd
		[[ $operation-$measure == write-latency ]] ||
			check "$name-block" transfers $operation $measure --wait block
		check "$name-all-sizes" all_sizes $operation $measure
		for byte in 13 1000; do
			check "$name-corrupt-$byte" detects $byte -o $operation -m $measure
		done
		check "$name-server-killed" loses server client -o $operation -m $measure
		check "$name-client-killed" loses client server -o $operation -m $measure
	done
done
for memory in malloc shared; do
	check "datperf-register-$memory" measures '[.results[] | .bytes, .iterations] == [1048576, 20]' \
		-o register -n 20 --memory $memory
done
check datperf-others others_stay_idle
check datperf-idle measures '.idle | .connections == 30 and .connect_us > 0 and
	.client_resident_bytes > 0 and .server_resident_bytes > 0' --idle 30 -n 20 --warmup 1 --verify
# shaped NAME VERIFIED OPTIONS...: 100 messages, and 10 untimed ones.
shaped() {
	check "datperf-$1" measures ".results[0] | .iterations == 100 and .verified == $2" \
		--iterations 100 --warmup 10 --size 100 "${@:3}"
}

shaped threads 220 --verify --threads 3
shaped turns 220 --verify --threads 2 --turns 7
shaped connections 220 --verify --connections 7 --wait block
shaped descriptor 220 --verify --wait descriptor
shaped sliding 110 --verify -m bandwidth --sliding --window 3 --connections 3
shaped duplex 220 --verify -m bandwidth --duplex --window 2 --connections 5 --threads 2
shaped duplex-reads 0 -m bandwidth -o read --duplex --connections 3 --wait descriptor
shaped computing-writes 0 -m bandwidth -o write --compute 10
for what in sleeper descriptor poller stopped; do
	shaped "beside-$what" 220 --verify --beside $what
done
for wait in poll block descriptor memory; do
	shaped "handover-$wait" 0 -m handover -o read --poll-for 1 --wait $wait
done
shaped handover-sends 0 -m handover --poll-for 1
check datperf-self within_one_process
check datperf-latency-duration lasts latency
check datperf-bandwidth-duration lasts bandwidth
check datperf-busy-past-timeout measures '.results[0].seconds >= 3' \
	-o read -m bandwidth -s 64 --duration 3 --timeout 2
check datperf-tables tables
check datperf-pins pins
check datperf-ipv4 two_commands 127.0.0.1
if grep -sq ' lo$' /proc/net/if_inet6; then
	check datperf-ipv6 two_commands ::1
fi
check datperf-port-in-use port_in_use
check datperf-no-server no_server
check datperf-server-fails server_fails
check datperf-server-stops server_stops
check datperf-blocked-client-loses-server loses server client --wait block
check datperf-other-protocol stranger 'GET / HTTP/1.0\r\n\r\n' 'the client is not datperf'
check datperf-other-version stranger 'datperf\0\0\0\0\x63' 'speaks version 99'
check datperf-silent-client stranger '' 'no progress for 1 s'
check datperf-bad-options bad_options
check datperf-no-adapter refuses 1 'cannot open adapter none' "$datperf" --loopback --adapter none
check datperf-no-cpu refuses 1 'cannot run on CPU 1023' "${loopback[@]}" --server-cpu 1023
check datperf-too-much-memory refuses 1 'more than 4 GiB' "${loopback[@]}" -s 1G -w 64 --verify
check datperf-window-too-large refuses 1 'allows at most 50$' env DAPL_WR_MAX=100 "${loopback[@]}"
check datperf-full-disk full_disk "${loopback[@]}" -n 1 --warmup 1
check datperf-help refuses 0 '--server-cpu CPU' "$datperf" --help

check datinfo-adapter describes_adapter
check datinfo-explains-log-none explains NUDAPL_LOG=none
check datinfo-explains-dbg-type explains DAPL_DBG_TYPE=0
check datinfo-first-adapter first_adapter_works_in_silence
check datinfo-settings lists_settings
check datinfo-odd-name odd_name
check datinfo-bad-option refuses 2 'unrecognized option' "$datinfo" --fast
check datinfo-full-disk full_disk "$datinfo" shm

check demo demo
summary
