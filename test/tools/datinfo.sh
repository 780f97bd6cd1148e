# shellcheck shell=bash
# datinfo. A part of run.sh.
# shellcheck disable=SC2016,SC2154,SC2317 # jq expands variables, run.sh sets others, and `check` calls the functions

describes_adapter() {
	run json 0 "$datinfo" --json "$adapter"
	holds json '[.adapters[] | .name, .error] == [$name, null] and (.adapters[0] |
		(.address | test("^[0-9a-f.:]+")) and .limits.max_dto_per_ep > 0 and
		(.attributes.NUDAPL_MAX_REJECT_DATA | tonumber > 0))' --arg name "$adapter"
	run text 0 "$datinfo" "$adapter"
	expect text "^adapter $adapter\$" "^ +address +$(jq -r '.adapters[0].address' json.out)\$" \
		"max_private_data_size +$(jq .adapters[0].limits.max_private_data_size json.out)\$" \
		'NUDAPL_MAX_REJECT_DATA +[0-9]+$' 'NUDAPL_SPIN_US = '
}

faulty_dat_conf() {
	printf '%s\n' 'gone u2.0 nonthreadsafe default libgone.so.2 dapl.2.0 "a 1" ""' 'nonsense' >dat.conf
	export DAT_OVERRIDE=$PWD/dat.conf
}

# explains SETTING: the causes come from the log, even if the setting silences or diverts it.
explains() {
	local command=(env "$1" "$datinfo")

	faulty_dat_conf
	run json 0 "${command[@]}" --json
	holds json '(.adapters[0] | .name == "gone" and (.error | test("DAT_PROVIDER_NOT_FOUND")) and
			any(.messages[]; test("libgone.so.2")) and all(.messages[]; contains("[") | not)) and
		any(.messages[]; test("dat.conf:2")) and
		any(.adapters[]; .name == "shm" and .address == "127.0.0.1")'
	run text 1 "${command[@]}" gone
	expect text 'cannot open: DAT_PROVIDER_NOT_FOUND' libgone.so.2
}

brief_has_a_line_for_each() {
	faulty_dat_conf
	run json 0 "$datinfo" --json
	run brief 0 "$datinfo" --brief
	diff <(jq -r '.adapters[] | "\(.name) \(if .error then "un" else "" end)usable"' json.out) \
		<(awk '!NF { exit } NR > 1 { print $1, $2 }' brief.out) || die "the lines are not the adapters"
	expect brief '^shm +usable +SHM +shm +127\.0\.0\.1$' '^gone +unusable +.*libgone\.so\.2' 'dat\.conf:2'
	echo 'far u2.0 threadsafe default libdapltcp.so.2 dapl.2.0 "absent0 0" ""' >>dat.conf
	run far 1 "$datinfo" -b far
	expect far '^far +unusable +cannot use "absent0"'
	run named 1 "$datinfo" -b absent
	expect named '^absent +unusable +no adapter is named "absent"'
}

# shows 'OPTIONS ON A TERMINAL' 'OPTIONS IN A PIPE': the two print the same.
shows() {
	local terminal pipe

	read -ra terminal <<<"$1"
	read -ra pipe <<<"$2"
	on_terminal terminal "$datinfo" "${terminal[@]}"
	run pipe 0 "$datinfo" "${pipe[@]}"
	diff terminal.out pipe.out || die "they differ"
}

# As a rank does that tries whatever the registry lists.
first_adapter_works_in_silence() {
	local first

	export DAT_OVERRIDE=/dev/null
	run json 0 "$datinfo" --json
	holds json '.messages == [] and all(.adapters[]; .error == null and .messages == [])'
	first=$(jq -r '.adapters[0].name' json.out)
	run_apart datperf 0 "$datperf" --loopback --adapter "$first" --iterations 10
	refuse datperf-log .
}

lists_settings() {
	local names

	names=$(tr -d '\n\t' <"$top/base/settings.c" | grep -oE '(TEXT|NUMBER)\("[A-Z0-9_]+"' | cut -d '"' -f 2)
	run json 0 env -u DAPL_WR_MAX NUDAPL_SPIN_US=0x11 NUDAPL_LOG=none "$datinfo" --json shm
	holds json '([.settings[].name] | sort) == ($names | split("\n") | sort) and
		all(.settings[]; .help != "") and (.settings | INDEX(.name) |
			.NUDAPL_SPIN_US.value == 17 and .NUDAPL_SPIN_US.default != 17 and
			.NUDAPL_LOG.value == "none" and .DAPL_WR_MAX.value == null)' --arg names "$names"
}

odd_name() {
	local name=$'a"b\\ %s\té'

	run json 1 "$datinfo" --json "$name"
	holds json '.adapters[0] | .name == $name and .error != null' --arg name "$name"
}

check datinfo-adapter describes_adapter
check datinfo-explains-log-none explains NUDAPL_LOG=none
check datinfo-explains-dbg-type explains DAPL_DBG_TYPE=0
check datinfo-explains-log-file explains NUDAPL_LOG_FILE=log
check datinfo-brief brief_has_a_line_for_each
check datinfo-terminal shows '' --brief
check datinfo-terminal-full shows --full ''
check datinfo-terminal-named shows shm '-f shm'
check datinfo-terminal-json shows --json --json
check datinfo-two-forms refuses 2 'only one of --brief, --full and --json' "$datinfo" --brief --json
check datinfo-first-adapter first_adapter_works_in_silence
check datinfo-settings lists_settings
check datinfo-odd-name odd_name
check datinfo-bad-option refuses 2 'unrecognized option' "$datinfo" --fast
check datinfo-full-disk full_disk "$datinfo" shm
