#!/bin/bash
# Does what a provider's author does: installs, builds the example outside the tree with pkg-config
# alone, names it in dat.conf, and checks it.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
: "${TEST_TIMEOUT:=300}"
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")/kit
prefix=$build/prefix
datcheck=$prefix/bin/datcheck
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
unset DAT_OVERRIDE LD_LIBRARY_PATH MAKEFLAGS

installs() {
	rm -rf "$prefix"
	run make 0 make -s -C "$top" -j"$(nproc)" BUILD="$build" PREFIX="$prefix" install
	run pkg-config 0 pkg-config --validate dat2 dapl-provider
}

# provider NAME SOURCE MAKE_ARGUMENTS...: builds it with the example's Makefile, as the adapter NAME.
provider() {
	cp "$top/examples/provider/Makefile" . && cp "$top/$2" example.c || return
	run make 0 make CFLAGS='-O2 -Wall -Wextra -Werror' LDFLAGS=-Wl,--no-undefined "${@:3}"
	echo "$1 u2.0 threadsafe default \"$PWD/libdaplexample.so\" example.1.0 \"\" \"\"" >>"$prefix/etc/dat.conf"
}

consumers_build() {
	local flags

	read -ra flags < <(pkg-config --cflags --libs dat2)
	cp "$top"/examples/{hello,channel}/*.[ch] .
	run hello 0 cc -Wall -Werror hello.c "${flags[@]}" -o hello
	run echo 0 cc -Wall -Werror echo.c channel.c "${flags[@]}" -o echo
	run alone 1 env LD_LIBRARY_PATH="$prefix/lib" ./echo example 7000 127.0.0.1 text
	expect alone 'no server answered'
}

passes_datcheck() {
	run datcheck 0 "$top/test/behaviour.sh" "$datcheck" example "$top/test/skips/example"
}

# works VARIANT FILTER
works() {
	run datcheck 0 env VARIANT="$1" "$datcheck" variant --filter "$2"
	expect datcheck '^[1-9][0-9]* passed, 0 failed, 0 skipped'
}

# refused VARIANT PATTERN [STATUS]
refused() {
	run datcheck 2 env VARIANT="$1" "$datcheck" variant
	expect datcheck "$2" "${3:-DAT_PROVIDER_NOT_FOUND}"
}

check install installs
check build provider example examples/provider/example.c
check consumers consumers_build
check datcheck passes_datcheck
check build-variants provider variant test/kit/variant.c CPPFLAGS="-iquote $top"
check older-table works older 'send.*'
check oldest-table works oldest 'connect.*'
check newer-table works newer 'send.*'
check wrong-version refused next-version 'variant: .*built for version 2 .* this is version 1: rebuild it'
check table-cut-short refused cut-short "table lacks .size."
check claims-wake-fd refused claims-wake-fd 'lacks .woken' DAT_INTERNAL_ERROR
check claims-datagrams refused claims-datagrams 'lacks .abandon' DAT_INTERNAL_ERROR
check claims-private-data refused claims-private-data 'more private data' DAT_INTERNAL_ERROR
for field in name ia_open ia_close ep_open ep_close listen unlisten connect accept reject post; do
	check "lacks-$field" refused "no-$field" "variant: .*table lacks .$field.\$"
done
summary
