"""Every feature of SquashFS, through the command, against the source tree or unsquashfs."""

import os
import stat

import pytest

from harness import IS_ROOT, corpus, mksquashfs, tool
from trees import (Dir, File, HardLink, Special, Symlink, assert_same, build, noise, sample,
                   snapshot)

GIB = 1 << 30
TEXT = b"".join(b"line %d of a file that compresses\n" % n for n in range(70_000))


@pytest.fixture
def source(work):
    return build(work / "source", sample(IS_ROOT) | {"text": TEXT[:300_000]})


def check_sync(keel, source, *options):
    image = mksquashfs(source, keel.cwd / "image", *options)
    keel("sync", image, "dest")
    assert_same(keel.cwd / "dest", source)
    return keel.json("info", image)["filesystem"]


@pytest.mark.parametrize("options", [
    "gzip", "gzip -Xcompression-level 1 -Xwindow-size 8 -Xstrategy filtered,fixed",
    "xz", "xz -Xdict-size 75%", "zstd", "zstd -Xcompression-level 1", "lz4", "lz4 -Xhc",
    "lzo", "lzo -Xalgorithm lzo1x_1_15", "lzma",
])
def test_compressors_and_their_options(keel, source, options):
    filesystem = check_sync(keel, source, "-comp", *options.split())
    assert filesystem["format"] == "squashfs 4.0"
    assert f"compression={options.split()[0]}" in filesystem["features"]
    assert ("level=1" in filesystem["features"]) == ("-Xcompression-level" in options)


def calls(bcj):
    """Machine code that keeps calling one address, which only the right filter makes regular."""
    encode = {
        "x86": lambda at: b"\xe8" + (-at - 5).to_bytes(4, "little", signed=True) + b"\x90" * 3,
        "arm": lambda at: (-at // 4 & 0xffffff | 0xeb << 24).to_bytes(8, "little"),
        "powerpc": lambda at: (-at & 0x3fffffc | 0x48000001).to_bytes(4, "big") + bytes(4),
        "sparc": lambda at: (-at // 4 & 0x3fffffff | 1 << 30).to_bytes(4, "big") + bytes(4),
        "armthumb": lambda at: (0xf800f000 | -at >> 12 & 0x7ff
                                | (-at >> 1 & 0x7ff) << 16).to_bytes(8, "little"),
        "ia64": lambda at: (0x10 | (5 << 37 | 1 << 36 | (-at >> 4 & 0xfffff) << 13) << 87
                            ).to_bytes(16, "little"),
    }[bcj]
    return b"".join(encode(at) for at in range(0, 1 << 16, len(encode(0))))


@pytest.mark.parametrize("bcj", ["x86", "arm", "armthumb", "powerpc", "sparc", "ia64"])
def test_xz_branch_filters(keel, work, bcj):
    source = build(work / "source", {"code": calls(bcj)})
    unfiltered = mksquashfs(source, work / "unfiltered", "-comp", "xz", "-nopad")
    filesystem = check_sync(keel, source, "-comp", "xz", "-Xbcj", bcj)
    assert filesystem["total_bytes"] < unfiltered.stat().st_size * 0.8, "the filter was not used"


@pytest.mark.parametrize("block", [1 << log for log in range(12, 21)])
def test_block_sizes(keel, work, block):
    sizes = [0, 1, block - 1, block, block + 1, 2 * block + 5]
    source = build(work / "source", {str(size): TEXT[:size] for size in sizes})
    assert check_sync(keel, source, "-b", block, "-comp", "lz4")["block_size"] == block
    assert keel("cat", f"image:/{sizes[-1]}").data == TEXT[:sizes[-1]]


@pytest.mark.parametrize("options", [
    "-noI", "-noId", "-noD", "-noF", "-noX", "-noI -noD -noF -noX", "-no-fragments",
    "-always-use-fragments", "-no-duplicates -no-exports -no-sparse -nopad",
])
def test_layouts(keel, source, options):
    check_sync(keel, source, *options.split())


def test_an_appended_image(keel, work, source):
    image = mksquashfs(source, work / "image")
    more = build(work / "more", {"added/file": TEXT[:5000], "zz": noise(300_000)})
    tool("mksquashfs", more, image, "-quiet", "-no-recovery")
    keel("sync", image, "dest")
    assert_same(work / "dest", snapshot(source) | snapshot(more))


def test_an_empty_image(keel, work):
    check_sync(keel, build(work / "source", {}))
    assert keel("ls", "image").out == ""


def test_an_ordinary_user_reads_what_only_root_could_make(user, work):
    definitions = ["null c 666 0 0 1 3", "disk b 660 0 6 4095 1048575",
                   "secret f 0 4000000000 70000 echo hidden"]
    mksquashfs(build(work / "source", {}), work / "image",
               *(word for line in definitions for word in ("-p", line)))
    disk, null, secret = user.json("ls", "image")["entries"]
    assert (disk["type"], disk["major"], disk["minor"], disk["gid"]) == ("block", 4095, 1048575, 6)
    assert (null["type"], null["major"], null["minor"], null["mode"]) == ("char", 1, 3, "666")
    assert (secret["uid"], secret["gid"], secret["mode"]) == (4_000_000_000, 70000, "000")
    assert user("cat", "image:/secret").out == "hidden\n"


def test_stat_agrees_with_the_source(keel, work, source):
    build(source, {"late": File("x", mtime=4_000_000_000), "long": Symlink("t" * 4095)})
    mksquashfs(source, work / "image")
    for path, want in snapshot(source).items():
        got, = keel.json("stat", f"image:/{path}")["entries"]
        info = os.lstat(source / path)
        assert (got["type"], int(got["mode"], 8), (got["uid"], got["gid"]), got["mtime"]) == \
            (want.kind, want.mode, want.owner, info.st_mtime), path
        if not stat.S_ISDIR(info.st_mode):
            assert (got["size"], got["links"]) == (info.st_size, info.st_nlink), path


@pytest.mark.root
def test_extended_inodes_of_every_kind(keel, work):
    nodes = {"file": File("x"), "dir": Dir(), "symlink": Symlink("file"), "fifo": Special("fifo"),
             "socket": Special("socket"), "char": Special("char", 5, 300),
             "block": Special("block", 300, 5)}
    for name, node in nodes.items():
        node.xattrs = {"trusted.kind": name.encode(), "security.note": b"\0\xff" * 40}
    # mksquashfs makes a copy of a symlink that has two names.
    links = {f"{name}-link": HardLink(name) for name in nodes.keys() - {"dir", "symlink"}}
    check_sync(keel, build(work / "source", nodes | links))


def test_tables_of_several_blocks(keel, work):
    """More than one block holds of fragments (512), xattr ids (512) and owners (2,048)."""
    source = build(work / "source", {
        f"{n:04}": File(noise(2100, n) if n < 600 else b"",
                        owner=(2 * n, 2 * n + 1) if IS_ROOT else None,
                        xattrs={"user.own": b"%d" % n, "user.shared": TEXT[:500]})
        for n in range(1100)})
    check_sync(keel, source, "-b", "4K", "-comp", "lz4")


def test_a_directory_with_an_index(keel, work):
    names = sorted(f"{n * 7919 % 10007}-{'x' * (n % 240)}" for n in range(3000))
    source = build(work / "source", {"first": b"x"} | {f"wide/{name}": HardLink("first")
                                                       for name in names})
    mksquashfs(source, work / "image")
    assert keel("ls", "image:/wide").out.splitlines() == names
    assert keel("cat", *(f"image:/wide/{name}" for name in names[::97])).data == b"x" * 31
    for absent in ["!", "5000", "~"]:
        assert keel.json("stat", f"image:/wide/{absent}", code=1)["kind"] == "not_found"


def test_a_sparse_file_beyond_4_gib(keel, work, memory):
    pieces = {0: b"first", 4 * GIB - 3: b"across the line", 4 * GIB + (3 << 20): b"last"}
    source = build(memory, {"big": File(pieces)})  # where holes are read fastest
    mksquashfs(source, work / "image", "-comp", "lz4", "-b", "1M")
    keel("sync", "image", "dest")
    info = (work / "dest/big").stat()
    assert info.st_size == max(pieces) + 4
    assert info.st_blocks * 512 < 8 << 20
    with (work / "dest/big").open("rb") as file:
        for offset, piece in pieces.items():
            assert os.pread(file.fileno(), len(piece), offset) == piece


@pytest.mark.long
def test_an_image_beyond_4_gib(keel, work):
    source = build(work / "source", {"a": File(size=4 * GIB + 1), "b": TEXT, "c": "tail"})
    image = mksquashfs(source, work / "image", "-noD", "-no-sparse")
    assert image.stat().st_size > 4 * GIB
    assert keel("cat", "image:/b", "image:/c").data == TEXT + b"tail"


@pytest.mark.root
@pytest.mark.parametrize("name, selector, offset", [
    ("godiskfs-dir_read.sqs", "", 0),
    ("ocitools-whiteouts-tar2sqfs.squashfs", "", 0),
    ("ratarmount-nocomp.squashfs", "", 0),
    ("sif-two-groups.sif", "@p2", 36864),
])
def test_the_corpus_matches_unsquashfs(keel, work, name, selector, offset):
    image = corpus() / "squashfs" / name
    tool("unsquashfs", "-quiet", "-offset", offset, "-dest", work / "want", image)
    keel("sync", f"{image}{selector}:/", "dest")
    assert snapshot(work / "want")
    assert_same(work / "dest", work / "want")


def test_the_corpus_image_of_version_3_is_refused_by_name(keel):
    assert "SquashFS 3.1" in keel("ls", corpus() / "squashfs/singularity-v3.squashfs", code=2).err
