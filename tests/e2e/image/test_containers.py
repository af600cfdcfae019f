"""Filesystems inside disks, AppImages and SIF files, and the files that are named but not read."""

import bz2
import gzip
import lzma
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from disk_files import MIB, make_disk, write_at
from harness import corpus, mkfs, mksquashfs, tool
from trees import assert_same, build, noise


@pytest.fixture
def squashfs(work):
    """The bytes of an image whose one file, /name, holds the given text."""
    def packed(name):
        source = build(work / f"tree-{name}", {"name": name})
        return mksquashfs(source, work / f"{name}.squashfs").read_bytes()
    return packed


def layout(keel, image):
    report = keel.json("info", image)
    return report["container"], [(volume["partition"], volume["type"], volume["offset"])
                                 for volume in report["volumes"]]


def test_an_image_at_any_offset(keel, work, squashfs):
    (work / "firmware").write_bytes(noise(1001) + squashfs("inner") + noise(500))
    keel("sync", "firmware@1001:/", "dest")
    assert_same(work / "dest", work / "tree-inner")
    assert "not a SquashFS, ext" in keel("ls", "firmware", code=2).err
    assert "at byte 1000" in keel("ls", "firmware@1000:/", code=2).err
    assert "past the end" in keel("ls", "firmware@99999999:/", code=2).err


@pytest.mark.parametrize("label, container", [("dos", "mbr"), ("gpt", "gpt")])
def test_the_only_readable_partition_needs_no_number(user, work, squashfs, label, container):
    (work / "swap").write_bytes(bytes(MIB))
    tool("mkswap", work / "swap")
    make_disk(work, label, ["1M,1M", "2M,1M", "3M,1M"],
              {1: (work / "swap").read_bytes(), 2: squashfs("two")})
    assert layout(user, "disk") == \
        (container, [(1, "swap", MIB), (2, "squashfs", 2 * MIB), (3, "unknown", 3 * MIB)])
    for location in ["disk", "disk@p2", f"disk@{2 * MIB}"]:
        assert user("cat", f"{location}:/name").out == "two"
    assert "holds swap" in user("ls", "disk@p1:/", code=2).err
    assert "no partition 4; it has @p1 (swap), @p2" in user("ls", "disk@p4:/", code=1).err


def test_logical_partitions_and_the_list_of_choices(keel, work, squashfs):
    ext = mkfs(work / "ext", "ext2", "1M").read_bytes()
    make_disk(work, "dos", ["1M,1M", "2M,6M,E", "3M,1M", "5M,1M"],
              {1: ext, 3: squashfs("five"), 5: squashfs("six")})
    assert "@p1 (ext), @p5 (squashfs), @p6 (squashfs)" in keel("ls", "disk", code=2).err
    assert keel("cat", "disk@p5:/name", "disk@p6:/name").out == "fivesix"


@pytest.mark.parametrize("label", ["o", "g"])
def test_a_disk_with_4096_byte_sectors(keel, work, squashfs, label):
    tool("truncate", "-s", "8M", work / "disk")
    keys = [label, "n", *(["p"] if label == "o" else []), "1", "256", "511", "w", ""]
    tool("fdisk", "-b", "4096", work / "disk", input="\n".join(keys).encode())
    write_at(work / "disk", MIB, squashfs("large"))
    assert keel("cat", "disk:/name").out == "large"


@pytest.mark.root
def test_a_partitioned_block_device(keel, work, squashfs):
    disk = make_disk(work, "gpt", ["1M,1M", "2M,1M"], {2: squashfs("two")})
    attached = subprocess.run(["losetup", "--find", "--show", "--read-only", disk],
                              capture_output=True, text=True, check=False)
    if attached.returncode:
        pytest.skip(f"needs a loop device: {attached.stderr.strip()}")
    try:
        assert keel("cat", f"{attached.stdout.strip()}:/name").out == "two"
    finally:
        tool("losetup", "--detach", attached.stdout.strip())


def test_a_filesystem_ends_with_its_partition(keel, work):
    image = mksquashfs(build(work / "source", {"big": noise(MIB + 1)}), work / "image")
    make_disk(work, "dos", ["1M,1M"], {1: image.read_bytes()})
    for location in ["disk:/", f"disk@{MIB}:/"]:
        assert f"it has {MIB} of its" in keel("ls", location, code=2).err


def test_a_truncated_disk_is_not_taken_for_a_smaller_one(keel, work, squashfs):
    disk = make_disk(work, "dos", ["1M,1M", "4M,1M"], {1: squashfs("one"), 4: squashfs("two")})
    os.truncate(disk, 3 * MIB)
    assert "@p1 (squashfs), @p2 (missing)" in keel("ls", "disk", code=2).err
    assert "truncated" in keel("ls", "disk@p2:/", code=2).err
    assert keel("cat", "disk@p1:/name").out == "one"


def test_a_damaged_gpt(keel, work, squashfs):
    disk = make_disk(work, "gpt", ["1M,1M"], {1: squashfs("one")})
    write_at(disk, 512, bytes(512))
    assert keel("cat", "disk:/name").out == "one", "the backup table serves"
    os.truncate(disk, 4 * MIB)
    assert "GPT" in keel("ls", "disk", code=2).err
    assert keel("cat", f"disk@{MIB}:/name").out == "one"


def test_an_image_that_reads_in_two_ways_is_not_guessed_at(keel, work, squashfs):
    both = mkfs(work / "both", "ext2", "1M")
    disk = make_disk(work, "dos", ["1M,1M"], {1: squashfs("one")})
    write_at(disk, 1024, both.read_bytes()[1024:])
    assert "@p1 (squashfs), @0 (ext)" in keel("ls", "disk", code=2).err
    write_at(both, 0, squashfs("two")[:1024])
    assert "ambiguous" in keel("ls", "both", code=2).err


def test_data_that_looks_like_another_signature(keel, work):
    data = bytearray(b"\1" * 4096)
    data[510 - 96:512 - 96] = b"\x55\xaa"
    data[1080 - 96:1082 - 96] = b"\x53\xef"
    image = mksquashfs(build(work / "source", {"file": bytes(data)}), work / "image", "-noF")
    assert image.read_bytes()[1080:1082] == b"\x53\xef"
    assert keel("cat", "image:/file").data == data


def elf(bits, order, decoy, table_last):
    """A marked ELF file with one section, which holds `decoy`."""
    word = "Q" if bits == 64 else "I"
    header = struct.Struct(f"{order}16s2HI3{word}I6H")
    section = struct.Struct(f"{order}2I4{word}2I2{word}")
    table_at = header.size + (len(decoy) if table_last else 0)
    decoy_at = header.size + (0 if table_last else 2 * section.size)
    ident = b"\x7fELF" + bytes([bits // 32, 1 if order == "<" else 2, 1, 0]) + b"AI\2"
    table = bytes(section.size) + section.pack(0, 1, 0, 0, decoy_at, len(decoy), 0, 0, 1, 0)
    return (header.pack(ident, 2, 0, 1, 0, 0, table_at, 0, header.size, 0, 0, section.size, 2, 0)
            + (decoy + table if table_last else table + decoy))


@pytest.mark.parametrize("bits, order, table_last", [
    (64, "<", True), (64, ">", False), (32, "<", False), (32, ">", True)])
def test_an_appimage_is_found_past_a_false_magic(keel, work, squashfs, bits, order, table_last):
    program = elf(bits, order, squashfs("decoy") + b"odd", table_last)
    (work / "app").write_bytes(program + squashfs("real"))
    assert layout(keel, "app") == ("appimage", [(0, "squashfs", len(program))])
    assert keel("cat", "app:/name").out == "real"
    (work / "app").write_bytes(program[:-1])
    assert "truncated" in keel("ls", "app", code=2).err


def test_a_real_program_with_and_without_a_filesystem(keel, work, squashfs):
    (work / "app").write_bytes(Path("/bin/true").read_bytes() + squashfs("real"))
    assert keel("cat", "app:/name").out == "real"
    assert "an ELF program" in keel("ls", "/bin/true", code=2).err


def sif(objects):
    """A SIF file of (type, in use, contents), whose ids count from 1."""
    data_at, descriptors, data = 4096 + 585 * len(objects), b"", b""
    for number, (kind, used, contents) in enumerate(objects, 1):
        descriptors += struct.pack("<I?I8x2Q552x", kind, used, number, data_at + len(data),
                                   len(contents))
        data += contents
    header = struct.pack("32s10s46s2Q", b"#!/usr/bin/env run-singularity\n", b"SIF_MAGIC", b"01",
                         len(objects), 4096)
    return header.ljust(4096, b"\0") + descriptors + data


@pytest.mark.parametrize("kind", [0x4004, 0x400b], ids=["partition", "oci-layer"])
def test_a_sif_file(keel, work, squashfs, kind):
    whole = sif([(0x4001, True, b"Bootstrap: scratch\n"), (0x4004, False, squashfs("deleted")),
                 (kind, True, squashfs("root"))])
    (work / "sif").write_bytes(whole)
    assert keel("cat", "sif:/name", "sif@p3:/name").out == "rootroot"
    (work / "sif").write_bytes(whole[:5000])
    assert "truncated" in keel("ls", "sif", code=2).err


def test_containers_of_the_corpus(keel, work):
    assert layout(keel, corpus() / "squashfs/sif-two-groups.sif") == \
        ("sif", [(1, "unknown", 32768), (2, "squashfs", 36864), (3, "ext", 40960)])
    zstd = shutil.which("zstd") or pytest.skip("optional: needs zstd")
    tool(zstd, "-d", corpus() / "ext/dfvfs-mbr.img.zst", "-o", work / "disk")
    assert "@p5 (ext)" in keel("ls", "disk@p9:/", code=1).err


@pytest.mark.parametrize("kind", ["vmdk", "vdi", "vpc", "vhdx"])
def test_the_advice_for_a_virtual_disk_works(keel, work, squashfs, kind):
    qemu_img = shutil.which("qemu-img") or pytest.skip("needs QEMU: qemu-img")
    (work / "plain").write_bytes(squashfs("inner"))
    tool(qemu_img, "convert", "-f", "raw", "-O", kind, work / "plain", work / "IMAGE")
    tool(*keel("ls", "IMAGE", code=2).err.split("`")[1].split(), cwd=work)
    assert keel("cat", "raw.img:/name").out == "inner"


@pytest.mark.parametrize("contents, words", [
    (gzip.compress(b"image"), "in the gzip data: not a"),
    (lzma.compress(b"image"), "in the xz data: not a"),
    (bz2.compress(b"image"), "in the bzip2 data: not a"),
    (struct.pack("<IBB", 0xfd2fb528, 0x20, 0) + b"\1\0\0", "in the zstd data: not a"),
    (struct.pack("<I4H4I", 0xed26ff3a, 2, 0, 28, 12, 4096, 0, 0, 0), "version 2 of Android's"),
    (bytes(257) + b"ustar\0" + bytes(761), "a tar archive, but is not a valid one"),
    (b"\x7fELF\2\1\1\0AI\1" + bytes(64), "type 1 AppImage"),
    (b"", "empty"),
    (b"just some text\n", "not a SquashFS, ext"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_other_files_are_named(keel, work, contents, words):
    (work / "file").write_bytes(contents)
    report = keel.json("sync", "file", "dest", code=2)
    assert report["kind"] == "unsupported_format" and words in report["error"]
    assert not (work / "dest").exists()
