#!/bin/bash
# Runs the named suites, or all. Each prints its own results, and is shown in full if it fails.
# shellcheck disable=SC2317 # the suites are called by name
set -u

build=${1:?usage: $0 BUILD_DIR DEBIAN_ROOT [SUITE]...}
debian=${2:?usage: $0 BUILD_DIR DEBIAN_ROOT [SUITE]...}
shift 2
first=(unit registry ucm abi compat shm shm-ring tcp tcp-crc tcp-wire tcp-key tcp-paths ofi mpi root valgrind fuzz debian debian-tcp install api examples manual stress model)
# Most suites mostly wait, so a whole run has two going. With three, their pollers starve each other.
beside_first=(user auto kit tools)
all=(status "${first[@]}" "${beside_first[@]}" asan tsan verbs)

# behaviour BUILD_DIR ADAPTER: datcheck, with exactly the skips that test/skips/ADAPTER lists.
behaviour() {
	test/behaviour.sh "$1/bin/datcheck" "$2" "test/skips/$2"
}

under_valgrind() {
	valgrind --quiet --error-exitcode=9 --leak-check=full "$build/test/memcheck" "$1"
}

suite_unit() { "$build/test/unit"; }
suite_model() { test/model/run.sh; }
suite_registry() { "$build/test/registry"; }
suite_ucm() { "$build/test/ucmcheck"; }
suite_abi() { test/abi/run.sh "$build" "$debian"; }
suite_compat() { test/compat/run.sh "$build"; }
suite_tools() { test/tools/run.sh "$build" && test/tools/report.sh "$build"; }
suite_status() { test/status/run.sh "$build"; }
suite_debian() { test/debian/run.sh "$build" "$debian" shm; }
suite_debian-tcp() { test/debian/run.sh "$build" "$debian" tcp; }
suite_verbs() { test/verbs/run.sh "$build" "$debian"; }
suite_install() { test/install/run.sh; }
# These three are not in `all`: `make test-release` and `make test-ports` run them.
suite_ports() { test/ports/run.sh "$build"; }
suite_source() { test/install/source.sh; }
suite_deb() { test/install/deb.sh "$build/deb"; }
suite_api() { test/api/run.sh "$build"; }
suite_examples() { test/examples/run.sh "$build"; }
suite_manual() { test/manual/run.sh "$build"; }
suite_kit() { test/kit/run.sh "$build"; }
suite_shm() { behaviour "$build" shm && "$build/test/shmcheck" shm && test/soft/run.sh "$build" shm; }
suite_shm-ring() { NUDAPL_SHM_DIRECT=0 behaviour "$build" shm; }
suite_tcp() { behaviour "$build" tcp && "$build/test/tcpcheck" tcp && test/soft/run.sh "$build" tcp; }
suite_tcp-crc() { NUDAPL_TCP_CRC=1 behaviour "$build" tcp; }
suite_tcp-wire() { test/tcp/run.sh "$build"; }
suite_tcp-key() { test/key/run.sh "$build"; }
suite_tcp-paths() { test/paths/run.sh "$build"; }
suite_auto() { test/auto/address.sh "$build" && test/auto/run.sh "$build" "$debian"; }
suite_ofi() { test/ofi/run.sh "$build" shm && test/ofi/run.sh "$build" tcp; }
suite_mpi() { test/mpi/datrun.sh "$build" && test/mpi/run.sh "$build"; }
suite_root() { "$build/test/rootcheck" shm && test/users/run.sh "$build"; }
suite_user() { test/soft/user.sh "$build" "$debian"; }
suite_valgrind() { under_valgrind shm && under_valgrind tcp && NUDAPL_TCP_CRC=1 under_valgrind tcp; }
suite_fuzz() { test/fuzz/run.sh "$build"; }
suite_stress() { test/stress/run.sh "$build" shm tcp; }

declare -A sanitizers=([asan]='address,undefined' [tsan]=thread)

# build_sanitized SUITE [MAKE_OPTION]
build_sanitized() {
	make -s "${@:2}" BUILD="$build/$1" SANITIZE="${sanitizers[$1]}" all tests
}

sanitized() {
	build_sanitized "$1" -j"$(nproc)" || return

	local build=$build/$1
	suite_unit && suite_registry && suite_examples && suite_shm && suite_tcp && suite_auto && suite_ofi && suite_root &&
		TEST_FILTER=cases suite_status && TEST_FILTER=cases suite_tcp-key && TEST_FILTER=cases suite_tcp-paths &&
		STRESS_CYCLES=200 STRESS_SECONDS=2 suite_stress
}

suite_asan() { sanitized asan; }
suite_tsan() { TSAN_OPTIONS=atexit_sleep_ms=0 sanitized tsan; }

# In a whole run these are done in the time that the suites leave idle.
work_ahead() {
	trap - INT
	chrt --idle --pid 0 $BASHPID
	suite_model >"$log.model" 2>&1 || touch "$log.model-failed"
	build_sanitized asan && build_sanitized tsan
}

run_in_turn() {
	local suite began

	for suite; do
		began=$SECONDS
		if [[ $(type -t "suite_$suite") != function ]]; then
			echo "there is no suite '$suite': choose from ${all[*]}" >&2
			exit 2
		elif "suite_$suite" >"$log" 2>&1 </dev/null; then
			echo "ok    $suite ($((SECONDS - began)) s)"
			grep -aE '^[0-9]+ passed|^ +tests +[0-9]' "$log" | sed -E 's/^ *(tests +[0-9]+ +[0-9]+ +([0-9]+) +([0-9]+).*)/\2 passed, \3 failed/; s/^/        cases: /'
			passed=$((passed + 1))
		else
			grep -av '^ok ' "$log"
			echo "FAIL  $suite ($((SECONDS - began)) s)"
			failed=$((failed + 1))
		fi
	done
}

# In namespaces of their own, they share no port or shm qualifier, and their datstat sees only them.
start_beside() {
	beside=$((beside + $#))
	(
		trap - INT QUIT
		PATH=$PATH:/usr/sbin unshare --net --pid --mount-proc --kill-child \
			sh -c 'ip link set lo up && exec "$@"' sh "$0" "$build" "$debian" "$@"
	) >"$log.beside-$1" 2>&1 </dev/null &
}

finish_beside() {
	local good

	wait
	sed --separate '${/^suites: /d}' "$log".beside-* | tee "$log"
	rm "$log".beside-*
	good=$(grep -ac '^ok ' "$log")
	passed=$((passed + good)) failed=$((failed + beside - good)) beside=0
}

log=$(mktemp) || exit
trap 'rm -f "$log" "$log".*' EXIT
passed=0
failed=0
beside=0
if (($#)); then
	run_in_turn "$@"
else
	work_ahead >/dev/null 2>&1 </dev/null &
	suite_model() { wait && cat "$log.model" && [[ ! -e $log.model-failed ]]; }
	run_in_turn status # alone, since it lists every process
	start_beside "${beside_first[@]}"
	run_in_turn "${first[@]}"
	finish_beside
	start_beside asan
	start_beside tsan
	finish_beside
	run_in_turn verbs
fi
echo "suites: $passed passed, $failed failed"
((failed == 0))
