#!/bin/bash
# make install and make uninstall, into empty directories, and the product as used from there.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
: "${TEST_TIMEOUT:=300}"
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"
# shellcheck source=test/install/uses.sh
. "$top/test/install/uses.sh"

prefix=$scratch/prefix
conf=$prefix/etc/dat.conf
echo 'static const char cppflags_mark[] __attribute__((used)) = "CPPFLAGS came through";' >"$scratch/mark.h"

# Other flags, or another sysconfdir, would compile everything again.
make_in_tree() {
	run make 0 make -s -C "$top" -j"$(nproc)" BUILD="$scratch/build" PREFIX="$prefix" \
		CFLAGS='-O0 -frecord-gcc-switches' CPPFLAGS="-include $scratch/mark.h" CC=gcc "$@"
}

# only_left DIRECTORY [FILE]
only_left() {
	[[ $(find "$1" ! -type d) == "${2-}" ]] || die "there is: $(find "$1" ! -type d)"
}

installs_for_everybody() {
	(umask 077 && make_in_tree install) || exit
	cmp "$top/dat.conf" "$conf" || exit
	diff -r "$top/include" "$prefix/include" || exit
	diff -r "$scratch/build/man" "$prefix/share/man" || exit
	find "$prefix" ! -type l \( ! -perm -o=r -o -perm /go=w -o -type d ! -perm -o=x \) >modes.out
	refuse modes .
}

# exports LIBRARY VERSION_SCRIPT [WORD]: the word is what a * in the script stands for.
exports() {
	diff <(awk '/\{/ { node = $1 } /^\t\t[a-z]/ { sub(";", ""); print $1 "@@" node }' "$top/$2" |
		sed "s/\*/${3-}/" | sort) \
		<(nm -D --defined-only "$prefix/lib/$1" | awk '$2 != "A" { print $3 }' | sort)
}

software_does_not_link_verbs() {
	run ldd 0 ldd "$prefix"/lib/lib{dat2.so.2,daplcommon.so.1,daplauto.so.2,daplshm.so.2,dapltcp.so.2}
	refuse ldd 'libibverbs|librdmacm|libssl|libcrypto'
}

keeps_an_edited_dat_conf() {
	echo 'mine u2.0 threadsafe default libdaplshm.so.2 dapl.2.0 "" ""' >>"$conf"
	cp "$conf" edited
	make_in_tree install
	run datperf 0 "$prefix/bin/datperf" --loopback -n 10 --adapter mine
	make_in_tree uninstall
	cmp edited "$conf" || exit
	only_left "$prefix" "$conf"
}

# As when it is on a file system that is not mounted yet.
keeps_a_dangling_dat_conf() {
	ln -sf "$PWD/absent" "$conf"
	make_in_tree install
	make_in_tree uninstall
	[[ -L $conf && ! -e $conf ]] || die "the link has changed"
	rm "$conf"
}

honours_flags() {
	local file

	make_in_tree install DESTDIR="$PWD" LDFLAGS=-Wl,--build-id=0x1dea1dea RUNPATH=no
	for file in "$PWD$prefix"/bin/dat{check,info,perf} "$PWD$prefix"/lib/*.so.?; do
		grep -q 'CPPFLAGS came through' "$file" || die "$file was built without CPPFLAGS"
		run readelf 0 readelf --notes --dynamic --string-dump=.GCC.command.line "$file"
		expect readelf ' -O0' 'Build ID: 1dea1dea'
		refuse readelf 'RPATH|RUNPATH'
	done
	run grep 1 grep rpath "$PWD$prefix"/lib/pkgconfig/*
}

readonly elsewhere=$scratch/elsewhere
readonly layout=(bindir="$elsewhere/tools/bin" libdir="$elsewhere/lib64" includedir="$elsewhere/headers"
	datadir="$elsewhere/data")

# As a packager does: into DESTDIR, from where the files are moved to their places.
stages_another_layout() {
	local stage="$PWD/a stage"

	make_in_tree install DESTDIR="$stage" "${layout[@]}"
	[[ ! -e $elsewhere ]] || die "it wrote outside DESTDIR"
	only_left "$prefix"
	only_left "$stage$prefix" "$stage$conf"
	! grep -rl "$stage" "$stage" || die "those files name DESTDIR"
	cp -a "$stage$elsewhere" "$elsewhere"
	make_in_tree uninstall DESTDIR="$stage" "${layout[@]}"
	only_left "$stage"
}

builds_without_rdma_core() {
	mkdir -p hidden/infiniband hidden/rdma/providers
	echo '#error absent' | tee hidden/infiniband/verbs.h >hidden/rdma/providers/fi_prov.h
	run make 0 make -s -C "$top" -j"$(nproc)" BUILD="$PWD/build" CPPFLAGS="-I$PWD/hidden" CFLAGS=-O0
	expect make 'Left out: the providers for RDMA devices' 'Left out: the libfabric provider'
	[[ ! -e build/lib/libdaplofa.so.2 ]] || die "it built the cma provider"
	run datperf 0 build/bin/datperf --loopback --verify -n 100
}

installs_without_libfabric() {
	make_in_tree install DESTDIR="$PWD/root" HAVE_LIBFABRIC=0
	expect make 'Left out: the libfabric provider'
	[[ ! -e root$prefix/lib/libfabric ]] || die "it installed the provider"
	run datrun 0 "root$prefix/bin/datrun" true
	expect datrun 'the libfabric provider is not installed'
}

# serves_libfabric BINDIR
serves_libfabric() {
	run fi_info 0 env -u LD_LIBRARY_PATH "$1/datrun" -d shm fi_info
	expect fi_info '^provider: dat;ofi_rxm$' 'domain: shm$'
}

check install installs_for_everybody
check exports-dat2 exports libdat2.so.2 dat/libdat2.map
check exports-common exports libdaplcommon.so.1 dapl_common/libdaplcommon.map
for provider in shm tcp; do
	check exports-$provider exports libdapl$provider.so.2 providers/software.map $provider
done
for provider in auto ofa oscm oucm; do
	check exports-$provider exports libdapl$provider.so.2 providers/provider.map
done
check exports-tls exports libdapltls.so.2 providers/tcp/tls/tls.map
check no-verbs software_does_not_link_verbs
check_uses prefix "$prefix/bin" "$prefix/lib"
check libfabric serves_libfabric "$prefix/bin"
check without-libfabric installs_without_libfabric
check edited-dat.conf keeps_an_edited_dat_conf
check dangling-dat.conf keeps_a_dangling_dat_conf
check flags honours_flags
check destdir stages_another_layout
check_uses layout "$elsewhere/tools/bin" "$elsewhere/lib64"
check layout-libfabric serves_libfabric "$elsewhere/tools/bin"
check without-rdma-core builds_without_rdma_core
summary
