#!/bin/bash
# run.sh BUILD_DIR ADAPTER: storms, memory faults, lanes, order and keys, on shm or tcp.
set -u

# shellcheck source=test/lib.sh
. "$(dirname "$0")/../lib.sh"

# A storm leaves thousands of ports waiting, and needs more of them than other suites.
own_network "$0" "$@"
[[ ! ${TEST_OWN_NETWORK-} ]] || echo 32768 60999 >/proc/sys/net/ipv4/ip_local_port_range
"$1/test/softcheck" "$2"
