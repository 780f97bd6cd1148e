# shellcheck shell=bash
# Measuring ours beside a peer. A contender is a command that prints one number. Every round runs
# each contender once, pinned to the same two cores, so a ratio compares neighbours in time.

: "${ROUNDS:=5}" "${CLIENT_CPU:=0}" "${SERVER_CPU:=1}" "${BENCH_FILTER:=}"
port=$((20000 + RANDOM % 5000))

die() {
	echo "$*" >&2
	exit 1
}

# datperf ADAPTER FIELD OPTIONS...: FIELD is a jq expression on the result.
# shellcheck disable=SC2154 # the script that sources this sets product
datperf() {
	"$product/bin/datperf" --loopback --json -d "$1" -c "$CLIENT_CPU" --server-cpu "$SERVER_CPU" \
		"${@:3}" | jq -e ".results[0] | $2"
}

await_port() {
	until [[ $(ss -Hltn "sport = :$1") ]]; do
		kill -0 "$2" || return
		sleep 0.01
	done
}

# ucx PROGRAM TRANSPORTS latency|rate TEST SIZE ITERATIONS: the mean in us, or messages a second.
ucx() {
	local -x UCX_TLS=$2 UCX_LOG_LEVEL=error UCX_NET_DEVICES=lo
	local column=4 server

	[[ $3 == latency ]] || column=8
	[[ $2 == tcp* ]] || unset UCX_NET_DEVICES
	timeout 60 "$1" -c "$SERVER_CPU" -p "$port" >/dev/null 2>&1 &
	server=$!
	await_port "$port" $server &&
		timeout 60 "$1" 127.0.0.1 -p "$port" -c "$CLIENT_CPU" -f -v -t "$4" -s "$5" -n "$6" \
			-w $(($6 / 10)) 2>/dev/null | awk -F, -v c=$column '$1 + 0 { value = $c } END { print value }'
	wait $server
}

# spread: "median least most" of the numbers on stdin.
spread() {
	sort -g | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2, v[1], v[NR] }'
}

heading() {
	printf '\n%-52s %10s %10s %-11s %6s %-13s %s\n' "$1" ours peer '' ratio spread target
}

# row LABEL TARGET OURS NAME=PEER...: TARGET is <=N, >=N, or < or > to say only which way is better.
# The ratio is to the best of the peers. Leaves the medians in $ours and $theirs.
row() {
	local label=$1 target=$2 round peer value best='' name ratio least most verdict
	local -A values=()

	[[ $label =~ $BENCH_FILTER ]] || return 0
	for ((round = 0; round < ROUNDS; round++)); do
		for peer in "ours=$3" "${@:4}"; do
			port=$((port + 1))
			value=$(eval "${peer#*=}")
			[[ $value =~ ^[0-9][0-9.e+-]*$ ]] || die "$label: no figure from ${peer#*=}"
			values[${peer%%=*}]+="$value"$'\n'
		done
	done
	for peer in "${@:4}"; do
		read -r value _ < <(printf %s "${values[${peer%%=*}]}" | spread)
		if [[ ! $best ]] || awk "BEGIN { exit !($value ${target:0:1} $theirs) }"; then
			best=${peer%%=*} theirs=$value
		fi
	done
	name=$best
	read -r ours _ < <(printf %s "${values[ours]}" | spread)
	read -r ratio least most < <(paste <(printf %s "${values[ours]}") <(printf %s "${values[$name]}") |
		awk '{ print $1 / $2 }' | spread)
	verdict=
	if ((${#target} > 1)); then
		verdict="$target missed"
		awk "BEGIN { exit !($ratio $target) }" && verdict="$target met"
	fi
	printf '%-52s %10.4g %10.4g %-11s %6.2f %-13s %s\n' "$label" "$ours" "$theirs" "$name" "$ratio" \
		"$(printf '%.2f-%.2f' "$least" "$most")" "$verdict"
}
