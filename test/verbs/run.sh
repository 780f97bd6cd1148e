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

# in_guest CPUS GROUP...
in_guest() {
	tally "" "$top/test/guest/run" "${options[@]}" --timeout 3000 --cpus "$1" \
		"$here/groups.sh" "$build" "$debian" "${@:2}"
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
	printf -v storm '%q ' "$here/storm.sh" "$build" "$scratch/storm"
	tally "" "$top/test/guest/pair" --env NUDAPL_LOG --timeout 1200 --share "$scratch/storm" \
		--loss 10 --duplicate 10 --reorder 25 "$storm server" "$storm client"
}

when_overtaken() {
	local part

	[[ overtaken =~ $TEST_FILTER ]] || return 0
	mkdir "$scratch/overtaken"
	printf -v part '%q ' "$here/overtaken.sh" "$build" "$debian" "$scratch/overtaken"
	tally "" "$top/test/guest/pair" "${options[@]:2}" --timeout 600 --share "$scratch/overtaken" \
		"$part server" "$part client"
}

soak_and_pairs() {
	in_guest 1 soak cards mpi
	with_loss
	in_a_storm
	when_overtaken
}

if find_device; then
	echo "using $device port $port ($netdev, $address)"
	tally "" "$here/groups.sh" "$build" "$debian" device direct soak mpi stress
	in_guest 2 yama cards faults
	with_loss
	in_a_storm
	when_overtaken
else
	# On a busy host a guest's two processors mostly wait for each other, so these have one each.
	lane a in_guest 1 device yama faults
	lane b in_guest 1 direct
	lane c soak_and_pairs
	join_lanes
	in_guest 2 stress
fi
summary
