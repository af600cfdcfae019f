"""qcow2 images whose tables are made to misdirect a write, or to exhaust time and memory."""

import os
import random
import struct

import pytest

from e2fsprogs import ext
from harness import LONG, finish, tool
from hostile import Sandbox, assert_clean_exit
from trees import build

MIB = 1 << 20
COPIED = 1 << 63


@pytest.fixture
def sandbox(keel, memory):
    return Sandbox(keel, memory)


def header(bits, size, l1_entries):
    """The refcount table is in cluster 1, and the L1 table starts in cluster 2."""
    return struct.pack(">4sIQIIQIIQQIIQQQQII", b"QFI\xfb", 3, 0, 0, bits, size, 0, l1_entries,
                       2 << bits, 1 << bits, 1, 0, 0, 0, 0, 0, 4, 104)


def put(path, pieces):
    with open(path, "r+b" if path.exists() else "wb") as file:
        for at, data in pieces.items():
            os.pwrite(file.fileno(), data, at)


def test_one_l2_table_for_an_endless_disk_is_refused(sandbox, work):
    entries = 1 << 19
    put(work / "image", {0: header(16, entries << 29, entries),
                         2 << 16: struct.pack(">Q", 5 * MIB) * entries, 6 * MIB: b"\0"})
    result = sandbox.run("sync", "image", sandbox.dest)
    assert result.code == 2 and "more L2 tables than clusters" in result.err


def test_a_vast_empty_disk_costs_nothing(sandbox, work):
    put(work / "image", {0: header(21, 1 << 58, 1 << 19), 8 * MIB: b"\0"})
    assert sandbox.run("sync", "image", sandbox.dest).code == 2


@pytest.mark.parametrize("tables, stride, limit", [(40_000, 1 << 16, "2 GiB of tables"),
                                                   (1, 1 << 42, "33554432 clusters")])
def test_a_sparse_file_cannot_keep_a_writer_busy(sandbox, work, tables, stride, limit):
    """The disk's own first L2 table stays, so that it has a filesystem to write to."""
    image = work / "image"
    tool("qemu-img", "convert", "-O", "qcow2", ext(work / "raw"), image)
    data = image.read_bytes()
    l1_at, = struct.unpack_from(">Q", data, 40)
    more = b"".join(struct.pack(">Q", 16 * MIB + (i + 1) * stride) for i in range(tables))
    put(image, {36: struct.pack(">IQ", tables + 1, 8 * MIB), 8 * MIB: data[l1_at:l1_at + 8] + more,
                17 * MIB + tables * stride: b"\0"})
    result = sandbox.run("mkdir", "image:/new")
    assert result.code == 1 and limit in result.err


def test_entries_that_point_anywhere_harm_nothing(sandbox, work):
    """A refused image is unchanged, and one that is written is sound in QEMU's eyes."""
    image, rng = work / "image", random.Random(1)
    tool("qemu-img", "convert", "-O", "qcow2", "-o", "cluster_size=4k",
         ext(work / "raw", build(work / "tree", {"a/file": "new"}), "ext4", "2M"), image)
    tool("qemu-img", "snapshot", "-c", "old", image)
    sound = image.read_bytes()
    l1_at, table_at = struct.unpack_from(">QQ", sound, 40)
    l2_at, = struct.unpack_from(">Q", sound, l1_at)
    for _ in range(300 if LONG else 8):
        data = bytearray(sound)
        at = rng.choice([l1_at, table_at, table_at + 8, *range(l2_at, l2_at + 64, 8)])
        flags = rng.choice([0, COPIED, 1 << 62]) if at >= l1_at else 0
        struct.pack_into(">Q", data, at, rng.randrange(len(sound) // 4096 + 2) * 4096 | flags)
        image.write_bytes(data)
        sandbox.run("sync", "image", sandbox.dest)
        result = finish(sandbox.start("mkdir", "image:/new"), None)
        assert_clean_exit(result)
        if "qcow2" in result.err:
            assert image.read_bytes() == data
        elif image.read_bytes() != data:
            tool("qemu-img", "check", image)
