#!/bin/bash
# Tests the verbs providers: on this machine's RDMA device if it has an active one, and otherwise in
# a guest. What harms a device or a link always runs in guests. See docs/guest.md.
set -u

here=$(realpath "$(dirname "$0")")
: "${TEST_TIMEOUT:=120}"
# shellcheck source=test/lib.sh
. "$here/../lib.sh"
# shellcheck source=test/verbs/common.sh
. "$here/common.sh"

(($# == 2)) || die "usage: $0 BUILD_DIR DEBIAN_ROOT"
take_directories "$1" "$2" test/verbscheck
export TEST_FILTER TEST_TIMEOUT
options=(--env TEST_FILTER --env TEST_TIMEOUT --env NUDAPL_LOG)
options+=(--env STRESS_SECONDS --env STRESS_SEED --env STRESS_CYCLES)

in_guest() {
	tally "" "$top/test/guest/run" "${options[@]}" --timeout 3000 \
		"$here/groups.sh" "$build" "$debian" "$@"
}

with_loss() {
	local lossy

	[[ loss =~ $TEST_FILTER ]] || return 0
	mkdir "$scratch/ports"
	printf -v lossy '%q ' "$here/loss.sh" "$build" "$scratch/ports"
	tally loss/ "$top/test/guest/pair" "${options[@]:2}" --timeout 600 --share "$scratch/ports" \
		--loss 1 "$lossy server" "$lossy client"
}

in_a_storm() {
	local storm

	[[ storm =~ $TEST_FILTER ]] || return 0
	mkdir "$scratch/storm"
	printf -v storm '%q ' "$build/test/verbscheck" ofa-v2-rxe0-1u --timeout 400 --filter
	tally "" "$top/test/guest/pair" --env NUDAPL_LOG --env STORM_DIRECTORY="$scratch/storm" \
		--timeout 600 --share "$scratch/storm" --loss 10 --duplicate 10 --reorder 25 \
		"$storm storm.server_end" "$storm storm.client_end"
}

if find_device; then
	echo "using $device port $port ($netdev, $address)"
	tally "" "$here/groups.sh" "$build" "$debian" device direct stress
	in_guest faults
else
	# A guest keeps about one core busy, so two run at once.
	(
		in_guest direct
		summary
	) >"$scratch/direct" &
	direct=$!
	in_guest device stress faults
	wait $direct
	tally "" cat "$scratch/direct"
fi
with_loss
in_a_storm
summary
