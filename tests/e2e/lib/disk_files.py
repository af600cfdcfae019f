"""Small filesystems and partitioned disks, made with the usual tools."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

from harness import Argument, mkfs, mksquashfs, tool
from trees import build

MIB = 1 << 20


def need(program: str) -> str:
    return shutil.which(program) or pytest.skip(f"needs {program}")


def write_at(path: Path, offset: int, data: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def make_disk(work: Path, label: str, partitions: Sequence[str],
              contents: Mapping[int, bytes]) -> Path:
    """An 8 MiB disk. `partitions` are lines for sfdisk; `contents` are bytes by MiB."""
    disk = work / "disk"
    tool("truncate", "-s", "8M", disk)
    tool("sfdisk", "-q", "--no-reread", "--no-tell-kernel", disk,
         input="\n".join([f"label: {label}", *partitions]).encode())
    for mib, data in contents.items():
        write_at(disk, mib * MIB, data)
    return disk


def volume(work: Path, kind: str, name: str, *options: Argument, size: str = "1M") -> bytes:
    """A filesystem whose one file, /name, holds `name`. `options` go to its tool."""
    tree, image = build(work / "volume-tree", {"name": name}), work / "volume"
    if kind == "squashfs":
        mksquashfs(tree, image, *options)
    elif kind == "erofs":
        tool(need("mkfs.erofs"), *options, image, tree)
    elif kind == "cramfs":
        tool(need("mkfs.cramfs"), *options, tree, image)
    elif kind == "vfat":
        tool("truncate", "-s", size, image)
        tool(need("mkfs.fat"), *options, image)
        tool(need("mcopy"), "-i", image, tree / "name", "::name")
    elif kind == "swap":
        tool("truncate", "-s", size, image)
        tool("mkswap", *options, image)
    else:
        mkfs(image, kind, size, "-d", tree, *options)
    data = image.read_bytes()
    image.unlink()
    shutil.rmtree(tree)
    return data


def to_qcow2(raw: Path, image: Path) -> Path:
    tool(need("qemu-img"), "convert", "-f", "raw", "-O", "qcow2", raw, image)
    return image


def blkid(image: Path, offset: int = 0, size: int = 0) -> dict[str, str]:
    """What libblkid finds there, with no escapes."""
    lines = tool("blkid", "-p", "-d", "-O", offset, "-S", size, "-o", "export", image).splitlines()
    return {key: value.replace("\\", "") for key, _, value in (s.partition("=") for s in lines)}
