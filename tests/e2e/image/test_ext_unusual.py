"""Volumes that are older, or hold more, than the ones that mke2fs makes today."""

import os

import pytest

from e2fsprogs import debugfs, ext, fsck
from harness import tool
from trees import build


def test_times_that_small_inodes_cannot_hold_are_no_change(keel, work):
    tree = build(work / "tree", {"d/fraction": "x", "late": "x"})
    os.utime(tree / "d/fraction", ns=(0, 1_500_000_000))
    os.utime(tree / "late", (0, 1 << 32))
    image = ext(work / "disk.img", None, "ext3", "4M", "-I", 128)
    keel("sync", "tree", "disk.img:/")
    before = image.read_bytes()
    keel("sync", "tree", "disk.img:/")
    assert image.read_bytes() == before
    os.utime(tree / "d/fraction", ns=(0, 2_500_000_000))
    assert "d/fraction" in keel("sync", "-v", "tree", "disk.img:/").out


def test_an_encrypted_directory_hides_only_its_own_entries(keel, work):
    tree = build(work / "tree", {"a/f": "x", "b/f": "x", "c/f": "x"})
    image = ext(work / "disk.img", tree, "ext4", "4M", "-O", "encrypt")
    debugfs(image, "sif a flags 0x80800", "sif b flags 0x80800")
    result = keel("ls", "-R", image, code=1)
    assert result.out.split() == ["a", "b", "c", "c/f", "lost+found"]
    assert ":/a: the directory is encrypted; 1 more" in result.err


@pytest.mark.parametrize("kind", ["ext2", "ext4"])
@pytest.mark.parametrize("blocks, indexed", [(2, True), (14, True), (32, True), (33, False)])
def test_a_directory_from_mke2fs_gets_an_index_as_it_grows(keel, work, kind, blocks, indexed):
    """Four of these names fill a block."""
    names = [f"{number:03}".ljust(220, "n") for number in range(4 * blocks + 9)]
    tree = build(work / "tree", {f"d/{name}": "" for name in names[:4 * blocks]})
    image = ext(work / "disk.img", tree, kind, "4M", "-b", 1024)
    assert keel.json("stat", "disk.img:/d")["entries"][0]["size"] == blocks * 1024
    keel("mkdir", *(f"disk.img:/d/{name}" for name in names[4 * blocks:]))
    fsck(image)
    assert ("Root node dump" in tool("debugfs", "-R", "htree /d", image)) == indexed
    assert keel("ls", "disk.img:/d").out.split() == names
    keel("rm", "-r", *(f"disk.img:/d/{name}" for name in names))
    fsck(image)
