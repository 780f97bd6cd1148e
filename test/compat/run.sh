#!/bin/bash
# DAT 1.2 sources: <dat/udat.h> and -ldat.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")

# warns COMPILER LANGUAGE STANDARD: the header gives its own warning, and no other.
warns() {
	echo '#include <dat/udat.h>' >source.txt
	run compiler 0 "$1" -x "$2" -std="$3" -Wall -Wextra -fsyntax-only -I"$top/include" source.txt
	expect compiler 'warning: .*the current one is <dat2/udat.h>'
	(($(grep -c 'warning: ' compiler.out) == 1)) || die "there are other warnings"
}

links_to_libdat2() {
	run readelf 0 readelf --dynamic "$build/test/compatcheck"
	expect readelf 'NEEDED.*\[libdat2\.so\.2\]'
	refuse readelf 'NEEDED.*\[libdat\.so'
}

spellings_work() {
	run compatcheck 0 "$build/test/compatcheck" shm
	expect compatcheck '^[1-9][0-9]* passed, 0 failed, 0 skipped'
}

check header-in-c89 warns gcc c gnu89
check header-in-c++ warns g++ c++ c++11
check ldat links_to_libdat2
check spellings spellings_work
summary
