#!/bin/bash
# Installs the Debian packages that a job needs and the machine lacks.
set -euo pipefail

declare -A needs=(
	[build]="gcc libc6-dev make libcunit1-dev libjson-c-dev libibverbs-dev librdmacm-dev lowdown
		valgrind libfabric-dev libssl-dev systemtap-sdt-dev"
	[test]="g++ binutils universal-ctags jq iproute2 procps util-linux pkgconf cmake gdb openssl
		clang libclang-rt-dev nftables tshark mandoc man-db spin libfabric-bin openmpi-bin libopenmpi-dev"
	[guest]="qemu-system-x86 busybox-static kmod cpio xz-utils iproute2 ibverbs-providers"
	[iwarp]="gcc-12 binutils libelf1"
	[lint]="clang clang-format clang-tidy shellcheck pkgconf libopenmpi-dev"
	[cross]="gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
	[ports]="musl-tools linux-libc-dev qemu-user"
	[deb]="build-essential debhelper"
	[release]="git g++ pkgconf lintian util-linux mount man-db iproute2 procps"
	[bench]="jq openssl ucx-utils libfabric-bin gnuplot-nox valgrind util-linux iproute2
		openmpi-bin libopenmpi-dev"
)

wanted=()
for job; do
	[[ ${needs[$job]-} ]] || {
		echo "usage: $0 [${!needs[*]}]..." >&2
		exit 2
	}
	read -ra more <<<"${needs[$job]//$'\n'/ }"
	wanted+=("${more[@]}")
done
if ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian. Make sure that you have the likes of: ${wanted[*]}" >&2
	exit 0
fi

missing=()
for package in "${wanted[@]}"; do
	[[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
		missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing: ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
