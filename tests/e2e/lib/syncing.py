"""What the tests of `keel sync` share."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Argument, Keel, mksquashfs, tool
from trees import Dir, File, HardLink, Node, Snapshot, Spec, Symlink, assert_same, build, snapshot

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
    """The tree itself if `form` is "directory"; an archive if it is a suffix such as "tar.gz"; and
    otherwise an image in that compressor.
    """
    if form == "directory":
        return tree
    if form.startswith("tar"):
        archive = tree.with_name(f"{tree.name}.{form}")
        tool("tar", "-acf", archive, "--format=pax", "--sparse", "--xattrs", "--xattrs-include=*",
             "-C", tree, ".")
        return archive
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


def version(number: int) -> Spec:
    """Two versions differ in every way that a transaction has a step for."""
    odd = number % 2
    spec: dict[str, Node | HardLink | str] = {
        f"lib{index % 8}/file{index}": f"{index} of {number}" for index in range(80)}
    for index in range(8):
        subdir = f"lib{index}"
        spec |= {
            subdir: Dir(mode=[0o755, 0o550][odd], mtime=number),
            f"{subdir}/same": "same",
            f"{subdir}/mode": File("same", mode=[0o644, 0o600][odd]),
            f"{subdir}/current": Symlink(f"only{number}"),
            f"{subdir}/only{number}/deep/file": "x",
            f"{subdir}/linked": HardLink(f"{subdir}/same") if odd else "same",
            f"{subdir}/kind" + "/inner" * (odd == index % 2): "x",
        }
    return spec


def stage_of(pending: Any) -> str:
    for item in pending:
        if item["action"] == "finish":
            return "committed"
        if item["action"] == "roll_back" and 0 < item["steps_applied"] < item["steps"]:
            return "mid-apply"
    return "staging" if pending else "outside"


def children_of(pid: int) -> Iterator[int]:
    """The processes that any thread of `pid` has started."""
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            continue
        if int(fields[1]) == pid:
            yield int(name)
