#!/bin/bash
# Swaps Debian's DAPL for our packages and back. deb.sh runs this in a throw-away root.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

[[ -e /run/throw-away-root ]] || {
	echo "$0 would change this machine's packages: run deb.sh" >&2
	exit 2
}
: "${TEST_TIMEOUT:=120}"
# shellcheck source=test/lib.sh
. /stage/test/lib.sh
# shellcheck source=test/install/uses.sh
. /stage/test/install/uses.sh

export DEBIAN_FRONTEND=noninteractive
libdir=/usr/lib/$(gcc -print-multiarch)
ours=(libnudapl2 libnudapl2-verbs libnudapl2-tls libnudapl2-libfabric libnudapl-dev nudapl-utils)
theirs=(libdapl2 libdapl-dev dapl2-utils)

# No archive, none of the host's hooks or excluded paths, and no slow index of manual pages.
rm -rf /etc/apt/{sources.list,sources.list.d/*,apt.conf.d/*} /etc/dpkg/dpkg.cfg.d/* \
	/var/lib/man-db/auto-update

# apt_install NAME ARGUMENTS...
apt_install() {
	run "$1" 0 apt-get install -y -o Dpkg::Use-Pty=0 -o APT::Sandbox::User=root "${@:2}"
}

# are STATUS PACKAGE...
are() {
	local package

	for package in "${@:2}"; do
		[[ $(dpkg-query -W -f='${db:Status-Status}' "$package") == "$1" ]] ||
			die "$package is not $1"
	done
}

# intact PACKAGE...: installed, with every file but dat.conf as it was shipped.
intact() {
	are installed "$@"
	run verify 0 dpkg --verify "$@"
	! grep -v /etc/dat.conf verify.out || die "those files have changed"
	run check 0 apt-get check
}

purge() {
	run purge 0 dpkg --purge "${ours[@]}" "${theirs[@]}"
	[[ ! -e /etc/dat.conf && ! -e $libdir/libdat2.so.2 ]] || die "purging left files"
}

start_from_debian() {
	purge
	apt_install debian /stage/theirs/*.deb
}

# dtest_passes ADAPTER LIBRARY
dtest_passes() {
	local dtest=("${as_user[@]}" env LD_DEBUG=libs dtest -P "$1") side

	start server "${dtest[@]}"
	await server listens_on $side_port
	run client 0 "${dtest[@]}" -h 127.0.0.1
	finish server
	for side in client server; do
		expect $side 'DAPL Test Complete\. PASSED'
		loaded $side "$libdir" libdat2.so.2 "$2"
	done
}

swaps_an_untouched_system() {
	start_from_debian
	apt_install swap /stage/ours/*.deb
	intact "${ours[@]}" dapl2-utils
	run verify 0 dpkg --verify libnudapl2
	refuse verify dat.conf
	expect swap 'Removing libdapl2' 'Removing libdapl-dev'
	refuse swap 'Removing dapl2-utils'
}

has_one_version() {
	run pkg-config 0 pkg-config --exact-version="$(dpkg-query -W -f='${Version}' libnudapl2)" dat2
}

has_manual_pages() {
	local page

	for page in 1/datperf.1 3/dat_ia_open.3 5/dat.conf.5nudapl 7/nudapl.7; do
		run page 0 man "${page##*.}" "$(basename "${page%.*}")"
		expect page 'NuDAPL Manual'
	done
}

edit_is_kept() {
	cmp "$scratch/edited" /etc/dat.conf || die "dat.conf has changed"
}

# swaps_an_edited_system COMMAND...
swaps_an_edited_system() {
	start_from_debian
	printf '\n%s\n' 'mine u2.0 nonthreadsafe default libdaplshm.so.2 dapl.2.0 "" ""' >>/etc/dat.conf
	cp /etc/dat.conf "$scratch/edited"
	"$@"
	intact "${ours[@]}" dapl2-utils
	edit_is_kept
	run purge 0 dpkg --purge libdapl2 libdapl-dev
	edit_is_kept
	dtest_passes mine libdaplshm.so.2
}

with_apt_unattended() {
	apt_install swap -o Dpkg::Options::=--force-confold /stage/ours/*.deb
}

with_dpkg_and_the_default_answer() {
	run remove 0 dpkg --remove libdapl-dev
	run swap 0 sh -c 'echo | dpkg --install /stage/ours/*.deb'
	expect swap 'The default action is to keep your current version'
}

swaps_back() {
	apt_install back -o Dpkg::Options::=--force-confold /stage/theirs/*.deb
	run purge 0 dpkg --purge "${ours[@]}"
	intact "${theirs[@]}"
	edit_is_kept
}

works_without_rdma_core() {
	purge
	run remove 0 dpkg --remove --force-depends libibverbs1 librdmacm1
	[[ ! -e $libdir/libibverbs.so.1 ]] || die "libibverbs is still there"
	run install 0 dpkg --install /stage/ours/{libnudapl2,nudapl-utils}_*.deb /stage/theirs/dapl2-utils_*.deb
	dtest_passes shm libdaplshm.so.2
	dtest_passes tcp libdapltcp.so.2
}

check untouched swaps_an_untouched_system
check dtest dtest_passes shm libdaplshm.so.2
check version has_one_version
check manual has_manual_pages
check_uses package /usr/bin "$libdir"
check edited-apt swaps_an_edited_system with_apt_unattended
check edited-dpkg swaps_an_edited_system with_dpkg_and_the_default_answer
check back swaps_back
check without-rdma-core works_without_rdma_core
summary
