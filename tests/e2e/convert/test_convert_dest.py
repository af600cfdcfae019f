"""What `keel convert` writes appears whole or not at all, and replaces only what it may."""

import fcntl
import gzip
import os
import re
import signal
import subprocess

import pytest

from harness import finish, killed_at, mkfs, tool
from trees import File, Symlink, assert_same, build, noise, snapshot

DISK = noise(100000) + bytes(100000) + b"end"


@pytest.fixture(params=["copied", "streamed"])
def source(work, request):
    """Each of the two ways in which the data reaches the file."""
    (work / "source").write_bytes(DISK if request.param == "copied" else gzip.compress(DISK, 1))
    return work / "source"


@pytest.fixture
def disk(work):
    (work / "disk").write_bytes(DISK)
    return work / "disk"


@pytest.mark.parametrize("old", [{}, {"out": "old"}], ids=["new", "replaced"])
def test_a_kill_leaves_the_old_file_or_the_new_one_and_nothing_else(keel, memory, source, old):
    for call, nth, is_done in [("pwrite64", 1, False), ("fdatasync", 1, False),
                               ("linkat", 1, False), ("fsync", 2, True)]:
        directory = build(memory / call, old)
        keel("convert", source, directory / "out", under=killed_at(call, nth),
             code=-signal.SIGKILL)
        found = {path.name: path.read_bytes() for path in directory.iterdir()}
        assert found == ({"out": DISK} if is_done else {name: b"old" for name in old}), call


def test_the_next_run_removes_what_a_kill_at_the_rename_left(keel, memory, disk):
    out = build(memory, {"out": "old"}) / "out"
    keel("convert", disk, out, under=killed_at("/^rename", 1), code=-signal.SIGKILL)
    assert out.read_text() == "old" and len(os.listdir(memory)) == 2
    keel("convert", disk, out)
    assert out.read_bytes() == DISK and os.listdir(memory) == ["out"]


def test_a_signal_cancels_it_up_to_the_flush(keel, memory, source):
    before = snapshot(build(memory, {"out": "old"}))
    result = keel("convert", "--json", source, memory / "out",
                  under=killed_at("fdatasync", 1, "TERM"), code=1)
    assert result.json["kind"] == "canceled"
    assert_same(memory, before)


def test_the_data_and_then_its_name_are_made_durable(keel, work, source):
    build(work, {"out": "old"})
    keel("convert", source, "out", under=["strace", "-fy", "-o", "calls", "-e",
                                          "trace=pwrite64,ftruncate,fsync,linkat,/^rename"])
    calls = re.findall(r"^\d+ +(\w+)\((.*)", (work / "calls").read_text(), re.MULTILINE)
    assert [name[:6] for name, _ in calls[-5:]] == ["fsync", "linkat", "linkat", "rename", "fsync"]
    assert f"<{work}>" in calls[-1][1]


@pytest.mark.parametrize("call", ["fdatasync", "fsync", "linkat"])
def test_a_failure_to_commit_is_reported(keel, memory, disk, call):
    before = snapshot(build(memory, {"out": "old"}))
    under = ["strace", "-o", os.devnull, "-e", f"trace={call}", "-e", f"inject={call}:error=EIO"]
    assert keel.json("convert", disk, memory / "out", under=under, code=1)["kind"] == "io"
    assert_same(memory, before)


def test_a_full_disk_is_named_and_freed_again(keel, source, mounts):
    small = build(mounts.tmpfs(options="size=64k"), {"out": "old"})
    before, free = snapshot(small), os.statvfs(small).f_bfree
    report = keel.json("convert", source, small / "out", code=1)
    assert (report["kind"], report["path"]) == ("no_space", str(small / "out"))
    assert_same(small, before)
    assert os.statvfs(small).f_bfree == free


def test_a_disk_past_the_limit_on_file_size_is_an_error(keel, work, disk):
    os.truncate(disk, 64 << 20)
    (work / "packed").write_bytes(gzip.compress(bytes(1 << 20), 1) * 64)
    for name in (disk, "packed"):
        report = keel.json("convert", name, "out", under=["prlimit", f"--fsize={32 << 20}"], code=1)
        assert report["path"] == "out" and not (work / "out").exists()


def test_a_filesystem_without_nameless_files_works(keel, work, fuse, disk):
    with fuse("--rw", mkfs(work / "volume", size="8M")) as point:
        directory = build(point / "dir", {"out": "old"})
        keel("convert", "--sha256", "0" * 64, disk, directory / "out", code=2)
        assert (directory / "out").read_text() == "old"
        keel("convert", disk, directory / "out")
        assert (directory / "out").read_bytes() == DISK and os.listdir(directory) == ["out"]


def test_a_file_is_replaced_through_its_symlink_and_keeps_its_mode(user, work, disk):
    build(work, {"real": File("old", mode=0o440), "link": Symlink("real")})
    user.own(work)
    user("convert", disk, "link")
    user("convert", disk, "n" * 255, umask=0o027)
    user("convert", disk, "n" * 255)
    assert (work / "link").is_symlink() and (work / "real").read_bytes() == DISK
    assert [(work / name).stat().st_mode & 0o777 for name in ("real", "n" * 255)] == [0o440, 0o640]


def test_the_source_is_never_replaced(keel, work, source):
    before = source.read_bytes()
    os.link(source, work / "hard")
    os.symlink(source, work / "soft")
    for names in [(source, "./source"), (source, "hard"), ("soft", source), (source, "soft"),
                  ("source@0", source), ("-", source)]:
        with source.open("rb") as stdin:
            assert "its own source" in keel("convert", *names, stdin=stdin, code=1).err
    assert source.read_bytes() == before


def test_a_locked_image_is_waited_for(keel, work, disk):
    build(work, {"out": "old"})
    with (work / "out").open() as reader:
        fcntl.flock(reader, fcntl.LOCK_SH)
        assert keel.json("convert", "--lock-timeout=0", disk, "out", code=1)["kind"] == "busy"
        process = keel.start("convert", disk, "out")
        assert b"waiting" in process.stderr.readline() and (work / "out").read_text() == "old"
    finish(process)
    assert (work / "out").read_bytes() == DISK


def test_an_image_that_is_locked_meanwhile_is_not_replaced(keel, work):
    os.mkfifo(work / "fifo")
    process = keel.start("convert", "--json", "--lock-timeout=0", "fifo", "out")
    with (work / "fifo").open("wb") as sink, (work / "out").open("w") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        sink.write(DISK)
        sink.close()
        assert finish(process, 1).json["kind"] == "busy"
    assert not (work / "out").read_bytes()


def test_an_image_that_qemu_has_open_is_not_replaced(keel, work, disk):
    out = build(work, {"out": bytes(512)}) / "out"
    with subprocess.Popen(["qemu-io", "-f", "raw", out], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as qemu:
        qemu.stdout.read(len("qemu-io> "))
        assert "QEMU" in keel("convert", disk, out, code=1).err
    assert out.read_bytes() == bytes(512)


def test_a_mounted_image_is_not_replaced(keel, work, mounts, disk):
    image = mkfs(work / "mounted", size="8M")
    mounts.image(image)
    assert "in use through /dev/loop" in keel("convert", disk, image, code=1).err
    tool("e2fsck", "-fn", image)


@pytest.mark.parametrize("dest, code, words", [
    ("dir", 1, "is a directory"), ("new/", 1, "no such file"), ("gone/out", 1, "no such file"),
    ("fifo", 1, "not a regular file"), ("-", 2, "standard output"), ("", 2, "empty"),
    ("other@p1", 2, "into an image"), ("other:/out", 2, "into an image"),
    ("web1:out", 2, "no other machine"), ("out.qcow2", 2, "--type raw"),
    ("out.img.XZ", 2, "a .XZ file"), ("link", 2, "a .vmdk file")])
def test_a_destination_that_is_a_mistake_is_refused(keel, work, disk, dest, code, words):
    os.mkfifo(work / "fifo")
    before = snapshot(build(work, {"dir/a.vmdk": "", "other": "", "link": Symlink("dir/a.vmdk")}))
    assert words in keel("convert", disk, dest, code=code).err
    assert_same(work, before)


def test_any_name_can_be_insisted_on(keel, work, disk):
    keel("convert", "--type=raw", disk, "out.qcow2")
    keel("convert", "--literal", disk, "-")
    assert (work / "out.qcow2").read_bytes() == (work / "-").read_bytes() == DISK
    assert "only raw" in keel("convert", "--type=qcow2", disk, "out", code=2).err
