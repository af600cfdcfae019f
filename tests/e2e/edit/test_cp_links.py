"""`cp -a` keeps the hard links between its operands, as coreutils does."""

import pytest

from e2fsprogs import ext, fsck
from trees import Dir, HardLink, Symlink, assert_same, build

SOURCE = {"bin/busybox": "box", "bin/sh": HardLink("bin/busybox"), "init": HardLink("bin/busybox"),
          "sbin/halt": HardLink("bin/busybox"), "bin/link": Symlink("sh"),
          "sbin/link": HardLink("bin/link"), "sbin/alone": "box"}
OPERANDS = ["init", "bin", "sbin"]


@pytest.mark.parametrize("root", ["src/", "src.img:/"])
@pytest.mark.parametrize("place", ["ours", "disk.img:/"])
@pytest.mark.parametrize("old", [{}, {"init": "old", "sbin/halt": "box", "bin/link": Symlink("sh"),
                                      "sbin/link": Symlink("sh")}])
def test_links_between_operands_are_kept(keel, work, root, place, old):
    source = build(work / "src", SOURCE)
    keel("sync", source, f"{ext(work / 'src.img')}:/")
    image = ext(work / "disk.img", build(work / "ours", old))
    command = ["cp", "-a", *(root + name for name in OPERANDS), place]
    assert keel.json(*command, "-n")["changes"] == keel.json(*command, "-v")["changes"]
    fsck(image)
    keel("sync", "--exclude=lost+found", place, "result")
    assert_same(work / "result", source)
    assert (work / "result/sbin/halt").stat().st_nlink == 4


def test_without_archive_they_are_not(keel, work):
    build(work / "src", SOURCE)
    keel("cp", "-rp", *(f"src/{name}" for name in OPERANDS), build(work / "dest", {}))
    assert (work / "dest/sbin/halt").stat().st_nlink == 1


def test_nothing_is_linked_to_a_copy_that_a_later_operand_has_overwritten(keel, work):
    build(work, {"a/d/f": "first", "b/d/f": "second", "b/d/g": HardLink("a/d/f"),
                 "h": HardLink("a/d/f"), "dest": Dir()})
    keel("cp", "-a", "a/d", "b/d", "h", "dest")
    assert [(work / "dest" / name).read_text() for name in ("d/f", "d/g", "h")] == \
        ["second", "first", "first"]
    assert (work / "dest/h").samefile(work / "dest/d/g")


def test_equal_inode_numbers_in_two_images_are_no_link(keel, work):
    for name in "xy":
        ext(work / f"{name}.img", build(work / name, {name: name, "z": HardLink(name)}))
    assert len({keel.json("stat", f"{name}.img:/{name}")["entries"][0]["inode"]
                for name in "xy"}) == 1
    keel("cp", "-a", "x.img:/x", "y.img:/y", build(work / "dest", {}))
    assert [(work / "dest" / name).read_text() for name in "xy"] == ["x", "y"]
