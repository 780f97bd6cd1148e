# shellcheck shell=bash
# What `make demo` runs. A part of run.sh.
# shellcheck disable=SC2154,SC2317 # run.sh sets the variables, and `check` calls the functions

demo() {
	run demo 0 "$top/examples/demo/run.sh" "$build"
	expect demo 'PEER_REJECTED with private data "protocol 2"' \
		'ESTABLISHED with private data "welcome"' 'transport is SHM$' '^read +1048576( +[0-9.]+){2} +[1-9][0-9]*$'
}

# builds STATUS SOURCE: twenty files of that text, by the project's own rules.
builds() {
	local files=({1..20}.c) objects=(build/obj/{1..20}.o)

	tee "${files[@]}" <<<"$2" >/dev/null
	mkdir build && touch build/probes.mk
	run make "$1" env -u MAKEFLAGS -u V "$top/examples/demo/quietly.sh" \
		make -f "$top/mk/rules.mk" BUILD=build bindir=/bin libdir=/lib "${objects[@]}"
}

builds_quietly() {
	builds 0 'int number;'
	[[ $(<make.out) =~ ^Building\ NuDAPL\ \.{2,}\ done$ ]] || die "it printed more, or less"
}

shows_errors() {
	builds 2 'int number = absent;'
	expect make '^1\.c:1:.*error: .*absent'
	refuse make 'done$| CC '
}

check demo demo
check demo-builds-quietly builds_quietly
check demo-shows-errors shows_errors
