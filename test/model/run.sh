#!/bin/bash
# Has spin search every state of each model. Then each runs again with every fault that its first
# comment lists, which spin must find.
# shellcheck disable=SC2317 # `check` calls the functions
set -u

here=$(realpath "$(dirname "$0")")
: "${TEST_TIMEOUT:=300}"
# shellcheck source=test/lib.sh
. "$here/../lib.sh"

# search MODEL ERRORS [SPIN_OPTION]
search() {
	cp "$1" model.pml || return
	run spin 0 spin "${@:3}" -a model.pml
	run cc 0 cc -w -O1 -DSAFETY -o pan pan.c
	run pan 0 ./pan -n -m1000000
	expect pan "errors: $2\$"
	refuse pan 'too small|out of memory'
}

for model in "$here"/*.pml; do
	name=$(basename "$model" .pml)
	check "$name" search "$model" 0
	read -ra faults < <(sed -n 's/^ \* Faults://p' "$model")
	for fault in "${faults[@]}"; do
		check "$name-$fault" search "$model" 1 "-D$fault"
	done
done
summary
