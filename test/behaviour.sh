#!/bin/bash
# Runs datcheck, and fails unless the cases that it skips are exactly those that a file lists.
set -uo pipefail

(($# >= 3)) || {
	echo "usage: $0 DATCHECK ADAPTER SKIPS_FILE [LAUNCHER...]" >&2
	exit 2
}
output=$("${@:4}" "$1" "$2")
status=$?
echo "$output"
diff -u --label "$3" --label skipped <(grep -v '^#' "$3") <(awk '$1 == "skip" { sub(":$", "", $2); print $2 }' <<<"$output") &&
	exit $status
