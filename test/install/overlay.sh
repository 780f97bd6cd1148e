#!/bin/bash
# Runs a command on a throw-away copy of this machine's root, with DIRECTORY copied to /stage and
# no network. Every write goes to memory, and is gone with the mount namespace.
set -euo pipefail

stage=$(realpath "${1:?usage: $0 DIRECTORY COMMAND...}")
if [[ ! ${TEST_OWN_ROOT-} ]] || (($$ != 1)); then
	TEST_OWN_ROOT=1 exec unshare --mount --net --ipc --pid --kill-child "$BASH" "$0" "$@"
fi

mount -t tmpfs tmpfs /run
cd /run
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
mount -t proc proc root/proc
for directory in dev run tmp; do
	mount -t tmpfs tmpfs root/$directory
done
for device in null zero urandom; do
	touch root/dev/$device
	mount --bind /dev/$device root/dev/$device
done
mkdir -m 1777 root/dev/shm
ln -s /proc/self/fd root/dev/fd
cp -r "$stage" root/stage
touch root/run/throw-away-root
ip link set lo up
env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin TEST_FILTER="${TEST_FILTER-}" chroot root "${@:2}"
