"""Disks to grow, made by sfdisk and mke2fs, and those tools' and qemu-img's verdicts on them."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from disk_files import need
from e2fsprogs import fsck, header
from harness import tool
from trees import build, noise

MIB, GIB = 1 << 20, 1 << 30
PAYLOAD = noise(50000)

# Scripts for sfdisk on 16 MiB, and the partition to grow. Every Linux partition is formatted.
LAYOUTS = {
    "bare": (None, 0),
    "mbr": ("label: dos\n1MiB,2MiB,c\n3MiB,8MiB\n", 2),
    "logical": ("label: dos\n1MiB,1MiB,c\n2MiB,12MiB,E\n3MiB,1MiB,c\n5MiB,8MiB\n", 6),
    "gpt": ("label: gpt\n1MiB,2MiB,U\n3MiB,8MiB\n", 2),
    "cloud": ("label: gpt\n4MiB,8MiB\ndisk15: start=1MiB,size=3MiB,type=U\n", 1),
    "two": ("label: gpt\n1MiB,4MiB\n7MiB,8MiB\n", 2),
}


def sfdisk(disk: Path, *options: str | int, script: str = "") -> str:
    """It must not complain, not even on standard error."""
    done = subprocess.run(["sfdisk", "--no-reread", "--no-tell-kernel", disk, *map(str, options)],
                          input=script, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout


def partitions(disk: Path) -> dict[int, dict[str, Any]]:
    table = json.loads(sfdisk(disk, "--json"))["partitiontable"]
    return {int(entry.pop("node").removeprefix(str(disk)).lstrip("p")): entry
            for entry in table["partitions"]}


def format_at(disk: Path, offset: int, size: int, *options: str) -> None:
    tree = build(disk.parent / "tree", {"dir/file": PAYLOAD})
    tool("mke2fs", "-qF", "-t", "ext4", *options, "-d", tree, "-E", f"offset={offset},nodiscard",
         disk, f"{size >> 10}k")
    tool("rm", "-r", tree)


def make(work: Path, layout: str, *options: str, qcow2: str = "") -> tuple[Path, str]:
    """The file, and the location of its volume. `qcow2` has options for qemu-img."""
    (script, number), disk = LAYOUTS[layout], work / "disk"
    disk.write_bytes(b"")
    tool("truncate", "-s", "16M" if script else "8M", disk)
    if script:
        sfdisk(disk, "-q", script=script.replace("disk15", f"{disk}15"))
    for entry in partitions(disk).values() if script else [{"start": 0, "size": 16384}]:
        if entry.get("type", "83")[:4] in ("83", "0FC6"):
            format_at(disk, entry["start"] * 512, entry["size"] * 512, *options)
    if qcow2:
        tool(need("qemu-img"), "convert", "-f", "raw", "-O", "qcow2", "-o", qcow2, disk,
             work / "new")
        (work / "new").rename(disk)
    return disk, f"disk@p{number}" if number else "disk"


def as_raw(disk: Path) -> Path:
    with disk.open("rb") as file:
        if file.read(4) != b"QFI\xfb":
            return disk
    assert "No errors were found" in tool("qemu-img", "check", disk)
    tool("qemu-img", "convert", "-f", "qcow2", "-O", "raw", disk, disk.with_name("raw"))
    return disk.with_name("raw")


def check_filesystem(disk: Path, offset: int) -> int:
    """Returns its size."""
    volume = f"{disk}?offset={offset}"
    fsck(volume)
    assert subprocess.check_output(["debugfs", "-R", "cat /dir/file", volume],
                                   stderr=subprocess.DEVNULL) == PAYLOAD
    return int(header(volume, "Block count")) * int(header(volume, "Block size"))


def check(disk: Path, location: str) -> tuple[int, int, int]:
    """Every tool must be content. Returns the sizes of the filesystem, its volume and the disk."""
    raw, number = as_raw(disk), location.partition("@p")[2]
    offset, size = 0, raw.stat().st_size
    if number:
        said = sfdisk(raw, "--verify")
        assert re.fullmatch(r".*:\nNo errors detected\.\n"
                            r"((Header version|Using|A total of|Remaining).*\n)*", said), said
        offset, size = (partitions(raw)[int(number)][key] * 512 for key in ("start", "size"))
    filesystem = check_filesystem(raw, offset)
    assert filesystem <= size
    return filesystem, size, raw.stat().st_size


@contextmanager
def loop_device(disk: Path, *options: str) -> Iterator[Path]:
    device = tool("losetup", "--find", "--show", *options, disk).strip()
    try:
        yield Path(device)
    finally:
        tool("losetup", "--detach", device)
