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
kit=$prefix/share/nudapl/kit
needs_srqs='^srq\.|slow_srq'
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
unset DAT_OVERRIDE LD_LIBRARY_PATH MAKEFLAGS

installs() {
	rm -rf "$prefix"
	run make 0 make -s -C "$top" -j"$(nproc)" BUILD="$build" PREFIX="$prefix" install
	run pkg-config 0 pkg-config --validate dat2 dapl-provider
}

enlist() {
	echo "$1 u2.0 threadsafe default \"$PWD/$2\" $1.1.0 \"\" \"\"" >>"$prefix/etc/dat.conf"
}

# provider NAME SOURCE MAKE_ARGUMENTS...: builds it with the example's Makefile, as the adapter NAME.
provider() {
	cp "$kit/example/Makefile" . && cp "$2" example.c || return
	run make 0 make CFLAGS='-O2 -Wall -Wextra -Werror' LDFLAGS=-Wl,--no-undefined "${@:3}"
	enlist "$1" libdaplexample.so
}

has_the_guide() {
	cmp "$top/docs/providers.md" "$kit/providers.md" || return
	run man 0 env MANWIDTH=1000 man -M "$prefix/share/man" nudapl-provider
	expect man DAPL_SOFTWARE_PROVIDER
}

# builds_ours PROVIDER [LIBRARY...]: from a copy of its folder, which is all that it sees of the tree.
builds_ours() {
	local flags

	read -ra flags < <(pkg-config --cflags --libs dapl-provider)
	mkdir providers && cp -r "$top/providers/$1" providers || return
	run cc 0 cc -std=c11 -D_GNU_SOURCE -O1 -Wall -Wextra -Werror -fPIC -shared -iquote . \
		-Wl,--no-undefined -o outside.so "providers/$1"/*.c "${flags[@]}" "${@:2}"
	enlist "outside-$1" outside.so
	works "outside-$1" '' 'sizes.*'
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

# passes ADAPTER VARIANT [PATTERN]: it skips what the example does, and the cases that match.
passes() {
	run list 0 "$datcheck" --list
	{ grep -v '^#' "$top/test/skips/example" && grep -E "${3:-^$}" list.out; } | LC_ALL=C sort >skips
	run datcheck 0 env VARIANT="$2" "$top/test/behaviour.sh" "$datcheck" "$1" skips
}

# works ADAPTER VARIANT FILTER
works() {
	run datcheck 0 env VARIANT="$2" "$datcheck" "$1" --filter "$3"
	expect datcheck '^[1-9][0-9]* passed, 0 failed, 0 skipped'
}

# refused ADAPTER VARIANT PATTERN [STATUS]
refused() {
	run datcheck 2 env VARIANT="$2" "$datcheck" "$1"
	expect datcheck "$3" "${4:-DAT_PROVIDER_NOT_FOUND}"
}

# caught VARIANT CASE: the case fails with the fault, and not without it.
caught() {
	run sound 0 "$datcheck" variant --filter "$2"
	run datcheck 1 env VARIANT="$1" "$datcheck" variant --filter "$2" --timeout 3
	expect datcheck '^0 passed, 1 failed'
}

uses_both_transports() {
	run datperf 0 env VARIANT=two-transports NUDAPL_LOG=info "$prefix/bin/datperf" --loopback \
		--adapter variant --connections 4 --verify -n 100
	expect datperf 'accepting on dapl-example' 'accepting on dapl-second'
}

# check_tables ADAPTER VERSION REQUIRED_FIELD...
check_tables() {
	local field

	check "$1-older-table" works "$1" older 'send.*'
	check "$1-oldest-table" works "$1" oldest 'connect.*'
	check "$1-newer-table" works "$1" newer 'send.*'
	check "$1-wrong-version" refused "$1" next-version \
		"$1: .*built for version $(($2 + 1)) .* this is version $2: rebuild it"
	check "$1-table-cut-short" refused "$1" cut-short 'table lacks .(size|post).'
	check "$1-claims-wake-fd" refused "$1" claims-wake-fd 'a wake_fd' DAT_INTERNAL_ERROR
	check "$1-claims-datagrams" refused "$1" claims-datagrams 'datagram endpoints' DAT_INTERNAL_ERROR
	check "$1-claims-private-data" refused "$1" claims-private-data 'more private data' DAT_INTERNAL_ERROR
	for field in name ia_open ep_close listen unlisten connect accept reject post "${@:3}"; do
		check "$1-lacks-$field" refused "$1" "no-$field" "$1: .*table lacks .$field. \["
	done
}

check install installs
check guide has_the_guide
check build provider example "$kit/example/example.c"
check consumers consumers_build
check datcheck passes example ''
check shm-outside builds_ours shm
check tcp-outside builds_ours tcp
check auto-outside builds_ours auto "$prefix"/lib/libdapl{shm,tcp}.so.2

check build-variants provider variant "$top/test/kit/variant.c" CPPFLAGS="-iquote $top"
check_tables variant 2
check lane-wake-fd refused variant claims-lane-wake-fd 'lacks .woken'
check too-many-transports refused variant too-many-transports 'from 1 to 4 transports'
check two-transports passes variant two-transports
check both-transports uses_both_transports
check without-srqs passes variant no-srqs "$needs_srqs"
check without-lanes works variant no-lanes 'threads.*'

while read -r variant case; do
	check "rule-$variant" caught "$variant" "$case"
done <<'END'
starts-a-thread process.close_leaves_no_thread_and_no_descriptor
holds-no-lane send.completions_name_their_operation
blocks send.waits_for_a_receive
can-be-cancelled threads.post_is_no_cancellation_point
completes-early send.too_long_for_the_receive_breaks_the_connection
says-no-goodbye disconnect.either_side_can_end_it_either_way
trusts-receives memory.receive_fails_if_its_region_was_freed
trusts-requests memory.queued_send_does_not_read_a_freed_region
trusts-requests memory.queued_write_does_not_read_a_freed_region
trusts-requests peer.late_answer_to_a_read_spares_a_freed_region
asks-once memory.write_stops_midway_when_its_region_is_freed
last-word-first trailer.write_lands_unaided_with_its_last_word_last
disowns-descriptors peer.killed_is_noticed_although_its_child_lives
survives-exec process.descriptors_are_closed_on_exec
fails-in-silence process.running_out_of_descriptors_is_survived
claims-atomics extension.fetch_and_add_works_on_64_native_bits
END

# The released example: with the released header, as its binaries were built, and with today's.
version1=$top/test/kit/version1
check build-version-1-binary provider binary1 "$version1/example.c" CPPFLAGS="-I$version1"
check build-version-1-source provider source1 "$version1/example.c"
check version-1-binary passes binary1 ''
check version-1-source passes source1 ''
check build-version-1-variants provider variant1 "$top/test/kit/variant1.c" CPPFLAGS="-iquote $top"
check_tables variant1 1 ia_close ep_open
summary
