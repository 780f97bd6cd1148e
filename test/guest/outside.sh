# shellcheck shell=bash
# The host's half of a job, shared by `run` and `pair`: options, QEMU, output and exit status.
# The two halves talk through files in a directory that the guest mounts.

here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
cache=${GUEST_CACHE:-$here/../../build/guest}
seconds=300
driver=rxe
command=()
environment=()
shares=()
netem=()
declare -A machine=()

readonly timed_out=124 rig_failed=125
# QEMU translates a program anew for each address it is loaded at, hence norandmaps.
readonly kernel_options="mitigations=off cryptomgr.notests norandmaps init_on_alloc=0"
# QEMU 7.2's cmpxchg16b can leave an operand of the instruction before it in the flags register. An
# interrupt just then panics the kernel, whose allocator does without that instruction if it must.
readonly processor=max,cx16=off
# shellcheck disable=SC2034 # for the usage texts
readonly common_options="  --env NAME[=VALUE]  set a variable, or pass the caller's on
  --share DIRECTORY   make it writable, at the same path
  --timeout SECONDS   for boot and command together (default $seconds)
  --cache DIRECTORY   for the kernel and the initramfs (default \$GUEST_CACHE, or build/guest)"

die() {
	echo "$*" >&2
	exit $rig_failed
}

# common_option OPTION VALUE: fails if the option is not one of them.
common_option() {
	case $1 in
	--env)
		[[ $2 =~ ^[A-Za-z_][A-Za-z0-9_]*(=|$) ]] || die "--env $2: not a variable's name"
		if [[ $2 == *=* ]]; then
			environment+=("$2")
		elif [[ -v $2 ]]; then
			environment+=("$2=${!2}")
		fi
		;;
	--share)
		[[ -d $2 ]] || die "--share $2: not a directory"
		shares+=("$(realpath "$2")")
		;;
	--timeout)
		[[ $2 =~ ^[1-9][0-9]*$ ]] || die "--timeout $2: not a number of seconds"
		seconds=$2
		;;
	--cache) cache=$2 ;;
	*) return 1 ;;
	esac
}

stop_guests() {
	((${#machine[@]} == 0)) || kill "${machine[@]}" 2>/dev/null
	wait
}

prepare_host() {
	command -v qemu-system-x86_64 >/dev/null || die "QEMU is not installed: see docs/guest.md"
	image=$("$here/prepare" "$cache") || exit $rig_failed
	control=$(mktemp -d) || exit $rig_failed
	trap 'stop_guests; rm -rf "$control"' EXIT
	# One file keeps the order of the two streams when they go to one place anyway.
	error_stream=2
	[[ ! /dev/stdout -ef /dev/stderr ]] || error_stream=1
}

# export_directory TAG PATH [OPTIONS]: adds to the caller's `qemu`.
export_directory() {
	qemu+=(-virtfs "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3-}")
}

# boot GUEST PEER QEMU_ARGS...: starts a guest that runs the array `command`.
boot() {
	# shellcheck disable=SC2034 # for the job
	local guest=$1 peer=$2 directory=$PWD index
	local qemu=(qemu-system-x86_64 -accel "tcg,thread=multi" -cpu "$processor" -m 2048
		-nodefaults -display none -no-reboot -serial "file:$control/$guest.console"
		-kernel "$image/kernel" -initrd "$image/initramfs"
		-append "console=ttyS0 loglevel=5 panic=-1 $kernel_options guest=$guest"
		"${@:3}")

	export_directory host / ,readonly=on
	export_directory control "$control"
	for index in "${!shares[@]}"; do
		export_directory "share$index" "${shares[index]}"
	done
	declare -p guest peer directory command environment shares netem driver error_stream |
		cat - "$here/inside.sh" >"$control/$guest.job"
	touch "$control/$guest".{1,2,console}
	timeout --foreground --kill-after=5 "$seconds" "${qemu[@]}" </dev/null &>"$control/$guest.qemu" &
	machine[$guest]=$!
}

# follow GUEST STREAM: copies it until the guest is gone.
follow() {
	tail --follow --bytes=+1 --sleep-interval=0.1 --pid="${machine[$1]}" "$control/$1.$2"
}

# outcome GUEST QEMU_STATUS: returns the command's exit status, or explains why there is none.
outcome() {
	[[ ! -s $control/$1.status ]] || return "$(<"$control/$1.status")"
	tail --quiet --lines=40 "$control/$1".{qemu,console} >&2
	if (($2 == timed_out)); then
		echo "$0: the command did not end within $seconds s" >&2
		return $timed_out
	fi
	echo "$0: the guest stopped before its command ended" >&2
	return $rig_failed
}
