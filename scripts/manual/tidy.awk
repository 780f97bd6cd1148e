# Fits lowdown's roff to a terminal. Code becomes bold, paragraph macros that do nothing go, and each
# row of a table becomes a tagged paragraph, because long names do not fit side by side in 80 columns.

function write_row(    i, separator) {
	if (!rows++) {
		for (i = 1; i <= columns; i++)
			headings[i] = cells[i]
		if (columns == 2)
			printf ".TP 8\n\\fI%s\\fR\n\\fI%s\\fR\n", cells[1], cells[2]
		else if (cells[1] != "")
			printf "%s\\fI%s\\fR\n", (heading ? "" : ".PP\n"), cells[1]
		return
	}
	printf ".TP 8\n%s\n", cells[1]
	for (i = 2; i <= columns; i++) {
		if (cells[i] == "")
			continue
		printf "%s%s%s\n", separator, (columns > 2 ? "\\fI" headings[i] ":\\fR " : ""), cells[i]
		separator = ".br\n"
	}
}

{ gsub(/\\f(C|\(CR|\[CR\])/, "\\fB") }

# A hyphen that is to be typed must not become a typographic one.
!/^\./ {
	gsub(/\\-/, "-")
	gsub(/-/, "\\-")
}

/^\.TS/ { table = 1; rows = columns = 0; paragraph = 0; next }
/^\.TE/ { table = heading = 0; next }
table && $0 == "T{" { cells[columns = 1] = ""; next }
table && $0 == "T}|T{" { cells[++columns] = ""; next }
table && $0 == "T}" { write_row(); next }
table { if (columns) cells[columns] = cells[columns] $0; next }

/^\.[LP]P$/ { paragraph = !heading; next }
/^\.S[HS]$/ { getline title; print $0, title; heading = 1; paragraph = 0; next }
paragraph && !/^\.IP/ { print ".PP" }
{ print; heading = paragraph = 0 }
