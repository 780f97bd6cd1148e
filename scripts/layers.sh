#!/bin/bash
# Fails if a folder of the common layer includes a header of one above it, or is in no layer.
set -euo pipefail

# From the top. docs/architecture.md says what each is for.
layers=(adapter status connection transfer memory event object runtime)

cd "${1:?usage: $0 DIRECTORY}"
status=0
for file in *.[ch] */*.[ch]; do
	if [[ -e $file && " ${layers[*]} " != *" ${file%/*} "* ]]; then
		echo "$file is in no layer"
		status=1
	fi
done
above='\.\.'
for layer in "${layers[@]}"; do
	if grep -rnE "^\s*#\s*include\s*[\"<](dapl_common/)?($above)/" "$layer"; then
		echo "$layer/ may include only the layers below it"
		status=1
	fi
	above+="|$layer"
done
exit $status
