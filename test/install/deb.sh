#!/bin/bash
# The packages that `make deb` built: lintian, and then swap.sh in a throw-away root.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
: "${TEST_TIMEOUT:=600}"
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

debs=$(realpath "${1:?usage: $0 PACKAGE_DIR}")
((EUID == 0)) || die "$0 needs root, to mount an overlay"

passes_lintian() {
	run lintian 0 lintian --allow-root --fail-on error,warning "$debs"/nudapl_*.changes
}

swaps() {
	local download=(apt-get download -qq -o APT::Sandbox::User=root libdapl2 libdapl-dev dapl2-utils)

	mkdir -p stage/{ours,theirs,test}
	cp "$debs"/*.deb stage/ours && rm -f stage/ours/*-dbgsym_* &&
		cp -r "$top"/test/{lib.sh,install} stage/test || exit
	(cd stage/theirs && { "${download[@]}" || { apt-get update -qq && "${download[@]}"; }; }) ||
		die "cannot download Debian's packages"
	"$top/test/install/overlay.sh" stage /stage/test/install/swap.sh >&3 2>&1
}

check lintian passes_lintian
check swap swaps 3>&1
summary
