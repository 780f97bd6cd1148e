#!/bin/bash
# Fuzzes what we parse, under ASan and UBSan, from valid inputs and with a fixed seed. FUZZ_TARGETS
# picks from the names below. Options go to libFuzzer: for a long run, -runs=-1 -max_total_time=600.
# shellcheck disable=SC2317 # the seeds are made by name
set -euo pipefail

here=$(dirname "$0")
build=${1:?usage: $0 BUILD_DIR [LIBFUZZER_OPTION]...}/fuzz
shift
read -ra targets <<<"${FUZZ_TARGETS:-conf message shm tcp}"
declare -A runs=([conf]=30000 [message]=100000 [shm]=3000 [tcp]=3000)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

seeds=0
# seed FIRST_BYTE HEX...
seed() {
	seeds=$((seeds + 1))
	printf '%02x%s' "$1" "$(printf %s "${@:2}")" | tr a-f A-F | basenc --base16 -d \
		>"$corpus/$seeds"
}

seed_conf() {
	cp "$here/../../dat.conf" "$corpus/shipped"
	printf '%s\n' 'a u2.0 threadsafe default lib.so dapl.2.0 "b \"1\"" "" # c' \
		'"d" K1.2 nonthreadsafe nondefault /e f.1.0 "" ""' >"$corpus/lines"
}

# A request with 4 bytes of data, and one with our extension.
seed_message() {
	seed 0 090001 "$(printf %024d 0)" 0004 "$(printf %0260d 0)" 01020304
	seed 0 090001 "$(printf %0232d 0)" 4e75444101 "$(printf %046d 0)"
}

# record OP FLAGS LENGTH: a slot of the ring, on a little-endian host.
record() {
	printf '000000000000%02x%02x%02x000000%02x000000%096d' "$1" "$2" "$3" "$3" 0
}

seed_shm() {
	local choices op

	seed 3 4473686d02000100
	seed 3 4473686d02000400
	seed 1 4473686d01000100
	seed 1 4473686d02000600 "$(printf %072d 0)"
	for choices in 8 12 24 28; do
		for op in 0 1 2 3 4 5 6 7; do
			seed $choices "$(record $op 3 8)" "$(record $op 35 64)" "$(record $op 7 200)"
		done
	done
}

seed_tcp() {
	# shellcheck source=test/fuzz/tcp_seeds.sh
	. "$here/tcp_seeds.sh"
}

for target in "${targets[@]}"; do
	make -s -j"$(nproc)" BUILD="$build" CC=clang SANITIZE=fuzzer-no-link,address,undefined \
		"$build/test/${target}fuzz"
	corpus=$scratch/$target
	mkdir "$corpus"
	"seed_$target"
	"$build/test/${target}fuzz" -seed=1 -runs="${runs[$target]}" -max_len=8192 \
		-artifact_prefix="$build/" "$@" "$corpus"
done
echo "${#targets[@]} passed, 0 failed"
