# shellcheck shell=bash
# What a user does with an installed copy. Root does it as nobody.

unset DAT_OVERRIDE LD_LIBRARY_PATH LD_PRELOAD PKG_CONFIG_PATH MAKEFLAGS

as_user=()
((EUID != 0)) || as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups)

# shellcheck disable=SC2154 # test/lib.sh makes it
chmod 755 "$scratch"
umask 022
# The sources, where any user can read them.
cp "$(dirname "${BASH_SOURCE[0]}")"/*.{c,cpp,txt} "$scratch"
chmod 644 "$scratch"/*.{c,cpp,txt}

# with LIBDIR NAME COMMAND...: runs it as the user, who has set the paths that LIBDIR needs.
with() {
	local paths=(LD_LIBRARY_PATH="$1" PKG_CONFIG_PATH="$1/pkgconfig")

	[[ $1 != /usr/lib/* ]] || paths=()
	chmod 777 .
	run "$2" 0 "${as_user[@]}" env TMPDIR="$PWD" "${paths[@]}" "${@:3}"
}

# loaded NAME LIBDIR LIBRARY...: what LD_DEBUG=libs printed shows that they came from there.
loaded() {
	local library path

	for library in "${@:3}"; do
		path=$(sed -n "s|.*calling init: \(.*/$library\)\$|\1|p" "$1.out" | head -n 1)
		[[ $path -ef $2/$library ]] || die "$1 took $library from '$path', not from $2"
	done
}

# datperf_runs BINDIR LIBDIR: with no path set.
datperf_runs() {
	local adapter

	for adapter in shm tcp auto; do
		run $adapter 0 "${as_user[@]}" env LD_DEBUG=libs \
			"$1/datperf" --loopback --verify -n 100 --adapter $adapter
		loaded $adapter "$2" libdat2.so.2 libdaplcommon.so.1 libdapl$adapter.so.2
	done
}

# consumer_runs LIBDIR COMPILER LANGUAGE
consumer_runs() {
	local flags

	with "$1" pkg-config pkg-config --cflags --libs dat2
	read -ra flags <pkg-config.out
	with "$1" compiler "$2" -x "$3" -Wall -Wextra -Werror "$scratch/consumer.c" "${flags[@]}" -o consumer
	with "$1" consumer env LD_DEBUG=libs ./consumer shm
	with "$1" version pkg-config --modversion dat2
	expect consumer '^shm takes 256 bytes' "^built with $(<version.out), runs on $(<version.out)\$"
	loaded consumer "$1" libdat2.so.2
}

# cmake_builds LIBDIR: the C consumer and the C++ one, which then run with no path set.
cmake_builds() {
	local search=()

	[[ $1 == /usr/lib/* ]] || search=(-DCMAKE_PREFIX_PATH="$1/cmake")
	with "$1" version pkg-config --modversion dat2
	with "$1" cmake cmake -S "$scratch" -B . -DVERSION="$(<version.out)" "${search[@]}"
	with "$1" compiler cmake --build .
	run consumer 0 "${as_user[@]}" env LD_DEBUG=libs ./consumer shm
	loaded consumer "$1" libdat2.so.2
	run literals 0 "${as_user[@]}" ./literals
	expect literals '^no cast was needed'
}

# old_source_runs LIBDIR: the consumer, with the header and the library name of DAT 1.2.
old_source_runs() {
	local flags

	sed 's|<dat2/udat.h>|<dat/udat.h>|' "$scratch/consumer.c" >old.c
	with "$1" pkg-config pkg-config --cflags --libs-only-L dat2
	read -ra flags <pkg-config.out
	with "$1" compiler gcc old.c "${flags[@]}" -ldat -o old
	expect compiler 'is the header of DAT 1.2'
	with "$1" old ./old shm
	expect old '^shm takes 256 bytes'
}

# dlopen_works LIBDIR
dlopen_works() {
	local flags name

	with "$1" pkg-config pkg-config --cflags dat2
	read -ra flags <pkg-config.out
	with "$1" compiler gcc -Wall -Wextra -Werror "$scratch/loader.c" "${flags[@]}" -ldl -o loader
	for name in libdat2.so.2 libdat2.so; do
		with "$1" loader env LD_DEBUG=libs ./loader $name shm tcp shm
		expect loader "^opened shm through $name" "^opened tcp through $name"
		loaded loader "$1" $name libdaplshm.so.2
	done
}

# check_uses NAME BINDIR LIBDIR: all of the above.
check_uses() {
	check "$1-datperf" datperf_runs "$2" "$3"
	check "$1-c" consumer_runs "$3" gcc c
	check "$1-c++" consumer_runs "$3" g++ c++
	check "$1-cmake" cmake_builds "$3"
	check "$1-dat-1.2" old_source_runs "$3"
	check "$1-dlopen" dlopen_works "$3"
}
