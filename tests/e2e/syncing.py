"""What the tests of `keel sync` share."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Argument, Keel, mksquashfs
from trees import Snapshot, Spec, assert_same, build, snapshot

COMPRESSORS = ["gzip", "zstd", "xz", "lz4", "lzo", "lzma"]
ACL_ACCESS, ACL_DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
CAP_NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)


def acl(user: int, permissions: int) -> bytes:
    """An ACL for a mode of 755 that also names one user."""
    none = 0xFFFFFFFF
    entries = [(1, 7, none), (2, permissions, user), (4, 5, none), (16, 5, none), (32, 5, none)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def pair(work: Path, source: Spec, dest: Spec) -> tuple[Path, Path]:
    return build(work / "src", source), build(work / "dest", dest)


def packed(tree: Path, form: str) -> Path:
    """The tree itself if `form` is "directory", and otherwise an image in that compressor."""
    if form == "directory":
        return tree
    return mksquashfs(tree, tree.with_name(f"{tree.name}.{form}.sqfs"), "-comp", form)


def inodes(tree: Path | Snapshot) -> dict[str, int]:
    entries = snapshot(tree) if isinstance(tree, Path) else tree
    return {path: entry.inode for path, entry in entries.items()}


def changes(report: Any) -> dict[str, str]:
    return {change["path"]: change["action"] for change in report["changes"]}


def refused(keel: Keel, dest: Path, *args: Argument, code: int = 1, **options: Any) -> Any:
    """Run a sync that must fail and leave `dest` as it was, and return its report."""
    before = snapshot(dest)
    report = keel.json("sync", *args, code=code, **options)
    after = snapshot(dest)
    assert_same(after, before)
    assert inodes(after) == inodes(before)
    return report


def children_of(pid: int) -> Iterator[int]:
    """The processes that any thread of `pid` has started."""
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            continue
        if int(fields[1]) == pid:
            yield int(name)
