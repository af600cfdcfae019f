"""Kills while keel writes to a volume without a journal, and what other programs do next."""

import fcntl
import itertools
import os
import shutil
import subprocess

import pytest

import fat_tools
from e2fsprogs import debugfs, ext, fsck, header, listing
from harness import LONG, killed_at, mounted, tool
from syncing import version
from trees import assert_same, build, noise, snapshot

KINDS = {"ext2": ("ext2", "8M"), "ext4": ("ext4", "8M", "-O", "^has_journal")}
SYNC = ("sync", "--delete", "new", "disk.img:/app")
# The first marks the volume, and the second comes before the commit point.
FLUSH_AT_COMMIT = 3


@pytest.fixture
def work(memory):
    """Flushes cost nothing here, and a kill does not need them to."""
    return memory


def prepare(keel, work, *options):
    build(work / "old", version(0))
    build(work / "new", version(1))
    image = ext(work / "disk.img", None, *options)
    keel.own(work)
    keel("sync", "old", "disk.img:/app")
    return image


def kill(keel, call, nth, *command):
    """Kill the server at that call. False if the command ended first."""
    result = keel(*command, under=killed_at(call, nth), code=None)
    with (keel.cwd / "disk.img").open() as image:
        fcntl.flock(image, fcntl.LOCK_EX)
    return "SIGKILL" in result.err


def tree_in(keel, image):
    """Which version a reader sees."""
    out = keel.cwd / "out"
    keel("sync", "--delete", f"{image}:/app", out)
    name = "new" if (out / "lib0/only1").exists() else "old"
    assert_same(snapshot(out), keel.cwd / name, ignore={"mtime"})
    return name


def leftovers(image):
    """keel's anchor in the superblock, and its file beside the image."""
    with image.open("rb") as file:
        anchor = os.pread(file.fileno(), 32, 1024 + 0x3dc)
    return anchor.strip(b"\0"), list(image.parent.glob("*.keel-log*"))


def recover(keel, image):
    keel("recover", image)
    fsck(image)
    assert leftovers(image) == (b"", [])
    assert ".keel" not in listing(keel, image)


@pytest.mark.parametrize("kind, call", [
    ("ext2", "fdatasync"), pytest.param("ext4", "fdatasync", marks=pytest.mark.long),
    *(pytest.param(kind, "pwrite64", marks=pytest.mark.long) for kind in KINDS)])
def test_a_kill_at_any_call_leaves_one_tree_for_readers_and_for_a_copy(user, work, kind, call):
    image = prepare(user, work, *KINDS[kind])
    features, before, seen = header(image, "Filesystem features"), image.read_bytes(), set()
    for nth in itertools.takewhile(lambda nth: kill(user, call, nth, *SYNC), itertools.count(1)):
        crashed = image.read_bytes()
        tree = tree_in(user, image)
        assert image.read_bytes() == crashed and not leftovers(image)[1]
        if header(image, "Filesystem state") == "clean":
            fsck(image)
        seen.add((tree, header(image, "Filesystem state")))

        copy = work / "copy.img"
        copy.write_bytes(crashed)
        user.own(copy)
        recover(user, copy)
        assert (tree_in(user, copy), header(copy, "Filesystem features")) == (tree, features), nth
        image.write_bytes(before)
    assert {("old", "not clean"), ("new", "not clean")} <= seen
    assert tree_in(user, image) == "new" and leftovers(image) == (b"", [])


def pending(keel, *command):
    return [(item["name"], item["action"]) for item in keel.json(*command)["pending"]]


def test_inspect_info_and_recover_tell_of_an_interrupted_write(keel, work):
    image = prepare(keel, work, *KINDS["ext2"])
    assert kill(keel, "fdatasync", FLUSH_AT_COMMIT, *SYNC)
    assert keel.json("info", image)["filesystem"]["interrupted"]
    crashed = image.read_bytes()
    for command in (["inspect"], ["recover", "-n"], ["recover"]):
        assert image.read_bytes() == crashed
        assert pending(keel, *command, image) == [("block log", "replay_log")]
    assert pending(keel, "inspect", image) == []
    assert not keel.json("info", image)["filesystem"]["interrupted"]


def test_recover_fails_unless_it_leaves_the_volume_clean(keel, work):
    image = prepare(keel, work, *KINDS["ext2"])
    assert kill(keel, "fdatasync", FLUSH_AT_COMMIT, *SYNC)
    # Three flushes replay the log, and the next comes before the clean mark.
    assert keel("recover", image, under=killed_at("fdatasync", 4), code=None).code == 1
    assert header(image, "Filesystem state") == "not clean"
    recover(keel, image)


def test_a_disk_without_a_selector_stands_for_its_fat_volumes_too(keel, work):
    boot = fat_tools.fat(work / "boot.img", None, 12).read_bytes()
    root = ext(work / "root.img", None, "ext2", "1M").read_bytes()
    image = work / "disk.img"
    image.write_bytes(bytes(512) + boot + root)
    table = f"1,{len(boot) // 512},1\n{1 + len(boot) // 512},{len(root) // 512},83\n"
    subprocess.run(["sfdisk", "-q", "--no-tell-kernel", image], input=table, text=True, check=True)
    assert kill(keel, "fdatasync", FLUSH_AT_COMMIT, "mkdir", "disk.img@p1:/new")
    assert pending(keel, "recover", "disk.img@p2") == []
    assert pending(keel, "recover", "--format", "ext", image) == []
    for command in ("inspect", "recover"):
        assert pending(keel, command, image) == [("block log of @p1", "replay_log")]
    (work / "boot.img").write_bytes(image.read_bytes()[512:512 + len(boot)])
    fat_tools.fsck(work / "boot.img")
    assert "new" in fat_tools.mtools("mdir", work / "boot.img", "::")


def test_recover_tells_of_a_log_that_it_drops(keel, work):
    image = fat_tools.fat(work / "disk.img", None, 12)
    assert kill(keel, "fdatasync", FLUSH_AT_COMMIT, "mkdir", "disk.img:/new")
    fat_tools.mtools("mmd", image, "::theirs")
    for command in ("inspect", "recover"):
        assert pending(keel, command, image) == [("block log", "drop_log")]
    assert list(listing(keel, image)) == ["theirs"]


def repair(image):
    assert subprocess.run(["e2fsck", "-fy", image], capture_output=True).returncode <= 1
    debugfs(image, "write /etc/passwd theirs")


def write_with_debugfs(image):
    debugfs(image, "write /etc/passwd theirs")


def write_with_linux(image):
    with mounted(image.parent / "point", "-o", "loop", image) as point:
        shutil.copy("/etc/passwd", point / "theirs")
        tool("mount", "-o", "remount,ro", point)


@pytest.mark.parametrize("other", [repair, write_with_debugfs, write_with_linux])
@pytest.mark.parametrize("kind", KINDS if LONG else ["ext2"])
def test_the_log_is_not_replayed_over_another_program_s_work(keel, work, kind, other):
    image = prepare(keel, work, *KINDS[kind])
    assert kill(keel, "fdatasync", FLUSH_AT_COMMIT, *SYNC) and tree_in(keel, image) == "new"
    other(image)
    theirs = image.read_bytes()
    assert tree_in(keel, image) == "old"

    if other is not repair:
        assert pending(keel, "inspect", image) == [("block log", "stop")]
        report = keel.json("recover", image, code=1)
        assert report["kind"] == "read_only" and "another program" in report["error"]
        assert "e2fsck" in report["error"] and image.read_bytes() == theirs
        assert subprocess.run(["e2fsck", "-fy", image], capture_output=True).returncode <= 1
    recover(keel, image)
    assert tree_in(keel, image) == "old"
    assert keel("cat", "disk.img:/theirs").out == tool("cat", "/etc/passwd")


def full_volume(keel, work):
    """Without extents a file's size says little about its blocks, so crumbs take the last."""
    image = ext(work / "disk.img", build(work / "tree", {"a": "a", "b": "b"}), "ext2", "1M")
    (work / "ballast").write_bytes(noise(1024 * (int(header(image, "Free blocks")) - 20)))
    debugfs(image, f"write {work}/ballast ballast")
    debugfs(image, *(f"write {work}/tree/a crumb{number}"
                     for number in range(int(header(image, "Free blocks")))))
    assert header(image, "Free blocks") == "0"
    keel.own(work)
    return image


def test_the_log_of_a_full_volume_is_beside_the_image_until_recovery(user, work):
    image = full_volume(user, work)
    before, seen = image.read_bytes(), set()
    command = ("rm", "disk.img:/a", "disk.img:/b")
    for _ in itertools.takewhile(lambda nth: kill(user, "fdatasync", nth, *command),
                                 itertools.count(1)):
        left = {"a", "b"} & set(listing(user, image))
        seen.add((len(left), bool(leftovers(image)[1])))
        recover(user, image)
        assert {"a", "b"} & set(listing(user, image)) == left
        image.write_bytes(before)
    assert seen == {(2, True), (0, True)} and leftovers(image) == (b"", [])


def test_a_copy_that_lacks_the_log_beside_it_is_refused(user, work):
    image = full_volume(user, work)
    assert kill(user, "fdatasync", FLUSH_AT_COMMIT + 1, "rm", "disk.img:/a")
    shutil.copy(image, work / "copy.img")
    assert ".keel-log" in user.json("ls", "copy.img", code=2)["error"]
    shutil.copy(work / "disk.img.keel-log", work / "copy.img.keel-log")
    user.own(work)
    assert "a" not in listing(user, "copy.img")


def test_a_refused_recovery_keeps_the_log_beside_the_image(user, work):
    image = full_volume(user, work)
    assert kill(user, "fdatasync", FLUSH_AT_COMMIT + 1, "rm", "disk.img:/a")
    debugfs(image, "rm b")
    assert user.json("recover", image, code=1)["kind"] == "read_only"
    assert {"a", "b"} & set(listing(user, image)) == {"a"}


def test_with_no_place_beside_the_image_a_reserve_lets_files_be_removed(user, work):
    image = ext(build(work / "locked", {}) / "disk.img", None, "ext2", "1M")
    (work / "large").write_bytes(noise(1024 * (int(header(image, "Free blocks")) - 20)))
    (work / "smaller").write_bytes(noise(1024 * (int(header(image, "Free blocks")) - 60)))
    user.own(work)
    image.parent.chmod(0o555)
    assert user.json("cp", "large", f"{image}:/f", code=1)["kind"] == "no_space"
    user("cp", "smaller", f"{image}:/f")
    user("rm", f"{image}:/f")
    image.parent.chmod(0o755)
    user("cp", "large", f"{image}:/f")
    fsck(image)
    assert leftovers(image) == (b"", [])


def test_a_link_in_the_place_of_the_log_is_not_written_through(user, work):
    image = full_volume(user, work)
    before = image.read_bytes()
    for link in (os.link, os.symlink):
        link(work / "tree/a", work / "disk.img.keel-log")
        assert user.json("rm", "disk.img:/a", code=1)["kind"] == "no_space"
        assert (work / "tree/a").read_text() == "a" and image.read_bytes() == before
        (work / "disk.img.keel-log").unlink()


@pytest.mark.long
def test_readers_see_one_tree_while_a_large_change_is_staged_or_cleaned_up(keel, work):
    """Its inodes are more than one commit holds, so .keel reaches the disk."""
    for name, number in [("old", 0), ("new", 1)]:
        build(work / name, {**version(number),
                            **{f"{name}/{index % 99}/{index}": "" for index in range(20000)}})
    image = ext(work / "disk.img", None, "ext2", "128M", "-I", 1024, "-N", 45000)
    keel("sync", "old", "disk.img:/app")
    before, seen = image.read_bytes(), set()
    for _ in itertools.takewhile(lambda nth: kill(keel, "fdatasync", nth, *SYNC),
                                 itertools.count(1)):
        tree = tree_in(keel, image)
        seen.add((tree, ".keel" in keel("ls", image).out))
        recover(keel, image)
        assert tree_in(keel, image) == tree
        image.write_bytes(before)
    assert {("old", True), ("new", True)} <= seen
