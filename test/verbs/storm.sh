#!/bin/bash
# storm.sh BUILD_DIR SHARED_DIR server|client: one guest's part in cases/storm.c, on each provider.
set -eu

for adapter in "ofa-v2-$GUEST_DEVICE"-1{u,s} "ofa-v2-$GUEST_NETDEV"; do
	mkdir -p "$2/$adapter"
	STORM_DIRECTORY=$2/$adapter "$1/test/verbscheck" "$adapter" --timeout 400 --filter "storm.$3_end" |
		sed "s|storm\.|storm-$adapter/&|"
	((PIPESTATUS[0] == 0))
done
