"""Telling archives from disk images, and --format."""

import gzip
import hashlib
import io
import struct
import tarfile
import zipfile

import pytest

from containers import pack
from harness import mkfs, mksquashfs, tool
from piping import piped
from trees import build

EXT_MAGIC_AT = 1080


@pytest.fixture
def ext(work):
    source = build(work / "source", {"name": "ext"})
    return mkfs(work / "ext", "ext2", "256K", "-d", source).read_bytes()


@pytest.fixture
def squashfs(work):
    return mksquashfs(build(work / "source", {"name": "squashfs"}), work / "squashfs").read_bytes()


def tar_of(name, data):
    """Without an extended header, so that the data starts at byte 512."""
    out, info = io.BytesIO(), tarfile.TarInfo(name)
    info.size = len(data)
    with tarfile.open(fileobj=out, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def with_header(tar, changes):
    """`tar` with other bytes in its first header, and that header's checksum mended."""
    header = bytearray(tar[:512])
    for at, data in (changes | {148: b" " * 8}).items():
        header[at:at + len(data)] = data
    header[148:155] = b"%06o\0" % sum(header)
    return bytes(header) + tar[512:]


def as_v7(tar):
    return with_header(tar, {257: bytes(8)})


def zip_around(image):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("member", image[30 + len("member"):])
    return out.getvalue()


@pytest.mark.parametrize("form, wrap", [
    ("tar", lambda image: tar_of("member", image[512:])),
    ("tar", lambda image: as_v7(tar_of("member", image[512:]))),
    ("zip", zip_around)], ids=["ustar", "v7", "zip"])
def test_an_archive_that_is_also_a_filesystem(keel, work, ext, form, wrap):
    (work / "both").write_bytes(wrap(ext))
    for command in ("sync", "both", "out"), ("info", "both"), ("mkdir", "both:/new"):
        error = keel(*command, code=2).err
        assert "ambiguous" in error and "--format" in error
    digest = hashlib.sha256(wrap(ext)).hexdigest()
    assert "ambiguous" in keel("ls", "--sha256", digest, "both", code=2).err
    assert "ambiguous" in piped(keel, wrap(ext), "ls", "-", code=2).err
    assert piped(keel, wrap(ext), "ls", "--format", form, "-").out == "member\n"
    assert keel("ls", "--format", form, "both").out == "member\n"
    assert keel("cat", "--format=ext", "both:/name").out == "ext"


def test_a_compressed_stream_that_shows_a_superblock(keel, work, ext):
    stored = gzip.compress(tar_of("member", ext[512 + 15:4096]), 0)
    assert stored[1024:2048] == ext[1024:2048]
    (work / "both").write_bytes(stored)
    assert "ambiguous" in keel("ls", "both", code=2).err
    assert keel("ls", "--format=tar", "both").out == "member\n"


def partition_table(kind):
    return {446: struct.pack("<B3xB3x2I", 0, kind, 1, 100), 510: b"\x55\xaa"}


def test_a_tar_with_a_partition_table(keel, work, squashfs):
    (work / "both").write_bytes(with_header(tar_of("member", squashfs), partition_table(0x83)))
    assert "at byte 512" in keel("ls", "both", code=2).err
    assert keel("cat", "--format=squashfs", "both:/name").out == "squashfs"
    for kind in 0x83, 0xee:
        (work / "tar").write_bytes(with_header(tar_of("member", b"data"), partition_table(kind)))
        assert keel("cat", "tar:/member").out == "data"


def test_what_only_resembles_a_disk_is_a_tar(keel, work, ext, squashfs):
    chance = bytearray(b"\xff" * 1024)
    chance[EXT_MAGIC_AT - 512:EXT_MAGIC_AT - 510] = ext[EXT_MAGIC_AT:EXT_MAGIC_AT + 2]
    for name, data in [("disk.img", ext), ("root.sqfs", squashfs), ("chance", bytes(chance)),
                       ("hsqs", b""), ("sqlzoo", b""), ("BZh91AY", b""), ("\x7fELF", b""),
                       ("conectix", b""), ("x" * 32 + "SIF_MAGIC", b"")]:
        (work / "tar").write_bytes(as_v7(tar_of(name, data)))
        assert keel("ls", "tar").out == f"{name}\n"


def test_a_format_settles_two_superblocks(keel, work, ext, squashfs):
    assert not any(squashfs[1024:])
    (work / "both").write_bytes(squashfs[:1024] + ext[1024:])
    assert "--format" in keel("ls", "both", code=2).err
    for name in "squashfs", "ext":
        assert keel("cat", "--format", name, "both:/name").out == name


def test_a_format_chooses_between_partitions(keel, work, ext, squashfs):
    (work / "disk").write_bytes(bytes(4096) + ext + squashfs)
    tool("sfdisk", "-q", work / "disk", input=b"8,512\n520,8\n")
    assert keel("cat", "--format=squashfs", "disk:/name").out == "squashfs"
    assert "it holds ext" in keel("ls", "--format=squashfs", "disk@p1", code=2).err
    assert "it holds ext" in keel("ls", "--format=squashfs", "disk@4096", code=2).err


@pytest.mark.usefixtures("ext", "squashfs")
def test_a_pinned_format_is_the_only_one(keel, work):
    (work / "tar").write_bytes(pack({"name": b"tar"}))
    with zipfile.ZipFile(work / "zip", "w") as archive:
        archive.writestr("name", "zip")
    for file in "ext", "squashfs", "tar", "zip":
        for name in "ext", "squashfs", "tar", "cpio", "zip", "oci":
            args = "cat", "--json", "--format", name
            for result in (keel(*args, f"{file}:/name", code=None),
                           piped(keel, (work / file).read_bytes(), *args, "-:/name", code=None)):
                wanted = None if name == file else "unsupported_format"
                assert result.json.get("kind") == wanted, (file, name, result.err)


def test_an_unknown_format_lists_the_known_ones(keel, work):
    (work / "tar").write_bytes(pack({"name": b"tar"}))
    for result in (keel("ls", "--format=tar.gz", "tar", code=2),
                   keel("info", "--format", "x" * 100, "tar", code=2),
                   piped(keel, pack({"name": b"tar"}), "ls", "--format=tgz", "-", code=2)):
        assert "tar, cpio, zip, oci, docker, squashfs, ext" in result.err


def test_an_archive_inside_a_file(keel, work):
    (work / "file").write_bytes(b"x" * 100 + pack({"name": b"tar"}))
    assert "only as a whole file" in keel("ls", "file@100", code=2).err
