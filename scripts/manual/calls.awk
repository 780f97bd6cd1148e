# Writes the pages of section 3 from the headers: awk -v out=DIRECTORY -v footer=TEXT -f calls.awk
#
# A /** comment that begins "DOC: page - summary" starts a page. One that begins "call - summary"
# describes the declaration after it, and @word in it is a parameter. Whatever else stands on a page
# is shown as it is, followed by the types that the page names.

function fail(why) {
	printf "%s:%d: %s\n", FILENAME, FNR, why >"/dev/stderr"
	failed = 1
	exit 1
}

function next_line() {
	if ((getline) <= 0)
		fail("the file ends too early")
}

function escape(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	return text ~ /^[.']/ ? "\\&" text : text
}

function verbatim(line) {
	sub(/^\t\t/, "        ", line)
	sub(/^\t/, "    ", line)
	gsub(/[ \t]+\/\*/, " /*", line)
	return line ~ /^ \/\*/ ? "   " escape(line) "\n" : escape(line) "\n"
}

function prose(line) {
	if (line == "")
		return ".PP\n"
	line = escape(line)
	gsub(/(dats?_|DAT_|NUDAPL_)[A-Za-z0-9_]+(\.h)?/, "\\fB&\\fR", line)
	gsub(/@[a-z_]+/, "\\fI&\\fR", line)
	gsub(/@/, "", line)
	return line "\n"
}

function add_name(name) {
	names[page] = names[page] " " name
	page_of[name] = page
}

# A macro's parameter has the type that it is cast to, or that of its namesake in the last function.
function typed(parameter, body) {
	if (index(body, "DAT_IB_CALL_(" parameter ","))
		return "DAT_HANDLE " parameter
	if (index(body, "DAT_IB_CONTEXT_(" parameter ")"))
		return "DAT_CONTEXT " parameter
	if (match(body, "[(][A-Za-z0-9_ *]+[)][(]" parameter "[)]")) {
		body = substr(body, RSTART + 1, RLENGTH - length(parameter) - 4)
		return body (body ~ /\*$/ ? "" : " ") parameter
	}
	if (!(parameter in last_declared))
		fail("cannot tell the type of " parameter)
	return last_declared[parameter]
}

function read_declaration(    text) {
	next_line()
	text = $0
	while (text ~ /^#/ ? /\\$/ : !/\);?$/) {
		next_line()
		text = text " " $0
	}
	if (text ~ /^static/)
		while ($0 != "}")
			next_line()
	gsub(/[ \t\\]+/, " ", text)
	return text
}

function prototype(name, text,    list, count, i, at, parameter, line, width, result) {
	if (index(text, "#define " name " ") == 1)
		return "\\fB" text "\\fR\n"
	if (!(at = index(text, " " name "(")))
		fail("the comment on " name " stands before something else")
	line = substr(text, at + length(name) + 2)
	count = split(substr(line, 1, index(line, ")") - 1), list, ", ")
	result = "\\fBDAT_RETURN " name "("
	width = length(result) - 3
	for (i = 1; i <= count; i++) {
		line = text ~ /^#/ ? typed(list[i], text) : list[i]
		if (match(line, /[a-z_]+(\[\])?$/))
			parameter = substr(line, RSTART)
		if (text !~ /^#/ && RSTART)
			last_declared[parameter] = line
		if (width + length(line) > 68) {
			result = result "\\fR\n\\fB        "
			width = 8
		} else if (i > 1) {
			result = result " "
		}
		width += length(line) + 2
		parameters[parameter] = name
		sub(/[a-z_]+(\[\])?$/, "\\fI&\\fB", line)
		result = result line (i < count ? "," : ");\\fR\n")
	}
	return result
}

function check_parameters(name, text,    word) {
	while (match(text, /@[a-z_]+/)) {
		word = substr(text, RSTART + 1, RLENGTH - 1)
		text = substr(text, RSTART + RLENGTH)
		if (parameters[word] != name && parameters[word "[]"] != name)
			fail(name " has no parameter " word)
	}
}

function read_comment(    title, at, name, summary, text, body, declaration) {
	next_line()
	title = substr($0, 4)
	if (!(at = index(title, " - ")))
		fail("expected \"name - summary\"")
	name = substr(title, 1, at - 1)
	summary = substr(title, at + 3)
	for (next_line(); $0 != " */"; next_line()) {
		text = text " " $0
		body = body prose(substr($0, 4))
	}
	if (sub(/^DOC: /, "", name)) {
		pages[++page_count] = page = name
		header[page] = substr(FILENAME, index(FILENAME, "dat2/"))
		summaries[page] = summary
		description[page] = substr(body, 5)
	} else {
		if (!page)
			fail(name " is on no page")
		declaration = prototype(name, read_declaration())
		check_parameters(name, summary text)
		add_name(name)
		synopsis[page] = synopsis[page] ".PP\n" declaration
		description[page] = description[page] ".SS " name "\n" \
			prose(toupper(substr(summary, 1, 1)) substr(summary, 2) ".") substr(body, 5)
	}
	words[page] = words[page] " " declaration text
}

function read_type(    text) {
	for (text = lead; !/^}/; next_line())
		text = text verbatim($0)
	types[substr($2, 1, length($2) - 1)] = text verbatim($0)
}

# Returns the types that the text names, and those that they name. Adds its calls' pages to `related`.
function follow(text,    list, count, i, word, result) {
	gsub(/\\f[BIR]/, " ", text)
	count = split(text, list, /[^A-Za-z0-9_]+/)
	for (i = 1; i <= count; i++) {
		word = list[i] in page_of ? page_of[list[i]] : list[i]
		if (word == page || seen[page, word]++)
			continue
		if (word in summaries)
			related = related ".BR " word " (3),\n"
		else if (word in types && word !~ /_MASK$|^DAT_BOOLEAN$/)
			result = result "\n" types[word] follow(types[word])
	}
	return result
}

function write_page(    file, list, count, i, title, definitions) {
	file = out "/man3/" page ".3"
	title = page names[page]
	gsub(/ /, ", ", title)
	related = ""
	definitions = rest[page] follow(words[page])
	gsub(/\n\n+/, "\n\n", definitions)
	sub(/^\n+/, "", definitions)
	sub(/\n+$/, "", definitions)
	printf ".TH %s 3 %s\n.nr HY 0\n.nh\n.ad l\n", toupper(page), footer >file
	printf ".SH NAME\n%s \\- %s\n", title, summaries[page] >file
	printf ".SH SYNOPSIS\n.nf\n.B #include <%s>\n%s.fi\n", header[page], synopsis[page] >file
	printf ".PP\nLink with \\fB\\-ldat2\\fR.\n.SH DESCRIPTION\n%s", description[page] >file
	if (names[page])
		printf ".SH RETURN VALUE\n%s", returns >file
	if (definitions)
		printf ".SH DEFINITIONS\n.EX\n%s\n.EE\n", definitions >file
	printf ".SH SEE ALSO\n%s.BR nudapl (7)\n", related >file
	close(file)
	count = split(names[page], list, " ")
	for (i = 1; i <= count; i++) {
		file = out "/man3/" list[i] ".3"
		print ".so man3/" page ".3" >file
		close(file)
	}
}

FNR == 1 { page = "" }

# What holds for every call: the opening comment of udat.h, from its second paragraph.
FILENAME ~ /\/udat\.h$/ && FNR == 4 {
	for (; $0 != " */"; next_line())
		returns = returns prose(substr($0, 4))
}

$0 == "/**" { read_comment(); next }
/^#(if|endif)|^extern "C"|^}$/ { next }
page && /^#define dat_[a-z_]+ / { add_name($2) }
page && /^(DAT_RETURN|static) / { fail("this call has no comment") }
page { rest[page] = rest[page] verbatim($0); next }
/^typedef (enum|struct|union) .*\{$/ { read_type() }
{ lead = /^\/\* .* \*\/$/ && !/----/ ? verbatim($0) : "" }

END {
	if (failed)
		exit 1
	for (number = 1; number <= page_count; number++) {
		page = pages[number]
		write_page()
	}
}
