# shellcheck shell=bash
# datperf as a server and a client, and when one of them is lost. A part of run.sh.
# shellcheck disable=SC2154,SC2317 # run.sh sets the variables, and `check` calls the functions

server_prefix=()

# serve ADDRESS OPTIONS...: starts a server on a free port, and sets $port and $client.
serve() {
	start server "${server_prefix[@]}" "$datperf" --bind "$1" --port 0 "${@:2}"
	await server says server 'listening on .* port [0-9]+$'
	port=$(sed -n 's/.*listening on .* port //p' server.out)
	client=("$datperf" --adapter "$adapter" --port "$port" "$1")
}

two_commands() {
	serve "$1"
	reports client "${client[@]}" -o write -m bandwidth -s 3000 -n 40 --warmup 0 --verify --json
	finish server
	holds client '.results[0].verified == 40'
}

# served OPTIONS...: a test of the protocol's second version, with the CPU time of both ends.
served() {
	serve 127.0.0.1
	reports client "${client[@]}" -n 40 --warmup 2 --verify --json "$@"
	finish server
	holds client '.results[0] | .verified >= 42 and .server_cpu.elapsed_seconds > 0'
}

serve_as_older() {
	server_prefix=("${preloaded[@]}" LD_PRELOAD="$build/test/older.so")
	serve 127.0.0.1
}

older_server_serves() {
	serve_as_older
	reports client "${client[@]}" -C 2 -n 40 --warmup 2 --verify --json --show-cpu --progress 3600
	finish server
	holds client '.results[0] | .verified == 84 and .client_cpu != null and .server_cpu == null'
}

# older_server_refuses FEATURE OPTIONS...
older_server_refuses() {
	serve_as_older
	run client 1 "${client[@]}" "${@:2}"
	finish server 1
	expect client "the server's datperf is too old for $1: "
}

older_client_is_served() {
	serve 127.0.0.1
	reports client "${preloaded[@]}" LD_PRELOAD="$build/test/older.so" "${client[@]}" -n 40 --warmup 2 -V --json
	finish server
	holds client '.results[0].verified == 84'
}

server_lacks_atomics() {
	server_prefix=("${preloaded[@]}" LD_PRELOAD="$build/test/lacking.so")
	serve 127.0.0.1
	run client 1 "${client[@]}" -o fetch-add
	finish server 1
	expect client "the server failed: adapter $adapter cannot do --operation fetch-add"
}

port_in_use() {
	serve 127.0.0.1
	run second 1 "$datperf" --bind 127.0.0.1 --port "$port"
	expect second 'cannot listen .*: Address already in use'
}

no_server() {
	serve 127.0.0.1
	kill "$(child_of "${started[server]}")"
	finish server 143
	run client 1 "${client[@]}"
	expect client 'cannot reach a server .*: Connection refused'
}

server_fails() {
	serve 127.0.0.1 --adapter no-such-adapter
	run client 1 "${client[@]}"
	finish server 1
	expect client 'the server failed: cannot open adapter no-such-adapter: DAT_PROVIDER_NOT_FOUND'
}

# stranger BYTES PATTERN: a client that sends these bytes, and then nothing.
stranger() {
	serve 127.0.0.1 --timeout 1
	exec 3<>"/dev/tcp/127.0.0.1/$port"
	printf %b "$1" >&3
	finish server 1
	expect server "$2"
}

# start_endless OPTIONS...: a server and a client, both in their timed loops.
start_endless() {
	serve 127.0.0.1
	start client "${client[@]}" -s 64 --duration 3600 "$@"
	await client says client iterations
}

# loses VICTIM SURVIVOR OPTIONS...
loses() {
	start_endless "${@:3}"
	kill -KILL "$(child_of "${started[$1]}")"
	finish "$2" 1
	expect "$2" "the $1 (went away|is lost)"
}

# loses_churn VICTIM SURVIVOR: a connect or a disconnect may notice it before the channel does.
loses_churn() {
	start_endless -m churn
	kill -KILL "$(child_of "${started[$1]}")"
	finish "$2" 1
	expect "$2" "the $1 (went away|is lost)|got DAT_CONNECTION_EVENT_|dat_(cr_accept|ep_[a-z]+): "
}

server_stops() {
	start_endless --timeout 2
	kill -STOP "$(child_of "${started[server]}")"
	finish client 1
	expect client 'no progress for 2 s'
}

# pinned PID: the CPUs that its main thread may use.
pinned() {
	sed -n 's/^Cpus_allowed_list:\s*//p' "/proc/$1/status"
}

pins() {
	local allowed first last

	allowed=$(pinned $$)
	first=${allowed%%[-,]*} last=${allowed##*[-,]}
	start_endless --cpu "$last" --server-cpu "$first"
	[[ $(pinned "$(child_of "${started[client]}")") == "$last" ]] || die "the client is not pinned"
	[[ $(pinned "$(child_of "${started[server]}")") == "$first" ]] || die "the server is not pinned"
}

for operation in send write read; do
	for measure in latency bandwidth; do
		name=datperf-$operation-$measure
		check "$name-server-killed" loses server client -o $operation -m $measure
		check "$name-client-killed" loses client server -o $operation -m $measure
	done
done
check datperf-pins pins
check datperf-ipv4 two_commands 127.0.0.1
if grep -sq ' lo$' /proc/net/if_inet6; then
	check datperf-ipv6 two_commands ::1
fi
check datperf-served-atomics served -o compare-swap
check datperf-served-srq served -o write-imm --srq -C 3
check datperf-served-churn served -m churn
check datperf-older-server older_server_serves
check datperf-older-server-atomics older_server_refuses atomics -o fetch-add
check datperf-older-server-write-imm older_server_refuses '--operation write-imm' -o write-imm
check datperf-older-server-srq older_server_refuses --srq --srq
check datperf-older-server-churn older_server_refuses '--measure churn' -m churn
check datperf-older-client older_client_is_served
check datperf-server-lacks-atomics server_lacks_atomics
check datperf-fetch-add-server-killed loses server client -o fetch-add -s 8
check datperf-srq-client-killed loses client server -o write-imm --srq -C 3
check datperf-churn-server-killed loses_churn server client
check datperf-churn-client-killed loses_churn client server
check datperf-port-in-use port_in_use
check datperf-no-server no_server
check datperf-server-fails server_fails
check datperf-server-stops server_stops
check datperf-blocked-client-loses-server loses server client --wait block
check datperf-other-protocol stranger 'GET / HTTP/1.0\r\n\r\n' 'the client is not datperf'
check datperf-other-version stranger 'datperf\0\0\0\0\x63' 'speaks version 99'
check datperf-silent-client stranger '' 'no progress for 1 s'
