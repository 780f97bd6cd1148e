# shellcheck shell=bash
# What datperf tells of a run itself: CPU time and progress. A part of run.sh.
# shellcheck disable=SC2016,SC2154,SC2317 # jq expands variables, run.sh sets others, and `check` calls the functions

# The shell's account of both processes, over their whole lives, is the most that they can report.
cpu_time() {
	local user system TIMEFORMAT='%3U %3S' LC_ALL=C

	{ time reports datperf "${loopback[@]}" --json -m bandwidth -s 8 -n 2000 --compute 20 2>&3; } 3>&2 2>spent
	read -r user system <spent
	holds datperf '.results[0] | .seconds as $timed | [.client_cpu, .server_cpu] |
		map(.used = .user_seconds + .system_seconds) |
		(map(.used) | add) <= $user + $system + 0.002 and .[0].elapsed_seconds >= $timed * 0.99 and
		all(.used > 0 and (.percent * .elapsed_seconds / .used - 100 | fabs) < 0.1)' \
		--argjson user "$user" --argjson system "$system"
}

cpu_columns() {
	local number=' +[0-9.]+'

	run pair 0 "${loopback[@]}" -n 20 --warmup 2 --verify --show-cpu
	expect pair 'verified +client\[s\] +client\[%\] +server\[s\] +server\[%\]$' "^ +8 +20($number){5} +44($number){4}\$"
	run alone 0 "$datperf" --adapter "$adapter" -o register -n 20 --show-cpu
	expect alone "^ +1048576 +20($number){7} +- +-\$"
}

readonly progress_line='^datperf: 8 bytes: [0-9]{1,2}% after [0-9.]+ s, [1-9][0-9]* iterations, now [0-9]+ a second$'

# progresses OPTIONS...: the run would take far longer than the test waits for it.
progresses() {
	start datperf "${loopback[@]}" -s 8 --progress 0.01 "$@"
	await datperf says datperf "$progress_line"
}

progress_leaves_json_alone() {
	run_apart datperf 0 "${loopback[@]}" --json --progress 0.001 --duration 0.1
	holds datperf "$consistent"
	expect datperf-log '^datperf: 8 bytes: '
}

progress_on_a_terminal() {
	local command=("${loopback[@]}" --duration 3600 --wait block)

	start terminal env SHELL="$BASH" script --quiet --flush --command "exec ${command[*]@Q}" /dev/null
	await terminal says terminal '^datperf: 8 bytes: 0% after'
}

check datperf-cpu-time cpu_time
check datperf-cpu-columns cpu_columns
check datperf-cpu-no-server measures '.results[0] | .client_cpu.elapsed_seconds > 0 and .server_cpu == null' \
	-o register -n 20
check datperf-progress-iterations progresses -n 1000000000
check datperf-progress-threads progresses --duration 3600 -m bandwidth --threads 2 --connections 2
check datperf-progress-churn progresses --duration 3600 -m churn
check datperf-progress-handover progresses -n 1000000 -m handover --poll-for 1
check datperf-progress-register progresses --duration 3600 -o register
check datperf-progress-json progress_leaves_json_alone
check datperf-progress-terminal progress_on_a_terminal
