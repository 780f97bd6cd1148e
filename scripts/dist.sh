#!/bin/bash
# Writes BUILD_DIR/NAME.tar.gz: the files that git tracks, as they are now, or in an unpacked
# tarball the files that are there. The same sources give the same bytes.
set -euo pipefail
export LC_ALL=C

name=${1:?usage: $0 NAME BUILD_DIR}
build=$(realpath -m "${2:?usage: $0 NAME BUILD_DIR}")
cd "$(dirname "$0")/.."
mkdir -p "$build"

if [[ -e .git ]]; then
	list=(git ls-files -z)
	date=$(git log -1 --format=%ct)
else
	list=(find . \( -path ./build -o -samefile "$build" \) -prune -o ! -type d -printf '%P\0')
	date=$(stat -c %Y Makefile)
fi
"${list[@]}" | sort -z |
	tar --create --format=ustar --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX \
		--mtime="@${SOURCE_DATE_EPOCH:-$date}" --transform="s,^,$name/,S" --null --files-from=- |
	gzip -9n >"$build/$name.part"
mv "$build/$name.part" "$build/$name.tar.gz"
