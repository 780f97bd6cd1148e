#!/bin/bash
# The libfabric provider's own cases. LIBFABRIC names a library to use instead of the system's.
set -u

build=$(realpath "${1:?usage: $0 BUILD_DIR ADAPTER [DATCHECK_OPTION]...}")
[[ -x $build/test/oficheck ]] || {
	echo "$1 has no test/oficheck: build it with libfabric's headers installed" >&2
	exit 1
}
unset "${!FI_@}"
# The cases have freed memory spoilt, which glibc does not do for what its threads cache.
export GLIBC_TUNABLES=glibc.malloc.tcache_count=0
[[ -z ${LIBFABRIC-} ]] || export LD_PRELOAD=$LIBFABRIC
FI_PROVIDER_PATH=$build/lib/libfabric FI_PROVIDER=dat exec "$build/test/oficheck" "${@:2}"
