# shellcheck shell=bash
# Random calls, repetitions and shortages, on any active device: see docs/reliability.md.
# shellcheck disable=SC2154 # groups.sh sets the variables

adapters=("ofa-v2-$netdev")
! has_direct_providers || adapters+=("ofa-v2-$device-$port"{s,u})
# An emulated guest makes a few connections a second.
cycles=${STRESS_CYCLES:-100}
# A dead peer is noticed within 5 s, not 15, and ucm forgets a request before the heap is measured.
hurried=(env STRESS_CYCLES="$cycles" NUDAPL_KEEPALIVE_MS=300 DAPL_ACK_TIMER=17)
for adapter in "${adapters[@]}"; do
	suite "stress-$adapter" "${hurried[@]}" "$build/test/stresscheck" "$adapter" --filter 'stress.*' \
		--timeout $((300 + ${STRESS_SECONDS:-0}))
	suite "soak-$adapter" "${hurried[@]}" DAPL_UCM_WAIT_TIME=1000 "$build/test/stresscheck" "$adapter" \
		--filter 'soak.*' --timeout $((900 + cycles / 4))
	# A build with a sanitizer does not have the other two.
	[[ $(<"$build/flags") != *-fsanitize* ]] || continue
	suite "shortage-$adapter" "${hurried[@]}" SHORTAGE_ONLY_OURS=1 "$build/test/shortagecheck" \
		"$adapter" --timeout 900
	check "unload-$adapter" run unload 0 "$build/test/unloadcheck" "$build/lib/libdat2.so.2" "$adapter"
done
