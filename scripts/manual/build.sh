#!/bin/bash
# Makes the manual in DIRECTORY/man1 and so on. Without LOWDOWN it has only the pages of the calls.
set -euo pipefail

out=${1:?usage: $0 DIRECTORY VERSION [LOWDOWN]}
version=${2:?usage: $0 DIRECTORY VERSION [LOWDOWN]}
lowdown=${3-}
here=$(dirname "$0")
top=$here/../..
footer="$(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F) \"NuDAPL $version\" \"NuDAPL Manual\""

rows() {
	sed -E '/^#/d; s/ \| ?/\t/g' "$here/pages"
}

# A sed script that adds the name of a manual page to each link that has one.
links() {
	local files source page

	while IFS=$'\t' read -r files source _; do
		page=${files%% *}
		printf 's/\\[([^]]*)\\]\\(%s[^)]*\\)/\\1 <**%s**(%s)>/g\n' "$source" "${page%.*}" "${page##*.}"
	done < <(rows)
}

# sections SOURCE NAME LEFT_OUT: the Markdown with its headings one level up, and no title.
sections() {
	awk -v name="$2" -v left_out="^## ($3)\$" '
		/^```/ { code = !code }
		!code && /^## / { skipping = $0 ~ left_out }
		skipping { next }
		NR == 1 { $0 = "## Description" }
		$0 == "## " name { $0 = "## Usage" }
		!code && /^## / { $0 = toupper($0) }
		!code { sub(/^##/, "#") }
		{ print }' "$top/docs/$1"
}

convert() {
	"$lowdown" -Tman --nroff-nolinks --out-no-smarty --parse-no-metadata --parse-no-super |
		awk -f "$here/tidy.awk"
}

# The overview names every page, and the others name the overview.
see_also() {
	echo '.SH SEE ALSO'
	if [[ $1 == nudapl.7 ]]; then
		(rows | sed '1d; s/[ \t].*//' && cd "$out/man3" && grep -l '^\.TH' -- *) |
			sed -E 's/-/\\-/; s/(.*)\.(.)$/.BR \1 (\2),/; $s/,$//'
	else
		echo '.BR nudapl (7)'
	fi
}

# page FILES SOURCE SUMMARY LEFT_OUT
page() {
	local files alias
	read -ra files <<<"$1"
	local name=${files[0]%.*} section=${files[0]##*.} names=${files[*]%.*}

	mkdir -p "$out/man$section"
	{
		printf '%s\n' ".TH ${name^^} $section $footer" '.nr HY 0' .nh '.ad l' \
			'.SH NAME' "${names// /, } \\- $3"
		sections "$2" "$name" "$4" | sed -E "$(links)" | convert
		see_also "${files[0]}"
	} >"$out/man$section/${files[0]}"
	for alias in "${files[@]:1}"; do
		echo ".so man$section/${files[0]}" >"$out/man$section/$alias"
	done
}

rm -rf "$out"/man[1-8]
mkdir -p "$out/man3"
awk -v out="$out" -v footer="$footer" -f "$here/calls.awk" \
	"$top"/include/dat2/{dat_error,dat,udat,dat_ib_extensions,dat_registry,dat_nudapl}.h
[[ $lowdown ]] || exit 0
while IFS=$'\t' read -r files source summary left_out; do
	page "$files" "$source" "$summary" "$left_out"
done < <(rows)
