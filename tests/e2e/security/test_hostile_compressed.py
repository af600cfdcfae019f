"""Compressed disks whose indexes lie, or are made to exhaust time, memory or the spool."""

import lzma
import struct
import zlib

import pytest

from compressing import through
from harness import mksquashfs
from hostile import MIB, Sandbox
from trees import build


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def with_crc(data):
    return data + struct.pack("<I", zlib.crc32(data))


def xz_of(disk, sizes, count=None, dictionary=None):
    """One block of `disk` for each of `sizes`, which the index gives as their sizes."""
    whole = lzma.compress(disk, check=lzma.CHECK_CRC32, preset=0)
    index_at = -12 - 4 * (struct.unpack("<I", whole[-8:-4])[0] + 1)
    block, unpadded = whole[12:index_at], whole[index_at + 2:index_at + 4]
    if dictionary:
        block = with_crc(block[:4] + bytes([dictionary]) + block[5:8]) + block[12:]
    index = b"\0" + number(count or len(sizes))
    index += b"".join(unpadded + number(size) for size in sizes)
    index = with_crc(index + bytes(-len(index) % 4))
    footer = struct.pack("<I", len(index) // 4 - 1) + whole[6:8]
    return whole[:12] + block * len(sizes) + index + with_crc(footer)[-4:] + footer + b"YZ"


def zstd_of(disk, sizes, count=None):
    frame = through("zstd")(disk)
    table = b"".join(struct.pack("<II", len(frame), size) for size in sizes)
    table += struct.pack("<IBI", count or len(sizes), 0, 0x8F92EAB1)
    return frame * len(sizes) + struct.pack("<II", 0x184D2A5E, len(table)) + table


# Each gives a file, and words of its error, or None if the disk is still read.
CASES = {
    "xz as it should be": (lambda d: xz_of(d, [len(d)] * 2), None),
    "a dictionary of 64 MiB": (lambda d: xz_of(d, [len(d)] * 2, dictionary=28), None),
    "a dictionary of 4 GiB": (lambda d: xz_of(d, [len(d)] * 2, dictionary=40), "window above"),
    "blocks longer than stated": (lambda d: xz_of(d, [len(d) - 1] * 2), "damaged xz"),
    "blocks of 2^60 bytes": (lambda d: xz_of(d, [1 << 60] * 2), "damaged xz"),
    "2^60 blocks": (lambda d: xz_of(d, [len(d)] * 2, 1 << 60), "damaged xz"),
    "many streams": (lambda d: xz_of(d, [len(d)] * 2) + lzma.compress(b"") * 10_000, None),
    "zstd as it should be": (lambda d: zstd_of(d, [len(d)] * 2), None),
    "frames shorter than stated": (lambda d: zstd_of(d, [256 * MIB] * 1000), "damaged zstd"),
    "frames of 4 GiB": (lambda d: zstd_of(d, [2**32 - 1] * 2), None),
    "2^32 frames": (lambda d: zstd_of(d, [len(d)] * 2, 2**32 - 1), None),
}


@pytest.mark.parametrize("name", CASES)
def test_a_crafted_index_does_no_harm(keel, work, memory, name):
    make, words = CASES[name]
    disk = mksquashfs(build(work / "source", {"file": "new"}), work / "disk").read_bytes()
    # It is longer than what keel-archive looks at, so that the index is used.
    (work / "x").write_bytes(make(disk.ljust(600_000, b"\0")))
    sandbox = Sandbox(keel, memory)
    result = sandbox.run("sync", "--delete", "x", sandbox.dest)
    assert (words in result.err) if words else result.code == 0, result.err
