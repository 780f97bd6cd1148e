#!/bin/bash
# Installs conda-forge's MPICH, which brings libfabric 2, in DIRECTORY unless it is there.
# Exits with 77 if that would need micromamba, and the machine has none.
set -eu

prefix=${1:?usage: $0 DIRECTORY}
[[ ! -x $prefix/bin/mpiexec ]] || exit 0
command -v micromamba >/dev/null || exit 77
micromamba create -q -y -p "$(realpath -m "$prefix")" -c conda-forge 'mpich>=5' 'libfabric>=2' >&2
