# shellcheck shell=bash
# The providers on a model of real cards' drivers. CARDS=all runs more than the short selection.
# shellcheck disable=SC2154,SC2317 # groups.sh sets the variables, and `check` calls the functions

[[ ${GUEST_DEVICE-} ]] || die "cards.sh adds a network interface: it runs only in a guest"

model=$build/test/libcard.so
declare -A named=([cma]=ofa-v2-$netdev [scm]=ofa-v2-$device-${port}s [ucm]=ofa-v2-$device-${port}u)

# cases CARD PROVIDER GROUP...
cases() {
	local group

	for group in "${@:3}"; do
		CARD=$1 suite "cards-$1-$2-$group" "$build/test/cardscheck" "${named[$2]}" \
			--filter "$group.*" --timeout "$TEST_TIMEOUT"
	done
}

# behaves_on CARD PROVIDER [FILTER]. A dead peer is noticed within 3 s instead of 15.
behaves_on() {
	CARD=$1 NUDAPL_KEEPALIVE_MS=300 DAPL_ACK_TIMER=16 suite "cards-$1-$2-datcheck" \
		env LD_PRELOAD="$model" "$datcheck" "${named[$2]}" --filter "${3:-*}"
}

# tools_on_infiniband PROVIDER SERVER_STACK CLIENT_STACK FILTER [OPTION]
tools_on_infiniband() {
	local settings

	mapfile -t settings < <(stack server "$2" && stack client "$3")
	settings+=({server,client}".preload=$model")
	CARD=infiniband suite "cards-infiniband-$1-tools-$2-serves-$3" "${debian_tools[@]}" \
		"${settings[@]/#/-s}" -f "$4" "${@:5}" "$build" "$debian" "$1"
}

# converses_on_infiniband PROVIDER SERVER_STACK CLIENT_STACK
converses_on_infiniband() {
	CARD=infiniband check "cards-infiniband-$1-interop-$2-serves-$3" converse "$@" \
		{server,client}".preload=$model"
}

ucm_is_refused() {
	export CARD=$1
	complains 'no UD queue pairs.*scm or cma' env LD_PRELOAD="$model" \
		"$build/bin/datperf" --loopback --adapter "${named[ucm]}"
	run datinfo 0 env LD_PRELOAD="$model" "$build/bin/datinfo"
	expect datinfo "^adapter ${named[scm]}\$"
	refuse datinfo "^adapter ${named[ucm]}\b"
}

# The second host is this one.
report_names_the_card() {
	printf '#!/bin/sh\nshift; exec sh -c "$@"\n' >rsh
	chmod +x rsh
	CARD=bnxt_re LD_PRELOAD=$model run datreport 0 "$build/bin/datreport" -d "${named[cma]}" \
		--filter 'ia.*' -o report.out --rsh ./rsh "$address"
	expect report "^${named[cma]}; device $device; driver bnxt_re; firmware [^;]+; link " \
		"^device $device\$" '^ +link_layer +Ethernet$' "^ +gid [0-9]+: .*RoCE v2.$netdev\$" \
		"^  ok +datperf to ${named[cma]} on $address: 9 of 9 "
}

# on_infiniband TOOLS_FILTER MIXED_TOOLS_FILTER
on_infiniband() {
	local provider

	ip link add ib0 type dummy && ip address add 203.0.113.1/24 dev ib0 && ip link set ib0 up || exit
	for provider in scm ucm; do
		cases infiniband $provider infiniband infiniband_$provider
		tools_on_infiniband $provider ours ours "$1" -u
		converses_on_infiniband $provider ours debian
		converses_on_infiniband $provider debian ours
	done
	tools_on_infiniband scm ours debian "$2"
	tools_on_infiniband scm debian ours "$2"
	ip link delete ib0
}

on_both_versions_of_roce() {
	local provider

	for provider in scm ucm; do
		cases mlx5 $provider roce roce_$provider slow slow_path
	done
	cases mlx5 cma slow slow_path slow_cma roce_cma
	cases mlx5 scm probes
	check cards-qedr-ucm-is-refused ucm_is_refused qedr
}

short_selection() {
	local card

	for card in mlx5 bnxt_re irdma erdma qedr cxgb4; do
		cases $card scm habits
	done
	behaves_on cxgb4 cma 'rdma.fenced*'
	on_both_versions_of_roce
	check cards-report report_names_the_card
	on_infiniband '^(dtest|dapltest-T)$' '^dapltest-T$'
}

all_on_soft_roce() {
	local card provider

	for card in mlx5 infiniband bnxt_re irdma qedr; do
		for provider in cma scm ucm; do
			[[ $card-$provider != qedr-ucm ]] || continue
			cases $card $provider habits
			behaves_on $card $provider
		done
	done
	on_both_versions_of_roce
	cases mlx5 ucm probes
	on_infiniband . '^(dtest|dtest-write-only|dtestcm-wait|dtestx|dapltest-T-validate)$'
}

all_on_soft_iwarp() {
	local card

	for card in cxgb4 erdma irdma qedr; do
		cases $card cma habits
		behaves_on $card cma
	done
	cases cxgb4 cma slow slow_cma
}

if ! has_direct_providers; then
	all_on_soft_iwarp
elif [[ ${CARDS-} == all ]]; then
	all_on_soft_roce
else
	short_selection
fi
