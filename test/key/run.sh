#!/bin/bash
# tcp with a key: its own cases, DAT's behaviour, and OpenSSL's tools as peers.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

here=$(realpath "$(dirname "$0")")
: "${TEST_TIMEOUT:=300}"
# shellcheck source=test/lib.sh
. "$here/../lib.sh"
# shellcheck source=test/auto/lib.sh
. "$here/../auto/lib.sh"

build=$(realpath "${1:?usage: $0 BUILD_DIR}")
own_network "$0" "$@"
[[ ${TEST_OWN_NETWORK-} ]] || die "these tests change the network, and so need a namespace"
readonly port=7000 messages=300
make_key "$scratch/job.key"
key=$(<"$scratch/job.key")

keyed() {
	NUDAPL_TCP_KEY_FILE=$scratch/job.key "$@"
}

# Each group has its own key files. They mostly wait, and so run beside the stress model.
own_cases() {
	local group groups=(callers file process wire)

	for group in "${groups[@]}"; do
		mkdir "$group"
		start "$group" env --chdir="$group" "$build/test/keycheck" tcp --filter "$group.*"
	done
	keyed run stress 0 "$build/test/stresscheck" tcp --filter 'stress.*'
	for group in "${groups[@]}"; do
		finish "$group"
	done
}

behaviour() {
	keyed run datcheck 0 "$here/../behaviour.sh" "$build/bin/datcheck" tcp "$here/../skips/tcp"
}

faults_and_a_storm() {
	keyed run faults 0 "$build/test/softcheck" tcp --filter 'faults.*'
	keyed run seen 0 "$build/test/softcheck" tcp --filter 'seen.*'
	keyed run backlog 0 "$build/test/tcpcheck" tcp --filter 'backlog.*'
	NUDAPL_TCP_CRC=1 run crc 0 "$build/test/softcheck" tcp --filter 'faults.*'
	keyed run storm 0 "$build/test/softcheck" tcp --filter 'storm.rejects*'
}

under_valgrind() {
	keyed run valgrind 0 valgrind --quiet --error-exitcode=9 --leak-check=full "$build/test/memcheck" tcp
}

# A server of datperf on another host, with the key.
through_auto() {
	local client=(nsenter --net="$NEAR_NETWORK" "$build/bin/datperf" --port "$port" --adapter auto --measure bandwidth
		--size 70001 --iterations "$messages" --warmup 0 --wait block --verify --json 192.0.2.2)

	keyed start server nsenter --net="$FAR_NETWORK" "$build/bin/datperf" --port $port --bind 192.0.2.2
	await server listens_on $port "/proc/$(<FAR.out)"
	if [[ $1 == keyed ]]; then
		keyed run client 0 "${client[@]}"
		finish server
		expect client "\"verified\": *$messages\b" '"transport": *"TCP"'
	else
		run client 1 "${client[@]}"
		expect client NON_PEER_REJECTED 'it demands a key'
		await server says server 'refusing a caller at 192.0.2.1: it has no key'
	fi
}

between_hosts() {
	two_hosts
	through_auto "$1"
}

# What OpenSSL's own client sends inside TLS is a request for the listener's consumer.
openssl_calls() {
	keyed start server "$build/examples/echo" tcp $port
	await server listens_on $port
	run client 0 sh -c "(printf 'MPA ID Req Frame\0\1\0\0'; until grep -aq 'MPA ID Rep' client.out; do sleep 0.02; done) |
		openssl s_client -connect 127.0.0.1:$port -tls1_3 -psk $key"
	expect client 'Reused, TLSv1.3, ' '(Temp Key|Negotiated TLS1.3 group): '
	refuse client 'BEGIN CERTIFICATE|New Session Ticket'
}

# The listener asks for another hello, with a group that it takes.
groups_differ() {
	local group

	for group in P-256 X25519:P-256; do
		printf '%s\n' 'openssl_conf = a' '[a]' 'ssl_conf = b' '[b]' 'system_default = c' '[c]' "Groups = $group" >"$group.cnf"
	done
	OPENSSL_CONF=P-256.cnf keyed start server "$build/examples/echo" tcp $port
	await server listens_on $port
	OPENSSL_CONF=X25519:P-256.cnf keyed run client 0 "$build/examples/echo" tcp $port 127.0.0.1 text
	expect client '^text$'
}

# calls_openssl ARGUMENTS...: its server prints what it gets.
calls_openssl() {
	start server sh -c "sleep infinity | openssl s_server -accept 127.0.0.1:$port -num_tickets 0 $*"
	await server listens_on $port
	keyed start client "$build/examples/echo" tcp $port 127.0.0.1 text
}

openssl_listens() {
	calls_openssl -nocert -psk "$key" -psk_identity NuDAPL
	await client says server 'MPA ID Req Frame'
}

# Not even one that this machine trusts takes the key's place.
listener_has_a_certificate() {
	run certificate 0 openssl req -x509 -newkey ec -pkeyopt group:P-256 -nodes -subj /CN=127.0.0.1 \
		-keyout secret.pem -out public.pem
	SSL_CERT_FILE=public.pem calls_openssl -key secret.pem -cert public.pem
	await client says client 'cannot connect to the listener'
	refuse server 'MPA ID'
}

without_openssl() {
	mkdir bin lib
	cp "$build/bin/datinfo" bin && cp -a "$build"/lib/lib{dat2,daplcommon,daplshm,dapltcp,daplauto}.so* lib || return
	run plain 0 bin/datinfo tcp
	for adapter in tcp auto; do
		keyed run keyed 1 bin/datinfo $adapter
		expect keyed 'cannot use NUDAPL_TCP_KEY_FILE: .*built without OpenSSL' DAT_MODEL_NOT_SUPPORTED
	done
}

check cases own_cases
check datcheck behaviour
check faults-and-a-storm faults_and_a_storm
check valgrind under_valgrind
check auto between_hosts keyed
check auto-refuses between_hosts plain
check openssl-calls openssl_calls
check groups-differ groups_differ
check openssl-listens openssl_listens
check listener-has-a-certificate listener_has_a_certificate
check built-without-openssl without_openssl
summary
