#!/bin/bash
# Walks the functions that our headers declare. Each must be exported, and each of DAT's must
# succeed during a run of datcheck on shm in which every case passes.
# shellcheck disable=SC2317 # `check` calls the functions
set -u -o pipefail

top=$(realpath "$(dirname "$0")/../..")
: "${TEST_TIMEOUT:=300}"
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")
export LC_ALL=C

# declared DIRECTORY: prints "name (parameters)" for each prototype in its headers.
declared() {
	ctags -x --language-force=c --kinds-c=p --_xformat='%N %S' "$top/include/$1"/*.h | sort -u
}

# all_in FILE COMPLAINT: every name on the input must be a line of the file.
all_in() {
	local names missing

	names=$(cut -d ' ' -f 1 | sort -u)
	[[ $names ]] || die "found no declaration"
	missing=$(comm -23 - <(sort -u "$1") <<<"$names")
	[[ -z $missing ]] || die "$2: ${missing//$'\n'/ }"
}

# exports DIRECTORY LIBRARY...
exports() {
	(cd "$build/lib" && nm -D --defined-only --without-symbol-versions -j "${@:2}") >exported || return
	declared "$1" | all_in exported "not exported"
}

builds_recorder() {
	declared dat2 | awk '
		BEGIN { print "#include \"test/api/record.h\"" }
		$1 ~ /^dat/ && $1 != "dat_extension_op" {
			parameters = arguments = substr($0, length($1) + 2)
			gsub(/\[[^]]*\]|\)$/, "", arguments)
			gsub(/[^,]*[ *]/, "", arguments)
			printf "WRAP(%d, %s, %s, %s)\n", NR, $1, parameters, arguments
		}' >wrappers.c || return
	cc -D_GNU_SOURCE -Wall -Werror -I"$top" -I"$top/include" -fPIC -shared wrappers.c \
		"$top/test/api/record.c" -o "$scratch/librecord.so"
}

# succeed FILTER
succeed() {
	run datcheck 0 env LD_PRELOAD="$scratch/librecord.so" API_RECORD="$PWD/record" \
		"$build/bin/datcheck" shm --filter "$1"
	tr -s '\0' '\n' <record >succeeded
	declared dat2 | grep ^dat | all_in succeeded "never succeeded"
}

# The cases of this group call the function, but only to see it fail.
notices_a_gap() {
	! (succeed 'handle.null*') 2>walk.out || die "the walk missed nothing"
	expect walk '^never succeeded:.* dat_ep_post_send '
	refuse walk ' dat_ia_openv '
}

check exports-dat exports dat2 libdat2.so.2
# The header also declares the one function that a provider defines for itself.
check exports-transport exports dapl libdaplcommon.so.1 libdaplshm.so.2
check recorder builds_recorder
check every-function-succeeds succeed '*'
check a-gap-is-noticed notices_a_gap
summary
