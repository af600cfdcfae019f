"""Recovery erases what a crash left on a FAT volume, also beside the disk's default volume."""

import fcntl
import subprocess
from itertools import count

import pytest

import fat_tools
from e2fsprogs import ext
from harness import killed_at
from trees import build

SECRET = b"s3cr3t"


@pytest.fixture
def work(memory):
    return memory


def crashed_disks(keel, work):
    """A disk with FAT and ext, after each kill of the removal of a file from the former."""
    tree = build(work / "tree", {"secret": SECRET * 1000, "kept": "kept"})
    boot = fat_tools.fat(work / "boot.img", tree, 12).read_bytes()
    root = ext(work / "root.img", None, "ext2", "1M").read_bytes()
    disk = work / "disk.img"
    disk.write_bytes(bytes(512) + boot + root)
    table = f"1,{len(boot) // 512},1\n{1 + len(boot) // 512},{len(root) // 512},83\n"
    subprocess.run(["sfdisk", "-q", "--no-tell-kernel", disk], input=table, text=True, check=True)
    pristine = disk.read_bytes()
    for nth in count(1):
        disk.write_bytes(pristine)
        result = keel("rm", "disk.img@p1:/secret", under=killed_at("fdatasync", nth), code=None)
        if result.code == 0 and not result.err:
            return
        with disk.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
        yield disk


@pytest.mark.parametrize("flags", [["--no-erase"], pytest.param([], marks=pytest.mark.long)])
def test_recovery_without_a_selector_finishes_the_erasing(keel, work, flags):
    seen, finished = set(), 0
    for disk in crashed_disks(keel, work):
        had_secret = SECRET in disk.read_bytes()
        seen |= {(item["name"], item["action"])
                 for item in keel.json("recover", *flags, disk)["pending"]}
        after = disk.read_bytes()
        assert b"KLG1" not in after
        names = keel("ls", "disk.img@p1").out.split()
        assert names == (["kept", "secret"] if SECRET in after else ["kept"])
        finished += had_secret and SECRET not in after
    assert finished
    assert seen == {("block log of @p1", "replay_log"), ("free space of @p1", "erase")}
