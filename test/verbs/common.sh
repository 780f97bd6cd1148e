# shellcheck shell=bash
# What the verbs tests and the verbs benchmark share: their arguments, the device, dat.conf lines
# and suites within suites. Sourced after test/lib.sh.
# shellcheck disable=SC2034,SC2154 # the variables are shared with the scripts that source this

PATH+=:/usr/sbin:/sbin
top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# take_directories BUILD_DIR DEBIAN_ROOT PROGRAM: the last is a file that BUILD_DIR must have.
take_directories() {
	[[ -e $1/$3 ]] || die "$1 has no $3: build it first, with rdma-core's headers installed"
	[[ -x $2/usr/bin/dtest ]] || die "$2 has no usr/bin/dtest: unpack dapl2-utils and libdapl2 there"
	build=$(realpath "$1")
	debian=$(realpath "$2")
	debian_lib=$(dirname "$debian"/usr/lib/*/libdat2.so.2)
}

# first_address 4|6 NETDEV
first_address() {
	ip "-$1" -brief address show dev "$2" up scope global | awk '{ sub("/.*", "", $3); print $3 }'
}

# netdevs_of DEVICE PORT [NETDEV]: `rdma link` does not name an IPoIB interface.
netdevs_of() {
	local path

	[[ -z ${3-} ]] || echo "$3"
	for path in /sys/class/infiniband/"$1"/device/net/*; do
		[[ ! -e $path || $(<"$path/dev_port") != $(($2 - 1)) ]] || echo "${path##*/}"
	done
}

# Sets device, port, netdev, address and address6 (maybe empty) from the first active port that has
# an IPv4 address. Fails if there is none.
find_device() {
	local link='^link ([^/]+)/([0-9]+) .*state ACTIVE (.*netdev ([^ ]+))?' line

	while read -r line; do
		[[ $line =~ $link ]] || continue
		device=${BASH_REMATCH[1]} port=${BASH_REMATCH[2]}
		for netdev in $(netdevs_of "$device" "$port" "${BASH_REMATCH[4]}"); do
			address=$(first_address 4 "$netdev") address6=$(first_address 6 "$netdev")
			[[ -z $address ]] || return 0
		done
	done < <(rdma link show 2>/dev/null)
	return 1
}

# conf_line NAME LIBRARY IA_PARAMS: in the style of Debian's dat.conf.
conf_line() {
	echo "$1 u2.0 nonthreadsafe default \"$2\" dapl.2.0 \"$3\" \"\""
}

# write_conf FILE NAME LIBRARY IA_PARAMS
write_conf() {
	conf_line "${@:2}" >"$1"
}

# conf_lines LIBRARY_PREFIX
conf_lines() {
	conf_line cma "$1libdaplofa.so.2" "$netdev 0"
	conf_line scm "$1libdaploscm.so.2" "$device $port"
	conf_line ucm "$1libdaploucm.so.2" "$device $port"
}

# Sets ours.conf and debian.conf up in $scratch. Both call their providers cma, scm and ucm.
write_confs() {
	conf_lines "" >"$scratch/ours.conf"
	conf_lines "$debian_lib/" >"$scratch/debian.conf"
}

# scm and ucm do not run on iWARP.
has_direct_providers() {
	[[ $(<"/sys/class/infiniband/$device/node_type") != *RNIC ]]
}

# stack SIDE ours|debian: prints the settings of test/debian/sides.sh for that libdat2 and provider.
stack() {
	printf '%s\n' "$1.libdat=$2" "$1.provider=$2" "$1.conf=$scratch/$2.conf"
}

# tally PREFIX COMMAND...: runs a command that prints cases and "N passed, N failed", and counts
# them as our own. Those lines may be marked as test/guest/pair does.
tally() {
	local counts='^([ab]: )?([0-9]+) passed, ([0-9]+) failed' line before=$failed
	local verdict='^([ab]: )?(ok|pass|skip|FAIL) +(.*)'

	while IFS= read -r line; do
		if [[ $line =~ $counts ]]; then
			passed=$((passed + BASH_REMATCH[2])) failed=$((failed + BASH_REMATCH[3]))
		elif [[ $line =~ $verdict ]]; then
			printf '%-6s%s\n' "${BASH_REMATCH[2]/pass/ok}" "$1${BASH_REMATCH[3]}"
		else
			printf '%s\n' "$line"
		fi
	done < <("${@:2}" 2>&1 </dev/null)
	wait $! || ((failed > before)) || {
		echo "FAIL  $1${*:2}"
		failed=$((failed + 1))
	}
}

# suite NAME COMMAND...: the same, if the filter selects NAME.
suite() {
	[[ ! $1 =~ $TEST_FILTER ]] || tally "$1/" env -u TEST_FILTER "${@:2}"
}

count_afresh() {
	passed=0 failed=0
	"$@"
	summary
}

# lane NAME COMMAND...: runs it in the background, and `join_lanes` counts its cases.
lane() {
	count_afresh "${@:2}" >"$scratch/$1.lane" &
}

join_lanes() {
	wait
	tally "" cat "$scratch"/*.lane
}
