# shellcheck shell=bash
# Repetitions and shortages, on any active device: see docs/reliability.md.
# shellcheck disable=SC2154 # groups.sh sets the variables

# An emulated guest makes a few connections a second.
cycles=${STRESS_CYCLES:-100}
for adapter in "${adapters[@]}"; do
	# ucm has to forget its requests before the heap is measured.
	suite "soak-$adapter" "${hurried[@]}" STRESS_CYCLES="$cycles" DAPL_UCM_WAIT_TIME=1000 \
		"$build/test/stresscheck" "$adapter" --filter 'soak.*' --timeout $((900 + cycles / 4))
	# A build with a sanitizer does not have the other two.
	[[ $(<"$build/flags") != *-fsanitize* ]] || continue
	suite "shortage-$adapter" "${hurried[@]}" SHORTAGE_ONLY_OURS=1 "$build/test/shortagecheck" \
		"$adapter" --timeout 900
	check "unload-$adapter" run unload 0 "$build/test/unloadcheck" "$build/lib/libdat2.so.2" "$adapter"
done
