# shellcheck shell=bash
# What `make demo` runs. A part of run.sh.
# shellcheck disable=SC2154,SC2317 # run.sh sets the variables, and `check` calls the functions

demo() {
	run demo 0 "$top/examples/demo/run.sh" "$build"
	expect demo 'PEER_REJECTED with private data "protocol 2"' \
		'ESTABLISHED with private data "welcome"' 'transport is SHM$' '^read +1048576( +[0-9.]+){2} +[1-9][0-9]*$'
}

check demo demo
