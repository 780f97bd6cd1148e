#!/bin/bash
# Tests datreport. A second network namespace is the second host. Usage: report.sh BUILD_DIR
# shellcheck disable=SC2016,SC2317 # other shells expand those, and `check` calls the functions
set -u

top=$(realpath "$(dirname "$0")/../..")
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

(($# == 1)) || die "usage: $0 BUILD_DIR"
own_network "$0" "$@"
[[ ${TEST_OWN_NETWORK-} ]] || die "these cases need a network namespace"
build=$(realpath -e "$1") || exit
datreport=("$build/bin/datreport" --filter 'ia.*' --output report.out)
export DAT_OVERRIDE=/dev/null

# second_host NETDEV: 192.0.2.2, at the other end of `near`. The script `rsh` logs in there.
second_host() {
	ip link delete near 2>/dev/null
	start holder unshare --net sh -c 'echo $$; exec sleep infinity'
	await holder says holder '^[0-9]+$'
	far=(nsenter "--net=/proc/$(<holder.out)/ns/net")
	ip link add near up type veth peer name "$1" netns "$(<holder.out)" || die "cannot add a veth"
	ip address add 192.0.2.1/24 dev near
	"${far[@]}" ip address add 192.0.2.2/24 dev "$1"
	"${far[@]}" ip link set "$1" up
	"${far[@]}" ip link set lo up
	printf '#!/bin/sh\nprintf "Welcome to %%s" "$1"\nexec %s sh -c "$2"\n' "${far[*]}" >rsh
	chmod +x rsh
	await holder has_carrier
}

has_carrier() {
	[[ $(ip link show near && "${far[@]}" ip link) == *'state UP'*'state UP'* ]]
}

covers_every_adapter() {
	local adapter

	run datreport 0 "${datreport[@]}"
	for adapter in shm tcp; do
		expect datreport "^$adapter; device "
		expect report "^adapter $adapter\$" "^=+ datcheck $adapter\$" "^read bandwidth on $adapter,"
	done
	expect report "$(uname -r)" 'ulimit -l [0-9a-z]+' '^ +max_dto_per_ep +[0-9]+$' \
		'^  ok +datcheck: [1-9][0-9]* passed, 0 failed' '^  ok +datperf: 9 of 9 '
	refuse report '^pass |FAILED'
}

# between_hosts FAR_NETDEV
between_hosts() {
	second_host "$1"
	run datreport 0 "${datreport[@]}" --rsh ./rsh -d shm -d tcp-near me@192.0.2.2
	expect report "^  ok +datperf to tcp-$1 on me@192.0.2.2: 9 of 9 " '^ +address +192.0.2.2$'
	refuse report 'datperf to shm|Welcome'
	(($("${far[@]}" cat /proc/net/dev | awk -v name="$1:" '$1 == name { print $2 }') > 1000000)) ||
		die "no data reached the second host"
}

# The name goes through no shell, here or there.
odd_name() {
	local name='a  b;touch${IFS}hit $(touch hit)'

	second_host near
	printf '"%s" u2.0 threadsafe default libdapltcp.so.2 dapl.2.0 "near 0" ""\n' "$name" >dat.conf
	DAT_OVERRIDE=$PWD/dat.conf run datreport 0 "${datreport[@]}" --rsh ./rsh -d "$name" 192.0.2.2
	grep -qF "ok      datperf to $name on 192.0.2.2: 9 of 9" report.out || die "it was not run"
	[[ ! -e hit ]] || die "the name was run as a command"
}

no_partner() {
	second_host far
	"${far[@]}" ip address flush dev far
	run datreport 0 "${datreport[@]}" --rsh ./rsh -d tcp-near 192.0.2.2
	expect report '^  not run between the hosts: 192.0.2.2 has no adapter'
}

# The login works, but the client's connection is refused, so the servers have to be ended.
server_out_of_reach() {
	second_host far
	run datreport 1 "${datreport[@]}" --rsh ./rsh -d tcp-near 127.0.0.1
	expect report '^  FAILED +datperf to tcp-far on 127.0.0.1: 0 of 9 ' 'Connection refused'
	[[ -z $("${far[@]}" ss -Hltn) ]] || die "a server is left on the second host"
}

shows_failures() {
	LD_PRELOAD=$build/test/corrupt.so CORRUPT_POST=3 CORRUPT_BYTE=13 run datreport 1 \
		"$build/bin/datreport" -d shm --filter send.stream_at_full_depth_keeps_its_order -o report.out
	expect report '^FAIL  send.stream' '^  FAILED +datcheck: 0 passed, 1 failed' \
		'verification failed: byte 13 ' '^  FAILED +datperf: [0-8] of 9 '
}

# refuses PATTERN OPTION...
refuses() {
	run datreport 2 "${datreport[@]}" "${@:2}"
	expect datreport "$1"
	[[ ! -e report.out ]] || die "it began a report"
}

keeps_a_file() {
	echo mine >report.out
	run datreport 2 "${datreport[@]}"
	expect datreport 'report.out exists already'
	[[ $(<report.out) == mine ]] || die "the file was changed"
}

check datreport-every-adapter covers_every_adapter
check datreport-same-name-there between_hosts near
check datreport-other-name-there between_hosts far
check datreport-odd-name odd_name
check datreport-no-partner no_partner
check datreport-server-out-of-reach server_out_of_reach
check datreport-failures shows_failures
check datreport-keeps-a-file keeps_a_file
check datreport-no-adapter refuses 'no adapter is named "none"' -d shm -d none
check datreport-no-login refuses "'false' cannot run .*datreport on 127.0.0.1" --rsh false 127.0.0.1
check datreport-no-case refuses "no case matches 'nothing'" --filter nothing
check datreport-no-directory refuses 'cannot write ./none/report' -o none/report
check datreport-two-hosts refuses 'expected one host' 127.0.0.1 127.0.0.1
check datreport-bad-option refuses 'unrecognized option' --fast
summary
