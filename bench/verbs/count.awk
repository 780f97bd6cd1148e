# Reads an uncompressed callgrind dump of bench/verbs/count.c. Prints the instructions for one transfer:
# those outside the program itself, and the part of them under calls into the device's driver.

function is_driver(path) {
	return path ~ /-rdmav[0-9]+\.so|\/lib(ibverbs|mlx[45]|efa|mana|card)\.so/
}

/^ob=/ { object = $0 }
/^fn=/ { caller = substr($0, 4) }
/^cob=/ { callee_object = $0 }
/^cfn=/ { callee = substr($0, 5) }
/^calls=/ {
	if (caller == "counted_round" && callee == "dat_evd_dequeue")
		transfers += substr($1, 7)
	getline
	if (is_driver(callee_object) && !is_driver(object))
		driver += $2
	callee_object = ""
	next
}
/^[0-9]/ && object !~ /\/verbsbench$/ { total += $2 }

END {
	if (!transfers || !driver)
		exit 1
	printf "%.0f %.0f\n", total / transfers, driver / transfers
}
