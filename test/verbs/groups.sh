#!/bin/bash
# groups.sh BUILD_DIR DEBIAN_ROOT GROUP...: runs the cases of each GROUP.sh where the device is.
# shellcheck disable=SC2317 # the groups call the functions
set -u

here=$(realpath "$(dirname "$0")")
# shellcheck source=test/lib.sh
. "$here/../lib.sh"
# shellcheck source=test/debian/sides.sh
. "$here/../debian/sides.sh"
# shellcheck source=test/verbs/common.sh
. "$here/common.sh"

take_directories "$1" "$2" test/verbscheck
find_device || die "no active RDMA port has an IPv4 address"
write_confs
# Built-in adapters are under test, so a dat.conf of this machine must not hide them.
unset DAT_OVERRIDE
[[ ! -e /etc/dat.conf ]] || export DAT_OVERRIDE=/dev/null

# transfer ADAPTER OPERATION [PROGRAM_PREFIX...]: datperf checks 50 messages on this host.
transfer() {
	run "$2" 0 "${@:3}" "$build/bin/datperf" --loopback --adapter "$1" --operation "$2" \
		--measure bandwidth --size 5000 --iterations 50 --warmup 0 --wait block --verify --json
	expect "$2" '"verified": *50\b'
}

# complains PATTERN COMMAND...: it fails promptly, and says this on stderr.
complains() {
	TEST_TIMEOUT=15 run_apart command 1 "${@:2}"
	expect command-log "$1"
}

datcheck=$build/bin/datcheck
adapters=("ofa-v2-$netdev")
! has_direct_providers || adapters+=("ofa-v2-$device-$port"{s,u})
# A dead peer is then noticed within 5 s, not 15.
hurried=(env NUDAPL_KEEPALIVE_MS=300 DAPL_ACK_TIMER=17)
# Debian's providers have data races, which are not ours to report.
declare -A tsan_options=([ours]=${TSAN_OPTIONS-} [debian]=report_bugs=0)
debian_tools=("$top/test/debian/run.sh" -h "$address")

# behaves ADAPTER SKIPS [TOOLS_OPTION...]: datcheck, datstat and Debian's tools. SKIPS holds on Soft-RoCE.
behaves() {
	if [[ $(<"/sys/class/infiniband/$device/node_desc") == rxe ]]; then
		suite "datcheck-$1" "$top/test/behaviour.sh" "$datcheck" "$1" "$top/test/skips/$2"
	else
		suite "datcheck-$1" "$datcheck" "$1"
	fi
	suite "status-$1" "${hurried[@]}" "$build/test/statcheck" "$1"
	suite "tools-$1" "${debian_tools[@]}" "${@:3}" "$build" "$debian" "$1"
}

# converse PROVIDER SERVER_STACK CLIENT_STACK [SIDE.KEY=VALUE...]
converse() {
	local settings role

	mapfile -t settings < <(stack server "$2" && stack client "$3")
	configure_sides "$build" "$debian" "$1" "${settings[@]}" "${@:4}"
	settle_debians_sides "$build"
	# shellcheck disable=SC2034 # for `launch`
	programs=$build/test
	TSAN_OPTIONS=${tsan_options[$2]} launch server server interop "$1" --filter interop.server_end
	TSAN_OPTIONS=${tsan_options[$3]} launch client client interop "$1" --filter interop.client_end
	for role in client server; do
		conclude $role $role
		expect $role '^1 passed'
	done
}

# mixed_tools PROVIDER SERVER_STACK CLIENT_STACK
mixed_tools() {
	local settings

	mapfile -t settings < <(stack server "$2" && stack client "$3")
	suite "interop-$1-tools-$2-serves-$3" "${debian_tools[@]}" "${settings[@]/#/-s}" \
		-f '^(dtest|dtest-write-only|dtestcm-wait|dtestx|dapltest-T-validate)$' "$build" "$debian" "$1"
}

for group in "${@:3}"; do
	# shellcheck source=/dev/null
	. "$here/$group.sh"
done
# The filter may leave nothing to do here; run.sh judges the total.
summary || ((failed == 0))
