#!/usr/bin/env bash
# `make demo`: install an image, kill an update half-way, and recover.
# With IMAGE and DEST in the environment, install that image there instead.
set -euo pipefail

keel=${KEEL_BUILD:-$(cd "$(dirname "$0")/.." && pwd)/build}/keel

say() {
	printf '\n== %s\n' "$*"
}

die() {
	printf 'demo: %s\n' "$*" >&2
	exit 1
}

show() {
	printf '$ keel'
	printf ' %q' "$@"
	echo
	"$keel" "$@"
}

install_own_image() {
	[[ ${IMAGE:-} && ${DEST:-} ]] || die "give both IMAGE= and DEST=, or neither"
	[[ -d $IMAGE ]] || show info -- "$IMAGE"
	show sync -- "$IMAGE" "$DEST"
	show inspect -- "$DEST"
}

# Version 1 is the kernel's headers. Version 2 marks every one, and adds and drops some.
make_images() {
	cp -RL /usr/include/linux v1
	cp -R v1 v2
	find v2 -type f -exec sed -i '1i /* version 2 */' {} +
	mv v2/netfilter v2/netfilter2
	for version in v1 v2; do
		mksquashfs $version $version.squashfs -quiet -no-progress
	done
}

count_updated() {
	grep -rlx --exclude-dir=.keel '/\* version 2 \*/' app | wc -l || true
}

# SIGKILL an update as soon as it has replaced one particular file. It can outrun us.
kill_update() {
	local pid line=

	"$keel" sync --delete -q v2.squashfs app &
	pid=$!
	while [[ $line != '/* version 2 */' ]] && kill -0 $pid; do
		read -r line <app/fs.h
	done
	kill -KILL $pid || true
	wait $pid || true
} 2>kill.log

kill_update_half_way() {
	local updated total

	total=$(find v2 -type f | wc -l)
	for _ in {1..50}; do
		kill_update
		updated=$(count_updated)
		if ((updated > 0 && updated < total)); then
			echo "Killed with $updated of $total files updated."
			return
		fi
		"$keel" sync --delete -q v1.squashfs app
	done
	cat kill.log >&2
	die "could not catch an update half-way"
}

check_is() {
	diff -r "$1" app || die "app differs from $1"
	echo "diff -r $1 app: identical, all $(find app -type f | wc -l) files."
}

if [[ ${IMAGE:-}${DEST:-} ]]; then
	install_own_image
	exit
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

say "Make two SquashFS images from /usr/include/linux"
make_images
show info v1.squashfs

say "Install version 1"
show sync v1.squashfs app
check_is v1

say "Update to version 2, and kill keel half-way"
kill_update_half_way
show inspect app

say "Recover"
show recover app
check_is v1

say "Update again, undisturbed"
show sync --delete v2.squashfs app
check_is v2

say "The tree is whole. Try your own: make demo IMAGE=rootfs.squashfs DEST=/tmp/rootfs"
