"""A damaged image or a foreign variant gives exit 2, names the fault and changes nothing."""

import struct

import pytest

from harness import mksquashfs
from trees import Dir, File, Symlink, assert_same, build, snapshot

PLAIN = ["-noI", "-noD", "-noF", "-noX"]
TEXT = b"".join(b"%d bottles\n" % n for n in range(2000))

# Each inode is found by its time, which is 8 bytes into it.
TIMES = {"blocks": 0x51515151, "small": 0x52525252, "link": 0x53535353, "dir": 0x54545454}
TREE = {
    "blocks": File(TEXT, mtime=TIMES["blocks"]),
    "dir": Dir(mtime=TIMES["dir"]),
    "dir/aaaa": File(xattrs={"user.key1": b"one", "user.key2": b"two"}),
    "dir/bbbb": b"",
    "link": Symlink("TARGET", mtime=TIMES["link"]),
    "small": File("tail", mtime=TIMES["small"]),
}


class Image(bytearray):
    def u64(self, at):
        return struct.unpack_from("<Q", self, at)[0]

    def put(self, at, form, *values):
        struct.pack_into("<" + form, self, at, *values)

    def only(self, text):
        assert self.count(text) == 1
        return self.index(text)

    def swap(self, old, new):
        self.put(self.only(old), f"{len(new)}s", new)

    def inode(self, name):
        return self.only(struct.pack("<I", TIMES[name])) - 8

    def entry(self, name):
        return self.only(name) - 8


@pytest.fixture
def pack(work):
    def packed(*options):
        source = build(work / "source", TREE)
        return Image(mksquashfs(source, work / "image", "-b", "4K", *options).read_bytes())
    return packed


def refusal(keel, image, kind):
    (keel.cwd / "image").write_bytes(image)
    dest = build(keel.cwd / "dest", {"small": "old", "extra": "kept"})
    before = snapshot(dest)
    report = keel.json("sync", "--delete", "image", dest, code=2)
    assert report["kind"] == kind, report
    assert_same(dest, before)
    return report["error"]


@pytest.mark.parametrize("keep", [4, 95, 96, 3000, -1])
def test_truncation(keel, pack, keep):
    assert "truncated" in refusal(keel, pack("-nopad")[:keep], "corrupt")


@pytest.mark.parametrize("compressor", ["gzip", "xz", "zstd", "lz4", "lzo", "lzma"])
@pytest.mark.parametrize("part", ["data block", "inode table"])
def test_a_block_that_does_not_decompress(keel, pack, compressor, part):
    image = pack("-comp", compressor)
    at = 110 if part == "data block" else image.u64(64) + 2
    image[at:at + 40] = b"\xff" * 40
    assert f"the {part} at byte" in refusal(keel, image, "corrupt")


FAULTS = {
    "impossible block size": lambda i: i.put(12, "I", 12345),
    "id table outside the image": lambda i: i.put(48, "Q", 1 << 60),
    "past the end of the inode table": lambda i: i.put(32, "Q", 1 << 40),
    "root is not a directory": lambda i: i.put(32, "Q", i.inode("small") - i.u64(64) - 2),
    "unknown type 99": lambda i: i.put(i.inode("small"), "H", 99),
    "entry 500 of the id table": lambda i: i.put(i.inode("small") + 4, "H", 500),
    "entry 7 of the fragment table": lambda i: i.put(i.inode("small") + 20, "I", 7),
    "past the end of the fragment": lambda i: i.put(i.inode("small") + 24, "I", 0xfffffffe),
    "past the end of the image": lambda i: i.put(i.inode("blocks") + 16, "I", 1 << 30),
    "impossible size 4097": lambda i: i.put(i.inode("blocks") + 32, "I", 4097),
    "holds 4000 bytes, not 4096": lambda i: i.put(i.inode("blocks") + 32, "I", 1 << 24 | 4000),
    "file has the impossible size": lambda i: i.put(i.inode("blocks") + 28, "I", 0xffffffff),
    "symlink has the impossible size": lambda i: i.put(i.inode("link") + 20, "I", 0),
    "target holds a NUL": lambda i: i.swap(b"TARGET", b"TA\0GET"),
    "middle of an entry": lambda i: i.put(i.inode("dir") + 24, "H", 20),
    "more than 256 entries": lambda i: i.put(i.entry(b"aaaa") - 12, "I", 256),
    'illegal name "../x"': lambda i: i.swap(b"aaaa", b"../x"),
    'illegal name ".."': lambda i: i.put(i.entry(b"aaaa") + 6, "H2s", 1, b".."),
    '"aaaa" twice': lambda i: i.swap(b"bbbb", b"aaaa"),
    '"AAAA" out of order': lambda i: i.swap(b"bbbb", b"AAAA"),
    "differ in type": lambda i: i.put(i.entry(b"aaaa") + 4, "H", 1),
    "user.key1 appears twice": lambda i: i.swap(b"key2", b"key1"),
    "xattr has the unknown type": lambda i: i.put(i.only(b"key1") - 4, "H", 9),
    "xattr has a value of": lambda i: i.put(i.only(b"key1") + 4, "I", 1 << 31),
    "malformed reference": lambda i: i.put(i.only(b"key1") - 4, "H", 256),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(keel, pack, fault):
    image = pack(*PLAIN)
    FAULTS[fault](image)
    assert fault in refusal(keel, image, "corrupt")


def test_a_directory_that_holds_its_ancestor(keel, pack):
    image = pack(*PLAIN)
    image.put(image.entry(b"bbbb"), "HhH", image.u64(32), 0, 1)
    assert "cycle" in refusal(keel, image, "corrupt")


@pytest.mark.parametrize("field", [-12, -8, 3], ids=["position", "block", "name"])
def test_an_index_that_would_mislead_a_lookup(keel, work, field):
    names = [f"{n:03}{'x' * 200}" for n in range(60)]
    source = build(work / "source", {f"wide/{name}": b"" for name in names})
    image = Image(mksquashfs(source, work / "image", *PLAIN).read_bytes())
    indexed_name = image.index(b"xxxx", image.u64(64), image.u64(72)) - 3  # among the inodes
    image[indexed_name + field] += 1
    assert "index does not match" in refusal(keel, image, "corrupt")


def test_two_inodes_with_one_number_stay_two_files(keel, work, pack):
    image = pack(*PLAIN)
    for name in ["blocks", "small"]:
        image.put(image.inode(name) + 12, "I", 1)
    (work / "image").write_bytes(image)
    keel("sync", "image", "dest")
    assert_same(work / "dest", work / "source")


def test_what_is_undamaged_can_still_be_read(keel, work, pack):
    image = pack()
    image.put(image.u64(80), "Q", 1 << 50)  # where the fragment table's first block is
    (work / "image").write_bytes(image)
    assert keel("ls", "-R", "image").out.split() == list(TREE)
    assert keel("cat", "image:/blocks").data == TEXT
    assert "fragment table" in keel("cat", "image:/small", code=2).err


def big_endian(image, major):
    image.put(0, "4s", b"sqsh")
    struct.pack_into(">HH", image, 28, major, 0)


VARIANTS = {
    "SquashFS 1.0": lambda i: i.put(28, "HH", 1, 0),
    "SquashFS 2.1": lambda i: i.put(28, "HH", 2, 1),
    "SquashFS 3.1": lambda i: i.put(28, "HH", 3, 1),
    "SquashFS 4.1": lambda i: i.put(28, "HH", 4, 1),
    "big-endian SquashFS 3.0": lambda i: big_endian(i, 3),
    "big-endian SquashFS 4.0": lambda i: big_endian(i, 4),
    'variant of SquashFS (magic "shsq")': lambda i: i.put(0, "4s", b"shsq"),
    'variant of SquashFS (magic "tqsh")': lambda i: i.put(0, "4s", b"tqsh"),
    "LZMA labelled as gzip": lambda i: i.put(20, "H", 1),
    "unknown compressor 7": lambda i: i.put(20, "H", 7),
    "mksquashfs -fix": lambda i: i.put(0, "96s", b"HSQS"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_is_refused_by_name(keel, pack, name):
    image = pack("-comp", "lzma")
    VARIANTS[name](image)
    assert name in refusal(keel, image, "unsupported_format")


def test_a_later_lz4_format_is_refused(keel, pack):
    image = pack("-comp", "lz4")
    image.put(98, "I", 2)
    assert "LZ4 format 2" in refusal(keel, image, "unsupported_format")
