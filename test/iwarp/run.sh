#!/bin/bash
# Tests cma on SoftiWARP, and tcp against that, in a guest. See docs/guest.md.
set -u

here=$(realpath "$(dirname "$0")")
# shellcheck source=test/lib.sh
. "$here/../lib.sh"
# shellcheck source=test/verbs/common.sh
. "$here/../verbs/common.sh"

(($# == 1)) || die "usage: $0 BUILD_DIR"
[[ -x $1/test/iwarpcheck ]] || die "$1 has no test/iwarpcheck: run make test-iwarp"
build=$(realpath "$1")

if [[ ${GUEST_DEVICE-} ]]; then
	cma=ofa-v2-$GUEST_NETDEV
	# A dat.conf of this machine must not hide the built-in adapters.
	export DAT_OVERRIDE=/dev/null IWARP_TCP_ADAPTER=tcp-$GUEST_NETDEV
	suite tcp "$build/test/iwarpcheck" "$cma"
	NUDAPL_TCP_CRC=1 suite tcp-crc "$build/test/iwarpcheck" "$cma"
	suite datcheck "$top/test/behaviour.sh" "$build/bin/datcheck" "$cma" "$top/test/skips/soft-iwarp"
	summary
else
	export GUEST_CACHE=${GUEST_CACHE:-$top/build/guest}
	modules=$("$here/module" "$GUEST_CACHE") || exit
	"$top/test/guest/run" --env TEST_FILTER --env NUDAPL_LOG --timeout 3000 \
		"$here/with-siw" "$modules" "$here/run.sh" "$build"
fi
