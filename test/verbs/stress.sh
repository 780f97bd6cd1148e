# shellcheck shell=bash
# What needs processors that run at the same time, on any active device: see docs/reliability.md.
# shellcheck disable=SC2154 # groups.sh sets the variables

for adapter in "${adapters[@]}"; do
	suite "stress-$adapter" "${hurried[@]}" "$build/test/stresscheck" "$adapter" --filter 'stress.*' \
		--timeout $((300 + ${STRESS_SECONDS:-0}))
	suite "mixer-$adapter" "${hurried[@]}" "$build/test/stresscheck" "$adapter" --filter 'mixer.*' \
		--timeout $((300 + ${STRESS_SECONDS:-0}))
	suite "threads-$adapter" "$datcheck" "$adapter" --filter 'threads.*'
done
suite "trailer-${adapters[0]}" "$datcheck" "${adapters[0]}" --filter 'trailer.*'
