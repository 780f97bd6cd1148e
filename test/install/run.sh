#!/bin/bash
# Installs into an empty directory, and uses the product from there.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")/install
prefix=$scratch/prefix

make_in_tree() {
	make -s -C "$top" -j"$(nproc)" BUILD="$build" PREFIX="$prefix" "$@"
}

installs() {
	make_in_tree install || die "make install failed"
	[[ -e $prefix/lib/libdat2.so.2 && -e $prefix/include/dat2/udat.h && -x $prefix/bin/datperf ]]
}

tools_run_on_the_installed_libraries() {
	run datperf 0 env LD_DEBUG=libs "$prefix/bin/datperf" --loopback --verify -n 100
	expect datperf "calling init: $prefix/.*/libdat2.so.2" "calling init: $prefix/.*/libdaplshm.so.2"
	refuse datperf "calling init: $top"
}

# consumer COMPILER LANGUAGE
consumer() {
	"$1" -x "$2" -Wall -Wextra -Werror -I"$prefix/include" "$top/test/install/consumer.c" \
		-L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -ldat2 -o consumer || die "it does not compile"
	run consumer 0 ./consumer shm
	expect consumer '^shm takes 256 bytes'
}

keeps_an_edited_dat_conf() {
	echo '# edited' >>"$prefix/etc/dat.conf"
	make_in_tree install || die "make install failed"
	make_in_tree uninstall || die "make uninstall failed"
	grep -q edited "$prefix/etc/dat.conf" || die "the edit is gone"
	[[ $(find "$prefix" ! -type d) == "$prefix/etc/dat.conf" ]] || die "left: $(find "$prefix" ! -type d)"
}

builds_without_rdma_core() {
	mkdir -p hidden/infiniband
	echo '#error absent' >hidden/infiniband/verbs.h
	run make 0 make -s -C "$top" -j"$(nproc)" BUILD="$PWD/build" CPPFLAGS="-I$PWD/hidden" CFLAGS=-O0
	expect make 'Left out: the providers for RDMA devices'
	[[ ! -e build/lib/libdaplofa.so.2 ]] || die "it built the cma provider"
	run datperf 0 build/bin/datperf --loopback --verify -n 100
}

software_does_not_link_verbs() {
	run ldd 0 ldd "$prefix"/lib/lib{dat2.so.2,daplcommon.so.1,daplshm.so.2,dapltcp.so.2}
	refuse ldd 'libibverbs|librdmacm'
}

check install installs
check without-rdma-core builds_without_rdma_core
check no-verbs software_does_not_link_verbs
check tools tools_run_on_the_installed_libraries
check c-consumer consumer gcc c
check c++-consumer consumer g++ c++
check uninstall keeps_an_edited_dat_conf
summary
