"""What other programs expect of an ext volume that keel wrote, and features used by few inodes."""

import os
import re

import pytest

from e2fsprogs import debugfs, ext, fsck, header, listing
from harness import mounted, tool
from trees import File, build

INODE_FLAGS = {"verity": 0x100000, "casefold": 0x40000000}
EXTENTS = 0x80000


def xattr_hashes(image, path):
    """The hash of each xattr in the inode, and of each in its block."""
    def hashes(command):
        dump = tool("debugfs", "-R", command, image)
        return sorted(re.findall(r"offset = .*\bhash = (\d+)", dump))

    block = re.search(r"File ACL: (\d+)", tool("debugfs", "-R", f"stat {path}", image))[1]
    return hashes(f"inode_dump -x {path}"), hashes(f"block_dump -x {block}") if int(block) else []


@pytest.mark.root
def test_xattrs_get_the_hashes_that_linux_gives_them(keel, work):
    xattrs = {"user.thé": b"1", "user.large": b"x" * 300}
    build(work / "tree", {"ours": File("", xattrs=xattrs)})
    image = ext(work / "disk.img", None, "ext4", "8M", "-I", 256)
    keel("sync", "tree/", "disk.img:/")
    with mounted(work / "point", "-o", "loop", image) as point:
        build(point / "d", {"theirs": File("", xattrs=xattrs)})
    in_inode, in_block = xattr_hashes(image, "/ours")
    assert in_inode == ["0"] and len(in_block) == 1
    assert (in_inode, in_block) == xattr_hashes(image, "/d/theirs")
    fsck(image)


def test_a_name_beyond_ascii_has_first_call_on_the_inode(keel, work):
    build(work / "tree", {"f": File("", xattrs={"user.é": b"1" * 20, "user.a": b"2" * 60})})
    image = ext(work / "disk.img", None, "ext4", "8M", "-I", 256)
    keel("sync", "tree/", "disk.img:/")
    assert "value_size = 20" in tool("debugfs", "-R", "inode_dump -x /f", image)
    fsck(image)


def test_xattrs_that_do_not_fit_are_named(keel, work):
    build(work / "tree", {"f": File("", xattrs={"user.a": b"1", "user.note": b"x" * 2000})})
    image = ext(work / "disk.img", None, "ext4", "8M", "-b", 1024)
    before = listing(keel, image)
    for command in (["sync", "tree/"], ["cp", "-a", "tree/f"]):
        said = keel(*command, "disk.img:/", code=1).err
        assert re.search(r"/f: .*too large.*user\.note, of 2000 bytes", said), said
        assert listing(keel, image) == before


@pytest.mark.parametrize("kind", ["ext2", "ext4"])
@pytest.mark.parametrize("flags, recorded", [(0, "signed"), (1, "signed"), (2, "unsigned")])
def test_the_signedness_of_hashes_is_recorded(keel, work, kind, flags, recorded):
    build(work / "tree", {f"d/ü{n}": "" for n in range(300)})
    image = ext(work / "disk.img", None, kind)
    debugfs(image, f"ssv flags {flags}")
    untouched = image.read_bytes()
    keel("sync", "--dry-run", "tree/", "disk.img:/")
    assert image.read_bytes() == untouched
    keel("sync", "tree/", "disk.img:/")
    assert header(image, "Filesystem flags").split() == [f"{recorded}_directory_hash"]
    fsck(image)


def volume_using(work, feature):
    """/top/used uses the feature: a file for verity, and otherwise a directory."""
    used = {"top/used": "data"} if feature == "verity" else {}
    build(work / "tree", {"top/plain": "plain"} | used)
    image = ext(work / "disk.img", work / "tree", "ext4", "16M", "-b", 4096, "-O", feature)
    if feature == "encrypt":
        with mounted(work / "point", "-o", "loop,test_dummy_encryption", image,
                     may_refuse=True) as point:
            build(point / "top/used", {"f": "secret"})
        return image
    if feature == "casefold":
        debugfs(image, "mkdir /top/used", "cd /top/used", "write /dev/null f")
    debugfs(image, f"sif /top/used flags {INODE_FLAGS[feature] | EXTENTS}")
    return image


@pytest.mark.parametrize("feature", ["verity", "encrypt", "casefold"])
def test_only_the_inodes_that_use_a_feature_are_read_only(keel, work, feature):
    image = volume_using(work, feature)
    build(work / "new", {"f": "new", "other/x": "x"})
    refused = ["rm -r @/top/used", "rm -r @/top", "mv @/top/used @/moved",
               "sync --delete new/other/ @/top"]
    if feature == "verity":
        refused += ["cp new/f @/top/used", "mv @/top/plain @/top/used"]
    else:
        refused += ["cp new/f @/top/used/", "mkdir @/top/used/d", "mv @/top/plain @/top/used/",
                    "rm @/top/used/f", "sync new/ @/top/used"]
    before = keel.json("stat", "disk.img:/top")  # a step that was undone would move its ctime
    for command in refused:
        for dry in ([], ["--dry-run"]):
            said = keel(*command.replace("@", "disk.img:").split(), *dry, code=1).err
            assert feature in said and "/top/used" in said, (command, said)
    assert keel.json("stat", "disk.img:/top") == before

    keel("cp", "new/f", "disk.img:/top/plain")
    keel("sync", "new/", "disk.img:/top")
    keel("mv", "disk.img:/top", "disk.img:/renamed")
    assert keel("cat", "disk.img:/renamed/plain").out == "new"
    fsck(image)


def test_a_verity_file_may_be_synced_unchanged_but_gets_no_new_name(keel, work):
    image = volume_using(work, "verity")
    keel("sync", "disk.img:/top", "copy")
    (work / "copy/plain").write_text("new")
    keel("sync", "--delete", "copy/", "disk.img:/top")
    assert keel("cat", "disk.img:/top/plain").out == "new"

    os.link(work / "copy/used", work / "copy/used-too")
    for dry in ([], ["--dry-run"]):
        said = keel("sync", *dry, "copy/", "disk.img:/top", code=1).err
        assert "verity" in said and "/top/used-too" in said
    fsck(image)
