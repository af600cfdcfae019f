"""Make, check and list ext images with e2fsprogs, as an independent check of what keel writes."""

import re
import subprocess
from pathlib import Path
from typing import Any

from harness import Argument, Keel, mkfs, tool
from trees import Spec, build


def ext(image: Path, tree: Path | None = None, kind: str = "ext4", size: str = "8M",
        *options: Argument) -> Path:
    filled: list[Argument] = ["-d", tree] if tree else []
    return mkfs(image, kind, size, *filled, *options)


def fsck(image: Path | str) -> None:
    """e2fsck must name its passes, sum up, and say nothing else."""
    said = tool("e2fsck", "-fn", image).splitlines()
    assert [line for line in said[:-1] if not line.startswith("Pass ")] == [], said
    assert header(image, "Filesystem state") == "clean"
    assert "needs_recovery" not in header(image, "Filesystem features")
    assert "First orphan" not in tool("dumpe2fs", "-h", image)


def header(image: Path | str, field: str) -> str:
    found = re.search(rf"^{field}: *(.*)", tool("dumpe2fs", "-h", image), re.MULTILINE)
    assert found
    return found[1]


def debugfs(image: Path, *commands: str) -> None:
    """Change an image behind keel's back. debugfs reports errors only in words."""
    done = subprocess.run(["debugfs", "-w", "-f", "-", image], input="\n".join(commands),
                          capture_output=True, text=True, check=True)
    assert done.stderr.splitlines()[1:] == []


def listing(keel: Keel, location: Argument) -> dict[str, Any]:
    """Every entry, with all that a transaction answers for apart from the data."""
    entries = keel.json("ls", "-R", location)["entries"]
    for entry in entries:
        loose = ["atime", "ctime"] + (["mtime"] if entry["type"] == "directory" else [])
        for field in [*loose, *(f"{name}_nsec" for name in loose), "allocated"]:
            del entry[field]
        if entry["type"] == "directory":
            del entry["size"]
    return {entry["path"]: entry for entry in entries}


def free(image: Path) -> tuple[int, int]:
    """The free bytes and inodes of a volume with blocks of 1 KiB."""
    return int(header(image, "Free blocks")) * 1024, int(header(image, "Free inodes"))


def fill(work: Path, kind: str, lack: str, spec: Spec) -> Path:
    """An image of `spec` with no free block, or no free inode."""
    image = ext(work / "disk.img", build(work / "tree", spec), kind, "4M", "-N", len(spec) + 32)
    if lack == "inodes":
        debugfs(image, *(f"mknod fifo{number} p" for number in range(free(image)[1])))
    else:
        debugfs(image, "write /dev/null ballast", "write /dev/null crumbs")
        for name, keep in [("ballast", 11), ("crumbs", 0)]:
            blocks = free(image)[0] // 1024
            blocks -= keep + (blocks // 256 + 2 if keep and kind != "ext4" else 0) - bool(keep) * 4
            debugfs(image, f"fallocate {name} 0 {blocks - 1}", f"sif {name} size {blocks * 1024}")
    assert free(image)[lack == "inodes"] == 0
    fsck(image)
    return image
