"""Error messages: each has the path as it was typed, the right kind, and what to do next."""

import os

import pytest

from harness import BUILD, IS_ROOT, mksquashfs
from trees import Dir, Symlink, build


def test_squashfs_says_how_to_change_it(keel, work):
    mksquashfs(build(work / "tree", {"f": "x"}), work / "image")
    for command in ("sync", "tree", "image:/"), ("rm", "image:/f"):
        assert "cannot be written; unpack it with `keel sync" in keel(*command, code=1).err


@pytest.mark.parametrize("source, dest, start, end", [
    ("site", "outer", "--delete would remove this, since", "destination, or --force goes on"),
    ("site", "www/", "--delete would remove what site lacks", "as site/ or pass --force"),
    ("empty", "www", "the source is empty, so --delete would", "this too; --force goes on"),
])
def test_advice_that_rewords_a_message_reads_as_one_sentence(keel, work, source, dest, start, end):
    build(work / "top", {"site/f": "x", "outer/site/f": "x", "www/g": "x", "empty": Dir()})
    keel.cwd = work / "top"
    error = keel.json("sync", "--delete", source, dest, code=1)["error"]
    assert error.startswith(start) and error.endswith(end), error
    assert keel("sync", "--delete", source, dest, code=1).err.endswith(f": {error}\n")


def test_an_unwritable_directory_says_who_may_write(user, work):
    build(work / "tree", {"f": "x", "closed": Dir(mode=0o555)})
    report = user.json("cp", "tree/f", "tree/closed", code=1)
    assert report["path"] == "tree/closed/.keel"
    assert "permission denied; run as a user who may write" in report["error"]


def test_a_forbidden_fuse_device_says_what_works_without_it(user, work):
    if not (BUILD / "keel-mount").exists() or not os.path.exists("/dev/fuse"):
        pytest.skip("needs keel-mount and /dev/fuse")
    if os.stat("/dev/fuse").st_mode & 0o006 or (not IS_ROOT and os.access("/dev/fuse", os.W_OK)):
        pytest.skip("optional: needs a /dev/fuse that is closed to users")
    mksquashfs(build(work / "tree", {"f": "x"}), work / "image")
    user("mkdir", "mnt")
    report = user.json("mount", "image", "mnt", code=1)
    assert "/dev/fuse: permission denied; have root give you access" in report["error"]
    assert report["kind"] == "access_denied"


@pytest.mark.parametrize("command", ["sync d link", "sync d link/", "sync d link/x", "mkdir link/x",
                                     "cp d/f link/x", "mv d/f link/x", "cp -t link d/f"])
def test_a_dangling_symlink_is_called_that(keel, work, command):
    tree = build(work / "tree", {"d/f": "x", "link": Symlink("void")})
    said = keel(*command.split(), cwd=tree, code=1).err
    assert "dangling" in said and "make its target, or remove it" in said
    assert sorted(os.listdir(tree)) == ["d", "link"]


def test_patch_names_a_missing_file_once_and_suggests_flags(keel, work):
    for name in "ab":
        (work / f"{name}.diff").write_text(f"--- x/{name}\n+++ y/{name}\n@@ -1 +1 @@\n-1\n+2\n")
    said = keel("patch", "a.diff", code=1).err
    assert said.count("no such file") == 1 and "-C DIR" in said and "-p N" in said
    said = keel("patch", "a.diff", "b.diff", code=1).err
    assert said.count("a: there is no such file") == said.count("b: there is no such file") == 1
    report = keel.json("patch", "a.diff", code=1)
    assert report["error"] == "there is no such file; nothing was changed"
    assert report["failures"] == [{"path": "a", "error": "there is no such file"}]


@pytest.mark.parametrize("command", ["apply", "patch", "export tree/d -o", "ls tree/d --audit"])
@pytest.mark.parametrize("path", ["tree/closed/x", "missing/x", "tree/d/f/x", "tree/loop"])
def test_the_commands_own_files_fail_with_the_librarys_kind(user, work, command, path):
    build(work / "tree", {"d/f": "x", "closed": Dir(mode=0), "loop": Symlink("loop")})
    kind = user.json(*command.split(), path, code=1)["kind"]
    assert kind == user.json("cat", path, code=1)["kind"] != "io"


@pytest.mark.parametrize(("command", "path"), [
    ("cp a/f b", "b/f"), ("cp -r a/d b", "b/d/x"), ("mv a/d b", "b/d"), ("cp a/f ./b/", "./b/f"),
    ("cp a/f to-b", "to-b/f"), ("cp -r a/d ../tree/b", "../tree/b/d/x"), ("cp -rT a b", "b/f"),
    ("cp a/f {}/to-b", "{}/to-b/f"), ("cp {}/a/f .", "./f"), ("cp {}/a/none .", "{}/a/none"),
])
def test_a_failure_names_the_path_as_typed(keel, work, command, path):
    tree = build(work / "tree", {"a/f": "1", "a/d/x": "2", "b/f/y": "3", "f/y": "4",
                                 "b/d/x" if "-rT" in command else "b/d/x/y": "5",
                                 "to-b": Symlink("b")})
    words = [word.format(tree) for word in command.split()]
    assert keel.json(*words, cwd=tree, code=1)["path"] == path.format(tree)


@pytest.mark.parametrize("command", ["cat /proc/version", "cp /proc/version out",
                                     "sync /proc/sys/kernel/random out",
                                     "export /proc/sys/kernel/random -o out"])
def test_a_file_without_a_size_is_not_taken_for_empty(keel, work, command):
    assert "has no size" in keel(*command.split(), code=1).err
    assert not (work / "out").exists()


def test_an_empty_file_is_still_read_and_one_without_a_size_described(keel, memory):
    (memory / "empty").touch()
    assert keel("cat", memory / "empty").out == ""
    keel("stat", "/proc/version")
