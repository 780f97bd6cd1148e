#!/bin/bash
# groups.sh BUILD_DIR DEBIAN_ROOT GROUP...: runs the cases of each GROUP.sh where the device is.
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
write_cma_confs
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
	TEST_TIMEOUT=15 run stderr 1 sh -c 'exec "$@" >/dev/null' sh "${@:2}"
	expect stderr "$1"
}

for group in "${@:3}"; do
	# shellcheck source=/dev/null
	. "$here/$group.sh"
done
# The filter may leave nothing to do here; run.sh judges the total.
summary || ((failed == 0))
