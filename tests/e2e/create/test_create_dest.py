"""The file that `keel create` writes, and the programs that it runs."""

import fcntl
import os
import select
import shutil

import pytest

from creating import fsck
from harness import HANG_SECONDS, finish, killed_at, tool, wait_until
from trees import build, noise


def wrapper(work, name, script):
    """An environment in which `name` first runs `script`, and then the real program."""
    program = build(work / "bin", {name: f'#!/bin/sh\n{script}\nexec {shutil.which(name)} "$@"\n'})
    (program / name).chmod(0o755)
    return os.environ | {"PATH": f"{program}:{os.environ['PATH']}"}


@pytest.mark.parametrize("make", [
    lambda path: path.write_text("old"), lambda path: path.touch(),
    lambda path: path.symlink_to("nowhere")], ids=["file", "empty", "dangling"])
def test_only_force_replaces(keel, work, make):
    make(work / "new.img")
    before = (work / "new.img").lstat()
    report = keel.json("create", "new.img", code=1)
    assert report["error"] == "already exists; --force replaces it"
    assert (work / "new.img").lstat()[:7] == before[:7]
    keel("create", "new.img", "--force")
    fsck(work / "new.img", "ext4")


@pytest.mark.parametrize("contents", ["theirs", ""])
def test_a_file_that_appears_meanwhile_stays(keel, work, contents):
    env = wrapper(work, "mke2fs", f"printf '{contents}' > {work}/new.img")
    assert "already exists" in keel("create", "new.img", env=env, code=1).err
    assert (work / "new.img").read_text() == contents


def test_the_mode_is_the_old_one_or_the_umasks(user, work):
    user("create", "new.img", umask=0o277)
    assert (work / "new.img").stat().st_mode & 0o777 == 0o400
    (work / "new.img").chmod(0o440)
    user("create", "new.img", "-f")
    assert (work / "new.img").stat().st_mode & 0o777 == 0o440


@pytest.mark.parametrize("name", ["x.qcow2", "x.img.xz", "x.squashfs"])
def test_a_name_that_promises_another_format(keel, work, name):
    assert "--dest-format raw" in keel("create", name, code=2).err
    keel("create", name, "--dest-format", "raw")
    fsck(work / name, "ext4")


@pytest.mark.parametrize("name, complaint", [
    (".", "is a directory"), ("pipe", "not a regular file"), ("-", "standard output"),
    ("a.img:/b", "not into an image"), ("a.img@p1", "not into an image"),
    ("no/new.img", "no such file")])
def test_what_cannot_be_an_image(keel, work, name, complaint):
    os.mkfifo(work / "pipe")
    (work / "a.img").write_text("old")
    done = keel("create", "-f", name, code=None)
    assert done.code != 0 and complaint in done.err


def test_an_image_in_use_is_not_replaced(keel, work):
    (work / "old.img").write_text("old")
    with (work / "old.img").open() as reader:
        fcntl.flock(reader, fcntl.LOCK_SH)
        assert "another process" in keel("create", "-f", "old.img", "--lock-timeout", 0, code=1).err
    assert (work / "old.img").read_text() == "old"


def test_a_change_to_the_source_that_is_replaced_is_not_lost(keel, work):
    keel("create", "old.img")
    env = wrapper(work, "mke2fs", f"while [ ! -e {work}/go ]; do : > {work}/waits; sleep .01; done")
    process = keel.start("create", "-f", "old.img", "--from", "old.img", env=env)
    wait_until((work / "waits").exists)
    with (work / "old.img").open() as reader:
        fcntl.flock(reader, fcntl.LOCK_SH)
        (work / "go").touch()
        assert b"waiting" in process.stderr.readline()
        tool("e2label", work / "old.img", "changed")
    assert "has changed since it was read" in finish(process, None).err
    assert tool("e2label", work / "old.img") == "changed\n"


def test_the_old_image_is_not_copied_into_the_new(keel, work):
    build(work, {"file": "1"})
    keel("create", "new.img", "--from", ".")
    keel("create", "new.img", "--from", ".", "--force")
    assert keel("ls", "new.img").out.split() == ["file", "lost+found"]


@pytest.mark.parametrize("call, nth", [("pwrite64", 3), ("fdatasync", 1), ("linkat", 1)])
def test_a_kill_leaves_the_old_file_and_nothing_else(keel, work, call, nth):
    build(work, {"tree/data": noise(100_000), "old.img": "old"})
    done = keel("create", "-f", "old.img", "--from", "tree", under=killed_at(call, nth), code=None)
    assert done.code != 0 and (work / "old.img").read_text() == "old"
    assert sorted(os.listdir(work)) == ["old.img", "tree"]


def test_a_kill_ends_the_program_too(keel, work):
    env = wrapper(work, "mke2fs", f"echo $$ > {work}/pid; exec /bin/sleep 1000")
    process = keel.start("create", "new.img", env=env)
    wait_until(lambda: (work / "pid").exists() and (work / "pid").read_text())
    program = os.pidfd_open(int((work / "pid").read_text()))
    process.kill()
    finish(process, None)
    has_ended = select.select([program], [], [], HANG_SECONDS)[0]
    os.close(program)
    assert has_ended and sorted(os.listdir(work)) == ["bin", "pid"]


def test_only_the_end_is_flushed(keel, work):
    build(work / "tree", {"data": noise(100_000)})
    keel("create", "new.img", "--from", "tree",
         under=["strace", "-f", "-y", "-o", "trace", "-e", "trace=fsync,fdatasync,linkat"])
    calls = [line.split()[1].split("(")[0] for line in (work / "trace").read_text().splitlines()
             if str(work) in line]
    assert calls == ["fdatasync", "fsync", "linkat", "fsync"]


def test_the_programs_get_nothing_of_the_caller(keel, work):
    env = wrapper(work, "mke2fs", f"/bin/cat /proc/$$/environ > {work}/environ")
    (work / "mke2fs.conf").write_text("[defaults]\nbase_features = inline_data,quota\n")
    keel("create", "new.img", env=env | {"MKE2FS_CONFIG": str(work / "mke2fs.conf")})
    assert (work / "environ").read_text() == "MKE2FS_CONFIG=/dev/null\0"


def test_a_program_that_fails_is_quoted(keel, work):
    env = wrapper(work, "mkfs.fat", "echo out of; echo luck >&2; exit 1")
    assert keel("create", "new.img", "--type", "fat", env=env, code=None).err == \
        f"keel: new.img: {work}/bin/mkfs.fat failed: out of luck\n"
    assert os.listdir(work) == ["bin"]
    (work / "bin/mkfs.fat").write_text("no program")
    assert "Exec format error" in keel("create", "new.img", "--type", "fat", env=env, code=None).err


@pytest.mark.root
def test_a_missing_program_is_named(keel, work):
    hide = ["unshare", "--mount", "sh", "-ec",
            f'mount --bind /dev/null {shutil.which("mke2fs")}; exec "$@"', "hide"]
    assert "needs mke2fs, which is not in PATH, /usr/sbin or /sbin; install e2fsprogs" in \
        keel("create", "new.img", under=hide, code=1).err


@pytest.mark.root
def test_a_full_host_disk_is_not_blamed_on_the_size(keel, work, mounts):
    build(work / "tree", {"data": noise(2 << 20)})
    small = mounts.tmpfs(options="size=1m")
    request = ["create", small / "new.img", "--from", "tree"]
    assert "on the host disk: the data takes at least 1 MiB more" in keel(*request, code=1).err
    assert "no space left on the host disk" in keel(*request, "--no-space-check", code=1).err
    assert os.listdir(small) == []
