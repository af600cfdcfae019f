"""Archives as mounts and as layers of a stack, and resuming a saved layer."""

import gzip
import hashlib
import os
import random
import shutil
import signal
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest

from containers import Image, labelled, oci_layout, pack, write
from harness import LONG, tool, wait_until
from layer_stacks import OPAQUE, directory, write_layer
from mounting import Mounter, ext_of, image_of, is_running, mount_table
from syncing import children_of
from trees import Dir, HardLink, Symlink, assert_same, build, noise, snapshot

DATA = noise(300_000)
BASE = {"usr/lib": Dir(mode=0o750, xattrs={"user.x": b"1"}), "usr/lib/old": "old", "etc/a": "a",
        "etc/b": HardLink("etc/a"), "lib": Symlink("usr/lib"), "var/log/x": "x"}


def packed(work: Path, form: str) -> Path:
    tar, path = pack({"dir/file": DATA}), work / f"archive.{form}"
    if form == "zip":
        tool("zip", "-qr", path, ".", cwd=build(work / "zipped", {"dir/file": DATA}))
    elif form == "squashfs":
        image_of(work, {"dir/file": DATA}, path.name)
    elif form.startswith("oci"):
        write(oci_layout(Image([tar])), path)
    else:
        path.write_bytes(gzip.compress(tar, 1) if form == "tgz" else tar)
    return path


@pytest.mark.parametrize("form", ["tar", "tgz", "zip", "oci", "oci.tar"])
def test_an_archive_is_mounted(user_fuse: Mounter, work: Path, form: str) -> None:
    archive = packed(work, form)
    with user_fuse(f"{archive}:/") as point:
        assert mount_table()[point][2].startswith("ro,")
        assert user_fuse.keel("cat", "mnt/dir/file").data == DATA


@pytest.mark.parametrize("form", ["tgz", "zip", "squashfs"])
def test_standard_input_is_a_layer(fuse: Mounter, work: Path, form: str) -> None:
    point, data = fuse.point(), ext_of(work, {"kept": "kept"})
    with subprocess.Popen(["cat", packed(work, form)], stdout=subprocess.PIPE) as cat:
        fuse.keel("mount", image_of(work, BASE), "-", point, "--data", data, stdin=cat.stdout)
    assert (point / "dir/file").read_bytes() == DATA
    assert (point / "etc/a").exists() and (point / "data/kept").exists()
    fuse.keel("umount", point)


@pytest.mark.parametrize("whole_group", [True, False], ids=["ctrl-c", "kill"])
def test_ending_the_command_ends_an_unready_mount(fuse: Mounter, whole_group: bool) -> None:
    point = fuse.point()
    with fuse.keel.start("mount", "-", point, stdin=subprocess.PIPE,
                         start_new_session=True) as command:
        wait_until(lambda: any(list(children_of(pid)) for pid in children_of(command.pid)))
        daemon = next(children_of(command.pid))
        if whole_group:
            os.killpg(command.pid, signal.SIGINT)
        else:
            command.kill()
        assert command.wait() < 0
        wait_until(lambda: not is_running(daemon))
    assert point not in mount_table()


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_new_server_must_find_the_same_layout(fuse: Mounter, work: Path,
                                                is_changed: bool) -> None:
    layout = write(oci_layout(Image([pack({"a": b"aa", "b": b"bb"})])), work / "oci")
    point = fuse.point()
    with fuse.keel.start("mount", "--foreground", f"{layout}:/", point) as daemon:
        try:
            wait_until(lambda: point in mount_table())
            if is_changed:
                write(oci_layout(Image([pack({"x": b"x", "y": b"yy"})])), layout)
            [server] = children_of(daemon.pid)
            os.kill(server, signal.SIGKILL)
            wait_until(lambda: not is_running(server))
            found = set()
            for _ in range(3):
                with suppress(OSError):
                    found |= {(file.name, file.read_bytes()) for file in point.iterdir()}
            assert found == (set() if is_changed else {("a", b"aa"), ("b", b"bb")})
        finally:
            daemon.terminate()


def test_flags_for_an_archive_leave_the_other_images_alone(fuse: Mounter, work: Path) -> None:
    archive, data = packed(work, "tgz"), ext_of(work, {})
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    with fuse(archive, "--sha256", digest, "--format", "tar", "--strip-components", 1,
              "--data", data) as point:
        assert (point / "file").read_bytes() == DATA
    image = write(oci_layout(labelled("s390x", "linux/s390x")), work / "image.tar")
    with fuse(image_of(work, BASE), image, archive, "--platform", "linux/s390x") as point:
        assert (point / "label").read_text() == "s390x"


@pytest.mark.parametrize("arguments, code, cause", [
    (["--rw", "archive.tgz"], 1, "cannot be written"), (["-", "-"], 2, "only one"),
    (["--sha256", "0" * 64, "archive.tgz"], 2, "SHA-256"),
    (["--sha256", "0" * 64, "archive.tgz", "archive.tgz"], 2, "not of several")])
def test_a_mount_is_refused(fuse: Mounter, work: Path, arguments: list[str], code: int,
                            cause: str) -> None:
    packed(work, "tgz")
    assert cause in fuse.keel("mount", *arguments, fuse.point(), code=code).err
    assert work / "mnt" not in mount_table()


def test_implied_directories_stand_for_what_is_below(fuse: Mounter, work: Path) -> None:
    base = image_of(work, BASE)
    layer = write_layer(work / "l.tar", "lib/new", "lib/.wh.old", "no/.wh.such", "etc/a/.wh.x")
    with fuse(base, layer, "--overlay") as point:
        got, want = snapshot(point), snapshot(work / "image.src")
        assert point.stat().st_mtime == int((work / "image.src").stat().st_mtime)
    assert got.keys() ^ want.keys() == {"usr/lib/new", "usr/lib/old"}
    assert (got["usr/lib"].mode, got["usr/lib"].xattrs) == (0o750, (("user.x", b"1"),))
    assert got["lib"].contents == "usr/lib"


def test_a_filesystem_stacks_on_an_archive_with_an_opaque_root(fuse: Mounter, work: Path) -> None:
    layer = write_layer(work / "l.tar", OPAQUE, directory("lib"), "lib/a", "lib/b")
    with fuse(image_of(work, BASE), layer, image_of(work, {"lib/b": "top"}, "top")) as point:
        assert snapshot(point).keys() == {"lib", "lib/a", "lib/b"}
        assert (point / "lib/b").read_text() == "top"


def test_an_entry_below_a_useless_symlink_refuses_the_stack(fuse: Mounter, work: Path) -> None:
    base = image_of(work, {"link": Symlink("link")})
    result = fuse.keel("mount", base, write_layer(work / "l.tar", "link/new"), fuse.point(), code=1)
    assert "new below a symlink that leads to no directory" in result.err


def change_at_random(chance: random.Random, root: Path) -> None:
    for _ in range(30):
        tree = snapshot(root)
        directories = ["", *(path for path in sorted(tree) if tree[path].kind == "directory")]
        old = root / chance.choice(sorted(tree) or ["none"])
        new = root / chance.choice(directories) / chance.choice("abc")
        action = chance.choice("wwmmmrnnlsdc")
        with suppress(OSError):
            if action == "w" and not new.is_symlink():
                with new.open("ab") as file:
                    file.write(chance.randbytes(5000))
            elif action == "m":
                new.mkdir()
            elif action in "rd":
                old.unlink() if action == "r" else shutil.rmtree(old)
            elif action in "nl":
                old.rename(new) if action == "n" else os.link(old, new, follow_symlinks=False)
            elif action == "s":
                new.symlink_to("../a")
            elif not old.is_symlink():
                old.chmod(chance.choice([0o700, 0o755]))


@pytest.mark.parametrize("seed", range(100 if LONG else 2))
def test_saved_layers_resume_day_after_day(fuse: Mounter, work: Path, seed: int) -> None:
    """Day 0 starts changes.tar, days 1 and 2 add to it, and day 3 saves a layer over it."""
    chance, stack = random.Random(seed), [image_of(work, BASE)]
    fuse.keel("sync", stack[0], "tree")
    want = snapshot(work / "tree")
    for name in ("changes.tar", "changes.tar", "changes.tar", "more.tar"):
        with fuse(*stack, "--overlay", "--save-layer", name) as point:
            assert_same(point, want)
            change_at_random(chance, point)
            want = snapshot(point)
        stack += [] if work / name in stack else [work / name]
    with fuse(*stack) as point:
        assert_same(point, want)
    for layer in stack[1:]:
        fuse.keel("sync", "--layer", layer, "tree")
    assert_same(work / "tree", want)
    assert not list(work.glob("changes.tar.*"))


def test_resuming_keeps_markers_that_find_nothing_today(fuse: Mounter, work: Path) -> None:
    markers = {".wh.gone", "dir/.wh.gone", f"opaque/{OPAQUE}"}
    layer = write_layer(work / "l.tar", directory("dir"), directory("opaque"), *markers)
    with fuse(image_of(work, BASE), layer, "--overlay", "--save-layer", layer):
        pass
    with tarfile.open(layer) as saved:
        assert set(saved.getnames()) == markers | {".", "dir", "opaque"}


def test_resuming_replaces_no_other_layer(fuse: Mounter, work: Path) -> None:
    base, layer = image_of(work, BASE), write_layer(work / "l.tar", "yesterday")
    point = fuse.point()
    fuse.keel("mount", base, layer, point, "--overlay", "--save-layer", layer)
    with fuse(base, layer, "--overlay", "--save-layer", layer, name="other") as other:
        (other / "etc/a").unlink()
    theirs = layer.read_bytes()
    assert "already exists" in fuse.keel("umount", point, code=1).err
    assert layer.read_bytes() == theirs
    layer.rename(work / "theirs.tar")
    fuse.keel("umount", point)
    assert fuse.keel("cat", "l.tar:/yesterday").out == "yesterday"


@pytest.mark.parametrize("stack", [["archive.tar"], ["archive.tar", "image"],
                                   ["archive.tar", "archive.tar"], ["image", "archive.zip"],
                                   ["image", "archive.oci.tar"], ["image", "archive.squashfs"],
                                   ["low.tar", "archive.tar", "--strip-components=1"]],
                         ids=" ".join)
def test_only_a_layer_on_top_is_resumed(fuse: Mounter, work: Path, stack: list[str]) -> None:
    image_of(work, BASE)
    write_layer(work / "low.tar", "top/file")
    archive = packed(work, next(name for name in stack if "archive" in name).split(".", 1)[1])
    before = archive.read_bytes()
    result = fuse.keel("mount", *stack, fuse.point(), "--overlay", "--save-layer", archive, code=1)
    assert "is one of the images" in result.err and archive.read_bytes() == before
