"""keel info --scan, on firmware that is put together from the output of the usual tools."""

import gzip
import lzma
import random
import struct
import zlib

import pytest

from disk_files import MIB, blkid, need, to_qcow2, volume, write_at
from harness import LONG, corpus, mkfs, tool
from piping import piped
from trees import build, noise

CHUNK = 2 * MIB  # what the search reads at a time


def scan(keel, *arguments, **options):
    found = keel.json("info", "--scan", *arguments, **options)["volumes"]
    return [(each["offset"], each["type"]) for each in found]


def join(path, *parts):
    """Write the parts one after the other, and return the offset of each."""
    path.write_bytes(b"".join(parts))
    return [sum(map(len, parts[:n])) for n in range(len(parts))]


@pytest.fixture
def volumes(work):
    return {"squashfs": volume(work, "squashfs", "squashfs"),
            "ext": volume(work, "ext2", "ext", "-L", "my root", "-b", 1024, "-g", 256, "-N", 32),
            "vfat": volume(work, "vfat", "vfat", "-n", "BOOT", size="256K"),
            "erofs": volume(work, "erofs", "erofs")}


def test_every_hit_opens_at_its_offset(user, work, volumes):
    assert volumes["ext"].count(b"my root") > 1, "it has backup superblocks"
    parts = [part for n, data in enumerate(volumes.values()) for part in (noise(5001 + n), data)]
    offsets = join(work / "firmware", *parts)[1::2]
    assert "keel info --scan" in user("info", "firmware", code=2).err
    found = user.json("info", "--scan", "firmware")["volumes"]
    assert [(each["offset"], each["type"], each.get("label"), each["readable"]) for each in found] \
        == list(zip(offsets, volumes, [None, "my root", "BOOT", None], [True] * 4))
    assert [-(-each["size"] // 4096) * 4096 for each in found] == list(map(len, volumes.values()))
    header, *rows = [line.split() for line in user("info", "--scan", "firmware").out.splitlines()]
    assert header == ["OFFSET", "HEX", "SIZE", "TYPE", "LABEL"]
    assert rows[1][2:] == ["1.0", "MiB", "ext", "my", "root"]
    locations = [f"firmware@{word}:/name" for row in rows for word in row[:2]]
    assert user("cat", *locations).out == "".join(2 * kind for kind in volumes)
    assert scan(user, "--format", "fat", "firmware") == [(offsets[2], "vfat")]
    assert "whole" in user("info", "--scan", "firmware@p1", code=2).err


def test_the_borders_of_chunks_and_holes_hide_nothing(keel, work, volumes):
    """Each magic number, and the start before it, falls on each side of a border and across it."""
    magic_at = {"squashfs": 0, "ext": 1080, "vfat": 510, "erofs": 1024}
    cases = [(kind, back) for kind, at in magic_at.items() for back in {0, 1, at, at + 1, at + 2}]
    expected = [((n + 1) * CHUNK - back, kind) for n, (kind, back) in enumerate(cases)]
    dense = bytearray(b"\xff") * (len(cases) + 1) * CHUNK
    for offset, kind in expected:
        dense[offset:offset + len(volumes[kind])] = volumes[kind]
    (work / "dense").write_bytes(dense)
    assert scan(keel, "dense") == expected

    expected = [(((n + 1) << 36) - back, kind) for n, (kind, back) in enumerate(cases)]
    tool("truncate", "-s", (len(cases) + 1) << 36, work / "sparse")
    for offset, kind in expected:
        data = volumes[kind].rstrip(b"\0")
        write_at(work / "sparse", offset + len(data) - len(data.lstrip(b"\0")), data.lstrip(b"\0"))
    assert scan(keel, "sparse") == expected


def test_chance_and_copies_of_superblocks_are_no_hits(keel, work):
    magics = [b"hsqs", b"sqsh", b"\x53\xef", b"\xe2\xe1\xf5\xe0", b"\x55\xaa", b"FAT32   ", b"XFSB",
              b"\x85\x19", b"UBI#\1", b"-rom1fs-", b"Compressed ROMFS", b"NTFS    ", b"\1CD001\1"]
    generator = random.Random(1)
    junk = b"".join(generator.choice(magics)
                    + generator.choice([bytes(2000), generator.randbytes(99)])
                    for _ in range(2000))
    (work / "junk").write_bytes(junk + generator.randbytes((1024 if LONG else 4) << 16))
    result = keel("info", "--scan", "junk")
    assert not result.out and "no filesystem was found" in result.err

    fat32 = volume(work, "vfat", "x", "-F", 32, "-s", 1, size="33M")
    assert fat32[:90] == fat32[6 * 512:][:90]
    journaled = mkfs(work / "ext", "ext4", "4M", "-b", 1024)
    keel("mkdir", "--no-erase", "ext:/a")
    assert journaled.read_bytes().count(journaled.read_bytes()[1024 + 0x68:][:16]) > 2
    offsets = join(work / "firmware", b"x", journaled.read_bytes(), fat32[:MIB])
    found = keel.json("info", "--scan", "firmware")["volumes"]
    assert [each["offset"] for each in found] == offsets[1:]
    assert found[1]["size"] == len(fat32)


def test_a_filesystem_in_a_file_is_marked_and_counts_only_if_it_mounts(keel, work):
    inner = volume(work, "squashfs", "inner")
    tree = build(work / "tree", {"whole": inner, "broken": inner[:96]})
    image = mkfs(work / "ext", "ext2", "1M", "-d", tree)
    offsets = join(work / "firmware", b"odd", image.read_bytes())
    outer, nested = keel.json("info", "--scan", "firmware")["volumes"]
    assert "inside" not in outer and nested["inside"] == outer["offset"] == offsets[1]
    assert keel("cat", f"firmware@{nested['offset']}:/name").out == "inner"
    assert "(inside the one at 3)" in keel("info", "--scan", "firmware").out


@pytest.mark.parametrize("kind", ["squashfs", "ext", "vfat", "erofs"])
def test_a_filesystem_that_is_cut_short_says_so(keel, work, volumes, kind):
    join(work / "firmware", b"x", volumes[kind])
    size = keel.json("info", "--scan", "firmware")["volumes"][0]["size"]
    join(work / "firmware", b"x", volumes[kind][:size - 1])
    found, = keel.json("info", "--scan", "firmware")["volumes"]
    assert "truncated" in found["problem"]
    assert found["problem"] in keel("info", "--scan", "firmware").out


def test_half_of_a_filesystem_does_not_hide_the_whole_one_after_it(keel, work):
    tool("mksquashfs", build(work / "tree", {"data": noise(9000)}), work / "image")
    whole = (work / "image").read_bytes()
    join(work / "firmware", whole[:4500], whole)
    found = keel.json("info", "--scan", "firmware")["volumes"]
    assert [(each["offset"], each["readable"]) for each in found] == [(0, False), (4500, True)]


def test_through_disk_formats_compression_and_pipes(keel, work, volumes):
    offsets = join(work / "firmware", noise(777), volumes["squashfs"], volumes["ext"])
    expected = [(offsets[1], "squashfs"), (offsets[2], "ext")]
    data = (work / "firmware").read_bytes()
    to_qcow2(work / "firmware", work / "qcow2")
    (work / "gzip").write_bytes(gzip.compress(data, 1))
    (work / "xz").write_bytes(lzma.compress((work / "qcow2").read_bytes(), preset=0))
    for image in "qcow2", "gzip", "xz":
        assert scan(keel, image) == expected
        assert keel("cat", f"{image}@777:/name").out == "squashfs"
        assert keel.json("info", f"{image}@777")["filesystem"]["type"] == "squashfs"
    for image in "firmware", "gzip":
        found = piped(keel, (work / image).read_bytes(), "info", "--scan", "--json", "-").json
        assert [(each["offset"], each["type"]) for each in found["volumes"]] == expected


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_firmware_that_starts_with_a_compressed_kernel(keel, work, compress):
    root = volume(work, "squashfs", "x")
    offsets = join(work / "firmware", compress(noise(9000)), bytes(100), root)
    assert "keel info --scan" in keel("info", "firmware", code=2).err
    assert scan(keel, "firmware") == [(offsets[2], "squashfs")]
    assert keel("cat", f"firmware@{offsets[2]}:/name").out == "x"
    (work / "cut").write_bytes(compress(noise(9000))[:-100])
    assert keel.json("info", "--scan", "cut", code=2)["kind"] == "corrupt"


def jffs2(order, nodes, erase_bytes=65536):
    """Erase blocks that each start with a clean marker, and the first with further nodes."""
    def node(kind, body=b""):
        header = struct.pack(f"{order}2HI", 0x1985, kind, 12 + len(body))
        return header + struct.pack(f"{order}I", zlib.crc32(header, 0xffffffff) ^ 0xffffffff) + body
    first = node(0x2003) + nodes * node(0xe002, bytes(56))
    return first.ljust(erase_bytes, b"\xff") + node(0x2003)


def ubi(blocks, sequence, erase_bytes=16384):
    header = struct.pack(">4sB3xQ3I32x", b"UBI#", 1, 0, 512, 1024, sequence)
    header += struct.pack(">I", zlib.crc32(header) ^ 0xffffffff)
    return blocks * header.ljust(erase_bytes, b"\xff")


def test_filesystems_that_keel_does_not_read_are_named(keel, work, volumes):
    parts = [("squashfs", b"shsq" + volumes["squashfs"][4:]), ("jffs2", jffs2("<", 50)),
             ("cramfs", volume(work, "cramfs", "x", "-n", "little")), ("ubi", ubi(5, 1)),
             ("ubi", ubi(3, 2)), ("cramfs", volume(work, "cramfs", "x", "-N", "big")),
             (None, bytes(5 * MIB)), ("jffs2", jffs2(">", 1))]
    offsets = join(work / "firmware", b"x", *(data for _, data in parts))[1:]
    found = keel.json("info", "--scan", "firmware")["volumes"]
    assert not any(each["readable"] for each in found)
    assert "vendor's variant" in found[0]["problem"] and found[2]["label"] == "little"
    assert [(each["offset"], each["type"], each["size"]) for each in found[1:]] == \
        [(at, kind, len(data)) for at, (kind, data) in zip(offsets[1:], parts[1:]) if kind]


@pytest.mark.parametrize("kind, size", [("xfs", 300 * MIB), ("btrfs", 120 * MIB)])
def test_large_filesystems_are_named_once(keel, work, kind, size):
    if not LONG:
        pytest.skip("optional: runs under `make test-long`")
    need(f"mkfs.{kind}")
    theirs = blkid(mkfs(work / "image", kind, str(size), "-L", "big one"))
    tool("dd", f"if={work}/image", f"of={work}/firmware", "bs=1M", "seek=4099", "oflag=seek_bytes",
         "conv=sparse")
    found, = keel.json("info", "--scan", "firmware")["volumes"]
    assert [found[key] for key in ("offset", "type", "size", "label", "uuid")] == \
        [4099, kind, size, "big one", theirs["UUID"]]


def test_the_corpus(keel):
    old = corpus() / "squashfs/singularity-v3.squashfs"
    found, = keel.json("info", "--scan", old)["volumes"]
    assert "SquashFS 3.1" in found["problem"] and 0 <= old.stat().st_size - found["size"] < 4096
    assert (36864, "squashfs") in scan(keel, corpus() / "squashfs/sif-two-groups.sif")
