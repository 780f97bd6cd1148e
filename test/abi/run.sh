#!/bin/bash
# Compares our headers and libdat2 with Debian's. Every name comes from Debian's own files.
# Needs a C and a C++ compiler, binutils and universal-ctags.
set -euo pipefail
export LC_ALL=C

if (($# != 2)); then
	echo "usage: $0 BUILD_DIR DEBIAN_ROOT" >&2
	exit 2
fi
here=$(cd "$(dirname "$0")" && pwd)
ours=$here/../../include
theirs=$2/usr/include
our_library=$1/lib/libdat2.so.2
their_library=$(echo "$2"/usr/lib/*/libdat2.so.2)
read -ra cc <<<"${CC:-cc}"
read -ra cxx <<<"${CXX:-c++}"

# Debian's macros that cannot compile, with the number of arguments that ours take.
broken=(DAT_IA_HA_RELATED/3 dat_ib_start_counter/2 dat_ib_stop_counter/2
	dat_ib_collective_set_clock/3 dat_ib_collective_read_clock/2 dat_ib_collective_gatherv/9
	dat_ib_collective_alltoallv/9)

fail() {
	echo "abi: FAILED: $*" >&2
	exit 1
}

for file in "$our_library" "$their_library" "$theirs/dat2/udat.h"; do
	[[ -f $file ]] || fail "$file is missing"
done
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# What the DAT headers under $1 declare and define, without the system's headers.
preprocess() {
	printf '#include <%s>\n' stdint.h netinet/in.h dat2/{udat,dat_registry,dat_ib_extensions}.h |
		"${cc[@]}" -I"$1" -E -dD -x c - |
		awk '/^# [0-9]+ "/ { keep = /\/dat2\/[a-z_]+\.h"/; next } keep'
}

# The tags of the same, as kind, name, scope and type.
tags() {
	preprocess "$1" | grep -v '^#' >"$work/tags.h"
	ctags --options=NONE --language-force=C --kinds-C=+p --sort=no -x \
		--_xformat=$'%K\t%N\t%s\t%t' "$work/tags.h" 2> >(grep -v 'No options' >&2)
}

exports() {
	nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | sort
}

check_files() {
	local header

	for header in "$theirs"/dat2/*.h; do
		[[ -f $ours/dat2/${header##*/} ]] || fail "we have no ${header##*/}"
	done
}

check_facts() {
	{
		tags "$theirs"
		preprocess "$theirs" | grep '^#define'
	} | awk -v broken="${broken[*]}" -f "$here/facts.awk" >"$work/probe.cpp"
	"${cxx[@]}" -std=c++17 -w -I"$here" -I"$theirs" -o "$work/theirs" "$work/probe.cpp"
	"${cxx[@]}" -std=c++17 -w -I"$here" -I"$ours" -DOURS -o "$work/ours" "$work/probe.cpp" ||
		fail "a name from Debian's headers is missing or unusable in ours"
	"$work/theirs" >"$work/theirs.txt"
	"$work/ours" >"$work/ours.txt"
	{ diff "$work/theirs.txt" "$work/ours.txt" || true; } | grep '^[<>]' >"$work/found" || true
	# The values are written as bytes, least significant first.
	grep '^[<>]' "$here/differences.txt" | diff - "$work/found" >&2 ||
		fail "the differences from Debian's headers are not those of differences.txt"
	echo "abi: compared $(wc -l <"$work/theirs.txt") facts with Debian's headers"
}

check_exports() {
	local missing

	exports "$our_library" >"$work/exports"
	missing=$(exports "$their_library" | comm -23 - "$work/exports")
	[[ -z $missing ]] || fail "Debian's libdat2 exports, and ours does not: $missing"
	tags "$ours" | awk '$1 == "prototype" { print $2 ($2 ~ /^nudapl_/ ? "@@NUDAPL_0.2" : "@@DAT_2.0") }' | sort |
		diff - "$work/exports" >&2 || fail "our headers (<) and our exports (>) differ"
	[[ $(objdump -p "$our_library") =~ SONAME\ +libdat2\.so\.2$'\n' ]] || fail "wrong SONAME"
	echo "abi: $(wc -l <"$work/exports") exports, Debian's $(exports "$their_library" | wc -l) among them"
}

check_languages() {
	local header standard compiler flags=(-Wall -Wextra -pedantic -Werror -fsyntax-only -I"$ours")

	mkdir "$work/alone"
	for header in "$ours"/dat2/*.h; do
		header=${header##*/}
		printf '#include <dat2/%s>\n' "$header" "$header" >"$work/alone/$header.c"
		echo 'extern int not_empty;' >>"$work/alone/$header.c"
	done
	for standard in c99 c11; do
		"${cc[@]}" -std=$standard "${flags[@]}" "$work"/alone/*.c "$here/macros.c" ||
			fail "the headers are not strict $standard"
	done
	for standard in c++11 c++20; do
		"${cxx[@]}" -std=$standard "${flags[@]}" -x c++ "$work"/alone/*.c "$here/macros.c" ||
			fail "the headers are not strict $standard"
		for compiler in g++ clang++; do
			$compiler -std=$standard "${flags[@]}" "$here/../install/literals.cpp" ||
				fail "$compiler wants a cast in $standard"
		done
	done
	echo "abi: each header compiles alone as C99, C11, C++11 and C++20, and C++ needs no cast"
}

check_files
check_facts
check_exports
check_languages
echo "abi: passed"
