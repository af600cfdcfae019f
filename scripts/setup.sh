#!/bin/sh
# Install whatever is missing from the given sections of packages.txt.
set -eu

wanted=$(awk -v sections=" $* " '
	/^\[/ { on = index(sections, " " substr($1, 2, length($1) - 2) " "); next }
	on && /^[a-z0-9]/ && !seen[$1]++ { print $1 }' "$(dirname "$0")/packages.txt")

if ! command -v apt-get >/dev/null; then
	printf 'This step needs the equivalents of these Debian packages:\n%s\n' "$wanted" >&2
	exit 0
fi

installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' |
	sed -n 's/^installed //p' | tr -s ', ' '\n')
set --
for package in $wanted; do
	printf '%s\n' "$installed" | grep -qxF "$package" || set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

echo "Installing: $*" >&2
# One unreachable source fails the update, but rarely the installation.
as_root apt-get update -qq || true
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" || {
	echo "Install these packages as root, then try again: $*" >&2
	exit 1
}
