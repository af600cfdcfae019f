"""Every feature of EROFS, through the command, against the source tree and Linux's driver."""

import lzma
import os
import random
import stat
import tarfile

import pytest

import erofs_samples
from erofs_samples import SAMPLES, prose, sample
from erofs_tools import CHUNKED, NO_BLOCK, assert_has, features_of, mkerofs, modern
from erofs_writer import (BIG, FRAGMENT, HEAD_2, INTERLACED, PLAIN, Erofs, Extent, xattr,
                          xattr_area)
from harness import IS_ROOT, LONG, corpus, tool
from trees import Dir, File, HardLink, assert_same, build, noise, snapshot, varied

MIB, GIB = 1 << 20, 1 << 30


@pytest.fixture
def linux(mounts):
    """Mount an image with Linux's driver, which may be too old for it."""
    return lambda image: mounts.mount("linux", "-t", "erofs", "-o", "loop,ro", image,
                                      may_refuse=True)


def check_sync(keel, image, want, ignore=()):
    keel("sync", image, "dest")
    assert_same(keel.cwd / "dest", want, ignore)


@pytest.mark.root
@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_matches_its_source_and_linux(keel, work, linux, name):
    check_sync(keel, sample(name), build(work / "source", erofs_samples.tree()))
    assert_same(work / "dest", linux(sample(name)))


def test_an_ordinary_user_reads_what_only_root_could_make(user, work):
    (work / "image").write_bytes(sample("mixed").read_bytes())
    disk, null, owned = user.json("ls", "image:/root")["entries"]
    assert (disk["type"], disk["major"], disk["minor"], disk["gid"]) == ("block", 259, 70000, 6)
    assert (null["type"], null["major"], null["minor"]) == ("char", 1, 3)
    assert (owned["uid"], owned["gid"]) == (4_000_000_000, 70000)
    assert user("cat", "image:/dir/link").data == erofs_samples.tree()["text"].data


def test_info_and_the_advice_for_a_write(keel, work):
    (work / "image").write_bytes(sample("mixed").read_bytes())
    filesystem = keel.json("info", "image")["filesystem"]
    assert (filesystem["format"], filesystem["block_size"]) == ("erofs", 512)
    assert "compression=lz4,lzma,deflate,zstd" in filesystem["features"]
    refusal = keel("mkdir", "image:/new", code=None)
    assert refusal.code and "EROFS cannot be written" in refusal.err and "mkfs.erofs" in refusal.err


def seeded_tree(root, seed, scale):
    """Awkward names and attributes, and data that mixes text, noise, zeros and repeats."""
    rng = random.Random(seed)
    common = prose(scale, seed)
    spec = dict(varied(rng, IS_ROOT))
    for number in range(12):
        sizes = [rng.randrange(scale >> rng.randrange(8)) for _ in range(rng.randint(1, 4))]
        spec[f"data/{number}"] = b"".join(
            rng.choice([common[:size], common[-size:], noise(size, size), bytes(size)])
            for size in sizes)
    spec |= {f"sizes/{size}": common[:size] for size in (4095, 4096, 4097, 8192, scale)}
    spec |= {"copy": common, "edited": common[:scale // 2] + noise(5000) + common[:scale // 3],
             "mixed": common[:20_000] + noise(20_000) + common[:9000],
             "hollow": File({scale: b"island"}, size=2 * scale)}
    build(root, spec)
    os.utime(root / "copy", ns=(0, 1_700_000_000_123_456_789))
    return root


def check_options(keel, linux, options, features, seed, recent):
    work = keel.cwd
    source = seeded_tree(work / "source", seed, 3 * MIB if "-C1048576" in options else 150_000)
    image = assert_has(mkerofs(source, work / "image", *options.split(), recent=recent), features)
    # A compact inode has no time of its own.
    check_sync(keel, image, source, ["mtime"] if "compact" in features.split() else [])
    if not {"lz4", "no-zero-padding"} <= features_of(image):  # which Linux no longer reads
        assert_same(work / "dest", linux(image))


@pytest.mark.parametrize("options, features", [
    ("", "block=4096 flat inline extended"),
    ("-zlz4hc,1 -C16384", "lz4 big-cluster compact-index"),
    ("-zlz4 -Elegacy-compress", "lz4 full-index no-zero-padding"),
    ("--chunksize=8192 -Eforce-chunk-indexes,nosbcrc", "chunk-indexes no-checksum"),
])
def test_options_of_any_mkfs(keel, linux, options, features):
    check_options(keel, linux, options, features, 0, recent=False)


MATRIX = [
    (f"-b{block} -z{name} {options}", f"block={block} {name.split(',')[0]} {features}")
    for name in ("lz4", "lzma,0", "deflate", "zstd")
    for block, options, features in [
        (4096, "", "compact-index 2-byte-entries 4-byte-entries shifted"),
        (512, "-Eztailpacking", "inline-cluster"),
        (1024, "-C65536 -Eztailpacking,legacy-compress", "full-index big-cluster inline-cluster"),
        (2048, "-C8192 -Efragments", "big-cluster fragment whole-fragment"),
        (4096, "-Efragments,ztailpacking", "fragment interlaced"),
        (4096, "-C16384 -Ededupe", "partial-reference"),
        (512, "-C4096 -Ededupe,fragments,ztailpacking", "partial-reference fragment"),
        (4096, "-C1048576", "big-cluster"),
        (4096, "-C1048576 -Eall-fragments,dedupe", "whole-fragment big-cluster"),
    ]
] + [
    ("-b512", "block=512 flat inline"),
    ("-Enoinline_data", "flat"),
    ("--chunksize=4096", "block-map hole"),
    ("-b512 --chunksize=65536 -Eforce-chunk-indexes", "chunk-indexes hole"),
    ("--ignore-mtime -zlz4hc", "compact lz4"),
    ("--xattr-prefix=user.lo -Exattr-name-filter -x1000", "long-prefix xattr-filter"),
    ("-zlibdeflate,6 -C32768 -Ededupe", "deflate partial-reference"),
]


@pytest.mark.long
@pytest.mark.parametrize("options, features", MATRIX)
def test_options_of_a_recent_mkfs(keel, linux, options, features):
    check_options(keel, linux, options, features, MATRIX.index((options, features)), recent=True)


def forged_file(writer, kinds, seed):
    """The extents and the data of a file that no mkfs.erofs makes, with these kinds of head."""
    rng = random.Random(seed)
    pieces = [prose(rng.randrange(writer.block * 8, writer.block * 24), seed + n)
              for n in range(len(kinds))]
    return [writer.cluster(piece, kind) for piece, kind in zip(pieces, kinds)], b"".join(pieces)


def check_forged(keel, linux, image, data):
    assert keel("cat", f"{image}:/f").data == data
    if IS_ROOT and "block=65536" not in features_of(image):  # Linux's limit is its page size
        assert (linux(image) / "f").read_bytes() == data


@pytest.mark.parametrize("block_log, larger_log, compact", [
    (9, 2, False), (9, 2, True), (12, 2, True), (12, 1, False), (16, 0, False)])
def test_larger_logical_clusters_and_blocks(keel, work, linux, block_log, larger_log, compact):
    writer = Erofs(block_log)
    extents, data = forged_file(writer, [1] * (2 if block_log == 16 else 7), block_log)
    file = writer.compressed(extents, larger_log=larger_log, compact=compact)
    image = writer.write(work / "image", writer.directory((b"f", file)))
    assert_has(image, "large-logical big-cluster" if larger_log else "block=65536")
    check_forged(keel, linux, image, data)


def crc32c(data):
    crc = 0xffffffff
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82f63b78 * (crc & 1)
    return crc


@pytest.mark.parametrize("block_log, covered", [(9, 512), (10, 1024), (11, 1024)])
def test_the_checksum_with_small_blocks(keel, work, linux, block_log, covered):
    """mkfs.erofs 1.8 leaves it out if the superblock is not in the first block."""
    writer = Erofs(block_log)
    image = writer.write(work / "image", writer.directory((b"f", writer.file(b"data"))))
    raw = bytearray(image.read_bytes())
    raw[1032] = 1
    raw[1028:1032] = crc32c(raw[1024:1024 + covered]).to_bytes(4, "little")
    image.write_bytes(raw)
    check_forged(keel, linux, assert_has(image, "checksum"), b"data")


def test_the_second_algorithm_of_a_file(keel, work, linux):
    writer = Erofs()
    extents, data = forged_file(writer, [HEAD_2] * 3, 0)
    file = writer.compressed(extents, algorithms=0x20)  # the first is LZ4, which is not listed
    check_forged(keel, linux, writer.write(work / "image", writer.directory((b"f", file))), data)


def test_an_interlaced_cluster_of_several_blocks(keel, work, linux):
    writer = Erofs(12)
    first, plain = prose(9000), noise(3 * 4096)
    turn = 4096 - len(first) % 4096
    extents = [writer.cluster(first),
               Extent(len(plain), writer.add(plain[turn:] + plain[:turn], 4096), 3, PLAIN)]
    file = writer.compressed(extents, BIG | INTERLACED)
    image = writer.write(work / "image", writer.directory((b"f", file)))
    check_forged(keel, linux, image, first + plain)


def test_offsets_beyond_4_gib(keel, work, linux):
    """In a sparse file, and in the packed inode, for which that file serves."""
    writer = Erofs(12)
    island = prose(MIB)
    writer.packed = writer.chunked(4 * GIB + MIB, 8,
                                   [NO_BLOCK] * 4096 + [writer.add(island, 4096)])
    tail = writer.compressed([writer.cluster(island[:9000]), Extent(5000, 1)], BIG | FRAGMENT,
                             fragment_at=77)
    image = writer.write(work / "image", writer.directory(
        (b"big", writer.packed), (b"f", tail), (b"g", writer.whole_fragment(10, 4 * GIB - 5))))
    keel("sync", image, "dest")
    with (work / "dest/big").open("rb") as big:
        assert os.pread(big.fileno(), 2 * MIB, 4 * GIB - 1) == b"\0" + island
        assert os.fstat(big.fileno()).st_blocks * 512 < 8 * MIB
    assert (work / "dest/g").read_bytes() == bytes(5) + island[:5]
    check_forged(keel, linux, image, island[:9000] + island[77:5077])


def test_what_linux_hides_is_hidden(keel, work):
    writer = Erofs()
    file = writer.file(b"x", xattr_area(xattr(0, b"", bytes(8)) + xattr(1, b"shown", b"1")))
    dots = [(name, writer.directory((b"evil", file))) for name in (b".", b"..")]
    keel("sync", writer.write(work / "image", writer.directory(*dots, (b"f", file))), "dest")
    assert {path: entry.xattrs for path, entry in snapshot(work / "dest").items()} \
        == {"f": (("user.shown", b"1"),)}


def test_a_hole_is_reported_as_one(keel, work):
    writer = Erofs()
    block = writer.add(noise(512), 512)
    file = writer.inode(stat.S_IFREG, CHUNKED, 1100, 0, b"".join(
        number.to_bytes(4, "little") for number in (NO_BLOCK, block, NO_BLOCK)))
    writer.write(work / "image", writer.directory((b"f", file)))
    assert keel.json("stat", "image:/f")["entries"][0]["allocated"] == 512
    assert keel("cat", "image:/f").data == bytes(512) + noise(512) + bytes(76)


@pytest.mark.parametrize("indexes, last_is_hole", [(False, True), (True, False)])
def test_the_allocated_size_of_a_file_of_many_chunks(keel, work, indexes, last_is_hole):
    """sync's check for space believes it, and refuses a file that then holds more."""
    writer, rng = Erofs(), random.Random(1)
    block = writer.add(noise(512), 512)
    blocks = rng.choices([block, NO_BLOCK], k=30_000) + [NO_BLOCK if last_is_hole else block]
    table = [word for number in blocks for word in [NO_BLOCK] * indexes + [number]]
    file = writer.chunked(30_000 * 512 + 7, 0x20 * indexes, table)
    writer.write(work / "image", writer.directory((b"f", file), (b"g", file)))
    want = 512 * blocks[:-1].count(block) + (0 if last_is_hole else 7)
    assert [entry["allocated"] for entry in keel.json("ls", "image")["entries"]] == [want] * 2


@pytest.mark.long
@pytest.mark.parametrize("options, features", [("-zlz4 -C65536", "lz4 2-byte-entries"),
                                               ("--chunksize=4096", "block-map hole")])
def test_a_file_beyond_4_gib(keel, work, options, features):
    pieces = {0: b"first", 4 * GIB - 3: b"across the line", 4 * GIB + 3 * MIB: b"last"}
    source = build(work / "source", {"big": File(pieces), "later": prose(9000)})
    assert_has(mkerofs(source, work / "image", *options.split(), recent=True), features)
    tool("bash", "-c", 'cmp <("$0" cat image:/big) source/big', keel.program, cwd=work)
    assert keel("cat", "image:/later").data == prose(9000)


def test_an_empty_image(keel, work):
    assert keel("ls", mkerofs(build(work / "source", {}), work / "image")).out == ""


def test_a_directory_of_many_blocks(keel, work):
    names = sorted(f"{n * 7919 % 10007}-{'x' * (n % 250)}" for n in range(3000 if LONG else 700))
    source = build(work / "source", {"first": b"x"} | {f"wide/{name}": HardLink("first")
                                                       for name in names})
    mkerofs(source, work / "image")
    assert keel("ls", "image:/wide").out.splitlines() == names
    assert keel("cat", *(f"image:/wide/{name}" for name in names[::23])).data \
        == b"x" * len(names[::23])
    for absent in ["!", "5000", "~"]:
        assert keel.json("stat", f"image:/wide/{absent}", code=1)["kind"] == "not_found"


def test_in_a_partition_and_exported(keel, work):
    image = sample("lz4-fragments").read_bytes()
    (work / "disk").write_bytes(bytes(MIB) + image + bytes(MIB))
    tool("sfdisk", "--quiet", work / "disk", input=b"label: gpt\nstart=2048, size=128\n")
    keel("export", "disk@p1:/", "-o", "out.tar")
    with tarfile.open(work / "out.tar") as archive:
        assert archive.extractfile("edited").read() == erofs_samples.tree()["edited"].data
        assert archive.getmember("text").pax_headers["SCHILY.xattr.user.long.prefix.a"] == "1"
    assert keel("cat", f"disk@{MIB}:/dir/acl").out == "guarded"


@pytest.mark.root
def test_a_mount_reads_at_any_offset(work, fuse):
    source = build(work / "source", erofs_samples.tree())
    rng = random.Random(1)
    with fuse(sample("zstd-dedupe")) as point:
        for name in "text", "edited", "mixed":
            data, handle = (source / name).read_bytes(), os.open(point / name, os.O_RDONLY)
            for at in rng.sample(range(len(data)), 20):
                assert os.pread(handle, 777, at) == data[at:at + 777]
            os.close(handle)
        assert_same(point, source)


def test_layers_of_an_overlay(work, fuse):
    lower = build(work / "lower", {"kept": prose(20_000), "changed": "old", "dir/old": "old"})
    upper = build(work / "upper", {"changed": "new", "dir": Dir(), "dir/new": "new"})
    with fuse(*(mkerofs(tree, tree.with_suffix(".erofs"), "-zlz4") for tree in (lower, upper)),
              "--overlay=8M") as point:
        with (point / "kept").open("ab") as kept:
            kept.write(b"more")
        assert (point / "kept").read_bytes() == prose(20_000) + b"more"
        assert (point / "changed").read_text() == "new"
        assert sorted(os.listdir(point / "dir")) == ["new", "old"]


@pytest.mark.long
@pytest.mark.parametrize("options, features", [
    ("-zlz4", "lz4"), ("-zzstd,1 -C1048576 -Eall-fragments", "zstd whole-fragment")])
def test_a_root_filesystem_matches_fsck(keel, work, rootfs, options, features):
    image = assert_has(mkerofs(rootfs, work / "image", *options.split(), recent=True), features)
    tool(*modern("fsck.erofs"), f"--extract={work / 'want'}", "--xattrs", "--preserve", image)
    check_sync(keel, image, work / "want", ["mtime"])
    assert_same(work / "dest", rootfs)


def test_the_corpus_image_that_counts_no_inodes(keel, work):
    (work / "image").write_bytes(lzma.decompress((corpus() / "erofs/erofs.img.xz").read_bytes()))
    entry, = keel.json("ls", "image")["entries"]
    assert (entry["path"], entry["size"], entry["uid"], entry["mode"]) \
        == ("test-me-baby.txt", 0, 1000, "664")
