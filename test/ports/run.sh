#!/bin/bash
# Builds for other systems and runs shm and tcp there: with the oldest compiler and C library that
# are supported, with musl, and for aarch64 under QEMU. It needs an x86-64 host, and micromamba.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
: "${TEST_TIMEOUT:=600}"
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

mkdir -p "${1:?usage: $0 BUILD_DIR}/ports"
ports=$(realpath "$1/ports")
host_libraries=/usr/lib/x86_64-linux-gnu
unset MAKEFLAGS

# builds NAME MAKE_ARGUMENTS...
builds() {
	run make 0 make -s -C "$top" -j"$(nproc)" BUILD="$ports/$1" WERROR=1 "${@:2}"
}

# works NAME [LAUNCHER...]
works() {
	local bin=$ports/$1/bin adapter

	for adapter in shm tcp; do
		run "datcheck-$adapter" 0 "$top/test/behaviour.sh" "$bin/datcheck" $adapter \
			"$top/test/skips/$adapter" "${@:2}"
		run datperf 0 "${@:2}" "$bin/datperf" --loopback --adapter $adapter --measure bandwidth \
			--size 100001 --iterations 50 --warmup 0 --wait block --verify --json
		expect datperf '"verified": *50\b'
	done
	run auto 0 "${@:2}" "$bin/datperf" --loopback --adapter auto --iterations 50 --verify --json
	expect auto '"transport": *"SHM"'
	run datinfo 0 "${@:2}" "$bin/datinfo"
	expect datinfo '^adapter shm$' '^adapter tcp$' '^adapter auto$'
}

# gcc 7 and glibc 2.17, with the headers of RHEL 7's kernel. The programs run on that glibc too.
floor() {
	local tools=$ports/floor-tools root

	root=$tools/x86_64-conda-linux-gnu/sysroot
	[[ -d $tools ]] || run micromamba 0 micromamba create -q -y -p "$tools" -c conda-forge \
		gcc_impl_linux-64=7 sysroot_linux-64=2.17 cunit json-c=0.15
	builds floor CC="$tools/bin/x86_64-conda-linux-gnu-gcc" CPPFLAGS="-isystem $tools/include" \
		LDFLAGS="-L$tools/lib -Wl,--no-undefined,--dynamic-linker=$root/lib64/ld-2.17.so,-rpath=$root/lib64:$root/usr/lib64:$tools/lib"
	run oldkernel 0 cc -D_GNU_SOURCE -o oldkernel "$top/test/ports/oldkernel.c"
	run loaded 0 env LD_TRACE_LOADED_OBJECTS=1 "$ports/floor/bin/datcheck"
	expect loaded "libc.so.6 => $root/"
	works floor "$PWD/oldkernel"
}

musl() {
	local tools=$ports/musl-tools library

	mkdir -p "$tools"/{include,lib}
	ln -sf /usr/include/{linux,asm-generic,x86_64-linux-gnu/asm,CUnit,json-c} "$tools/include"
	run fortify 0 musl-gcc -D_GNU_SOURCE -fPIC -c "$top/test/ports/fortify.c"
	for library in libcunit.a libjson-c.a; do
		cp "$host_libraries/$library" "$tools/lib" && ar rs "$tools/lib/$library" fortify.o || return
	done
	builds musl CC=musl-gcc CPPFLAGS="-isystem $tools/include" LDFLAGS="-L$tools/lib -Wl,--no-undefined"
	works musl
}

# unpack_for_arm DIRECTORY PACKAGE...: the machine's own package lists stay as they are.
unpack_for_arm() {
	local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
		-o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD"
		-o APT::Sandbox::User="$(id -un)") package

	mkdir -p lists/partial
	run update 0 "${apt[@]}" update
	run download 0 "${apt[@]}" download "${@:2}"
	for package in ./*.deb; do
		dpkg-deb -x "$package" unpacked || return
	done
	mv unpacked "$1"
}

# The headers of CUnit and json-c are the same there, so the host's serve.
aarch64() {
	local libraries=$ports/aarch64-tools/usr/lib/aarch64-linux-gnu

	[[ -d $libraries ]] || unpack_for_arm "$ports/aarch64-tools" libcunit1-dev libjson-c-dev || return
	mkdir -p "$libraries/static"
	cp "$libraries"/lib{cunit,json-c}.a "$libraries/static"
	builds aarch64 CC=aarch64-linux-gnu-gcc LDFLAGS="-L$libraries/static -Wl,--no-undefined"
	# QEMU keeps the host's order of stores, so only the code can show the barrier.
	aarch64-linux-gnu-objdump -d --disassemble=place_in_parts "$ports/aarch64/obj/kit/place.o" >parts.out
	expect parts '\bdmb\b'
	works aarch64 qemu-aarch64 -L /usr/aarch64-linux-gnu
}

check floor floor
check musl musl
check aarch64 aarch64
summary
