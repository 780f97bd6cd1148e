# Writes the program that prints every fact about the names in Debian's headers.
# Input: their tags (kind, name, scope, type), then their #define lines.
# `broken` lists, as NAME/ARGUMENTS, the macros that only ours can expand.

BEGIN {
	FS = "\t"
	for (i = split(broken, pairs, " "); i > 0; i--) {
		split(pairs[i], pair, "/")
		repaired[pair[1]] = pair[2]
	}
}

function call(name, count,    i, text)
{
	for (i = 1; i <= count; i++)
		text = text (i > 1 ? ", " : "") "argument(" i ")"
	return "VALUE(\"" name "\", " name "(" text "));\n"
}

# Whether the macro comes down to nothing or to a name, which may be a type's or a field's.
function is_alias(name,    body)
{
	body = bodies[name]
	if (body !~ /^ *([A-Za-z_][A-Za-z0-9_]*)? *$/)
		return body ~ /^\(/
	gsub(/ /, "", body)
	return !(body in bodies) || is_alias(body)
}

function macro(name,    parameters)
{
	if (name in repaired)
		return "#ifdef OURS\n" call(name, repaired[name]) "#endif\n"
	if (match(bodies[name], /^\([^)]*\)/))
		return call(name, split(substr(bodies[name], 1, RLENGTH), parameters, ","))
	return is_alias(name) ? "ALIAS(" name ");\n" : "VALUE(\"" name "\", " name ");\n"
}

# The probe replaces DAT_HANDLE_TO_PROVIDER, to see which slot each redirection macro calls.
/^#define DAT_HANDLE_TO_PROVIDER/ { next }
/^#define / {
	name = substr($0, 9)
	sub(/[ (].*/, "", name)
	macros[++macro_count] = name
	bodies[name] = substr($0, 9 + length(name))
	next
}

$1 == "typedef" { facts = facts "TYPE(" $2 "); LAYOUT(" $2 ");\n" }
$1 ~ /^(struct|union|enum)$/ && $2 !~ /^__anon/ { facts = facts "LAYOUT(" $1 " " $2 ");\n" }
$1 == "enumerator" { facts = facts "VALUE(\"" $2 "\", " $2 ");\n" }
$1 ~ /^(prototype|function)$/ { facts = facts "TYPE(decltype(" $2 "));\n" }
$1 == "member" {
	members[++count] = $2
	scopes[count] = $3
	if (match($4, /__anon[0-9a-f]+/))
		holder[substr($4, RSTART, RLENGTH)] = $2 "."
	if ($3 == "dat_provider")
		slots = slots "callee " $2 "{\"" $2 "\"};\n"
}

END {
	for (i = 1; i <= count; i++) {
		split(scopes[i], scope, "::")
		facts = facts "FIELD(" scope[1] ", " holder[scope[2]] members[i] ");\n"
	}
	print "#include \"probe.hpp\"\nstatic struct {\n" slots "} table;\nint main()\n{\n" facts
	print "const callee dat_extension_op{\"dat_extension_op\"}, dat_ia_openv{\"dat_ia_openv\"};"
	for (i = 1; i <= macro_count; i++) {
		name = macros[i]
		print "#ifndef " name "\n#error " name " is not defined\n#endif\n" macro(name)
	}
	print "}"
}
