"""Mounts of FAT volumes, judged by mtools and fsck.fat."""

import errno
import fcntl
import os
import random
import shutil
import subprocess

import pytest

from fat_tools import DROPPED, extracted, fat, fsck, fsck_report, mtools, names, random_tree
from harness import IS_ROOT, LONG, tool
from mounting import fails_with, kill_all
from trees import assert_same, build, noise, snapshot

TREE = {"CONFIG.TXT": "text", "EFI/BOOT/loader": "loader", "longfilename.txt": "long"}


@pytest.fixture
def image(work):
    return fat(work / "image", build(work / "tree", TREE), 12)


def test_a_read_only_mount_takes_any_case_and_aliases(fuse, work, image):
    with fuse(image) as point:
        assert_same(point, work / "tree", {"mtime"})
        for path in "efi/boot/LOADER", "EFI/Boot/loader", "Efi/BOOT/Loader":
            assert (point / path).read_text() == "loader"
        assert (point / "LONGFI~1.TXT").read_text() == "long"


def test_the_kernel_remembers_no_name_that_another_case_has_changed(fuse, image):
    with fuse("--rw", image) as point:
        assert not (point / "NEW").exists() and (point / "config.txt").exists()
        (point / "new").write_text("new")
        assert (point / "NEW").read_text() == "new"
        with fails_with(errno.EEXIST):
            (point / "New").touch(exist_ok=False)
        (point / "Config.txt").unlink()
        assert not (point / "config.txt").exists() and not (point / "CONFIG.TXT").exists()
        (point / "NEW").rename(point / "efi/boot/LOADER")
        assert not (point / "new").exists() and (point / "EFI/BOOT/loader").read_text() == "new"
        (point / "efi").rename(point / "moved")
        assert not (point / "EFI").exists()
        (point / "Efi").mkdir()
        assert os.listdir(point / "EFI") == [] and os.listdir(point / "MOVED") == ["BOOT"]
    fsck(image)
    assert [name.lower() for name in names(image)] == [
        "efi/", "longfilename.txt", "moved/", "moved/boot/", "moved/boot/loader"]


def test_a_file_that_fills_the_volume_can_be_overwritten(fuse, work):
    """The record of that commit is larger than the volume."""
    image = fat(work / "full.img", None, 12, "-s", 8, "-r", 16, kib=1024)
    with fuse("--rw", image) as point, (point / "f").open("wb", buffering=0) as file:
        usage = os.statvfs(point)
        size = usage.f_bavail * usage.f_frsize
        for letter in b"a", b"b":
            assert os.pwrite(file.fileno(), letter * size, 0) == size
            os.fsync(file.fileno())
    fsck(image)
    assert mtools("mtype", image, "::f") == "b" * size and not list(work.glob("*.keel-log"))


def test_what_cannot_be_held_gives_the_errors_of_linux(fuse, image):
    with fuse("--rw", image) as point:
        file = point / "CONFIG.TXT"
        for number, call in [
                (errno.EPERM, lambda: os.symlink("x", point / "link")),
                (errno.EPERM, lambda: os.link(file, point / "link")),
                (errno.EPERM, lambda: os.mkfifo(point / "fifo")),
                (errno.EINVAL, (point / "a:b").touch),
                (errno.EINVAL, lambda: file.rename(point / "a?")),
                (errno.EFBIG, lambda: os.truncate(file, 4 << 30)),
                (errno.ENOSPC, lambda: os.truncate(file, 1 << 30)),
                (errno.ENOTSUP, lambda: os.setxattr(file, "user.key", b"value"))]:
            with fails_with(number):
                call()
        file.chmod(0o4700)
        os.chown(file, 5 if IS_ROOT else os.getuid(), -1)
        assert (file.stat().st_mode, file.stat().st_uid) == (0o100644, os.getuid())
    fsck(image)


@pytest.mark.parametrize("mounter", ["fuse", "user_fuse"] if LONG else ["user_fuse"])
def test_the_usual_tools_work(request, work, mounter):
    fuse = request.getfixturevalue(mounter)
    source = build(work / "source", random_tree(random.Random(1), 15) | {"edited": "old\n"})
    image = fat(work / "image")
    fuse.keel.own(work)
    uid = fuse.keel.uid
    as_user = {} if uid is None else {"user": uid, "group": uid, "extra_groups": []}
    script = """
        cp -a source mnt/cp
        rsync -rt source/ mnt/rsync
        test -z "$(rsync -rti --modify-window=1 source/ mnt/rsync)"
        mkdir mnt/tar; tar -cC source . | tar -xC mnt/tar
        sed -i s/old/new/ mnt/CP/EDITED; sed -i s/new/old/ mnt/cp/edited
    """
    with fuse("--rw", image):
        done = subprocess.run(["sh", "-ec", script], cwd=work, capture_output=True, check=False,
                              **as_user)
        assert (done.returncode, done.stderr) == (0, b"")
    fsck(image)
    for name in "cp", "rsync", "tar":
        shutil.copytree(source, work / "wanted" / name)
    assert_same(extracted(image), work / "wanted", DROPPED | {"mtime"})


def test_an_ordinary_user_can_write_to_an_overlay_and_apply_its_layer(user_fuse, work, image):
    user = user_fuse.keel
    user.own(work)
    with user_fuse(image, "--overlay", "--save-layer", "layer.tar"):
        as_user = {} if user.uid is None else {"user": user.uid, "group": user.uid}
        tool("sh", "-ec", "cd mnt; echo new >EFI/BOOT/loader; rm CONFIG.TXT", cwd=work, **as_user)
    assert mtools("mtype", image, "::EFI/BOOT/loader") == "loader"
    assert user("sync", "--layer", "layer.tar", "image:/").err == ""
    fsck(image)
    assert mtools("mtype", image, "::EFI/BOOT/loader") == "new\n"
    assert "CONFIG.TXT" not in names(image)


def test_an_overlay_ignores_case_too(keel, fuse, image):
    with fuse(image, "--overlay", "--save-layer", "layer.tar") as point:
        assert not (point / "NEW").exists() and (point / "config.txt").read_text() == "text"
        (point / "new").write_text("new")
        assert (point / "NEW").read_text() == "new"
        (point / "efi/boot/LOADER").write_text("edited")
        (point / "Config.txt").rename(point / "moved")
        assert not (point / "CONFIG.TXT").exists()
        (point / "MOVED").rename(point / "config.txt")
        assert (point / "CONFIG.TXT").read_text() == "text"
        assert sorted(os.listdir(point)) == ["EFI", "config.txt", "longfilename.txt", "new"]
        seen = snapshot(point)
    with fuse(image, "layer.tar") as point:
        assert_same(point, seen, DROPPED | {"mtime"})
    keel("sync", "--layer", "layer.tar", "image:/")
    fsck(image)
    assert_same(extracted(image), seen, DROPPED | {"mtime"})


@pytest.mark.parametrize("victim", ["daemon", "server"])
@pytest.mark.parametrize("bits", [12, 16, 32] if LONG else [16])
def test_a_kill_keeps_what_was_flushed_and_a_sound_volume(keel, fuse, work, bits, victim):
    image = fat(work / "image", build(work / "tree", TREE), bits)
    served = fuse.foreground("--rw", image)
    build(served.point, {"flushed/file": noise(9000), "CONFIG.TXT": "overwritten"})
    with (served.point / "CONFIG.TXT").open() as file:
        os.fsync(file.fileno())
    flushed = snapshot(served.point)
    (served.point / "later").write_bytes(noise(9000, 1))
    kill_all([served.process.pid] if victim == "daemon" else served.servers())
    keel("umount", served.point, code=None)
    with image.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)

    assert "Dirty bit is set" in fsck_report(image)
    keel("sync", image, "seen")
    assert_same(snapshot(work / "seen", {"later"}), flushed, DROPPED)
    keel("recover", image)
    fsck(image)
    assert_same(extracted(image), work / "seen", DROPPED | {"mtime"})
