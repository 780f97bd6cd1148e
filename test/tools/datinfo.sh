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

# explains SETTING: the causes come from the log, even if the setting silences it.
explains() {
	local command=(env DAT_OVERRIDE="$PWD/dat.conf" "$1" "$datinfo")

	printf '%s\n' 'gone u2.0 nonthreadsafe default libgone.so.2 dapl.2.0 "a 1" ""' 'nonsense' >dat.conf
	run json 0 "${command[@]}" --json
	holds json '(.adapters[0] | .name == "gone" and (.error | test("DAT_PROVIDER_NOT_FOUND")) and
			any(.messages[]; test("libgone.so.2"))) and
		any(.messages[]; test("dat.conf:2")) and
		any(.adapters[]; .name == "shm" and .address == "127.0.0.1")'
	run text 1 "${command[@]}" gone
	expect text 'cannot open: DAT_PROVIDER_NOT_FOUND' libgone.so.2
}

# As a rank does that tries whatever the registry lists.
first_adapter_works_in_silence() {
	local first

	export DAT_OVERRIDE=/dev/null
	run json 0 "$datinfo" --json
	holds json '.messages == [] and all(.adapters[]; .error == null and .messages == [])'
	first=$(jq -r '.adapters[0].name' json.out)
	run stderr 0 sh -c 'exec "$@" >/dev/null' sh "$datperf" --loopback --adapter "$first" --iterations 10
	refuse stderr .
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
check datinfo-first-adapter first_adapter_works_in_silence
check datinfo-settings lists_settings
check datinfo-odd-name odd_name
check datinfo-bad-option refuses 2 'unrecognized option' "$datinfo" --fast
check datinfo-full-disk full_disk "$datinfo" shm
