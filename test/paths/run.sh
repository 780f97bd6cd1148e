#!/bin/bash
# Multipath TCP between two network namespaces, and DAT's behaviour over it.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

here=$(realpath "$(dirname "$0")")
: "${TEST_TIMEOUT:=300}"
# shellcheck source=test/lib.sh
. "$here/../lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")
own_network "$0" "$@"
[[ ${TEST_OWN_NETWORK-} ]] || die "these tests change the network, and so need a namespace"
PATH+=:/usr/sbin
export PAUSES=$scratch/pauses

# side_by_side ADAPTER FILTER...: the cases make their own namespaces, and mostly wait.
side_by_side() {
	local name names

	names=$(for name in "${@:2}"; do "$build/test/pathcheck" --list --filter "$name"; done)
	[[ $names ]] || die "there is no such case"
	for name in $names; do
		start "$name$1" "$build/test/pathcheck" "$1" --filter "$name"
	done
}

failing_links() {
	local name

	# The harness looks at the adapter before a case has made its hosts.
	ip link add one type veth peer name other && ip address add 192.0.2.9/24 dev one &&
		ip link set one up || return
	make_key job.key
	side_by_side tcp-one 'flags.*' 'failures.*'
	NUDAPL_TCP_KEY_FILE=job.key side_by_side auto 'flags.*' 'failures.each*' 'failures.completed*'
	for name in "${!started[@]}"; do
		finish "$name"
		rm "$name.out"
	done
}

behaviour() {
	NUDAPL_TCP_MULTIPATH=1 run datcheck 0 "$here/../behaviour.sh" "$build/bin/datcheck" tcp "$here/../skips/tcp"
}

stress() {
	NUDAPL_TCP_MULTIPATH=1 run stress 0 "$build/test/stresscheck" tcp --filter 'stress.*'
}

check cases failing_links
check datcheck behaviour
check stress stress
[[ ! -e $PAUSES ]] || sort "$PAUSES"
summary
