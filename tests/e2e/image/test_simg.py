"""Android sparse images, against img2simg, simg2img and the library behind them."""

import random
import struct
import zlib

import pytest

from e2fsprogs import ext
from harness import LONG, corpus, tool
from sparse_images import BLOCK, CRC, FILL, RAW, SKIP, simg, simg2img, write_with_crc
from trees import assert_same, build, noise


@pytest.fixture
def system(work):
    tree = build(work / "tree", {"etc/name": "android", "big": noise(300000), "same": "ab" * 20000})
    tool("img2simg", ext(work / "plain", tree), work / "system.img")
    return work / "system.img"


def test_a_filesystem_inside_is_read(user, work, system):
    user.own(work)
    assert user("cat", "system.img:/etc/name").out == "android"
    user("sync", "--exclude=/lost+found", system, "out")
    assert_same(work / "out", work / "tree", ignore=["mtime"])


@pytest.mark.parametrize("command", [["cp", "plain"], ["mkdir"], ["cp", "-n", "plain"]])
def test_a_write_is_refused_with_the_way_out(keel, system, command):
    before = system.read_bytes()
    error = keel(*command, "system.img:/new", code=1).err
    assert "Android sparse image" in error and "`keel convert" in error
    assert system.read_bytes() == before


def test_random_images_convert_as_with_simg2img(keel, work):
    for seed in range(200 if LONG else 4):
        rng = random.Random(seed)
        block = rng.choice([4, 1000, 4096, 65536])
        chunks = []
        for kind in [RAW, *rng.choices([RAW, FILL, SKIP], k=rng.randrange(30))]:
            count = rng.randrange(1, 9)
            body = {RAW: rng.randbytes(count * block), SKIP: b"",
                    FILL: rng.choice([bytes(4), rng.randbytes(4)])}[kind]
            chunks.append((kind, count, body))
        (work / "image").write_bytes(simg(*chunks, block=block, extra=rng.choice([0, 4])))
        keel("convert", "image", "raw")
        assert (work / "raw").read_bytes() == simg2img(work / "image"), seed


@pytest.mark.parametrize("name", ["hello.simg", "crc.simg"])
def test_other_peoples_images_convert(keel, work, name):
    (work / name).write_bytes((corpus() / "disks" / name).read_bytes())
    keel("convert", name, "raw")
    assert (work / "raw").read_bytes() == simg2img(work / name)


@pytest.mark.parametrize("writer", ["libsparse", "as defined"])
def test_a_crc_is_checked(keel, work, writer):
    image, data = work / "image", noise(2 * BLOCK)
    if writer == "libsparse":
        write_with_crc(image, 20, {1: data}, {5: 3})
    else:
        crc = struct.pack("<I", zlib.crc32(bytes(BLOCK) + data + b"fill" * BLOCK))
        image.write_bytes(simg((SKIP, 1, b""), (RAW, 2, data), (FILL, 4, b"fill"), (CRC, 0, crc)))
    keel("convert", image, "raw")
    assert (work / "raw").read_bytes() == simg2img(image)

    image.write_bytes(image.read_bytes().replace(data, data[::-1]))
    report = keel.json("convert", image, "damaged", code=2)
    assert report["kind"] == "corrupt" and "CRC" in report["error"]
    assert not (work / "damaged").exists()


def test_truncation_is_named(keel, system):
    system.write_bytes(system.read_bytes()[:-1])
    for command in (["ls", system], ["convert", system, "raw"]):
        report = keel.json(*command, code=2)
        assert report["kind"] == "corrupt" and "truncated" in report["error"]
