# shellcheck shell=bash
# Measuring ours beside peers. A contender is a command that prints one number. Every round runs
# each contender once, pinned to the same two cores, so a ratio compares neighbours in time.
# shellcheck disable=SC2154 # the script that sources this sets build and results

: "${ROUNDS:=5}" "${TRIES:=3}" "${CLIENT_CPU:=0}" "${SERVER_CPU:=1}" "${BENCH_FILTER:=}"
port=$((20000 + RANDOM % 5000))
disturbed=0

die() {
	echo "$*" >&2
	exit 1
}

# datperf ADAPTER ITERATIONS EXPRESSION OPTIONS...: jq's, on the result and the idle costs.
# Not a pipe: jq takes a core for tens of milliseconds as it starts.
datperf() {
	local ends=(--loopback)

	[[ " $* " != *' --self '* ]] || ends=()
	jq -e ".results[0] + .idle + { poller } | $3" <<<"$("$build/bin/datperf" "${ends[@]}" --json -d "$1" \
		-c "$CLIENT_CPU" --server-cpu "$SERVER_CPU" -n "$2" --warmup $(($2 / 10)) "${@:4}")"
}

# floor TEST [EXPRESSION]: an awk expression on its microseconds.
floor() {
	"$build/test/floor" "$1" "$CLIENT_CPU" "$SERVER_CPU" | awk "{ us = \$1; print ${2:-us} }"
}

# crowd ADAPTER|pipes FIELD
crowd() {
	jq -e ".$2" <<<"$(taskset -c "$CLIENT_CPU,$SERVER_CPU" "$build/test/crowd" "$1")"
}

# await_port PORT PID [LAUNCHER...]
await_port() {
	until [[ $("${@:3}" ss -Hltn "sport = :$1") ]]; do
		kill -0 "$2" || return
		sleep 0.01
	done
}

# ucx PROGRAM TRANSPORTS TEST SIZE ITERATIONS EXPRESSION: on its mean `us` or its `rate` a second.
ucx() {
	local -x UCX_TLS=$2 UCX_LOG_LEVEL=error UCX_NET_DEVICES=lo
	local server

	[[ $2 == tcp* ]] || unset UCX_NET_DEVICES
	timeout 60 "$1" -c "$SERVER_CPU" -p "$port" >/dev/null 2>&1 &
	server=$!
	await_port "$port" $server &&
		timeout 60 "$1" 127.0.0.1 -p "$port" -c "$CLIENT_CPU" -f -v -t "$3" -s "$4" -n "$5" \
			-w $(($5 / 10)) 2>/dev/null |
		awk -F, "\$1 + 0 { us = \$4; rate = \$8 } END { if (rate) print $6 }"
	wait $server
}

# libfabric shm|tcp SIZE ITERATIONS EXPRESSION: on the `us` of half a round trip.
libfabric() {
	local options=(-p "$1" -S "$2" -I "$3") server

	if [[ $1 == tcp ]]; then options+=(-e msg -d lo); else options+=(-e rdm); fi
	timeout 60 taskset -c "$SERVER_CPU" fi_pingpong "${options[@]}" -B "$port" >/dev/null 2>&1 &
	server=$!
	await_port "$port" $server &&
		timeout 60 taskset -c "$CLIENT_CPU" fi_pingpong "${options[@]}" -P "$port" 127.0.0.1 |
		awk "NR == 2 { us = \$7; print $4 }"
	wait $server
}

# spread: "median least most" of the numbers on stdin.
spread() {
	sort -g | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2, v[1], v[NR] }'
}

heading() {
	printf '\n| %s | ours | peer | ratio (spread) | target | also |\n|---|---|---|---|---|---|\n' "$1"
}

# The hundredths of a second for which a hypervisor has kept this machine's cores from it.
stolen() {
	awk '$1 == "cpu" { print $9 }' /proc/stat
}

# undisturbed COMMAND: sets `figure`, from the first run that loses under 2% to a hypervisor, or
# else from the one that loses least.
undisturbed() {
	local try start before value loss least=

	for ((try = 0; try < TRIES; try++)); do
		port=$((port + 1)) start=${EPOCHREALTIME//[.,]/} before=$(stolen)
		value=$(eval "$1")
		[[ $value =~ ^[0-9][0-9.e+-]*$ ]] || die "no figure from $1"
		loss=$((($(stolen) - before) * 1000000 / (${EPOCHREALTIME//[.,]/} - start) / $(nproc)))
		[[ $least ]] && ((least <= loss)) || least=$loss figure=$value
		((loss >= 2)) || return 0
	done
	disturbed=$((disturbed + 1))
}

# measure NAME=COMMAND...: fills `figures` and `medians` by name.
declare -A figures medians
measure() {
	local round contender name figure

	figures=() medians=()
	for ((round = 0; round < ROUNDS; round++)); do
		for contender; do
			undisturbed "${contender#*=}"
			figures[${contender%%=*}]+="$figure"$'\n'
		done
	done
	for name in "${!figures[@]}"; do
		read -r figure _ < <(printf %s "${figures[$name]}" | spread)
		medians[$name]=$figure
	done
}

holds() {
	awk "BEGIN { exit !($*) }"
}

# row LABEL TARGET OURS NAME=PEER...: TARGET is <=N, >=N, or < or > to say only which way is better.
# The ratio is to the best of the peers. One whose name starts with + is only shown.
row() {
	local label=$1 target=$2 contender name best='' also='' verdict='' ratio least most

	[[ $label =~ $BENCH_FILTER ]] || return 1
	measure "ours=$3" "${@:4}"
	for contender in "${@:4}"; do
		name=${contender%%=*}
		[[ $name == +* ]] && continue
		[[ $best ]] && holds "${medians[$best]} ${target:0:1} ${medians[$name]}" || best=$name
	done
	for contender in "${@:4}"; do
		name=${contender%%=*}
		[[ $name == "$best" ]] || also+="${also:+, }${name#+} $(printf %.3g "${medians[$name]}")"
	done
	read -r ratio least most < <(paste <(printf %s "${figures[ours]}") <(printf %s "${figures[$best]}") |
		awk '{ print $1 / $2 }' | spread)
	if ((${#target} > 1)); then
		verdict="$target **missed**"
		holds "$ratio $target" && verdict="$target met"
		[[ $best != UCX* || $current_ucx ]] || verdict="$target not met: no current UCX"
	fi
	printf '| %s | %.4g | %s %.4g | %.2f (%.2f-%.2f) | %s | %s |\n' "$label" "${medians[ours]}" \
		"${best}" "${medians[$best]}" "$ratio" "$least" "$most" "$verdict" "$also"
}

# point PLOT SIZE: adds the last row's medians to a plot's data.
point() {
	local name

	for name in "${!medians[@]}"; do
		printf '%s\t%s\n' "$2" "${medians[$name]}" >>"$results/$1.${name#+}.tsv"
	done
}
