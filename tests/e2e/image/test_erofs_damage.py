"""Damaged EROFS images, and those with features that keel does not read, are refused by name."""

import stat
import struct

import pytest

from erofs_samples import prose, sample
from erofs_tools import COMPACT, FULL, SUPER_AT, mkerofs
from erofs_writer import NOT_HEAD, PLAIN, Erofs, Extent, xattr, xattr_area
from trees import build

CORRUPT, NEWER = "corrupt", "unsupported_format"
FILE = stat.S_IFREG


def assert_refused(keel, image, kind, words):
    report = keel("sync", "--json", image, "dest", code=None).json
    assert not report["ok"] and report["kind"] == kind and words in report["error"], report
    assert "EROFS" in report["error"] and not (keel.cwd / "dest").exists()


@pytest.mark.parametrize("at, value, kind, words", [
    (8, b"\1", CORRUPT, "checksum"),
    (12, b"\x11", CORRUPT, "block size 2^17"),
    (14, b"\xff\xff", CORRUPT, "inode 65535 is past the end"),
    (35, b"\xff", CORRUPT, "impossible time"),
    (38, b"\1", CORRUPT, "truncated"),
    (80, b"\x83", NEWER, "48-bit addresses"),
    (81, b"\1", NEWER, "metabox"),
    (83, b"\x40", NEWER, "features 0x40000000"),
    (84, b"\x2f", NEWER, "algorithm 5"),
    (90, b"\1", NEWER, "block size for directories"),
    (128, b"\2", CORRUPT, "settings of lz4"),
    (150, b"\1", NEWER, "lzma format 1"),
])
def test_the_superblock(keel, work, at, value, kind, words):
    image = bytearray(sample("mixed").read_bytes())
    image[SUPER_AT + 8] = 0  # no checksum
    image[SUPER_AT + at:SUPER_AT + at + len(value)] = value
    (work / "image").write_bytes(image)
    assert_refused(keel, "image", kind, words)


def test_extra_devices(keel, work):
    (work / "blob").touch()
    image = mkerofs(build(work / "source", {"f": prose(9000)}), work / "image", "--chunksize=4096",
                    f"--blobdev={work / 'blob'}")
    assert (work / "blob").stat().st_size
    assert_refused(keel, image, NEWER, "extra devices")


def blocks(e, *listings, kind=0):
    """A directory with these names in each of its blocks."""
    file = e.file()
    return e.flat(stat.S_IFDIR, b"".join(e.listing([(name, file) for name in names], kind)
                                         for names in listings))


def header(advice=0, larger_log=0):
    return struct.pack("<4xHxB", advice, larger_log)


def past_the_packed_inode(e):
    e.packed = e.file(bytes(100))
    return e.whole_fragment(60, 50)


def with_xattrs(*arguments):
    return lambda e: e.file(xattrs=xattr_area(*arguments))


ENTRIES = {
    "out of order": lambda e: blocks(e, [b"b", b"a"]),
    '"c" out of order': lambda e: blocks(e, [b"a", b"d"], [b"c"]),
    '"b" twice': lambda e: blocks(e, [b"a", b"b"], [b"b"]),
    "a name of 256 bytes": lambda e: blocks(e, [b"n" * 256]),
    "name is out of place": lambda e: blocks(e, [b"", b"a"]),
    "differ in type": lambda e: blocks(e, [b"a"], kind=2),
    "impossible mode": lambda e: e.inode(0o030000),
    "an inode has an impossible time": lambda e: e.inode(FILE, nanoseconds=10**9),
    "target holds a NUL": lambda e: e.symlink(b"a\0b"),
    "the data at byte": lambda e: e.inode(FILE, size=10, data=10**6),
    "inline data at byte": lambda e: e.inline(bytes(500)),
    "table of chunks": lambda e: e.chunked(10**6, 0, []),
    "index of clusters": lambda e: e.inode(FILE, FULL, 10**6, body=header()),
    "clusters of 2^15 bytes": lambda e: e.inode(FILE, COMPACT, 10, body=header(larger_log=6)),
    "does not start with an extent": lambda e: e.compressed([Extent(900, 1, kind=NOT_HEAD)]),
    "outside its logical cluster": lambda e: e.inode(
        FILE, FULL, 10, body=header() + bytes(8) + struct.pack("<2HI", 1, 512, 0)),
    "shorter than its extent": lambda e: e.compressed([Extent(600, 1, kind=PLAIN)]),
    "more than 12 MiB": lambda e: e.compressed([Extent(13 << 20, 1)]),
    "does not list": lambda e: e.compressed([e.cluster(bytes(900))], algorithms=3),
    "does not decompress as deflate to 901 bytes": lambda e: e.compressed(
        [Extent(901, e.cluster(bytes(900)).block)]),
    "no packed inode": lambda e: e.whole_fragment(1, 0),
    "past the end of the packed inode": past_the_packed_inode,
    "past the end of its inode": with_xattrs(xattr(1, b"name", bytes(40))[:20]),
    "unknown long prefix 3": with_xattrs(xattr(0x83, b"name")),
    "more than 255 bytes": with_xattrs(xattr(1, b"n" * 251)),
    "malformed ACL": with_xattrs(xattr(2, b"", b"nonsense")),
    "the xattr at byte": with_xattrs(b"", [10**6]),
    "twice": with_xattrs(xattr(1, b"name") * 2),
}
NEWER_ENTRIES = {
    "inode format 0xb": lambda e: e.inode(FILE, 5),
    "chunk format 0x40": lambda e: e.chunked(10, 0x40, [1]),
    "encoded extents": lambda e: e.inode(FILE, FULL, 10, body=header(advice=1) + bytes(16)),
}


@pytest.mark.parametrize("words", ENTRIES | NEWER_ENTRIES)
def test_an_entry(keel, work, words):
    writer = Erofs()
    entry = (ENTRIES | NEWER_ENTRIES)[words](writer)
    image = writer.write(work / "image", writer.directory((b"entry", entry)))
    assert_refused(keel, image, CORRUPT if words in ENTRIES else NEWER, words)


def test_a_file_with_damaged_data_is_still_listed(keel, work):
    writer = Erofs()
    writer.write(work / "image", writer.directory((b"bad", ENTRIES["index of clusters"](writer)),
                                                  (b"good", writer.file(b"fine"))))
    assert keel("ls", "image").out == "bad\ngood\n"
    assert keel("cat", "image:/good").out == "fine"
