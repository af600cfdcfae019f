"""A writer's holes stay inside its partition, even where that shares a block of the host."""

import re

from harness import tool

SECTOR = 512


def test_no_hole_reaches_into_a_neighbour(keel, work):
    """The volume ends in its last file, and the bytes on both sides are zeros that take room."""
    start, sectors = 2049, 2048
    tool("mkfs.fat", "-C", "-s", 1, "-a", work / "volume.img", sectors // 2)
    image = work / "disk.img"
    image.write_bytes(bytes(start * SECTOR) + (work / "volume.img").read_bytes() + bytes(1 << 20))
    tool("sfdisk", "-q", image, input=f"{start},{sectors},1\n".encode())
    free = int(re.sub(r"\D", "", tool("mdir", "-i", work / "volume.img").splitlines()[-2]))
    (work / "secret").write_bytes(b"s" * free)
    tool("mcopy", "-i", f"{image}@@{start * SECTOR}", work / "secret", "::")
    end = (start + sectors) * SECTOR
    assert image.read_bytes()[end - 1:end + 1] == b"s\0"

    keel("rm", "disk.img@p1:/secret",
         under=["strace", "-f", "-o", "calls", "-e", "trace=fallocate"])
    holes = re.findall(r"PUNCH_HOLE, (\d+), (\d+)", (work / "calls").read_text())
    assert holes and all(start * SECTOR <= int(at) <= end - int(size) for at, size in holes)
    assert b"ssss" not in image.read_bytes()
