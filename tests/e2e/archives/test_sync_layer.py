"""`keel sync --layer` applies one OCI layer to a tree, as umoci does."""

import gzip
import os
import random
import shutil
from pathlib import Path

import pytest

from containers import Image, member, oci_layout, write
from e2fsprogs import ext, fsck
from harness import LONG, Keel, tool
from layer_stacks import (OPAQUE, RandomLayer, assert_same_but_directory_times, directory,
                          hard_link, symlink, write_layer)
from mounting import Mounter
from syncing import changes, refused
from trees import Dir, File, Symlink, assert_same, build, snapshot


def files(tree: Path) -> set[str]:
    return {path for path, entry in snapshot(tree).items() if entry.kind == "file"}


def merged_usr(work: Path, target: str = "usr/lib") -> Path:
    return build(work / "dest", {"usr/lib": Dir(mode=0o750), "usr/lib/old": "old",
                                 "usr/lib/kept": "kept", "lib": Symlink(target)})


@pytest.mark.root
@pytest.mark.parametrize("seed", range(300 if LONG else 3))
def test_random_layers_one_by_one_or_stacked_give_what_umoci_unpacks(
        fuse: Mounter, memory: Path, seed: int) -> None:
    keel, chance, got = fuse.keel, random.Random(seed), build(memory / "got", {})
    layers = [memory / f"{number}.tar" for number in range(5)]
    for layer in layers:
        layer.write_bytes(RandomLayer(chance, snapshot(got)).tar())
        (memory / "stream").write_bytes(gzip.compress(layer.read_bytes(), 1))
        keel("sync", "--layer", chance.choice([layer, memory / "stream"]), got)
    layout = write(oci_layout(Image([layer.read_bytes() for layer in layers], tags=["v"])),
                   memory / "layout")
    tool(shutil.which("umoci") or pytest.skip("needs umoci"), "raw", "unpack", "--image",
         f"{layout}:v", memory / "want", umask=0o022)
    assert_same_but_directory_times(got, memory / "want")
    with fuse(write_layer(memory / "empty.tar", directory(".")), *layers) as point:
        assert_same_but_directory_times(point, memory / "want")


@pytest.mark.parametrize("target", ["usr/lib", "/usr/lib", "../../../usr/lib", "usr/../usr/lib/"])
def test_a_layer_writes_and_deletes_through_a_symlink(keel: Keel, work: Path, target: str) -> None:
    dest = merged_usr(work, target)
    layer = write_layer(work / "l.tar", "lib/.wh.old", "lib/sub/new")
    before = snapshot(dest)
    planned = changes(keel.json("sync", "-v", "--layer", "--dry-run", layer, dest))
    assert_same(dest, before)
    assert changes(keel.json("sync", "-v", "--layer", layer, dest)) == planned == {
        "usr/lib/old": "delete", "usr/lib/sub": "create", "usr/lib/sub/new": "create"}
    after = snapshot(dest)
    assert after["lib"] == before["lib"] and after["usr/lib"].mode == 0o750
    assert (dest / "usr/lib/sub/new").read_text() == "lib/sub/new"
    assert not changes(keel.json("sync", "-v", "--layer", layer, dest))


@pytest.mark.parametrize("absolute", [True, False])
def test_a_symlink_to_the_outside_leads_inside(keel: Keel, work: Path, absolute: bool) -> None:
    outside = build(work / "outside", {"old": "old", "other": "other"})
    dest = build(work / "dest", {"out": Symlink(str(outside) if absolute else "../outside")})
    before = snapshot(outside)
    keel("sync", "--layer", write_layer(work / "l.tar", f"out/{OPAQUE}", "out/.wh.old", "out/new"),
         dest)
    assert_same(outside, before)
    assert files(dest) == {f"{str(outside)[1:]}/new" if absolute else "outside/new"}


@pytest.mark.parametrize("first", [[directory("lib")], [directory("lib"), f"lib/{OPAQUE}"],
                                   [".wh.lib"]], ids=["directory", "opaque", "whiteout"])
def test_a_layer_replaces_a_symlink_that_it_names(keel: Keel, work: Path, first: list[str]) -> None:
    dest = merged_usr(work)
    keel("sync", "--layer", write_layer(work / "l.tar", *first, "lib/new"), dest)
    assert files(dest) == {"lib/new", "usr/lib/old", "usr/lib/kept"}


def test_an_opaque_marker_empties_the_target_of_a_symlink(fuse: Mounter, work: Path) -> None:
    dest, layer = merged_usr(work), write_layer(work / "l.tar", f"lib/{OPAQUE}", "lib/new")
    fuse.keel("export", dest, "-o", "base.tar")
    fuse.keel("sync", "--layer", layer, dest)
    with fuse("base.tar", layer) as point:
        assert files(dest) == files(point) == {"usr/lib/new"}


def test_an_opaque_root_removes_all_and_follows_no_symlink(keel: Keel, work: Path) -> None:
    dest = merged_usr(work)
    keel("sync", "--layer", write_layer(work / "l.tar", OPAQUE, "lib/a", "usr/lib/b"), dest)
    assert files(dest) == {"lib/a", "usr/lib/b"}
    assert snapshot(dest)["usr/lib"].mode == 0o755


@pytest.mark.root
def test_a_directory_after_its_whiteout_keeps_nothing(keel: Keel, work: Path) -> None:
    dest = build(work / "dest", {"d": Dir(mode=0o700, owner=(7, 8)), "d/old": ""})
    keel("sync", "--layer", write_layer(work / "l.tar", ".wh.d", "d/new"), dest)
    assert (snapshot(dest)["d"].mode, snapshot(dest)["d"].owner) == (0o755, (0, 0))
    assert files(dest) == {"d/new"}


def test_whiteouts_make_no_directories(keel: Keel, work: Path) -> None:
    dest = build(work / "dest", {"file": "file", "dangling": Symlink("no/where"),
                                 "loop": Symlink("loop")})
    layer = write_layer(work / "l.tar", "a/b/.wh.c", f"d/{OPAQUE}", "file/.wh.x", "dangling/.wh.x",
                        "loop/.wh.x")
    before = snapshot(dest)
    assert not changes(keel.json("sync", "-v", "--layer", layer, dest))
    assert_same(dest, before)


@pytest.mark.parametrize("target, cause", [("link", "symbolic links"), ("file", "is a file"),
                                           (".keel", "no directory may have")])
def test_an_entry_below_a_useless_symlink_is_refused(keel: Keel, work: Path, target: str,
                                                     cause: str) -> None:
    dest = build(work / "dest", {"file": "file", "link": Symlink(target)})
    layer = write_layer(work / "l.tar", "first", "link/new")
    assert cause in refused(keel, dest, "--layer", layer, dest)["error"]


@pytest.mark.parametrize("names", [("lib/x", "usr/lib/x"), ("usr/lib/x", "lib/x")])
def test_of_two_paths_to_one_file_the_later_counts(fuse: Mounter, work: Path,
                                                   names: tuple[str, str]) -> None:
    dest, layer = merged_usr(work), write_layer(work / "l.tar", *names, "lib/.wh.x")
    fuse.keel("export", dest, "-o", "base.tar")
    fuse.keel("sync", "--layer", layer, dest)
    with fuse("base.tar", layer) as point:
        assert (dest / "lib/x").read_text() == (point / "lib/x").read_text() == names[1]


def test_a_layer_cannot_replace_the_symlink_that_it_goes_through(keel: Keel, work: Path) -> None:
    dest = build(work / "dest", {"here": Symlink(".")})
    layer = write_layer(work / "l.tar", symlink("here/here", "/"), "here/next")
    assert "two entries" in refused(keel, dest, "--layer", layer, dest)["error"]


def test_excludes_hold_behind_a_symlink(keel: Keel, work: Path) -> None:
    dest = merged_usr(work)
    layer = write_layer(work / "l.tar", "lib/.wh.old", "lib/.wh.kept", "lib/new")
    assert not changes(keel.json("sync", "-v", "--layer", "--exclude", "/usr", layer, dest))
    keel("sync", "--layer", "--exclude", "/lib/old", "--exclude", "/usr/lib/new", layer, dest)
    assert files(dest) == {"usr/lib/old"}


def test_an_equal_file_still_leaves_its_old_hard_links(keel: Keel, work: Path) -> None:
    dest = build(work / "dest", {"a": File("same")})
    os.link(dest / "a", dest / "b")
    keel("sync", "--layer", write_layer(work / "l.tar", member(
        "b", data=b"same", uid=os.getuid(), gid=os.getgid(),
        mtime=(dest / "a").stat().st_mtime)), dest)
    assert (dest / "a").stat().st_nlink == 1


def test_a_hard_link_leads_to_a_file_below_the_layer(fuse: Mounter, work: Path) -> None:
    keel, dest = fuse.keel, merged_usr(work, "/usr/lib")
    layer = write_layer(work / "l.tar", hard_link("a", "lib/kept"), hard_link("lib/old", "a"),
                        hard_link("new/lib", "./lib"))
    keel("export", dest, "-o", "base.tar")
    image = ext(work / "disk", dest)

    def check(root: Path) -> None:
        assert (root / "usr/lib/kept").stat().st_nlink == 3 and (root / "a").read_text() == "kept"
        assert (root / "a").samefile(root / "usr/lib/old")
        assert (root / "new/lib").lstat().st_ino == (root / "lib").lstat().st_ino

    planned = changes(keel.json("sync", "-v", "--layer", "--dry-run", layer, dest))
    assert changes(keel.json("sync", "-v", "--layer", layer, dest)) == planned == {
        "a": "create", "usr/lib/old": "replace", "new": "create", "new/lib": "create"}
    check(dest)
    assert not changes(keel.json("sync", "-v", "--layer", layer, dest))
    keel("sync", "--layer", layer, "disk:/")
    fsck(image)
    for stack in (["disk"], ["base.tar", "l.tar", "--overlay", "--save-layer", "l.tar"],
                  ["base.tar", "l.tar"]):
        with fuse(*stack) as point:
            check(point)


@pytest.mark.parametrize("target, later, cause", [
    ("usr/lib/none", [], "neither"), ("usr/lib/kept/x", [], "neither"), ("usr", [], "a directory"),
    ("out/secret", [], "neither"), ("usr/lib/kept", ["lib/kept"], "replaces or removes"),
    ("lib/kept", [f"usr/{OPAQUE}"], "replaces or removes")])
def test_a_hard_link_to_no_lasting_file_is_refused(fuse: Mounter, work: Path, target: str,
                                                   later: list[str], cause: str) -> None:
    dest = merged_usr(work)
    (dest / "out").symlink_to(build(work / "outside", {"secret": "secret"}))
    layer = write_layer(work / "l.tar", hard_link("a", target), *later)
    assert cause in refused(fuse.keel, dest, "--layer", layer, dest)["error"]
    fuse.keel("export", dest, "-o", "base.tar")
    point = build(work / "point", {})
    assert target in fuse.keel("mount", "base.tar", layer, point, code=1).err
    assert "no layer is below" in fuse.keel("mount", layer, "base.tar", point, code=2).err


@pytest.mark.parametrize("flag", ["--delete", "--platform=linux/arm64"])
def test_a_flag_that_a_layer_would_ignore_is_an_error(keel: Keel, work: Path, flag: str) -> None:
    dest, layer = merged_usr(work), write_layer(work / "l.tar", "new")
    assert refused(keel, dest, "--layer", flag, layer, dest, code=2)["kind"] == "usage"


def test_a_layer_is_applied_inside_an_image(keel: Keel, work: Path) -> None:
    image = ext(work / "disk", merged_usr(work, "/usr/lib"))
    keel("sync", "--layer", write_layer(work / "l.tar", "lib/.wh.old", "lib/new"), "disk:/")
    assert keel("ls", "disk:/usr/lib").out.split() == ["kept", "new"]
    keel("sync", "--layer", write_layer(work / "l.tar", OPAQUE, "only"), "disk:/")
    assert keel("ls", "disk:/").out.split() == ["lost+found", "only"]
    fsck(image)
