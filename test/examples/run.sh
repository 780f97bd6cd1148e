#!/bin/bash
# Runs the examples on shm: the programs as their comments say, and the channel's cases.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

# shellcheck source=test/lib.sh
. "$(dirname "$0")/../lib.sh"

own_network "$0" "$@"
build=$(realpath "${1:?usage: $0 BUILD_DIR}")

hello() {
	start server "$build/examples/hello" shm 7000
	await server says server listening
	run client 0 "$build/examples/hello" shm 7000 127.0.0.1 'Hello, %s world'
	finish server
	expect server '^Hello, %s world$'
}

echoes() {
	local port

	start server "$build/examples/echo" shm 0
	await server says server 'listening on [0-9]+$'
	port=$(awk '{ print $NF }' server.out)
	for _ in first second; do
		run client 0 "$build/examples/echo" shm "$port" 127.0.0.1 one '' {1..100}
		diff client.out <(printf '%s\n' one '' {1..100}) || return
	done
}

# refuses PROGRAM
refuses() {
	run alone 1 "$build/examples/$1" shm 7001 127.0.0.1 text
	expect alone 'no server answered'
	run usage 2 "$build/examples/$1" shm seven
	expect usage usage:
}

check hello hello
check hello-refuses refuses hello
check echo echoes
check echo-refuses refuses echo
check channel run channelcheck 0 "$build/test/channelcheck" shm
summary
