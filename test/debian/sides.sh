# shellcheck shell=bash
# How one of Debian's programs is started as the server or the client, and the proof of which
# libraries it ran on. Nothing here knows what the programs do.

# Indexed by "server.KEY" and "client.KEY". libdat and provider are directories.
declare -A side=()

# configure_sides BUILD_DIR DEBIAN_ROOT ADAPTER [SIDE.KEY=VALUE...]
configure_sides() {
	local -A libraries=([ours]=$1/lib)
	local role setting key value

	programs=$2/usr/bin
	libraries[debian]=$(dirname "$2"/usr/lib/*/libdat2.so.2)
	for role in server client; do
		side+=([$role.libdat]=$1/lib [$role.provider]=$1/lib [$role.adapter]=$3)
		side+=([$role.conf]=${DAT_OVERRIDE-} [$role.preload]="" [$role.network]="")
	done
	for setting in "${@:4}"; do
		key=${setting%%=*} value=${setting#*=}
		[[ $setting == *=* && ${side[$key]+known} ]] || die "unknown setting: $setting"
		case $key in
		*.libdat | *.provider)
			[[ $value == ours || $value == debian ]] || die "$setting: expected ours or debian"
			value=${libraries[$value]}
			;;
		*.conf | *.preload) value=$(realpath -e "$value") || exit ;;
		esac
		side[$key]=$value
	done
	# A sanitizer's runtime has to be loaded first, and Debian's programs do not link it.
	sanitizer=$(ldd "$1/lib/libdat2.so.2" | awk '/lib[at]san/ { print $3 }')
}

# settle_debians_sides BUILD_DIR: see test/verbs/settle.c. Our providers have to do without.
settle_debians_sides() {
	local role library

	[[ ${GUEST_DEVICE-} ]] || return 0
	for role in server client; do
		[[ ${side[$role.provider]} != "$1/lib" ]] || continue
		library=$(realpath -e "$1/test/libsettle.so") || exit
		side[$role.preload]="$library ${side[$role.preload]}"
	done
}

# server_listens_on PORT
server_listens_on() {
	local network=${side[server.network]:-/proc/self/ns/net}

	listens_on "$1" "${network%/ns/net}"
}

adapter_of() {
	echo "${side[$1.adapter]}"
}

# launch NAME SIDE PROGRAM ARGS...
launch() {
	local libdat=${side[$2.libdat]} provider=${side[$2.provider]}
	local preload="$sanitizer ${side[$2.preload]}"

	[[ $libdat == "$provider" ]] || preload+=" $libdat/libdat2.so.2"
	start "$1" ${side[$2.network]:+nsenter "--net=${side[$2.network]}"} \
		env LD_LIBRARY_PATH="$provider" LD_PRELOAD="$preload" ASAN_OPTIONS=detect_leaks=0 \
		${side[$2.conf]:+"DAT_OVERRIDE=${side[$2.conf]}"} \
		LD_DEBUG=libs LD_DEBUG_OUTPUT="$PWD/$1.loaded" stdbuf -oL "$programs/$3" "${@:4}"
}

# conclude NAME SIDE: the program exits with status 0, and has run on the side's libraries only.
conclude() {
	local libdat=${side[$2.libdat]} provider=${side[$2.provider]} path found=

	finish "$1"
	while read -r path; do
		case $path in
		"$libdat"/libdat2.so*) found+=" libdat" ;;
		*/libdat2.so*) die "$1 loaded $path" ;;
		"$provider"/libdaplcommon.so*) ;;
		"$provider"/libdapl*) found+=" provider" ;;
		"$libdat"/libdapl*) ;; # a registry may look at its own providers for built-in adapters
		*/libdapl*) die "$1 loaded $path" ;;
		esac
	done < <(sed -n 's/.*calling init: //p' "$1".loaded.*)
	[[ $found == *libdat* ]] || die "$1 did not load $libdat/libdat2.so.2"
	[[ $found == *provider* ]] || die "$1 loaded no provider from $provider"
}
