"""Volumes that are older, or hold more, than the ones that mke2fs makes today."""

import os

from trees import build
from volumes import debugfs, ext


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
