# shellcheck shell=bash
# Measuring ours beside peers. A contender is a command that prints one number. Every round runs
# each contender once, pinned to the same two cores, so a ratio compares neighbours in time.
# shellcheck disable=SC2154 # the script that sources this sets build and results

: "${ROUNDS:=5}" "${TRIES:=3}" "${PATIENCE:=30}" "${CLIENT_CPU:=0}" "${SERVER_CPU:=1}" "${BENCH_FILTER:=}"
port=$((20000 + RANDOM % 5000))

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
	pinned floor "$1" | awk "{ us = \$1; print ${2:-us} }"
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

# pinned PROGRAM ARGUMENTS...: one of this folder's that ends its arguments with the two cores.
pinned() {
	"$build/test/$1" "${@:2}" "$CLIENT_CPU" "$SERVER_CPU"
}

# Sets `ucx_programs` and `ucx_names`, and `current_ucx` if there is one beside Debian's.
find_ucx() {
	local program

	ucx_programs=("$(command -v ucx_perftest)") ucx_names=() current_ucx=$build/ucx/bin/ucx_perftest
	if [[ -x $current_ucx ]]; then ucx_programs+=("$current_ucx"); else current_ucx=; fi
	for program in "${ucx_programs[@]}"; do
		ucx_names+=("UCX $("${program%_*}_info" -v | grep -oEm 1 '[0-9]+\.[0-9]+' | head -n 1)")
	done
}

# ucx_peers ARGUMENTS...: sets `peers` to a contender for each version.
ucx_peers() {
	local i

	peers=()
	for i in "${!ucx_programs[@]}"; do
		peers+=("${ucx_names[i]}=ucx ${ucx_programs[i]@Q} $*")
	done
}

# UCX's server and client are started through these, and meet at that address of that interface.
ucx_server=() ucx_client=() ucx_address=127.0.0.1 ucx_interface=lo

# ucx PROGRAM TRANSPORTS TEST SIZE ITERATIONS EXPRESSION: on its mean `us` or its `rate` a second.
ucx() {
	local -x UCX_TLS=$2 UCX_LOG_LEVEL=error UCX_NET_DEVICES=$ucx_interface
	local server

	[[ $2 == tcp* ]] || unset UCX_NET_DEVICES
	"${ucx_server[@]}" timeout 60 "$1" -c "$SERVER_CPU" -p "$port" >/dev/null 2>&1 &
	server=$!
	await_port "$port" $server "${ucx_server[@]}" &&
		"${ucx_client[@]}" timeout 60 "$1" "$ucx_address" -p "$port" -c "$CLIENT_CPU" -f -v -t "$3" \
			-s "$4" -n "$5" -w $(($5 / 10)) 2>/dev/null |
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

heading() {
	printf '\n| %s | ours | peer | ratio (spread) | target | also |\n|---|---|---|---|---|---|\n' "$1"
}

# The hundredths of a second for which a hypervisor has kept this machine's cores from it.
stolen() {
	awk '$1 == "cpu" { print $9 }' /proc/stat
}

# A hypervisor may also move the cores apart. Whether they are about as near as they have ever been.
cores_are_near() {
	local now

	[[ ! ${ANY_DISTANCE-} ]] || return 0
	now=$(floor glance 'int(us * 1000)')
	((now)) || die 'no figure from floor'
	export NEAREST_NS=$((${NEAREST_NS:-now} < now ? ${NEAREST_NS:-now} : now))
	((now <= NEAREST_NS * 3))
}

# undisturbed COMMAND: sets `figure`, from the first run that loses under 2% to a hypervisor and has
# its cores near, or else from the best.
undisturbed() {
	local try start before value loss least=

	for ((try = 0; try < TRIES; try++)); do
		start=$SECONDS
		until cores_are_near || ((SECONDS - start >= patience)); do sleep 0.05; done
		patience=$((patience - (SECONDS - start)))
		port=$((port + 1)) start=${EPOCHREALTIME//[.,]/} before=$(stolen)
		value=$(eval "$1")
		[[ $value =~ ^[0-9][0-9.e+-]*$ ]] || die "no figure from $1"
		loss=$((($(stolen) - before) * 1000000 / (${EPOCHREALTIME//[.,]/} - start) / $(nproc)))
		cores_are_near || loss=$((loss + 100))
		[[ $least ]] && ((least <= loss)) || least=$loss figure=$value
		((loss >= 2)) || return 0
	done
	disturbed=yes
}

# measure NAME=COMMAND...: fills `figures` by name, with a line for each round.
declare -A figures shown
measure() {
	local round contender figure patience=$PATIENCE

	figures=() disturbed=
	for ((round = 0; round < ROUNDS; round++)); do
		for contender; do
			undisturbed "${contender#*=}"
			figures[${contender%%=*}]+="$figure"$'\n'
		done
	done
}

# ratios NAME: "median least most round" of ours to that contender's. The median is of one round.
ratios() {
	paste <(printf %s "${figures[ours]}") <(printf %s "${figures[$1]}") | awk '{ print $1 / $2, NR }' |
		sort -g | awk '{ v[NR] = $1; r[NR] = $2 } END { m = int((NR + 1) / 2); print v[m], v[1], v[NR], r[m] }'
}

holds() {
	awk "BEGIN { exit !($*) }"
}

# row LABEL TARGET OURS NAME=PEER...: TARGET is <=N, >=N, or < or > to say only which way is better.
# The ratio is to the best of the peers, and the figures are those of its round. Other peers get a
# ratio too. One whose name starts with + is no peer, and has its figure shown.
row() {
	local label=$1 target=$2 contender name best='' also='' verdict='' ratio least most round other

	[[ $label =~ $BENCH_FILTER ]] || return 1
	measure "ours=$3" "${@:4}"
	for contender in "${@:4}"; do
		name=${contender%%=*}
		[[ $name == +* ]] && continue
		read -r other _ < <(ratios "$name")
		[[ $best ]] && holds "$other ${target:0:1} $ratio" && continue
		best=$name
		read -r ratio least most round < <(ratios "$name")
	done
	shown=()
	for name in "${!figures[@]}"; do
		shown[$name]=$(sed -n "${round}p" <<<"${figures[$name]}")
	done
	for contender in "${@:4}"; do
		name=${contender%%=*}
		if [[ $name == +* ]]; then
			also+="${also:+, }${name#+} $(printf %.3g "${shown[$name]}")"
		elif [[ $name != "$best" ]]; then
			read -r other _ < <(ratios "$name")
			also+="${also:+, }$(printf %.2f "$other") to $name"
		fi
	done
	if ((${#target} > 1)); then
		verdict="$target **missed**"
		holds "$ratio $target" && verdict="$target met"
		[[ $best != UCX* || $current_ucx ]] || verdict="$target not met: no current UCX"
	fi
	printf '| %s | %.4g | %s %.4g | %.2f (%.2f-%.2f)%s | %s | %s |\n' "$label" "${shown[ours]}" \
		"${best}" "${shown[$best]}" "$ratio" "$least" "$most" "${disturbed:+ †}" "$verdict" "$also"
}

# point PLOT SIZE: adds the medians of the last row to a plot's data.
point() {
	local name

	for name in "${!figures[@]}"; do
		printf '%s\t%s\n' "$2" "$(printf %s "${figures[$name]}" | sort -g | sed -n "$(((ROUNDS + 1) / 2))p")" \
			>>"$results/$1.${name#+}.tsv"
	done
}
