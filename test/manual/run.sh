#!/bin/bash
# Holds the manual pages and the Markdown to the product. Each check then runs again on a copy of
# the documents with one fault in it, which it must notice.
# shellcheck disable=SC2317 # `check` calls the functions
# shellcheck disable=SC2016 # the backquotes are Markdown's
set -u -o pipefail

top=$(realpath "$(dirname "$0")/../..")
# shellcheck source=test/lib.sh
. "$top/test/lib.sh"

own_network "$0" "$@"
build=$(realpath "${1:?usage: $0 BUILD_DIR}")
docs=$top/docs
man=$build/man
export LC_ALL=C.UTF-8

# text PAGE: the page as `man` finds and shows it, on long lines.
text() {
	MANWIDTH=1000 man -M "$man" "$1" 2>/dev/null
}

# all_in FILE COMPLAINT: every line of the input, and there must be one, is a whole word in the file.
all_in() {
	local word count=0

	while read -r word; do
		grep -qE -- "(^|[^-[:alnum:]_])$word(\$|[^-[:alnum:]_])" "$1" || die "$2: $word"
		count=$((count + 1))
	done
	((count)) || die "found nothing to look for"
}

# blocks LANGUAGE FILE: writes each fenced block of that language to NAME-1.LANGUAGE and so on.
blocks() {
	awk -v language="$1" -v name="$(basename "$2" .md)" '
		/^```/ { file = $0 == "```" language ? name "-" ++count "." language : ""; next }
		file { print >file }' "$2"
}

every_call_has_a_page() {
	local name page

	ctags -x --language-force=c --kinds-c=pfd --_xformat=%N "$top"/include/dat2/*.h |
		grep -E '^(dats?|nudapl)_' | sort -u >calls || die "found no call"
	while read -r name; do
		page=$(man -M "$man" -w 3 "$name") || die "no page: $name"
		grep -qE "^(\.SS|#define) $name\b" "$page" || die "not described: $name"
	done <calls
}

pages_are_clean() {
	local page warnings

	cd "$man" || return
	while read -r page; do
		mandoc -T lint -W warning "$page" || die "mandoc objects to $page"
		lexgrog "$page" >/dev/null || die "apropos cannot read $page"
		warnings=$(MANWIDTH=80 man --warnings=w -l "$page" 2>&1 >/dev/null) || die "man fails on $page"
		[[ -z $warnings ]] || die "groff objects to $page: $warnings"
	done < <(grep -l '^\.TH' man?/*)
}

references_have_pages() {
	local name section

	sed 's/\\f[BIR]//g; s/\\-/-/g; s/^\.BR \([^ ]*\) /\1/' "$man"/man?/* |
		grep -oE '\b(nudapl|dat|fi_dat)[-a-z_.]*\([1-8]\)' | sort -u | tr '()' '  ' >references ||
		die "found no reference"
	while read -r name section; do
		[[ -e $man/man$section/$name.$section ]] || die "no page: $name($section)"
	done <references
}

tools_have_their_options() {
	local tool

	for tool in "$top"/tools/dat*; do
		tool=${tool##*/}
		text "$tool" >page || die "no page: $tool"
		"$build/bin/$tool" --help | grep -oE -- '(^| |\[)--?[a-zA-Z][-a-z]*' | tr -d ' [' |
			all_in page "$tool(1) lacks" || return
	done
}

datcheck_has_its_groups() {
	sed -n '/^## Groups/,/^## Skips/p' "$docs/datcheck.md" | cut -s -d '|' -f 2 >groups
	"$build/bin/datcheck" --list | cut -s -d . -f 1 | sort -u | all_in groups "no row"
}

settings_agree() {
	"$build/bin/datinfo" --json shm | jq -r '.settings[] |
		(if .max == null then "text" elif .max >= 2147483647 then "\(.min) or more"
			else "\(.min) to \(.max)" end) as $range |
		" `\(.name)` | \(.scope) | \(.default // "unset") | \($range) "' >actual || return
	sed '1,/^## Variables/d' "$docs/settings.md" | grep '^| `' | cut -d '|' -f 2-5 | diff - actual || die "the settings differ"
}

# A name such as dat_evd_wait or DAPL_WR_MAX is in the source. Debian's own are on one page.
names_exist() {
	cat "$top"/{include/dat*,include/dapl{,/kit},base,dat,dapl_common/*,kit,ofi,providers/*}/*.[ch] "$top"/tools/datcheck/*.h |
		grep -oE '\w+' | sort -u >source
	sed '/DAPL_NETWORK_/d' "$docs"/*.md | grep -oE '`(dats?|dapl|DAT|DAPL|NUDAPL)_\w*[^_*`]`' |
		tr -d '`' | sort -u | all_in source "not in the source"
}

# A block without a main function is a case of datcheck.
code_compiles() {
	local file case

	for file in "$docs"/*.md; do
		blocks c "$file"
	done
	for file in *.c; do
		case=(-I"$top" -D_GNU_SOURCE -DGROUP='"example"' -include tools/datcheck/fixture.h)
		! grep -q '^int main' "$file" || case=()
		cc -O2 -Wall -Wextra -Werror -I"$top/include" "${case[@]}" -c "$file" ||
			die "$file does not compile"
	done
}

# Types the page's commands, with the pkg-config file that an installation would have.
first_program_runs() {
	blocks c "$docs/first-program.md"
	blocks console "$docs/first-program.md"
	mv first-program-1.c first.c
	printf '%s\n' Name: Description: Version: "Cflags: -I$top/include" "Libs: -L$build/lib -ldat2" >dat2.pc
	sed -n 's/^\$ //p' first-program-1.console >commands
	run first 0 env PKG_CONFIG_PATH="$PWD" LD_LIBRARY_PATH="$build/lib" bash -e commands
	grep -v '^\$ ' first-program-1.console | diff - first.out || die "the output differs"
}

# The parts of a message, between its dots, stand in order in one string of the libraries.
messages_exist() {
	local message

	cat "$top"/{base,dat,dapl_common/*,kit,ofi,providers/{*,tcp/tls},tools/datrun}/*.c | sed -zE 's/"\s*\n\s*"//g' |
		grep -oE '"([^"\\]|\\.)*"' | sed 's/\\"/"/g' >literals
	sed '/^## Without a message/,$d' "$docs/troubleshooting.md" | cut -s -d '|' -f 2 |
		grep -oE '`[^`]+`' | tr -d '`' >messages || die "found no message"
	while read -r message; do
		grep -q -- "${message//.../%.*}" literals || die "not in the source: $message"
	done <messages
}

states_agree() {
	"$build/test/transitions" | sort -u >actual || return
	grep -E '^\| [0-9]+ ' "$docs/states.md" | tr -d '` ' >rows
	awk -F '|' '{ for (i = split($6 ? $6 : "-", events, ","); i; i--) print $3, $4, events[i] }' rows |
		sort | diff - actual || die "the table differs from state.c"
	blocks '' "$docs/states.md"
	diff <(cut -d '|' -f 2-4 rows | tr '|' '\n' | sort -u) <(grep -oE '[A-Z_0-9]+' states-1. | sort) ||
		die "the diagram differs from the table"
}

links_resolve() {
	local file link target broken=

	for file in "$docs"/*.md "$docs"/../{,examples/}README.md; do
		while read -r link; do
			target=${link%%#*}
			target=$(dirname "$file")/${target:-${file##*/}}
			[[ -e $target ]] && { [[ $link != *#* ]] || anchors "$target" | grep -qxF -- "${link#*#}"; } ||
				broken+=" ${file##*/}:$link"
		done < <(grep -oE '\]\([^):]+\)' "$file" | tr -d '()]')
	done
	[[ -z $broken ]] || die "broken:$broken"
}

anchors() {
	sed -nE '/^#+ /{ s///; s/[^-[:alnum:]_ ]//g; s/ /-/g; s/.*/\L&/p }' "$1"
}

make_pages() {
	run make 0 make -s -C "$top" BUILD="$PWD/build" DESTDIR="$PWD/a root" mandir=/pages "$@"
}

installs_and_uninstalls() {
	make_pages install-man
	diff <(cd "$man" && find . | sort) <(cd 'a root/pages' && find . | sort) || die "the pages differ"
	make_pages uninstall-man LOWDOWN=absent
	[[ -z $(find 'a root' ! -type d) ]] || die "left: $(find 'a root' ! -type d)"
}

installs_without_lowdown() {
	make_pages install-man LOWDOWN=absent
	expect make '^Left out: .* need lowdown'
	[[ $(ls 'a root/pages') == man3 && -e 'a root/pages/man3/dat_ep_post_send.3' ]] || die "wrong pages"
	make_pages install-man
	refuse make 'Left out'
	[[ -e 'a root/pages/man5/dat.conf.5' ]] || die "finding lowdown did not rebuild"
}

# notices FUNCTION FILE SED_SCRIPT COMPLAINT: the check fails, and so, once the file is edited.
notices() {
	local docs=$PWD/copy/docs man=$PWD/copy/man

	mkdir copy && cp -r "$top"/{docs,examples,include,README.md,LICENSE} "$build/man" copy || return
	sed -i "$3" "copy/$2" || return
	! ("$1") >spoiled.log 2>&1 || die "it noticed nothing"
	grep -q -- "$4" spoiled.log || die "it said: $(<spoiled.log)"
}

# both NAME FUNCTION FILE SED_SCRIPT COMPLAINT
both() {
	check "$1" "$2"
	check "$1-fault" notices "${@:2}"
}

both calls every_call_has_a_page man/man3/dat_cno.3 '/^.SS dat_cno_free/d' 'described: dat_cno_free'
both roff pages_are_clean man/man1/datcheck.1 '$a.XX' 'objects to man1/datcheck.1'
both references references_have_pages man/man3/dat_pz.3 's/nudapl (7)/nudapl (5)/' 'page: nudapl(5)'
both options tools_have_their_options man/man1/datperf.1 's/warmup/warm/' 'lacks: --warmup'
both groups datcheck_has_its_groups docs/datcheck.md '/^| `trailer`/d' 'no row: trailer'
both settings settings_agree docs/settings.md '/TCP_CRC/s/| 0 |/| 1 |/' 'settings differ'
both names names_exist docs/states.md 's/dat_ep_reset/dat_ep_rest/' 'source: dat_ep_rest'
both code code_compiles docs/datcheck.md 's/connect_pair()/connect_two()/' 'datcheck-1.c does not'
both first-program first_program_runs docs/first-program.md 's/"Hello by/"Bye by/' 'output differs'
both messages messages_exist docs/troubleshooting.md 's/is down`/is out`/' 'source: .* is out'
both states states_agree docs/states.md 's/, `BROKEN`//' 'table differs'
both links links_resolve docs/shm.md 's/^## A stopped peer/## Stops/' 'shm.md#a-stopped-peer'
check install installs_and_uninstalls
check without-lowdown installs_without_lowdown
summary
