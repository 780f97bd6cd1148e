# shellcheck shell=bash
# What datperf measures and verifies. A part of run.sh.
# shellcheck disable=SC2016,SC2154,SC2317 # jq expands variables, run.sh sets others, and `check` calls the functions

# The figures of each row agree with each other.
consistent='def near(a; b): (a / b - 1 | fabs) < 0.001;
	(if .measure == "latency" and (.operation | IN("send", "write", "write-imm")) then 2 else 1 end) as $legs |
	(if .duplex then 2 else 1 end) as $ways |
	.measure as $measure | .results | length > 0 and all(
		if $measure != "bandwidth" then
			0 < .min_us and .min_us <= .typical_us and .typical_us <= .p99_us and
			.p99_us <= .p99_9_us and .min_us <= .mean_us * 1.001 and
			near(.mean_us * $legs * .iterations; .seconds * 1e6) and
			($measure != "churn" or near(.connections_per_s * .seconds; .iterations) and
				0 < .connect_us and .connect_us < .mean_us)
		else
			near(.messages_per_s * .seconds; .iterations * $ways) and
			near(.mb_per_s * 1e6; .messages_per_s * .bytes)
		end)'

# measures FILTER OPTIONS...
measures() {
	reports datperf "${loopback[@]}" --json "${@:2}"
	holds datperf "$consistent"
	holds datperf "$1"
}

# transfers OPERATION MEASURE OPTIONS...: with and without verification, and more than fit the queues.
transfers() {
	local size=1001 checked=57

	[[ $1 != @(fetch-add|compare-swap) ]] || size=8
	local options=(-o "$1" -m "$2" -s "$size" -n 50 --warmup 7 -w 8 "${@:3}")
	[[ $2 == bandwidth || $1 != @(send|write*) ]] || checked=$((2 * checked))
	measures "[.operation, .measure, .verify, (.results[] | .bytes, .iterations, .verified)] ==
		[\"$1\", \"$2\", false, $size, 50, 0]" "${options[@]}"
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

# spoiled POST PATTERN OPTIONS...: that post goes wrong, and the failure matches the pattern.
spoiled() {
	run datperf 1 "${preloaded[@]}" LD_PRELOAD="$build/test/corrupt.so" CORRUPT_POST="$1" \
		"${loopback[@]}" -n 40 --warmup 2 -w 4 "${@:3}"
	expect datperf "verification failed: $2"
}

# detects BYTE OPTIONS...
detects() {
	CORRUPT_BYTE=$1 spoiled 21 "byte $1 of message 21 " -s 1001 --verify "${@:2}"
}

# Each end may have so few descriptors that one lost in each cycle would end the run. An object that
# was not freed would make the closing of the adapter fail.
churn_leaks_nothing() {
	ulimit -n 100
	measures '.results[0].iterations == 200' -m churn -n 200
}

churn_table() {
	run churn 0 "${loopback[@]}" -m churn -n 5
	expect churn 'p99\.9\[us\] +connect\[us\] +connects/s$' '^ +8 +5( +[0-9.]+){7}$'
}

# An SRQ that has no room shows that all the connections' receives are asked of one.
srq_is_shared() {
	measures '.srq and .window == 16 and .results[0].verified == 1000' \
		--srq -C 300 -m bandwidth -s 100 -n 1000 --warmup 0 --verify
	refuses 1 'an SRQ of .* holds at most [0-9]+ receives, not 79200: lower --window' \
		"${loopback[@]}" --srq -C 300 -w 128
}

within_one_process() {
	reports datperf "$datperf" --self --adapter "$adapter" --json -T 2 -C 2 --idle 3 --own-evds \
		--verify --iterations 100 --warmup 10 "$@"
	holds datperf '.threads == 2 and .results[0].verified == 220'
}

others_stay_idle() {
	run datperf 0 "$datperf" --loopback --adapter auto --others 3 --others-on tcp --verify -n 50 --warmup 2
	expect datperf '^send latency on auto by SHM,'
	measures '.others == 2 and .results[0].verified > 0' --others 2 --verify -n 50 --warmup 2 -T 2
	refuses 1 'cannot open adapter absent' "${loopback[@]}" --others 1 --others-on absent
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
	done
done
for measure in latency bandwidth; do
	check "datperf-compare-swap-$measure" transfers compare-swap $measure
	for operation in write-imm fetch-add; do
		name=datperf-$operation-$measure
		check "$name" transfers $operation $measure
		check "$name-window-1" transfers $operation $measure --window 1 --target evd
		check "$name-signal" transfers $operation $measure --signal 3 --memory shared
		check "$name-block" transfers $operation $measure --wait block
	done
	for operation in fetch-add compare-swap; do
		name=datperf-$operation-$measure
		check "$name-corrupt" spoiled 21 'after 22 atomics the client' -o $operation -m $measure -V
		check "$name-corrupt-last" spoiled 41 'after 42 atomics the server' -o $operation -m $measure -V
	done
	name=datperf-write-imm-$measure
	check "$name-all-sizes" all_sizes write-imm $measure
	check "$name-corrupt" detects 13 -o write-imm -m $measure
	check "$name-corrupt-immediate" spoiled 21 'the immediate data of message 21 ' -o write-imm -m $measure
done
check datperf-srq srq_is_shared
check datperf-srq-corrupt detects 13 --srq -m bandwidth
check datperf-srq-write-imm-corrupt detects 13 --srq -o write-imm
check datperf-srq-corrupt-immediate spoiled 21 'the immediate data of message 7 ' --srq -o write-imm -C 3
check datperf-churn transfers send churn
check datperf-churn-block transfers send churn --wait block --idle 2
check datperf-churn-descriptor transfers send churn --wait descriptor
check datperf-churn-all-sizes all_sizes send churn
check datperf-churn-corrupt detects 13 -m churn
check datperf-churn-leaks-nothing churn_leaks_nothing
check datperf-churn-table churn_table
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
shaped srq-threads 220 --verify --srq --threads 2 --connections 7 --idle 3 --wait block
shaped srq-duplex 220 --verify --srq -m bandwidth --duplex --window 2 --connections 5
shaped srq-write-imm 220 --verify --srq -o write-imm -m bandwidth --duplex --window 2 --connections 5
shaped write-imm-connections 220 --verify -o write-imm --connections 3 --wait descriptor
shaped duplex-fetch-add 0 -m bandwidth -o fetch-add --size 8 --duplex --connections 3
shaped threads-compare-swap 0 -m bandwidth -o compare-swap --size 8 --threads 2 --connections 3
shaped computing-writes 0 -m bandwidth -o write --compute 10
for what in sleeper descriptor poller stopped; do
	shaped "beside-$what" 220 --verify --beside $what
done
# Long enough for the library to warn of the process that is stopped.
check datperf-beside-stopped-long measures '.results[0].seconds >= 0.3' --beside stopped --duration 0.3
for wait in poll block descriptor memory; do
	shaped "handover-$wait" 0 -m handover -o read --poll-for 1 --wait $wait
done
shaped handover-sends 0 -m handover --poll-for 1
check datperf-self within_one_process
check datperf-self-srq within_one_process --srq
check datperf-latency-duration lasts latency
check datperf-bandwidth-duration lasts bandwidth
check datperf-busy-past-timeout measures '.results[0].seconds >= 3' \
	-o read -m bandwidth -s 64 --duration 3 --timeout 2
check datperf-tables tables
