"""Sparse images and other disks that are crafted to exhaust resources, given to `keel convert`."""

import gzip
import random
import struct

import pytest

from e2fsprogs import ext
from harness import LONG, tool
from hostile import MIB, Sandbox
from sparse_images import CRC, FILL, RAW, SKIP, simg
from trees import build

MOST = 0xffffffff
CRAFTED = {
    "a fill of 16 TiB": (simg((FILL, MOST, b"bomb")), "no_space"),
    "the same, compressed": (gzip.compress(simg((FILL, MOST, b"bomb"))), "no_space"),
    "a compressed bomb": (gzip.compress(b"bomb" * MIB) * 64, "no_space"),
    "a CRC of 8 EiB": (simg((FILL, MOST, b"bomb"), (CRC, 0, b"none"), block=1 << 31), "corrupt"),
    "16 EiB": (simg((SKIP, MOST, b""), block=MOST - 3), "corrupt"),
    "4 billion chunks": (simg((SKIP, 1, b""))[:20] + struct.pack("<2I", MOST, 0)
                         + simg((SKIP, 0, b""))[28:] * 1000, "corrupt"),
    "a length that wraps": (simg((RAW, 1 << 20, b"")), "corrupt"),
    "empty chunks": (simg(*[(RAW, 0, b"")] * 140000, (SKIP, 1 << 28, b""), (RAW, 1, b"x" * 4096)),
                     None),
}


@pytest.fixture
def sandbox(keel, mounts):
    return Sandbox(keel, mounts.tmpfs(options="size=8m"))


@pytest.mark.parametrize("name", CRAFTED)
def test_a_crafted_disk_does_no_harm(sandbox, work, name):
    contents, kind = CRAFTED[name]
    (work / "image").write_bytes(contents)
    result = sandbox.run("convert", "--json", "image", sandbox.dest / "raw")
    assert result.json.get("kind") == kind
    assert sandbox.run("sync", "image", sandbox.dest).code == 2


def test_clusters_that_share_their_zeros_meet_a_limit(sandbox, work):
    image, cluster = work / "image", 65536
    tool("qemu-img", "create", "-f", "qcow2", image, "512M")
    tool("qemu-io", "-c", "write -P 0 0 64k", image)
    data = bytearray(image.read_bytes())
    table = struct.unpack_from(">Q", data, struct.unpack_from(">Q", data, 40)[0])[0] % (1 << 56)
    data[table:table + cluster] = data[table:table + 8] * (cluster // 8)
    image.write_bytes(data)
    result = sandbox.run("convert", "--json", "--max-spool=4k", image, sandbox.dest / "raw")
    assert result.json["kind"] == "limit" and "zeros" in result.json["error"]


def test_a_sparse_image_with_damaged_headers_does_no_harm(sandbox, work):
    tool("img2simg", ext(work / "plain", build(work / "tree", {"file": "text"})), work / "whole")
    whole, headers = (work / "whole").read_bytes(), [8, 28]
    while (end := headers[-1] + struct.unpack_from("<I", whole, headers[-1] + 8)[0]) < len(whole):
        headers.append(end)
    for seed in range(500 if LONG else 6):
        rng, damaged = random.Random(seed), bytearray(whole)
        damaged[rng.choice(headers) + rng.randrange(16)] ^= 1 << rng.randrange(8)
        (work / "image").write_bytes(damaged)
        sandbox.run("convert", "image", sandbox.dest / "raw")
        sandbox.run("sync", "image", sandbox.dest)
