#!/bin/bash
# What a key and Multipath TCP cost on tcp. docs/performance.md has the method.
# shellcheck disable=SC2317 # `row` calls the functions
set -u

# shellcheck source=bench/host/lib.sh
. "$(dirname "$0")/lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")
key=$(mktemp) || exit
trap 'rm -f "$key"' EXIT
openssl rand -hex 32 >"$key" || exit

keyed() {
	NUDAPL_TCP_KEY_FILE=$key "$@"
}

# baretls TEST EXPRESSION
baretls() {
	pinned baretls "$1" | awk "{ us = \$1; print $2 }"
}

readonly large='datperf tcp 600 ".mb_per_s / 1e3" -m bandwidth' per_mib=1048576/us/1e3
readonly small='datperf tcp 30000 .mean_us'
readonly many='datperf tcp 500000 ".messages_per_s / 1e6" -m bandwidth -s 8'
readonly crowd='datperf tcp 1 "[.client_resident_bytes, .server_resident_bytes] | max / 1024" --idle 500'
readonly connect='datperf tcp 1 .connect_us --idle 100'

heading "a key, with $(openssl version | cut -d ' ' -f 1,2)"
row 'key: 1 MiB sends, GB/s' '>=0.9' "keyed $large" "bare OpenSSL=baretls stream $per_mib" \
	"bare OpenSSL through a buffer=baretls stream-buffered $per_mib" "+no key=$large"
row 'key: 8-byte send, µs' '<=1.3' "keyed $small" "no key=$small" '+bare OpenSSL=baretls ping us' \
	'+bare socket=floor socket'
row 'key: 8-byte sends, million a second' '>' "keyed $many" "no key=$many"
row 'key: one of 500 idle connections, KiB' '<' "keyed $crowd" "no key=$crowd"
row 'key: a connect, µs' '<' "keyed $connect" "no key=$connect" \
	"+without openssl.cnf=OPENSSL_CONF=/dev/null keyed $connect"
heading 'Multipath TCP, with one path'
row 'multipath: 1 MiB sends, GB/s' '>' "NUDAPL_TCP_MULTIPATH=1 $large" "TCP=$large"
row 'multipath: 8-byte send, µs' '<' "NUDAPL_TCP_MULTIPATH=1 $small" "TCP=$small"
exit 0
