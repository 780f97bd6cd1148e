#!/bin/bash
# user.sh BUILD_DIR DEBIAN_ROOT: the software adapters' suites, as a user who is not root and has the
# usual limit of open files. That user may be unable to read the tree, and so gets a copy.
set -eu

top=$(realpath "$(dirname "$0")/../..")
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
mkdir "$copy/build"
cp -r "$top/test" "$copy"
cp -a "$1"/{bin,lib,test,flags} "$copy/build"
cp -a "$2" "$copy/debian"
chmod -R a+rX "$copy"
as_user=()
((EUID)) || as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
cd "$copy"
ulimit -n 1024
STRESS_CYCLES=200 STRESS_SECONDS=2 "${as_user[@]}" test/run.sh build debian shm tcp stress debian |
	sed 's/^ *cases: //'
exit "${PIPESTATUS[0]}"
