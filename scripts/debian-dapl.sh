#!/bin/bash
# Unpacks Debian's DAPL into a directory, to test against. Installed, it could pass for ours.
set -euo pipefail

root=${1:?usage: $0 DIRECTORY}
[[ ! -d $root ]] || exit 0
mkdir -p "$root.part"
(
	cd "$root.part"
	download() {
		apt-get download -qq -o APT::Sandbox::User="$(id -un)" libdapl2 libdapl-dev dapl2-utils
	}
	download || { apt-get update -qq && download; }
	for package in *.deb; do
		dpkg-deb -x "$package" .
		rm "$package"
	done
)
mv "$root.part" "$root"
