# shellcheck shell=bash
# What the test scripts share: cases, their processes and their output.
#
# A case is a function. It runs in a subshell, in an empty directory, and fails by calling `die` or
# by returning non-zero. The *.out files that a failed case leaves there are shown.

# Seconds that a process or a wait may take. An emulated guest needs more.
: "${TEST_TIMEOUT:=60}"
# Only cases whose name matches this extended regular expression run.
: "${TEST_FILTER:=}"

# dtest, dtestcm and dtestx exchange addresses on this TCP port.
# shellcheck disable=SC2034
readonly side_port=15828

passed=0
failed=0
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
declare -A started=()

die() {
	echo "$*" >&2
	exit 1
}

# own_network SCRIPT ARGS...: runs the script again in a network namespace that has only loopback.
# Returns if that has been done, or is not allowed.
own_network() {
	local flags=(--net)

	if [[ ${TEST_OWN_NETWORK-} ]]; then
		ip link set lo up || die "cannot bring up the loopback interface"
		# Debian's tools listen on fixed ports between 43000 and 47000.
		echo 49152 60999 >/proc/sys/net/ipv4/ip_local_port_range
		return
	fi
	((EUID == 0)) || flags+=(--map-root-user)
	if unshare "${flags[@]}" ip link set lo up 2>/dev/null; then
		rm -rf "$scratch"
		TEST_OWN_NETWORK=1 exec unshare "${flags[@]}" "$BASH" "$@"
	fi
	echo "cannot make a network namespace: using this host's ports" >&2
}

# start NAME COMMAND...: runs the command in the background, with its output in NAME.out.
start() {
	: >"$1.out"
	timeout --kill-after=5 "$TEST_TIMEOUT" "${@:2}" >>"$1.out" 2>&1 </dev/null &
	started[$1]=$!
}

# finish NAME [STATUS]: waits for a started command, which must exit with STATUS (default 0).
finish() {
	local status=0

	wait "${started[$1]}" || status=$?
	unset "started[$1]"
	((status != 124)) || die "$1 did not end within $TEST_TIMEOUT s"
	((status == ${2:-0})) || die "$1 exited with status $status, not ${2:-0}"
}

# run NAME STATUS COMMAND...: both of the above.
run() {
	start "$1" "${@:3}"
	finish "$1" "$2"
}

# run_apart NAME STATUS COMMAND...: as `run`, but stderr goes to NAME-log.out.
run_apart() {
	# shellcheck disable=SC2016 # sh expands them
	run "$1-log" "$2" sh -c 'exec "$@" >"$0"' "$1.out" "${@:3}"
}

# child_of PID: the process that it started. For ${started[NAME]}, that is the command itself.
child_of() {
	pgrep --parent "$1" || die "process $1 has no child"
}

stop_started() {
	local pid

	for pid in "${started[@]}"; do
		kill "$pid" 2>/dev/null
		wait "$pid"
	done
}

# await NAME TEST...: waits until the test succeeds, for as long as the started command runs.
await() {
	until "${@:2}"; do
		kill -0 "${started[$1]}" 2>/dev/null || "${@:2}" || die "$1 ended before: ${*:2}"
		sleep 0.02
	done
}

# says NAME PATTERN: whether a line of NAME.out matches the extended regular expression.
says() {
	grep -aEq -- "$2" "$1.out"
}

# make_key FILE: for NUDAPL_TCP_KEY_FILE, by the command that the documentation gives.
make_key() {
	(umask 077 && openssl rand -hex 32 >"$1") || die "cannot make a key"
}

# listens_on PORT [/proc/PID]: in this network namespace, or in that of the process.
listens_on() {
	grep -sqE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " "${2:-/proc}"/net/tcp{,6}
}

# expect NAME PATTERN...
expect() {
	local pattern

	for pattern in "${@:2}"; do
		says "$1" "$pattern" || die "$1 printed no line that matches: $pattern"
	done
}

# refuse NAME PATTERN
refuse() {
	! says "$1" "$2" || die "$1 printed: $(grep -aE -m 1 -- "$2" "$1.out")"
}

# check NAME FUNCTION ARGS...: runs one case.
check() {
	local directory=$scratch/$((passed + failed))

	[[ $1 =~ $TEST_FILTER ]] || return 0
	mkdir "$directory"
	if (
		trap stop_started EXIT
		cd "$directory" && "${@:2}"
	) >"$directory/verdict" 2>&1; then
		echo "ok    $1"
		passed=$((passed + 1))
	else
		echo "FAIL  $1"
		(cd "$directory" && shopt -s nullglob && tail -v -n 30 verdict ./*.out) | sed 's/^/      /'
		failed=$((failed + 1))
	fi
}

# The script's last command. Running no case is a failure too.
summary() {
	echo "$passed passed, $failed failed"
	((passed > 0 && failed == 0))
}
