# shellcheck shell=bash
# Judging a run of traffic.c. Sourced after test/lib.sh.

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
unset "${!FI_@}" "${!OMPI_MCA_@}" "${!MPIR_CVAR_@}"

# checked_all NAME RANKS
checked_all() {
	[[ $(grep -c "of $2 has checked all" "$1.out") == "$2" ]] || die "not all $2 ranks came to the end"
	refuse "$1" 'nudapl\[|datrun:'
}

# carried NAME TRANSPORT ENDS: so many endpoints of it got 300 KB by sends, and 1 MB by reads.
carried() {
	local count

	count=$(awk -v by="$2:" '$3 == by && $4 >= 3e5 && $6 >= 1e6' "$1.out" | wc -l)
	((count >= $3)) || die "$2 carried the traffic of $count endpoints, not $3"
}
