#!/bin/bash
# run.sh BUILD_DIR: shm between users. The cases make their directories in this one. It needs root.
set -eu

USERS_SCRATCH=$(mktemp -d)
export USERS_SCRATCH
trap 'rm -rf "$USERS_SCRATCH"' EXIT
chmod 755 "$USERS_SCRATCH"
"$1/test/userscheck" shm
