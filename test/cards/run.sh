#!/bin/bash
# Runs everything on every personality of the model of real cards, in guests. See docs/cards.md.
set -u

here=$(realpath "$(dirname "$0")")
: "${TEST_TIMEOUT:=120}"
# shellcheck source=test/lib.sh
. "$here/../lib.sh"
# shellcheck source=test/verbs/common.sh
. "$here/../verbs/common.sh"

(($# == 2)) || die "usage: $0 BUILD_DIR DEBIAN_ROOT"
take_directories "$1" "$2" test/cardscheck
export TEST_FILTER TEST_TIMEOUT GUEST_CACHE=${GUEST_CACHE:-$top/build/guest}
modules=$("$top/test/iwarp/module" "$GUEST_CACHE") || exit

# in_guest [LAUNCHER...]
in_guest() {
	tally "" "$top/test/guest/run" --env TEST_FILTER --env TEST_TIMEOUT --env NUDAPL_LOG \
		--env CARDS=all --timeout 7200 --cpus 1 "$@" "$top/test/verbs/groups.sh" "$build" \
		"$debian" cards
}

lane roce in_guest
lane iwarp in_guest "$top/test/iwarp/with-siw" "$modules"
join_lanes
summary
