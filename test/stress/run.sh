#!/bin/bash
# Random calls against a model, long repetitions, and shortages, on software adapters.
# docs/reliability.md has the settings for a long run.
set -u

# shellcheck source=test/lib.sh
. "$(dirname "$0")/../lib.sh"

(($# > 1)) || die "usage: $0 BUILD_DIR ADAPTER..."
# A killed process leaves its port behind in the others' lists.
own_network "$0" "$@"
status=0
for adapter in "${@:2}"; do
	"$1/test/stresscheck" "$adapter" --timeout $((300 + ${STRESS_SECONDS:-0} + ${STRESS_CYCLES:-0} / 100)) \
		--filter "${TEST_FILTER:-*}" || status=1
	# A build with a sanitizer does not have the other two.
	[[ ! $TEST_FILTER && $(<"$1/flags") != *-fsanitize* ]] || continue
	"$1/test/shortagecheck" "$adapter" || status=1
	"$1/test/unloadcheck" "$1/lib/libdat2.so.2" "$adapter" || status=1
done
exit $status
