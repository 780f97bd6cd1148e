# shellcheck shell=bash
# The cases that any active device can run unharmed. They connect only to its own addresses.
# shellcheck disable=SC2154,SC2317 # groups.sh sets the variables, and `check` calls the functions

cma=ofa-v2-$netdev

is_discovered() {
	run datinfo 0 "$build/bin/datinfo"
	expect datinfo "^adapter $cma\$" "\b$address\b" "\b$device\b"
	run auto 0 "$build/bin/datinfo" auto
	expect auto "never uses an RDMA device, and leaves .*\b$device\b"
}

over_ipv6() {
	write_conf dat.conf six libdaplofa.so.2 "$address6 0"
	export DAT_OVERRIDE=$PWD/dat.conf
	run datinfo 0 "$build/bin/datinfo" six
	expect datinfo "\b$address6\b"
	for operation in send write read; do
		transfer six $operation
	done
	run datcheck 0 "$datcheck" six --filter 'connect.*'
}

missing_device() {
	write_conf dat.conf gone libdaplofa.so.2 "nosuch0 0"
	complains 'nosuch0.*no such network interface' \
		env DAT_OVERRIDE=dat.conf "$build/bin/datperf" --loopback --adapter gone
	complains 'no adapter is named "ofa-v2-nosuch0"' \
		"$build/bin/datperf" --loopback --adapter ofa-v2-nosuch0
}

# low_memory_limit ADAPTER KIB. Root is exempt from the limit, and nobody else may be able to read the build.
low_memory_limit() {
	local user=() copy

	copy=$(mktemp -d -p "$scratch") && cp -r "$build"/{bin,lib} "$copy" || return
	chmod -R a+rX "$copy" && chmod a+x "$scratch"
	((EUID != 0)) || user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
	user+=("$copy/bin/datperf" --adapter "$1" --operation register --size 1M --iterations 1)
	run enough 0 "${user[@]}" --warmup 0
	ulimit -l "$2"
	complains 'locked memory.*ulimit -l' "${user[@]}"
}

# The spy aborts a case that mishandles an event.
acknowledges_events() {
	configure_sides "$build" "$debian" "$cma"
	run datcheck 0 env LD_PRELOAD="$sanitizer $build/test/libspy.so" SPY_TRACE="$PWD/spy.out" \
		"$datcheck" "$cma" --filter "$1"
	expect spy '^[1-9][0-9]* acknowledged'
}

# crossed NAME ADAPTER KEY=VALUE...: Debian's tools with these settings on both sides.
crossed() {
	local settings=("${@:3}")

	suite "$1" "${debian_tools[@]}" "${settings[@]/#/-sserver.}" "${settings[@]/#/-sclient.}" \
		-f '^(dtest|dtestx)$' "$build" "$debian" "$2"
}

# on_debian STATUS CASE PATTERN: datcheck's verdict on Debian's cma provider.
on_debian() {
	run datcheck "$1" env DAT_OVERRIDE="$scratch/debian.conf" ASAN_OPTIONS=detect_leaks=0 \
		TSAN_OPTIONS="${tsan_options[debian]}" "$datcheck" cma --filter "$2"
	expect datcheck "$3"
}

# finds_fault CASE PATTERN
finds_fault() {
	check "debian-fails-$1" on_debian 1 "$@"
}

finds_no_fault() {
	check "debian-passes-$1" on_debian 0 "$1" '^1 passed'
}

check discovery is_discovered
# In a guest, valgrind's own code is emulated: this takes two minutes on a busy host.
suite valgrind valgrind --quiet --error-exitcode=9 "$build/test/memcheck" "$cma" --timeout 600
behaves "$cma" soft-roce-cma
if [[ $address6 ]]; then
	check ipv6 over_ipv6
else
	echo "skip  ipv6: $netdev has no IPv6 address"
fi
suite channel "$build/test/channelcheck" "$cma"
check error-missing-device missing_device
for adapter in "${adapters[@]}"; do
	check "error-memory-limit-64-$adapter" low_memory_limit "$adapter" 64
done
check error-memory-limit-0 low_memory_limit "$cma" 0
suite settings "$build/test/verbscheck" "$cma" --filter 'settings.*'
suite cm-events "$build/test/verbscheck" "$cma" --filter 'cm_events.*'
check cm-events-connecting acknowledges_events '*connect.*'
check cm-events-listening acknowledges_events 'listen.*'

check interop-cma-debian-serves-debian converse cma debian debian
check interop-cma-ours-serves-debian converse cma ours debian
check interop-cma-debian-serves-ours converse cma debian ours
mixed_tools cma ours debian
mixed_tools cma debian ours

crossed debian-cma-under-our-libdat cma provider=debian "conf=$scratch/debian.conf"
DAPL_SCM_NETDEV=$netdev crossed debian-scm-under-our-libdat scm provider=debian \
	"conf=$scratch/debian.conf"
crossed our-cma-under-debian-libdat cma libdat=debian "conf=$scratch/ours.conf"

finds_fault ep.status_says_which_queues_are_idle 'recv_idle'
finds_fault ia.consumer_can_supply_the_async_evd 'dat_ia_open.* gave DAT_INVALID_HANDLE'
finds_fault private_data.request_over_the_limit_sends_nothing 'connect_with.* gave DAT_SUCCESS'
finds_fault send.completions_name_their_operation 'operation == DAT_DTO_RECEIVE'
finds_fault send.failed_posts_leave_the_request_queue_as_it_was 'post_send.* gave DAT_SUCCESS'
finds_no_fault ep.states_follow_the_connection
finds_no_fault private_data.reject_carries_every_size_to_the_limit
finds_no_fault send.stream_at_full_depth_keeps_its_order
