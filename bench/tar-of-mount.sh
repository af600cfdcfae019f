#!/bin/sh
# tar-of-mount.sh POINT ARCHIVE DAEMON...: mount, archive everything, and unmount.
# The daemon stays in the foreground, so that its time and memory count as this script's.
set -eu
point=$1 archive=$2
shift 2

"$@" >/dev/null &
daemon=$!
trap 'fusermount3 -uqz -- "$point" || true' EXIT
until mountpoint -q -- "$point"; do
	kill -0 "$daemon"
	sleep 0.002
done
tar --create --force-local --file="$archive" --directory="$point" --exclude=./lost+found .
fusermount3 -u -- "$point"
trap - EXIT
wait "$daemon"
