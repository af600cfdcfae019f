"""What sync does where an archive gives no attributes, and with one that wraps its contents."""

import os
import zipfile
from pathlib import Path

import pytest

from containers import member
from e2fsprogs import ext, listing
from harness import NOBODY, Keel, mksquashfs
from layer_stacks import directory, write_layer
from syncing import changes, refused
from trees import MTIME, Dir, File, Symlink, build, describe, snapshot


def own(name: str, data: bytes = b"") -> object:
    return member(name, data=data, uid=os.getuid(), gid=os.getgid())


def zip_of(path: Path, files: dict[str, str]) -> Path:
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0))
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, text)
    return path


@pytest.mark.parametrize("command", [
    ["sync"], ["sync", "--delete"], ["sync", "--layer"], ["cp", "-a"],
    pytest.param(["sync", "--owner", "7:8"], marks=pytest.mark.root)], ids=" ".join)
def test_an_implied_parent_leaves_a_directory_alone(keel: Keel, work: Path,
                                                    command: list[str]) -> None:
    dest = build(work / "dest", {"tmp": Dir(mode=0o1700, xattrs={"user.kept": b"1"})})
    archive = write_layer(work / "a.tar", own("tmp/new"))
    before = describe(str(dest / "tmp"))
    report = keel.json(*command, "-v", "a.tar:/tmp" if command[0] == "cp" else archive, dest)
    assert list(changes(report).values()) == ["create"]
    after = describe(str(dest / "tmp"))
    assert (after.mode, after.owner, after.xattrs) == (before.mode, before.owner, before.xattrs)
    assert min(after.mtime, dest.stat().st_mtime_ns) > (MTIME + 1) * 10**9


def test_a_new_implied_parent_is_the_callers(user: Keel, work: Path) -> None:
    uid = user.uid or os.getuid()
    user.own(work)
    archive = write_layer(work / "a.tar", member("a/b/c", uid=uid, gid=user.uid or os.getgid()))
    assert "skipped" not in user("sync", archive, "dest", umask=0o077).err
    for path in ("a", "a/b"):
        entry = snapshot(work / "dest")[path]
        assert (entry.mode, entry.owner[0], entry.mtime) == (0o755, uid, MTIME * 10**9)
    assert not changes(user.json("sync", "-v", "--delete", archive, "dest"))


@pytest.mark.root
def test_a_zip_keeps_the_owners_that_root_finds(keel: Keel, work: Path) -> None:
    dest = build(work / "dest", {"same": File("1", owner=(7, 8)), "other": File("1", owner=(7, 8))})
    archive = zip_of(work / "a.zip", {"same": "1", "other": "2", "new": "3"})
    keel("sync", archive, dest)
    assert {path: entry.owner for path, entry in snapshot(dest).items()} == {
        "same": (7, 8), "other": (7, 8), "new": (0, 0)}
    keel("sync", "--owner", "5:6", archive, dest)
    assert {entry.owner for entry in snapshot(dest).values()} == {(5, 6)}


@pytest.mark.root
def test_a_zip_skips_no_owner_for_an_ordinary_user(user: Keel, work: Path) -> None:
    dest = build(work / "dest", {"theirs": "1", "their-group": "1"})
    user.own(dest)
    os.chown(dest / "theirs", 7, 8)
    os.chown(dest / "their-group", NOBODY, 8)
    archive = zip_of(work / "a.zip", {"theirs": "2", "their-group": "2", "dir/new": "3"})
    assert "skipped" not in user("sync", archive, dest).err
    assert {entry.owner for entry in snapshot(dest).values()} == {(NOBODY, NOBODY)}


def test_a_zip_belongs_to_root_inside_an_image(user: Keel, work: Path) -> None:
    user.own(ext(work / "disk"))
    assert not user("sync", zip_of(work / "a.zip", {"dir/new": "1"}), "disk:/").err
    assert {(entry["uid"], entry["gid"]) for entry in listing(user, "disk:/").values()} == {(0, 0)}


@pytest.mark.parametrize("names, strip", [
    (["app-2/run"], 1), (["./app-2/run"], 2), (["app-2/run", "._app-2", ".DS_Store"], 1),
    (["app-2/run", "__MACOSX/._app-2"], 1), (["app-2/run", "README"], 1), (["old/run"], 1)])
def test_deleting_for_a_wrapped_archive_is_a_slip(keel: Keel, work: Path, names: list[str],
                                                  strip: int) -> None:
    dest = build(work / "dest", {"old": "old", "run": "old"})
    arguments = ["--delete", "--exclude", "README", write_layer(work / "a.tar", *names), dest]
    report = refused(keel, dest, *arguments)
    assert report["kind"] == "refused"
    assert f"--strip-components {strip} " in report["error"]
    keel("sync", "--strip-components", strip, *arguments)
    assert (dest / "run").read_text() == names[0] and not (dest / "old").exists()
    keel("sync", "--force", *arguments)
    assert (dest / names[0]).exists()


@pytest.mark.parametrize("old, flags", [
    ({}, []), ({"lost+found": Dir()}, []), ({"app/old": "", "other": ""}, []),
    ({"data": ""}, ["--exclude", "/data"]),
    ({"app": Symlink("real"), "real": Dir(), "other": ""}, ["--keep-dirlinks"])])
def test_one_directory_is_no_slip_where_it_fits(keel: Keel, work: Path, old: dict[str, str],
                                                flags: list[str]) -> None:
    dest = build(work / "dest", old)
    keel("sync", "--delete", *flags, write_layer(work / "a.tar", "app/run"), f"{dest}/")
    assert (dest / "app/run").exists() and not (dest / "other").exists()


def test_only_the_root_of_an_archive_can_be_that_slip(keel: Keel, work: Path) -> None:
    tree = build(work / "tree", {"app/run": ""})
    write_layer(work / "a.tar", "top/app/run")
    write_layer(work / "two.tar", "app/run", directory("doc"))
    for number, source in enumerate([tree, mksquashfs(tree, work / "image"), "a.tar:/top",
                                     "two.tar"]):
        dest = build(work / f"dest{number}", {"old": ""})
        keel("sync", "--delete", source, dest)
        assert (dest / "app/run").exists() and not (dest / "old").exists()
