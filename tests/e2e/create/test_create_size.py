"""The size `auto` always fits, and wastes little. One that is too small says what is needed."""

import io
import os
import random
import re
import tarfile

import pytest

import fat_tools
from creating import MIB, fsck
from e2fsprogs import header
from harness import LONG, tool
from trees import File, Symlink, build, noise

SCALE = 20 if LONG else 1
EPOCH = os.environ | {"SOURCE_DATE_EPOCH": "1700000000"}


class Shapes:
    """Writes a tar of entries that take much more room than their data. FAT gets what it can."""

    def __init__(self, archive, rng, is_fat):
        self.archive, self.rng, self.is_fat = archive, rng, is_fat
        self.count = 0

    def name(self, length=1):
        self.count += 1
        return str(self.count).ljust(length, "n")

    def add(self, name, kind=tarfile.REGTYPE, data=b"", **fields):
        info = tarfile.TarInfo(name)
        info.type, info.size = kind, len(data)
        for key, value in fields.items():
            setattr(info, key, value)
        self.archive.addfile(info, io.BytesIO(data))

    def some(self, most):
        return range(self.rng.randrange(1, most * SCALE))

    def long_names(self):
        where, length = self.rng.choice(["", "dir/"]), self.rng.choice([20, 100, 255])
        for _ in self.some(150 if self.is_fat else 1000):
            self.add(where + self.name(length))

    def directories(self):
        for _ in self.some(100):
            self.add("/".join(self.name() for _ in range(5)), tarfile.DIRTYPE, mode=0o555)

    def small_files(self):
        where, size = self.name(), self.rng.choice([1, 513, 4097, 12 * 4096 + 1])
        for _ in self.some(100):
            self.add(f"{where}/{self.name()}", data=b"x" * size)

    def large_file(self):
        self.add(self.name(), data=b"x" * self.rng.randrange(5 * MIB * SCALE))

    def striped_file(self):
        self.add(self.name(), data=(b"x" * 4096 + bytes(4096)) * len(self.some(200)))

    def xattrs(self):
        where, size = self.rng.choice(["", "dir/"]), self.rng.choice([60, 68, 72, 968, 972, 3000])
        for _ in self.some(300):
            self.add(where + self.name(), self.rng.choice([tarfile.REGTYPE, tarfile.DIRTYPE]),
                     pax_headers={"SCHILY.xattr.user.x": "v" * size})

    def symlinks(self):
        length = self.rng.choice([59, 60, 1023, 1024, 4000])
        for _ in self.some(300):
            self.add(self.name(), tarfile.SYMTYPE, linkname="t" * length)

    def hard_links(self):
        first = self.name()
        self.add(first, data=b"x" * 5000)
        for _ in self.some(50):
            self.add(f"links/{self.name(50)}", tarfile.LNKTYPE, linkname=first)

    def add_some(self):
        shapes = [self.long_names, self.directories, self.small_files, self.large_file,
                  self.striped_file, self.hard_links]
        shapes += [] if self.is_fat else [self.xattrs, self.symlinks]
        for shape in self.rng.sample(shapes, self.rng.randint(1, 3)):
            shape()


def free_bytes(image, kind):
    if kind == "fat":
        said = re.search(r"([\d ]+) bytes free", fat_tools.mtools("mdir", image, "-a"))
        return int(said[1].replace(" ", ""))
    return int(header(image, "Free blocks")) * int(header(image, "Block size"))


@pytest.mark.parametrize("seed", range(20 if LONG else 1))
@pytest.mark.parametrize("kind", ["ext4", "ext3", "ext2", "fat"])
def test_auto_fits_a_seeded_tree(keel, memory, kind, seed):
    rng = random.Random(f"{kind} {seed}")
    with tarfile.open(memory / "tree.tar", "w", format=tarfile.PAX_FORMAT) as archive:
        shapes = Shapes(archive, rng, kind == "fat")
        shapes.add("ballast", data=b"x" * rng.randrange(rng.choice([1, 8]) * MIB))
        shapes.add_some()
    free = rng.choice([0, 0, rng.randrange(300 * MIB)])
    image = memory / "new.img"
    keel("create", image, "--type", kind, "--from", memory / "tree.tar", "--free", free,
         env=EPOCH if seed % 2 else None)
    fsck(image, kind)
    assert free_bytes(image, kind) >= free


def test_auto_fits_without_a_journal_under_an_epoch(keel, memory):
    """Each entry of the root is in the last commit, whose log the volume has no room for."""
    build(memory / "tree", {"data": noise(2 * MIB), **{f"{n:0100}": "" for n in range(600)}})
    keel("create", memory / "new.img", "--type", "ext2", "--from", memory / "tree", env=EPOCH)
    fsck(memory / "new.img", "ext2")


@pytest.mark.parametrize("kind", ["ext4", "ext2"])
def test_holes_take_no_room(keel, work, kind):
    islands = {offset << 22: b"x" for offset in range(1000)}
    build(work / "tree", {"sparse": File(islands, size=1 << 40)})
    keel("create", "new.img", "--type", kind, "--from", "tree")
    fsck(work / "new.img", kind)
    assert (work / "new.img").stat().st_size <= 16 * MIB


@pytest.mark.parametrize("kind, sizes", [
    ("fat", [128, 2047, 4095, 4096, 8192, 35 << 10, 36 << 10, 68 << 10]),
    ("ext4", [256, 3071, 3072, 8196, 9215, 9216, 129 << 10, 131 << 10])])
def test_sizes_where_the_geometry_changes(keel, work, kind, sizes):
    if LONG:
        rng = random.Random(kind)
        sizes = sizes + [int(2 ** rng.uniform(8, 24)) for _ in range(60)]
    for kib in sizes:
        keel("create", "-f", "new.img", "--type", kind, "--size", f"{kib}K", "--label", "L")
        assert (work / "new.img").stat().st_size == kib << 10
        fsck(work / "new.img", kind)
        assert free_bytes(work / "new.img", kind) > (kib << 10) * 0.4, kib


@pytest.mark.parametrize("kind", ["ext4", "fat"])
@pytest.mark.parametrize("options", [["--size", "1K"], ["--size", "3M"],
                                     ["--size", "12M", "--free", "9M"]], ids=" ".join)
def test_too_small_a_size_names_one_that_is_enough(keel, work, kind, options):
    build(work / "tree", {"data": noise(4 * MIB)})
    request = ["create", "new.img", "--type", kind, "--from", "tree", *options]
    report = keel.json(*request, code=1)
    assert report["kind"] == "no_space" and os.listdir(work) == ["tree"]
    assert keel.json(*request, "-n", code=1)["error"] == report["error"]
    keel(*request, "--size", re.search(r"needs (\d+) bytes", report["error"])[1])


@pytest.mark.long
@pytest.mark.parametrize("kind, size", [("ext4", "auto"), ("ext2", "auto"), ("ext4", "32M")])
def test_more_inodes_than_a_group_can_have(keel, memory, kind, size):
    with tarfile.open(memory / "tree.tar", "w") as archive:
        for number in range(40_000):
            archive.addfile(tarfile.TarInfo(str(number)))
    keel("create", memory / "new.img", "--type", kind, "--size", size,
         "--from", memory / "tree.tar")
    fsck(memory / "new.img", kind)
    assert (memory / "new.img").stat().st_size < 64 * MIB


def least_bytes(image):
    tool("resize2fs", "-M", image)
    return int(header(image, "Block count")) * int(header(image, "Block size"))


@pytest.mark.parametrize("kind, files, size", [
    ("ext4", 1, 1_600_000), ("ext4", 40, 100_000), ("ext2", 10, 100_000), ("ext4", 1500, 1)])
def test_a_small_tree_is_near_the_least_too(keel, memory, kind, files, size):
    build(memory / "tree", {f"dir/{number}": b"x" * size for number in range(files)})
    image = memory / "new.img"
    keel("create", image, "--type", kind, "--from", memory / "tree")
    fsck(image, kind)
    assert image.stat().st_size <= 1.15 * least_bytes(image)


def test_more_than_auto_is_enough_where_blocks_get_larger(keel, memory):
    build(memory / "tree", {f"dir/{number}": "x" for number in range(1500)})
    keel("create", memory / "new.img", "--from", memory / "tree", "--size", "9M")
    fsck(memory / "new.img", "ext4")


@pytest.mark.parametrize("entry", [Symlink("t" * 1024), File({0: b"x"}, size=1 << 40)],
                         ids=["symlink", "file"])
def test_what_small_blocks_cannot_hold_gets_large_ones(keel, work, entry):
    build(work / "tree", {"entry": entry})
    keel("create", "new.img", "--type", "ext2", "--from", "tree")
    assert header(work / "new.img", "Block size") == "4096"


def test_a_full_image_says_how_to_go_on(keel, work):
    build(work, {"tree/data": noise(2 * MIB), "small": "1", "more": noise(MIB)})
    keel("create", "new.img", "--from", "tree")
    keel("cp", "small", "new.img:/")
    said = keel("cp", "more", "new.img:/", code=1).err
    assert "keel resize" in said and "--grow" in said
    keel("cp", "--grow", "more", "new.img:/")
    fsck(work / "new.img", "ext4")


@pytest.mark.long
def test_a_rootfs_is_near_the_least_that_resize2fs_finds(keel, work, rootfs):
    keel("create", "new.img", "--from", rootfs)
    tool("mke2fs", "-q", "-t", "ext4", "-d", rootfs, work / "peer.img", "1G")
    size = (work / "new.img").stat().st_size
    for image in (work / "peer.img", work / "new.img"):
        fsck(image, "ext4")
        assert size <= 1.15 * least_bytes(image)
