"""A disk inside xz, gzip, zstd, bzip2, lz4 or a zip of one file."""

import functools
import gzip
import hashlib
import random
import re
import signal
import struct
import subprocess
import zipfile

import pytest

from compressing import WRAPPERS, through, zipped
from harness import corpus, finish, mkfs, mksquashfs, open_tmpdir, tool
from piping import piped
from trees import build

MIB = 1 << 20
NOISE = random.Random(1).randbytes(600_000)
FILES = {"etc/os-release": "NAME=test\n", "noise": NOISE}
P2_AT = MIB
# One of each way to read: into the spool, by an index, and in place.
WAYS = ["gzip", "xz-blocks", "zip-stored"]


def kinds(quick, among=WRAPPERS):
    """Parametrize a test with every kind, of which only some are quick tests."""
    return pytest.mark.parametrize("kind", [
        kind if kind in quick else pytest.param(kind, marks=pytest.mark.long) for kind in among])


@functools.cache
def volumes():
    with open_tmpdir() as work:
        boot = mksquashfs(build(work / "boot", {"config.txt": "boot"}), work / "p1")
        root = mkfs(work / "p2", "ext2", "2M", "-d", build(work / "root", FILES))
        return boot.read_bytes(), root.read_bytes()


@functools.cache
def disk():
    boot, root = volumes()
    with open_tmpdir() as work:
        (work / "disk").write_bytes((bytes(MIB // 2) + boot).ljust(P2_AT, b"\0") + root
                                    + bytes(MIB // 8))
        tool("sfdisk", "-q", work / "disk",
             input=b"label: gpt\nfirst-lba: 64\n1024,1024\n2048,4096\n")
        return (work / "disk").read_bytes()


@functools.cache
def wrapped(kind):
    return WRAPPERS[kind](disk())


def put(work, data):
    (work / "x").write_bytes(data)
    return "x"


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]


@pytest.mark.parametrize("kind", WRAPPERS)
def test_each_kind_is_read(keel, work, kind):
    assert keel("cat", put(work, wrapped(kind)) + "@p2:/noise").data == NOISE


@kinds(WAYS)
def test_it_is_read_from_a_file_a_pipe_and_under_a_digest(keel, work, kind):
    data = wrapped(kind)
    put(work, data)
    keel("sync", "--exclude", "lost+found", "x@p2", "out")
    assert (work / "out/noise").read_bytes() == NOISE
    assert keel("cat", f"x@{P2_AT}:/etc/os-release").out == "NAME=test\n"
    assert piped(keel, data, "cat", "--", "-@p1:/config.txt").out == "boot"
    digest = hashlib.sha256(data).hexdigest()
    assert keel("cat", "--sha256", digest, "x@p2:/noise").data == NOISE


@kinds(["xz-blocks"])
def test_the_digest_is_that_of_the_compressed_file(keel, work, kind):
    put(work, wrapped(kind))
    result = keel("cat", "--sha256", hashlib.sha256(disk()).hexdigest(), "x@p2:/noise", code=2)
    assert hashlib.sha256(wrapped(kind)).hexdigest() in result.err and not result.data


@kinds(["zip"])
def test_info_shows_the_volumes_of_the_disk(keel, work, kind):
    (work / "raw").write_bytes(disk())
    put(work, wrapped(kind))
    for selector in "", f"@{P2_AT}":
        info, raw = keel.json("info", "x" + selector), keel.json("info", "raw" + selector)
        assert info["volumes"] == raw["volumes"] and len(info["volumes"]) == 2


@kinds(["xz-blocks"])
def test_an_ordinary_user_mounts_it(user, user_fuse, work, kind):
    put(work, wrapped(kind))
    with user_fuse("x@p2") as point:
        assert tool("cat", point / "etc/os-release", user=user.uid, group=user.uid) == "NAME=test\n"


@kinds(["zstd-seekable", "zip"])
def test_a_bare_filesystem_and_other_disk_formats_may_be_inside(keel, work, kind):
    (work / "raw").write_bytes(volumes()[1])
    tool("img2simg", work / "raw", work / "simg")
    tool("qemu-img", "convert", "-O", "qcow2", work / "raw", work / "qcow2")
    for name in "raw", "simg", "qcow2":
        put(work, WRAPPERS[kind]((work / name).read_bytes()))
        assert keel("cat", "x:/noise").data == NOISE
    assert keel("cat", "--format", "qcow2,ext", "x:/noise").data == NOISE


@pytest.mark.long
@pytest.mark.parametrize("kind", WRAPPERS)
def test_convert_gives_the_bytes_that_were_compressed(keel, work, kind):
    keel("convert", put(work, wrapped(kind)), "out")
    assert (work / "out").read_bytes() == disk()


def test_compression_may_be_nested_a_little(keel, work):
    put(work, zipped(wrapped("xz-blocks"), zipfile.ZIP_STORED))
    assert keel("cat", "x@p1:/config.txt").out == "boot"
    put(work, functools.reduce(lambda data, _: gzip.compress(data, 1), range(4), volumes()[0]))
    assert "compressed more than 3 times" in keel("ls", "x:/", code=1).err


def test_formats_can_be_pinned(keel, work):
    put(work, wrapped("gzip"))
    for names in "ext", "gzip,ext", "gzip,raw,ext":
        assert keel("cat", "--format", names, "x:/etc/os-release").out == "NAME=test\n"
    assert "does not have the format xz" in keel("ls", "--format", "xz", "x@p2", code=2).err
    assert "gzip" in keel("ls", "--format", "raw", "x@p2", code=2).err
    assert "holds no tar" in keel("ls", "--format", "tar", "x", code=2).err


@kinds(["xz-blocks"], ["xz-blocks", "zstd-seekable"])
def test_with_an_index_only_the_blocks_that_are_needed_are_read(keel, work, kind):
    """So damage elsewhere, here at the end of the noise, goes unnoticed until that is read."""
    filesystem = volumes()[0].ljust(2 * MIB, b"\0") + NOISE
    data = WRAPPERS[kind](filesystem)
    put(work, flipped(data, len(data) - 20_000))
    assert keel("cat", "--max-spool", 1, "x:/config.txt").out == "boot"
    assert keel.json("ls", f"x@{len(filesystem) - 4096}", code=2)["kind"] == "corrupt"


@kinds(WAYS)
def test_damage_is_an_error_and_changes_nothing(keel, work, kind):
    data = wrapped(kind)
    for damaged in data[:len(data) * 3 // 4], flipped(data, len(data) // 2):
        put(work, damaged)
        assert keel.json("sync", "x@p2", "out", code=2)["kind"] == "corrupt"
        assert not (work / "out").exists()


def test_only_zeros_or_openwrts_metadata_may_follow(keel, work):
    first, second = gzip.compress(disk()[:2 * MIB], 1), gzip.compress(disk()[2 * MIB:], 1)
    metadata = bytes(8) + b'{"version": 1}' + b"FWx0" + bytes(8) + struct.pack(">I", 38)
    for after in b"", bytes(1001), metadata:
        assert keel("cat", put(work, first + second + after) + "@p1:/config.txt").out == "boot"
    put(work, first + flipped(second, 0))
    assert "followed by damaged" in keel("cat", "x@p1:/config.txt", code=2).err


def test_zeros_take_no_room_in_the_spool_but_have_a_limit(keel, work):
    zeros = through("zstd -1")(bytes(4 * MIB))
    put(work, wrapped("zstd") + zeros * 2)
    assert keel("cat", "--max-spool", "1M", "x@p2:/noise").data == NOISE
    assert "temporary file; --max-spool" in keel("ls", "--max-spool", "500K", "x@p2", code=1).err
    put(work, through("zstd -1")(volumes()[0]) + zeros * 8)
    assert re.search("decompresses to more than.*--max-spool",
                     keel("ls", "--max-spool", "16K", "x", code=1).err)


@pytest.mark.parametrize("byte", [b"y", b"\0"], ids=["text", "zeros"])
def test_a_huge_stream_that_is_no_disk_is_refused_at_its_start(keel, byte):
    data = through("zstd -1")(byte * 8 * MIB)
    result = piped(keel, data * (1 << 13), "ls", "-", code=2)
    assert "in the zstd data: not a" in result.err


def test_what_is_no_disk_is_named(keel, work):
    for data, words in ((b"text", "in the gzip data: not a"), (b"", "empty"),
                        (b"KDMV" + bytes(1000), "VMDK")):
        error = keel.json("ls", put(work, gzip.compress(data)) + ":/", code=2)
        assert error["kind"] == "unsupported_format" and words in error["error"]


def test_decompressing_can_be_interrupted(keel):
    process = keel.start("ls", "--", "-@p2:/", stdin=subprocess.PIPE)
    process.stdin.write(wrapped("gzip") * 4)  # more than the pipe holds, so keel is reading
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    process.wait()
    assert finish(process, None).code in (-signal.SIGINT, 128 + signal.SIGINT)


@kinds(["gzip"])
def test_a_write_is_refused_without_decompressing_the_disk(keel, work, kind):
    """Its end is damaged, which decompressing all of it would find."""
    data = flipped(wrapped(kind), len(wrapped(kind)) - 5000)
    put(work, data)
    build(work, {"src/file": "new"})
    commands = [["cp", "src/file", "x@p2:/"], ["sync", "src", f"x@{P2_AT}:/new"],
                ["rm", "x:/noise"], ["mkdir", "x@p2:/new"], ["recover", "x@p2"],
                ["mount", "--rw", "x@p2", "src"]]
    for command in commands:
        result = keel(*command, code=None)
        assert result.code and f"compressed with {kind.split('-')[0]}; `keel convert" in result.err
    assert (work / "x").read_bytes() == data


def test_a_zip_of_one_disk_stays_an_archive_unless_the_disk_is_meant(keel, work):
    put(work, zipped(volumes()[1], others=("folder/", "__MACOSX/._disk.img")))
    assert keel("ls", "x").out.split() == ["__MACOSX", "disk.img", "folder"]
    assert keel("ls", "x:/folder").out == ""
    assert keel("cat", "x:/disk.img").data == volumes()[1]
    assert "archive" in keel.json("info", "--format", "zip", "x")
    assert keel("ls", "x:/etc").out == "os-release\n"
    assert "compressed with zip" in keel("rm", "x@0:/noise", code=None).err
    assert "noise" in keel("ls", "--format", "ext", "x").out
    assert "noise" in keel("ls", "--format", "zip", "x@0").out
    assert "name one as IMAGE@pN" in keel("ls", put(work, wrapped("zip")) + ":/etc", code=2).err


def test_a_zip_of_anything_else_is_no_disk(keel, work):
    for member in b"text", disk()[:512], keel.program.read_bytes()[:MIB]:
        put(work, zipped(member))
        assert "archive" in keel.json("info", "x")
        assert "no such file" in keel("cat", "x:/etc/os-release", code=None).err
    put(work, zipped(disk(), others=("README",)))
    assert "a zip archive with 2 files is no disk" in keel("ls", "x@p2:/", code=2).err


def test_a_tar_in_blocks_of_xz_stays_an_archive(keel, work):
    (work / "disk.img").write_bytes(volumes()[0] + bytes(MIB))
    tool("tar", "-cf", work / "tar", "-C", work, "disk.img")
    put(work, WRAPPERS["xz-blocks"]((work / "tar").read_bytes()))
    assert keel("ls", "x").out == "disk.img\n"


@pytest.mark.long
def test_other_peoples_images_read_as_they_do_once_decompressed(keel, work):
    images = [path for kind in ("fat", "ext", "erofs") for suffix in ("xz", "zst")
              for path in sorted(corpus().glob(f"{kind}/*.{suffix}"))]
    assert images
    for image in images:
        tool("zstd", "-dqf", "--sparse", image, "-o", work / "raw")
        ours, raw = keel("ls", "-lR", image, code=None), keel("ls", "-lR", "raw", code=None)
        assert (ours.code, ours.data) == (raw.code, raw.data), ours.err


@pytest.mark.long
@pytest.mark.parametrize("kind", ["xz-blocks", "zstd"])
def test_a_whole_root_filesystem(keel, work, rootfs, kind):
    """It is larger than the memory for blocks, and its directories are scattered."""
    put(work, WRAPPERS[kind](mkfs(work / "raw", "ext4", "1G", "-d", rootfs).read_bytes()))
    keel("export", "raw", "-o", "raw.tar")
    keel("export", "--server-timeout", 5, "x", "-o", "x.tar")
    tool("cmp", work / "raw.tar", work / "x.tar")
