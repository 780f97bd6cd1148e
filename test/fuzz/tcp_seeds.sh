# shellcheck shell=bash
# Frames for the tcp target to start from. Sourced by run.sh.
# shellcheck disable=SC2154

# All of these print hex. The keys and lengths are those of world.c.
filler() { printf "%$1s" '' | sed 's/ /5a/g'; }

frame() {
	local length=$((${#1} / 2))

	printf '%04x%s%0*d' "$length" "$1" $((2 * (-(length + 2) & 3) + 8)) 0
}

# tagged LAST OPCODE KEY ADDRESS PAYLOAD
tagged() { frame "$(printf '%02x4%x%08x%016x%s' $((0x81 | $1 << 6)) "${@:2}")"; }
# untagged LAST OPCODE KEY QUEUE SEQUENCE OFFSET PAYLOAD
untagged() { frame "$(printf '%02x4%x%08x%08x%08x%08x%s' $((1 | $1 << 6)) "${@:2}")"; }
# read_request SEQUENCE LENGTH KEY
read_request() { untagged 1 1 0 1 "$1" 0 "$(printf '%08x%016x%08x%08x%016x' 9 0 "$2" "$3" 0)"; }
# atomic CODE
atomic() { untagged 1 10 0 1 1 0 "$(printf '%08x%08x%08x%016x%s' "$1" 1 1 8 "$(filler 32)")"; }

for crc in 0 0x18; do
	for late in 0 0x20; do
		seed $((crc | late)) "$(untagged 0 3 0 0 1 0 "$(filler 5)")" \
			"$(untagged 1 3 0 0 1 5 "$(filler 11)")"
		seed $((crc | late)) "$(untagged 1 6 3 0 1 0 "$(filler 9)")" \
			"$(untagged 1 5 0 0 2 0 "$(filler 2900)")" "$(untagged 1 3 0 0 3 0 '')"
		seed $((crc | late)) "$(tagged 1 0 3 1 "$(filler 10)")" \
			"$(untagged 1 8 0 0 1 0 "$(filler 8)")"
	done
	seed $((crc | 1)) "$(tagged 0 0 1 0 "$(filler 3000)")" "$(tagged 1 0 1 4093 "$(filler 3)")"
	seed $((crc | 2)) "$(read_request 1 0 0)" "$(read_request 2 2000 2)"
	seed $((crc | 3)) "$(untagged 1 3 0 0 1 0 '')" "$(untagged 1 4 3 0 2 0 "$(filler 1)")"
	seed $((crc | 0x44)) "$(tagged 1 2 256 0 '')" "$(tagged 1 2 256 0 "$(filler 16)")"
	seed $((crc | 0x40)) "$(tagged 0 2 256 0 "$(filler 7)")" "$(tagged 1 2 256 7 "$(filler 9)")" \
		"$(untagged 1 11 0 3 1 0 "00000001$(filler 8)")" "$(tagged 1 2 256 0 "$(filler 3000)")"
	seed $((crc)) "$(atomic 0)"
	seed $((crc)) "$(atomic 2)"
done
seed 0x80 "$(printf 'MPA ID Req Frame' | basenc --base16)" 50020007 8004c004 "$(filler 3)"
seed 0x81 "$(printf 'MPA ID Rep Frame' | basenc --base16)" 20010004 02000200

FUZZ_ALL_VALID=1 "$build/test/tcpfuzz" "$corpus"/*
# These end the link: a Terminate, a byte too many for each sink, and a lone header with a bad key.
seed 0x40 "$(untagged 1 7 0 2 1 0 01000000)"
seed 0 "$(untagged 1 3 0 0 1 0 "$(filler 17)")"
seed 0 "$(tagged 1 0 1 4088 "$(filler 9)")"
seed 0x40 "$(tagged 1 2 256 0 "$(filler 17)")"
seed 0 "$(tagged 1 0 9 0 "$(filler 3000)" | cut -c -32)"
