"""`keel inspect` distinguishes a guarantee that it has verified from one that it assumes."""

import pytest

from confinement import confined
from harness import mkfs
from trees import Dir, build

pytestmark = pytest.mark.root


def verdict(keel, root):
    report, text = keel.json("inspect", root), keel("inspect", root).out
    assert ("(assumed, not seen)" in text) == bool(report["assumed"])
    assert sum(line.startswith("assumed") for line in text.splitlines()) == len(report["assumed"])
    return report["guarantee"], report["assumed"]


def overlay_on(mounts, layers):
    build(layers, {name: Dir() for name in ("lower", "up per", "work")})
    return mounts.mount("merged", "-t", "overlay", "overlay", "-o",
                        f"lowerdir={layers}/lower,upperdir={layers}/up per,workdir={layers}/work")


def test_without_proc_and_sys_the_journal_and_the_options_are_assumed(keel, mounts):
    bare = confined(keel, calls=[])
    journaled, plain = mounts.fresh(), mounts.fresh("ext4", "16M", "-O", "^has_journal")
    assert verdict(keel, journaled) == ("power_cut", [])
    assert verdict(keel, plain) == ("kill", [])
    for root in (journaled, plain):
        assert verdict(bare, root) == ("power_cut", ["journal", "flushes"])
    assert verdict(bare, mounts.tmpfs()) == ("volatile", [])


def test_an_upper_layer_is_assumed_only_where_it_is_hidden(keel, mounts):
    layers = mounts.fresh()
    merged = overlay_on(mounts, layers)
    assert verdict(keel, merged) == ("power_cut", [])
    mounts.tmpfs(layers.name)
    assert verdict(keel, merged) == ("power_cut", ["upper_layer"])


def test_an_overlay_has_the_options_of_its_upper_layer(keel, work, mounts):
    layers = mounts.mount("image", "-o", "loop,nobarrier", mkfs(work / "disk", "btrfs", "128M"),
                          may_refuse=True)
    assert verdict(keel, overlay_on(mounts, layers)) == ("kill", [])


def test_an_images_journal_is_seen(keel, work):
    assert verdict(keel, mkfs(work / "disk")) == ("power_cut", [])
