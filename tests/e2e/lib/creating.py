"""Take apart and check what `keel create` has made, with other people's tools."""

import json
import shutil
from pathlib import Path
from typing import Any

import e2fsprogs
import fat_tools
from harness import Argument, Keel, tool
from trees import assert_same, snapshot

MIB = 1 << 20


def table(disk: Path) -> Any:
    """The partition table as sfdisk has it, which must find nothing wrong with it."""
    assert "No errors detected" in tool("sfdisk", "--verify", disk)
    return json.loads(tool("sfdisk", "--json", disk))["partitiontable"]


def cut_out(disk: Path, partition: Any) -> Path:
    """A copy of one of the partitions of table()."""
    volume = disk.with_name(f"{disk.name}.{partition['start']}")
    tool("dd", f"if={disk}", f"of={volume}", "bs=1M", "conv=sparse", "iflag=skip_bytes,count_bytes",
         f"skip={partition['start'] * 512}", f"count={partition['size'] * 512}")
    return volume


def fsck(volume: Path, kind: str) -> None:
    (e2fsprogs.fsck if kind.startswith("ext") else fat_tools.fsck)(volume)


def assert_holds(keel: Keel, volume: Path, kind: str, tree: Path) -> None:
    """The volume is sound, and has the tree, with all that its type can store."""
    fsck(volume, kind)
    if not kind.startswith("ext"):
        assert_same(fat_tools.extracted(volume), tree, ignore=["mode", "owner", "mtime", "names"])
        return
    out = volume.with_name(f"{volume.name}.out")
    keel("sync", volume, out)
    assert_same(snapshot(out, skip=["lost+found"]), tree)
    shutil.rmtree(out)


def root_of(keel: Keel, location: Argument) -> tuple[int, int, int]:
    """The owner, group and mode of a volume's root directory."""
    [entry] = keel.json("stat", f"{location}:/")["entries"]
    return entry["uid"], entry["gid"], int(entry["mode"], 8)
