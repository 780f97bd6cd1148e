#!/bin/bash
# Runs make with a row of dots in place of its steps. Usage: quietly.sh MAKE [ARGUMENT]...
set -euo pipefail

readonly steps_per_dot=5

# Whatever is not a step, such as a compiler's error, goes to stderr on a line of its own.
condense() {
	local line steps=0 dotted=1

	while IFS= read -r line; do
		if [[ $line =~ ^\ \ [A-Z]+\ +[^\ ]+$ ]]; then
			((steps++ % steps_per_dot)) || { printf . && dotted=1; }
		else
			((!dotted)) || echo
			dotted=0
			printf '%s\n' "$line" >&2
		fi
	done
}

printf 'Building NuDAPL .'
"$@" --silent 2>&1 | condense
echo ' done'
