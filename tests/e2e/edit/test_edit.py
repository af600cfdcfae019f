"""cp, mv, rm and mkdir, compared with coreutils, on the host and in an image."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from e2fsprogs import ext, fsck, listing
from harness import LONG, Keel, killed_at, mksquashfs, tool
from trees import Dir, File, HardLink, Special, Symlink, assert_same, build, sample, snapshot

TREE = {
    "f": File("one", mode=0o750), "g": File("two", mode=0o600), "twin": HardLink("g"),
    "d/f": "three", "d/sub/x": File("four", mode=0o666), "d/sub/y": HardLink("d/sub/x"),
    "d/link": Symlink("f"), "e": Dir(mode=0o700), "full/d/old": "five", "full/f/inner": "six",
    "full/e": "seven", "to-f": Symlink("f"), "to-d": Symlink("d"), "nowhere": Symlink("void"),
    "loop": Symlink("loop"), "pipe": Special("fifo"),
}

# Operands start with "@", which stands for the root.
COMMANDS = """
cp @f @new; cp @f @g.new @; cp @g @f; cp @f @g @e; cp @f @e/; cp @f @new/; cp @f @f; cp @g @twin
cp @f @to-f; cp @g @to-f; cp @g @nowhere; cp --remove-destination @g @nowhere; cp @to-f @new
cp -P @to-f @new; cp @d @new; cp -r @d @new; cp -R @d @e; cp -a @d @new; cp -p @f @new
cp -r @d @full; cp -rT @d @e; cp -r @d/. @e; cp -r @d @d/sub; cp -r @d @f; cp @f @full
cp -r @e @full; cp -r @to-d @new; cp -rH @to-d @new; cp -r @to-d/ @new; cp @f @to-d; cp @f @d/f @e
cp -t @e @f @g; cp -t @f @g; cp @f @g @new; cp @f @missing @e; cp @f @no/such; cp -r @pipe @new
cp --no-clobber @g @f; cp -T @f @e; cp -f @to-d/../g @to-d/sub/; cp @f @loop; cp -a --force @d/. @e
mv @f @new; mv @f @g; mv @f @g @d @e; mv @d @new/; mv @f @new/; mv @d @d/sub; mv @d @full
mv -T @d @e; mv -T @d @full; mv @f @full; mv @e @full; mv @f @f; mv @g @twin; mv @to-f @f
mv @f @to-f; mv @to-d @new; mv @f @d/f @e; mv @f @missing @e; mv --no-clobber @f @g; mv @f @loop
mv -t @e @f @pipe; mv @d/sub/x @; mv @d/. @new; mv @g @to-d; mv @nowhere @d/sub/; mv @d/f @d @e
rm @f; rm @f @g @pipe @loop; rm @d; rm -r @d; rm -R @d/sub @d; rm -r @d @d/sub; rm -rf @d @d/sub
rm -d @e; rm -d @d; rm -d @d/sub/x @d/sub/y @d/sub; rm @f @missing; rm -f @f @missing @no/such
rm -f @f/below; rm @to-d; rm @to-d/f; rm @f/; rm -r @d/.; rm -r @d/sub/..; rm @f @f; rm @twin
mkdir @new; mkdir @new @new/below; mkdir @no/such; mkdir -p @a/b/c @a/b/d @a; mkdir @d; mkdir -p @d
mkdir -p @f; mkdir -p @f/below; mkdir -p @to-d; mkdir -p @to-d/a/b/; mkdir @nowhere; mkdir @new @new
mkdir -p @nowhere; mkdir -p @nowhere/a; mkdir -m 711 @new; mkdir -pm 1777 @a/b; mkdir @new @d
"""
CASES = [case.strip() for line in COMMANDS.strip().splitlines() for case in line.split(";")]


def words(command, root):
    return [f"{root}/{word[1:]}" if word[0] == "@" else word for word in command.split()]


def coreutils(work, command):
    """The tree that the command should leave, and whether it succeeds. A failure is total."""
    root = build(work / "theirs", TREE)
    before = snapshot(root)
    done = subprocess.run(words(command, root), capture_output=True, check=False)
    after = snapshot(root)
    shutil.rmtree(root)
    return (before, 1) if done.returncode else (after, 0)


@pytest.mark.parametrize("command", CASES)
def test_the_host_ends_as_under_coreutils(user, work, command):
    want, code = coreutils(work, command)
    root = build(work / "ours", TREE)
    user.own(root)
    before = snapshot(root)
    planned = user.json(*words(command, "ours"), "-n", code=code)
    assert_same(root, before)
    done = user.json(*words(command, "ours"), "-v", code=code)
    assert_same(root, want, ignore={"mtime", "owner"})
    assert planned["changes"] == done["changes"]


@pytest.mark.parametrize("command", CASES if LONG else random.Random(1).sample(CASES, 40))
def test_an_image_ends_as_under_coreutils(keel, work, command):
    want, code = coreutils(work, command)
    image = ext(work / "disk.img", build(work / "tree", TREE), "ext4", "2M")
    keel(*words(command, "disk.img:"), code=code)
    fsck(image)
    keel("sync", "--exclude", "/lost+found", image, "ours")
    assert_same(work / "ours", want, ignore={"mtime", "owner"})


def test_archive_keeps_everything_between_any_locations(keel, work):
    tree = build(work / "tree", sample(privileged=os.geteuid() == 0))
    mksquashfs(tree, work / "tree.sqfs")
    image = ext(work / "disk.img")
    keel("cp", "-a", "tree.sqfs:/", "disk.img:/first")
    keel("cp", "-a", "disk.img:/first", "./disk.img@0:/second")
    keel("cp", "-a", "disk.img:/second", "back")
    assert_same(work / "back", tree)
    fsck(image)


def test_an_ordinary_user_gives_modes_and_owners_in_an_image(user, work):
    build(work, {"key": File("secret", mode=0o644), "d/e": "e"})
    user.own(ext(work / "disk.img"))
    user("mkdir", "-p", "-m", "700", "--owner", "7:8", "disk.img:/home/pi")
    user("cp", "-r", "--mode", "4711", "--owner", "9:10", "key", "d", "disk.img:/home/pi")
    user("cp", "key", "disk.img:/")
    found = listing(user, "disk.img")
    assert {path: (int(entry["mode"], 8), entry["uid"], entry["gid"])
            for path, entry in found.items() if path != "lost+found"} == {
        "home": (0o755, 7, 8), "home/pi": (0o700, 7, 8), "home/pi/key": (0o4711, 9, 10),
        "home/pi/d": (0o755, 9, 10), "home/pi/d/e": (0o4711, 9, 10), "key": (0o644, 0, 0)}


def test_symlinks_in_an_image_stay_inside_it(keel, work):
    outside = build(work / "outside", {"f": "host"})
    tree = build(work / "tree", {"abs": Symlink(str(outside)), "up": Symlink("../../.."),
                                 f"{str(outside)[1:]}/f": "image"})
    ext(work / "disk.img", tree)
    keel("cp", "disk.img:/abs/f", "disk.img:/up/copy")
    keel("mkdir", "disk.img:/abs/new")
    keel("rm", "disk.img:/up/abs/f")
    assert keel("cat", "disk.img:/copy").out == "image"
    assert keel("ls", f"disk.img:{outside}").out == "new\n"
    assert os.listdir(outside) == ["f"]


def test_changes_are_listed_as_they_were_named(keel, work):
    build(work, {"d/f": "1", "g": "22"})
    assert keel("mkdir", "-pv", "a/b").out == "create  a/\ncreate  a/b/\n"
    assert keel("cp", "-rv", "d", "a/").out == "create  a/d/\ncreate  a/d/f\n"
    assert keel("rm", "-rv", "a/d").out == "delete  a/d/\ndelete  a/d/f\n"
    assert keel("mv", "-nv", "g", "a").out == "move    g -> a/g\n"
    report = keel.json("mv", "-v", "g", "d/f")
    assert (report["moved"], report["replaced"]) == (1, 1)
    assert report["changes"] == [
        {"action": "move", "path": "d/f", "from": "g", "type": "file", "size": 2}]


@pytest.mark.parametrize("command", ["cp f", "mv f", "rm", "mkdir", "cp -T a b c", "mv -Tt a b",
                                     "mkdir -m u+x a", "cp --mode 10000 a b"])
def test_bad_usage(keel, command):
    assert keel.json(*command.split(), code=2)["kind"] == "usage"


def test_a_node_is_not_overwritten_by_accident(keel, work):
    build(work, {"f": "data", "pipe": Special("fifo")})
    assert "--remove-destination" in keel("cp", "f", "pipe", code=1).err
    assert "only -r" in keel("cp", "pipe", "new", code=1).err
    keel("cp", "--remove-destination", "f", "pipe")
    assert (work / "pipe").read_text() == "data"


@pytest.mark.root
def test_the_root_is_the_deepest_directory_with_all_the_changes(user, work):
    build(work, {"closed/open/a/f": "f", "closed/open/b": Dir(), "src/g": "g"})
    user.own(work / "closed/open")
    user("mv", "closed/open/a/f", "closed/open/b")
    user("cp", "-rT", "src", "closed/open")
    user("mkdir", "-p", "closed", "closed/open/c")
    user("rm", "-rf", "closed/missing", "closed/open/a")
    assert sorted(snapshot(work / "closed/open")) == ["b", "b/f", "c", "g"]


@pytest.mark.root
def test_rm_refuses_a_tree_that_it_could_not_delete(user, work):
    build(work, {"d/theirs/f": "f"})
    os.chown(work / "d", user.uid, user.uid)
    assert user.json("rm", "-r", "d", code=1)["path"] == "d/theirs"
    assert (work / "d/theirs/f").exists()


def test_a_change_stays_on_one_filesystem(keel, work, mounts):
    build(work, {"f": "f", "d/g": "g"})
    build(mounts.tmpfs("d/other"), {"h": "h"})
    ext(work / "a.img", work / "d")
    ext(work / "b.img")
    before = snapshot(work)
    for command in ["mv f d/other", "mv f a.img:/", "mv a.img:/g .", "mv a.img:/g b.img:/",
                    "rm f d/other/h", "rm -r d", "rm -r d/other", "mkdir new d/other/new",
                    "mkdir a.img:/new b.img:/new"]:
        report = keel.json(*command.split(), code=1)
        assert report["kind"] == "cross_device"
        assert ("keel cp -a" in report["error"]) == command.startswith("mv")
    assert_same(work, before, ignore={"mtime"})
    keel("cp", "f", "d/other")


@pytest.mark.parametrize("root", ["", "a.img:/"])
@pytest.mark.parametrize("command", ["cp {}f", "mv {}f", "cp -r {}d", "mkdir"])
def test_a_missing_parent_is_named_as_typed_with_its_remedy(keel, work, root, command):
    tree = build(work / "tree", {"f": "f", "d/g": "g"})
    ext(work / "a.img", tree)
    build(work, {"f": "f", "d/g": "g"})
    report = keel.json(*command.format(root).split(), f"{root}no/new", code=1)
    assert (report["kind"], report["path"]) == ("not_found", f"{root}no/new")
    assert "-p" in report["error"]


def test_a_slash_may_follow_a_symlink_with_the_longest_target(keel, work: Path):
    build(work, {"f": "f", "d": Dir(), "link": Symlink("d".ljust(4095, "/"))})
    keel("cp", "f", "link/")
    assert (work / "d/f").read_text() == "f"


def killed_at_rename(keel: Keel, count: int, *args: str) -> int:
    return keel(*args, under=killed_at("renameat2", count), code=None).code


@pytest.mark.parametrize("old, new", [("old", "new"), (Symlink("v1"), Symlink("v2"))])
def test_a_name_that_a_move_replaces_is_never_missing(keel, work: Path, old, new):
    for count in range(1, 40):
        tool("rm", "-rf", work / "t")
        root = build(work / "t", {"current": old, "next": new})
        inodes = [(root / name).lstat().st_ino for name in ("current", "next")]
        code = killed_at_rename(keel, count, "mv", "-T", "t/next", "t/current")
        assert (root / "current").lstat().st_ino in inodes
        if code == 0:
            break
    assert 3 < count < 39 and os.listdir(root) == ["current"]
    found = (root / "current").lstat()
    assert (found.st_ino, found.st_nlink) == (inodes[1], 1)


def test_a_file_that_cannot_be_linked_is_moved_all_the_same(keel, work: Path):
    root = build(work / "t", {"current": "old", "next": "new"})
    under = ["strace", "-o", "trace", "-e", "trace=linkat", "-e", "inject=linkat:error=EPERM"]
    keel("mv", "t/next", "t/current", under=under)
    assert "INJECTED" in (work / "trace").read_text()
    assert os.listdir(root) == ["current"] and (root / "current").read_text() == "new"


def test_an_interrupted_move_is_recovered_before_operands_are_resolved(keel, work: Path):
    for count in range(1, 40):
        tool("rm", "-rf", work / "t")
        build(work / "t", {"a": "a", "b": "b", "d": Dir()})
        if killed_at_rename(keel, count, "mv", "t/a", "t/b", "t/d") == 0:
            break
        keel("rm", "-f", "t/a")
        assert sorted(snapshot(work / "t")) in (["b", "d"], ["d", "d/a", "d/b"])
    assert 5 < count < 39
