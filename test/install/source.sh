#!/bin/bash
# Installs from the release tarball and from a clone of HEAD. Each source is deleted before its
# product is used.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
: "${TEST_TIMEOUT:=300}"
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"
# shellcheck source=test/install/uses.sh
. "$top/test/install/uses.sh"
unset BUILD

# install_from DIRECTORY PREFIX
install_from() {
	run install 0 make -s -C "$1" -j"$(nproc)" CFLAGS=-O0 prefix="$2" install
	refuse install 'Left out'
}

from_the_tarball() {
	local tarball source

	run dist 0 make -s -C "$top" BUILD="$PWD/dist" dist
	tarball=$(echo dist/nudapl-*.tar.gz)
	source=$(basename "$tarball" .tar.gz)
	tar -xf "$tarball" || exit
	install_from "$source" "$scratch/tarball"
	run again 0 make -s -C "$source" dist
	cmp "$tarball" "$source/build/$source.tar.gz" || die "the tarball does not reproduce itself"
	rm -rf "$source"
}

from_a_clone() {
	run clone 0 git clone --quiet "file://$top" clone
	install_from clone "$scratch/clone"
	run status 0 git -C clone status --porcelain
	refuse status .
	rm -rf clone
}

check tarball from_the_tarball
check_uses tarball "$scratch/tarball/bin" "$scratch/tarball/lib"
check clone from_a_clone
check_uses clone "$scratch/clone/bin" "$scratch/clone/lib"
summary
