# shellcheck shell=bash
# Random calls, repetitions and shortages, on any active device: see docs/reliability.md.
# shellcheck disable=SC2154 # groups.sh sets the variables

adapters=("ofa-v2-$netdev")
! has_direct_providers || adapters+=("ofa-v2-$device-$port"{s,u})
# An emulated guest makes a few connections a second. A dead peer is noticed within 3 s, not 15.
export STRESS_CYCLES=${STRESS_CYCLES:-40} NUDAPL_KEEPALIVE_MS=300 DAPL_ACK_TIMER=16
for adapter in "${adapters[@]}"; do
	suite "stress-$adapter" "$build/test/stresscheck" "$adapter" --filter 'stress.*' \
		--timeout $((300 + ${STRESS_SECONDS:-0}))
	suite "soak-$adapter" "$build/test/stresscheck" "$adapter" --filter 'soak.*' --timeout 900
	SHORTAGE_ONLY_OURS=1 suite "shortage-$adapter" "$build/test/shortagecheck" "$adapter" --timeout 900
	check "unload-$adapter" run unload 0 "$build/test/unloadcheck" "$build/lib/libdat2.so.2" "$adapter"
done
