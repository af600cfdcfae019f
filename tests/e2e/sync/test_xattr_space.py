"""Xattrs that outgrow the room that a host's filesystem has for those of one entry."""

import pytest

from editing import kill_at_calls
from harness import tool
from trees import Dir, File, assert_same, build, snapshot

pytestmark = pytest.mark.root


@pytest.mark.parametrize("kind, size, sizes", [
    ("ext4", "32M", [9000]), ("ext4", "32M", [600, 600]), ("btrfs", "128M", [40000])])
def test_the_xattr_that_does_not_fit_is_named(keel, mounts, kind, size, sizes):
    xattrs = {f"trusted.note{index}": b"x" * count for index, count in enumerate(sizes)}
    dest = build(mounts.fresh(kind, size) / "dest", {"old": "x"})
    before, sources = snapshot(dest), mounts.tmpfs()
    for name, node in (("new", File("x", xattrs=xattrs)), ("old", File("x", xattrs=xattrs)),
                       ("dir", Dir(xattrs=xattrs))):
        report = keel.json("sync", f"{build(sources / name, {name: node})}/", dest, code=1)
        assert report["path"].endswith(name)
        assert f"{max(xattrs)}, of {sizes[-1]} bytes, is too large" in report["error"]
        assert_same(dest, before)


def test_values_that_trade_their_sizes_are_set_and_put_back(keel, work, mounts):
    def tree(root, first, second):
        tool("rm", "-rf", root)
        return build(root, {"file": File("x", xattrs={"user.a": b"a" * first,
                                                      "user.b": b"b" * second})})

    dest = mounts.fresh("ext4", "32M", "-b", "4096") / "dest"
    tree(work / "src", 300, 3000)
    seen = kill_at_calls(keel, lambda: tree(dest, 3000, 300), ["sync", "src/", dest], ["renameat2"])
    assert seen["old"]
