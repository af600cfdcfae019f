"""Wherever a change runs out of blocks or inodes, it is rolled back and nothing of it stays."""

import errno
import json
import os
import shutil
import signal
from contextlib import suppress

import pytest

from e2fsprogs import debugfs, ext, fsck, header, listing
from harness import killed_at, tool
from syncing import inodes, packed
from trees import File, HardLink, Symlink, assert_same, build, noise, snapshot

SMALL_EXT4 = ["-b", "1024", "-m", "0", "-N", "96"]

# In this order these fill a directory block of 1 KiB. If the long name and "c" leave and "c"
# comes back first, it takes the long one's gap, and the directory has to grow.
LONG_NAME = "a" * 240
TIGHT = {f"tight/{name}": "" for name in
         [LONG_NAME, "b", "c", "d", "e" * 240, "f" * 240, "g" * 190]}

COMMANDS = {
    "sync": "sync --delete --no-space-check new {0}",
    "sync-image": "sync --delete --no-space-check new.zstd.sqfs {0}",
    "cp": "cp -a --no-space-check new/d new/only1 {0}",
    "mv": f"mv {{0}}/tight/{LONG_NAME} {{0}}/tight/c {{0}}/d {{0}}/only0",
    "rm": f"rm -r {{0}}/tight/{LONG_NAME} {{0}}/tight/c {{0}}/d",
    "mkdir": "mkdir -p {0}/p/q {0}/tight/" + "n" * 100,
    "ln": "ln -s /a/" + "n" * 100 + " /b/c2 {0}/tight",
    "append": "cp --append diff {0}/text",
    "apply": "apply -C {0} set.json",
    "patch": "patch -C {0} diff",
}
CHANGE_SET = {"ops": [{"op": "write", "path": "n", "content": "n" * 3000},
                      {"op": "rename", "from": "d", "to": "only0/d"},
                      {"op": "replace", "path": "text", "find": "0", "replace": "1"}]}
DIFF = "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-0\n+1\n--- /dev/null\n+++ b/x/y\n@@ -0,0 +1 @@\n+1\n"


def release(number):
    spec = TIGHT | {f"d/{'n' * 200}{index}-{number}": str(index) for index in range(4)} | {
        f"only{number}/a/b": "x", "data": noise(3000, number), "text": f"{number}\n",
        "link": Symlink(str(number) * 200), "kind" + "/inner" * number: "x",
        "same": File("same", xattrs={f"user.{number}": b"v" * 500}),
        "twin": HardLink("same") if number else "same",
    }
    if number:
        del spec[f"tight/{LONG_NAME}"], spec["tight/c"]
    return spec


class Mounted:
    """The old release in a directory, on a filesystem that Linux has mounted."""

    def __init__(self, disk):
        self.disk, self.root = disk, disk / "root"
        self.unit = os.statvfs(disk).f_bsize
        build(self.root, release(0))
        tool("sync", "-f", disk)

    def fill(self, lack):
        with pytest.raises(OSError) as caught, open(self.disk / "filler", "ab") as filler:
            while lack == "blocks":
                os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, self.unit)
            for number in range(1000):
                (self.disk / f"f{number}").touch()
        assert caught.value.errno == errno.ENOSPC

    def free(self, lack, count):
        for _ in range(count):
            if lack == "blocks":
                os.truncate(self.disk / "filler", (self.disk / "filler").stat().st_size - self.unit)
            else:
                next(self.disk.glob("f[0-9]*")).unlink()
        tool("sync", "-f", self.disk)

    def state(self):
        found = snapshot(self.root)
        return {path: (entry.kind, entry.mode, entry.contents, entry.xattrs, entry.names)
                for path, entry in found.items()}, inodes(found)


class Image:
    """The same in an ext4 image that keel writes by itself."""

    def __init__(self, keel, top):
        self.keel, self.file, self.freed = keel, top / "disk.img", 0
        self.root = f"{self.file}:/root"
        build(top / "tree/root", release(0))
        ext(self.file, top / "tree", "ext4", "2M", *SMALL_EXT4)

    def fill(self, lack):
        if lack == "inodes":
            count = int(header(self.file, "Free inodes"))
            debugfs(self.file, *(f"mknod f{number} p" for number in range(count)))
        else:
            debugfs(self.file, "write /dev/null filler")
            last = int(header(self.file, "Free blocks")) - 1
            debugfs(self.file, f"fallocate filler 0 {last}", f"sif filler size {1024 * (last + 1)}")
        assert header(self.file, f"Free {lack}") == "0"

    def free(self, lack, count):
        numbers = range(self.freed, self.freed + count)
        debugfs(self.file, *(f"punch filler {number} {number}" if lack == "blocks"
                             else f"rm f{number}" for number in numbers))
        self.freed += count

    def state(self):
        fsck(self.file)
        return ({path: entry for path, entry in listing(self.keel, self.file).items()
                 if not path.startswith("f")}, self.keel("cat", f"{self.root}/data").data)


@pytest.fixture
def work(memory):
    return memory


def place_of(kind, keel, mounts):
    if kind == "image":
        return Image(keel, keel.cwd)
    return Mounted(mounts.tmpfs(options="size=512k,nr_inodes=96") if kind == "tmpfs"
                   else mounts.fresh("ext4", "2M", *SMALL_EXT4))


QUICK = {("sync", "ext4", "blocks"), ("sync-image", "tmpfs", "inodes"), ("mv", "image", "blocks")}


@pytest.mark.parametrize("name, kind, lack", [
    pytest.param(name, kind, lack, marks=[] if (name, kind, lack) in QUICK else [pytest.mark.long])
    for name in COMMANDS for kind in ("ext4", "tmpfs", "image") for lack in ("blocks", "inodes")
    if (name, kind) != ("rm", "image")])  # which needs no room
def test_with_any_amount_of_room_a_change_is_whole_or_leaves_nothing(keel, work, mounts, name,
                                                                     kind, lack):
    packed(build(work / "new", release(1)), "zstd")
    build(work, {"set.json": json.dumps(CHANGE_SET), "diff": DIFF})
    place = place_of(kind, keel, mounts)
    place.fill(lack)
    before, refusals = place.state(), 0

    while (result := keel(*COMMANDS[name].format(place.root).split(), "--json", code=None)).code:
        assert (result.code, result.json["kind"], result.json["warnings"]) == (1, "no_space", [])
        assert place.state() == before
        place.free(lack, 1)
        refusals += 1
    assert refusals and not result.json["warnings"]

    keel("sync", place.root, "got")
    keel(*COMMANDS[name].format(build(work / "roomy", release(0))).split())
    assert_same(work / "got", work / "roomy", ["mtime"])


@pytest.mark.parametrize("name", ["rm", pytest.param("sync", marks=pytest.mark.long)])
def test_recovery_needs_no_room_although_the_disk_filled_after_the_crash(keel, work, mounts, name):
    build(work / "new", release(1))
    disk = mounts.fresh("ext4", "2M", *SMALL_EXT4)
    undone = 0
    for nth in range(1, 100):
        shutil.rmtree(disk / "root", ignore_errors=True)
        with suppress(FileNotFoundError):
            (disk / "filler").unlink()
        place = Mounted(disk)
        before = place.state()
        code = keel(*COMMANDS[name].format(place.root).split(), code=None,
                    under=killed_at("renameat2", nth)).code
        if code == 0:
            break
        assert code == -signal.SIGKILL
        tool("sync", "-f", disk)
        place.fill("blocks")
        undone += sum(item["steps_applied"] for item in keel.json("recover", place.root)["pending"])
        assert place.state() == before
    assert undone > 3
