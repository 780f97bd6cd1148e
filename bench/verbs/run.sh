#!/bin/bash
# Compares the verbs providers with Debian's, each under its own libdat2, in alternating runs: on this
# machine's RDMA device if it has an active one, and otherwise in one guest. See docs/guest.md.
set -u

here=$(realpath "$(dirname "$0")")
: "${TEST_TIMEOUT:=200}" "${BENCH_ROUNDS:=5}"
# shellcheck source=test/lib.sh
. "$here/../../test/lib.sh"
# shellcheck source=test/debian/sides.sh
. "$here/../../test/debian/sides.sh"
# shellcheck source=test/verbs/common.sh
. "$here/../../test/verbs/common.sh"

(($# == 2)) || die "usage: $0 BUILD_DIR DEBIAN_ROOT"
[[ $BENCH_ROUNDS =~ ^[1-9][0-9]*$ ]] || die "BENCH_ROUNDS=$BENCH_ROUNDS: not a number of rounds"
take_directories "$1" "$2" test/verbsbench
valgrind=$(command -v valgrind) || die "valgrind is not installed"
if ! find_device; then
	[[ -z ${GUEST_DEVICE-} ]] || die "the guest's device is not active"
	"$top/test/guest/run" --env BENCH_ROUNDS --timeout 1200 "$here/run.sh" "$build" "$debian"
	exit
fi
write_confs
readonly connections=600

# use ours|debian
use() {
	local settings

	mapfile -t settings < <(stack server "$1" && stack client "$1")
	configure_sides "$build" "$debian" cma "${settings[@]}"
}

# instructions PROVIDER [CASE]: every thread counts, except the program's own while they wait.
instructions() {
	local last

	programs=$(dirname "$valgrind")
	launch count client valgrind --tool=callgrind --callgrind-out-file=dump --compress-strings=no \
		--compress-pos=no --toggle-collect='uncounted_*' --collect-atstart=yes \
		--zero-before=counted_round --dump-after=counted_round "$build/test/verbsbench" "$1" \
		--filter "bench.${2:-alone}"
	conclude count client
	last=$(printf '%s\n' dump.* | sort --version-sort | tail -n 1)
	awk -f "$here/count.awk" "$last" || die "$last shows no write through a driver"
}

instructions_in_turns() {
	instructions "$1" in_turns
}

# connection_rate PROVIDER
connection_rate() {
	local options=(-P "$1" -c "$connections" -b 20 -w) role

	launch server server dtestcm "${options[@]}"
	await server listens_on $side_port
	launch client client dtestcm "${options[@]}" -h "$address"
	for role in client server; do
		conclude $role $role
		expect $role "ALL $connections CONNECTED"
	done
	expect client 'Connection Test Complete'
	# Debian's scm can report one end before another's start, which fails dtestcm's teardown.
	[[ $1 == scm && ${side[server.provider]} == "$debian_lib" ]] ||
		expect server 'Connection Test Complete'
	sed -n 's/.* CPS *\([0-9.]*\) .*/\1/p' client.out | grep . || die "dtestcm printed no rate"
}

# measure FUNCTION ours|debian PROVIDER: adds a line to the file FUNCTION.STACK.PROVIDER.
measure() {
	local directory

	directory=$(mktemp -d -p "$scratch")
	(
		trap stop_started EXIT
		cd "$directory" && use "$2" && "$1" "$3"
	) >>"$scratch/$1.$2.$3" || die "$1 on $2 $3: $(tail -v -n 20 "$directory"/*.out)"
}

# median FILE EXPRESSION: of an awk expression over the file's lines.
median() {
	awk "{ print $2 }" "$scratch/$1" | sort -g | awk '{ v[NR] = $1 } END { print v[int((NR + 1) / 2)] }'
}

# row LABEL OURS DEBIAN
row() {
	awk -v label="$1" -v ours="$2" -v debian="$3" \
		'BEGIN { printf "%-52s %8.0f %8.0f %7.2f\n", label, ours, debian, ours / debian }'
}

# instruction_row LABEL EXPRESSION [FUNCTION]
instruction_row() {
	row "$1" "$(median "${3:-instructions}.ours.cma" "$2")" "$(median "${3:-instructions}.debian.cma" "$2")"
}

# rate ours|debian PROVIDER
rate() {
	median "connection_rate.$1.$2" "\$1"
}

# Debian's ucm connects with none of Debian's tools, and not at all on RoCE.
shared=(cma)
only_ours=()
! has_direct_providers || shared+=(scm) only_ours+=(ucm)
export DAPL_SCM_NETDEV=$netdev

measure instructions ours cma
measure instructions debian cma
measure instructions_in_turns ours cma
measure instructions_in_turns debian cma
for ((round = 0; round < BENCH_ROUNDS; round++)); do
	for provider in "${shared[@]}"; do
		measure connection_rate ours "$provider"
		measure connection_rate debian "$provider"
	done
	for provider in "${only_ours[@]}"; do
		measure connection_rate ours "$provider"
	done
done

printf '%-52s %8s %8s %7s\n' "$device${GUEST_DEVICE:+, in an emulated guest}" NuDAPL Debian ratio
# shellcheck disable=SC2016 # awk's fields
{
	instruction_row "cma: instructions, 8-byte write posted and reaped" '$1'
	instruction_row "  in the device's driver" '$2'
	instruction_row "  above it" '$1 - $2'
	instruction_row "  when two threads take turns" '$1' instructions_in_turns
}
echo "dtestcm connections a second, median of $BENCH_ROUNDS"
for provider in "${shared[@]}"; do
	row "  $provider" "$(rate ours "$provider")" "$(rate debian "$provider")"
done
best=$(for provider in "${shared[@]}"; do rate debian "$provider"; done | sort -g | tail -n 1)
for provider in "${only_ours[@]}"; do
	row "  $provider, beside Debian's best" "$(rate ours "$provider")" "$best"
done
