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
	"$top/test/guest/run" --env BENCH_ROUNDS --timeout 2400 "$here/run.sh" "$build" "$debian"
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

# instructions CASE-POST[-CARD]: every thread counts, except the program's own while they wait.
instructions() {
	local last shape post card

	IFS=- read -r shape post card <<<"$1"
	programs=$(dirname "$valgrind")
	[[ -z $card ]] || side[client.preload]=$build/test/libcard.so
	BENCH_POST=$post CARD=$card launch count client valgrind --tool=callgrind \
		--callgrind-out-file=dump --compress-strings=no --compress-pos=no \
		--toggle-collect='uncounted_*' --collect-atstart=yes --zero-before=counted_round \
		--dump-after=counted_round "$build/test/verbsbench" cma --filter "bench.$shape"
	conclude count client
	last=$(printf '%s\n' dump.* | sort --version-sort | tail -n 1)
	awk -f "$here/count.awk" "$last" || die "$last shows no transfer through a driver"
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

# instruction_row LABEL EXPRESSION SHAPE [DEBIAN'S_SHAPE]
instruction_row() {
	row "$1" "$(median "instructions.ours.$3" "$2")" "$(median "instructions.debian.${4:-$3}" "$2")"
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

for post in write send receive; do
	for shape in new_thread in_turns; do
		measure instructions ours $shape-$post
		measure instructions debian $shape-$post
	done
	measure instructions ours alone-$post
	measure instructions debian alone-$post
	# Debian's provider does the same on every device.
	[[ -z ${GUEST_DEVICE-} ]] || measure instructions ours new_thread-$post-mlx5
done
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
for post in write send receive; do
	instruction_row "cma: instructions, 8-byte $post posted and reaped" '$1' alone-$post
	instruction_row "  in the device's driver" '$2' alone-$post
	instruction_row "  from a thread's first call" '$1' new_thread-$post
	instruction_row "    above the driver" '$1 - $2' new_thread-$post
	[[ -z ${GUEST_DEVICE-} ]] || instruction_row "    above one that posts in user space" \
		'$1 - $2' new_thread-$post-mlx5 new_thread-$post
	instruction_row "  when two threads take turns" '$1' in_turns-$post
done
echo "dtestcm connections a second, median of $BENCH_ROUNDS"
for provider in "${shared[@]}"; do
	row "  $provider" "$(rate ours "$provider")" "$(rate debian "$provider")"
done
best=$(for provider in "${shared[@]}"; do rate debian "$provider"; done | sort -g | tail -n 1)
for provider in "${only_ours[@]}"; do
	row "  $provider, beside Debian's best" "$(rate ours "$provider")" "$best"
done
