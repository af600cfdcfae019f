#!/bin/sh
# `make package`: build/keel_VERSION_ARCHITECTURE.deb, from a configured build/.
set -eu
cd "$(dirname "$0")/.."
umask 022

cmake -B build -DCMAKE_INSTALL_PREFIX=/usr
cmake --build build --target command library manual

# The layout is the one that dpkg-shlibdeps expects.
checkout=$PWD root=debian/keel
rm -rf build/package
mkdir -p build/package/$root/DEBIAN
cd build/package
touch debian/control

DESTDIR=$PWD/$root cmake --install .. --component Unspecified --strip >/dev/null
strip --strip-debug $root/usr/lib/*/libkeel.a
gzip -9n $root/usr/share/man/man*/*
mkdir -p $root/usr/share/doc/keel
cp -R "$checkout/README.md" "$checkout/docs" $root/usr/share/doc/keel
cat "$checkout/LICENSE" "$checkout/packaging/copyright" >$root/usr/share/doc/keel/copyright
chmod -R u=rwX,go=rX,a-s $root

version=$(sed -n 's/^Version: //p' ../keel.pc)
architecture=$(dpkg --print-architecture)

# Whatever keel-mount alone links is only recommended.
libraries=$(dpkg-shlibdeps -O \
	-dDepends $root/usr/bin/keel $root/usr/lib/*/libkeel.so.0 \
	$root/usr/libexec/keel/keel-server $root/usr/libexec/keel/keel-archive \
	-dRecommends $root/usr/libexec/keel/keel-mount)
needed() {
	printf '%s\n' "$libraries" | sed -n "s/^shlibs:$1=//p"
}

sed -e "s/@version@/$version/; s/@architecture@/$architecture/" \
	-e "s/@depends@/$(needed Depends)/; s/@recommends@/$(needed Recommends)/" \
	-e "s/@kibibytes@/$(du -sk --apparent-size $root/usr | cut -f1)/" \
	"$checkout/packaging/control.in" >$root/DEBIAN/control
echo "libkeel 0 keel (>= $version)" >$root/DEBIAN/shlibs
echo "activate-noawait ldconfig" >$root/DEBIAN/triggers
(cd $root && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)

dpkg-deb --root-owner-group --build $root "$checkout/build"
