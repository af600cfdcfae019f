"""--save-layer loses no change: neither this mount's, nor those of an earlier layer."""

import os
import re
import resource
import select
import signal
import stat
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest

from harness import Keel, finish, mksquashfs, tool, wait_until
from mounting import ext_of, image_of, mount_table
from trees import Dir, build, noise

WORK = noise(300_000)


@pytest.fixture(params=["fuse", "user_fuse"])
def anyone(request):
    return request.getfixturevalue(request.param)


def shell(fuse, script):
    return Keel(Path("sh"), fuse.keel.cwd, fuse.keel.uid)("-ec", script).out


def overlay(fuse, layer):
    return ["--overlay", "--save-layer", layer, "-o", f"uid={fuse.keel.uid or os.getuid()}",
            image_of(fuse.keel.cwd, {"low": "low"})]


def contents(layer):
    with tarfile.open(layer) as archive:
        return {entry.name: archive.extractfile(entry).read()
                for entry in archive if entry.isfile()}


def rescued(said):
    return Path(re.search(r"the changes are in (\S+\.tar)", said)[1])


@pytest.fixture
def rescue_dir(work, monkeypatch):
    """Where changes go that do not fit beside their layer."""
    directory = work / "rescue_dir"
    directory.mkdir()
    directory.chmod(0o777)
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


@pytest.mark.root
def test_a_full_disk_keeps_the_mount_usable(anyone, mounts, work):
    keel, point, out = anyone.keel, anyone.point(), mounts.tmpfs("out", "size=64k")
    keel("mount", *overlay(anyone, "out/layer"), point)
    (work / "work").write_bytes(WORK)
    shell(anyone, "cp work mnt/")
    for _ in range(2):
        report = keel.json("umount", point, code=1)
        assert "the mount stays" in report["error"] and "no space" in report["error"]
        assert report["path"] == str(out / "layer") and not os.listdir(out)
    shell(anyone, "cmp work mnt/work; echo later >mnt/later")
    tool("mount", "-o", "remount,size=1m", out)
    keel("umount", point)
    assert contents(out / "layer") == {"work": WORK, "later": b"later\n"}
    assert os.listdir(out) == ["layer"]


def test_the_name_chooses_a_compression_but_no_other_format(fuse, keel, work):
    with fuse(*overlay(fuse, "layer.tar.gz")) as point:
        (point / "work").write_bytes(WORK)
    tool("gzip", "-t", work / "layer.tar.gz")
    assert contents(work / "layer.tar.gz") == {"work": WORK}
    for name in ("layer.zip", "layer.tar.lz"):
        assert "a layer is a tar" in keel("mount", *overlay(fuse, name), fuse.point(), code=2).err


def test_a_directory_that_was_removed_can_be_made_again(fuse, keel, work):
    (work / "out").mkdir()
    with fuse(*overlay(fuse, "out/layer")) as point:
        (point / "work").write_bytes(WORK)
        (work / "out").rmdir()
        assert "the mount stays" in keel("umount", point, code=1).err
        (work / "out").mkdir()
    assert contents(work / "out/layer") == {"work": WORK}


def test_a_busy_mount_saves_nothing_until_it_goes(fuse, keel, work):
    with fuse(*overlay(fuse, "layer")) as point, (point / "file").open("wb", buffering=0) as file:
        file.write(b"early")
        assert "busy" in keel("umount", point, code=1).err
        wait_until(lambda: not list(work.glob("layer*")))
        file.write(b", late")
    assert contents(work / "layer") == {"file": b"early, late"}


@pytest.mark.root
def test_what_changes_through_a_bind_mount_while_umount_waits_is_saved(fuse, keel, work):
    point, bound = fuse.point(), fuse.point("bound")
    keel("mount", *overlay(fuse, "layer"), point)
    tool("mount", "--bind", point, bound)
    waiting = keel.start("umount", point)
    wait_until(lambda: point not in mount_table())
    (bound / "late").write_text("late")
    tool("umount", bound)
    finish(waiting)
    assert contents(work / "layer") == {"late": b"late"}


@pytest.mark.root
@pytest.mark.parametrize("how", ["umount", "signal"])
def test_changes_go_elsewhere_when_the_mount_cannot_stay(anyone, mounts, work, rescue_dir, how):
    out = mounts.tmpfs("out", "size=64k")
    served = anyone.foreground(*overlay(anyone, "out/layer"))
    (work / "work").write_bytes(WORK)
    shell(anyone, "cp work mnt/")
    if how == "umount":
        shell(anyone, "fusermount3 -u mnt")
    else:
        served.process.send_signal(signal.SIGTERM)
    kept = rescued(finish(served.process, 1).err)
    assert list(rescue_dir.iterdir()) == [kept] and not os.listdir(out)
    assert contents(kept) == {"work": WORK} and stat.S_IMODE(kept.stat().st_mode) == 0o600


def test_changes_wait_in_memory_until_some_place_takes_them(fuse, work):
    served = fuse.foreground(*overlay(fuse, "layer"))
    (served.point / "work").write_bytes(WORK)
    soft, hard = resource.prlimit(served.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(served.process.pid, resource.RLIMIT_NOFILE, (3, hard))
    tool("fusermount3", "-u", served.point)
    assert b"holds the changes" in served.process.stderr.readline()
    resource.prlimit(served.process.pid, resource.RLIMIT_NOFILE, (soft, hard))
    assert contents(rescued(finish(served.process, 1).err)) == {"work": WORK}


def test_a_mount_that_is_still_ending_does_not_answer_for_the_next(fuse, keel, work):
    """Linux gives the new mount the device number of the old, whose pipe is full."""
    os.mkfifo(work / "pipe")
    with open(os.open(work / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        ending = fuse.foreground(image_of(work, {}), "--overlay", "--save-layer=pipe")
        (ending.point / "work").write_bytes(WORK)
        tool("fusermount3", "-u", ending.point)
        select.select([reader], [], [])
        for _ in range(4):
            with fuse("image"):
                pass
        os.set_blocking(reader.fileno(), True)
        assert WORK in reader.read()
    finish(ending.process)


def test_a_file_that_cannot_be_read_costs_no_other_change(fuse, keel, work):
    image = image_of(work, {"damaged": "compressible " * 50_000})
    with image.open("r+b") as file:
        file.seek(100)
        file.write(bytes(40))
    served = fuse.foreground(image, "--overlay", "--save-layer=layer")
    (served.point / "damaged").chmod(0o600)
    (served.point / "work").write_bytes(WORK)
    assert "the mount stays: damaged: " in keel("umount", "mnt", code=2).err
    served.process.terminate()
    said = finish(served.process, 2).err
    assert "damaged: left out of the layer" in said and not (work / "layer").exists()
    assert contents(rescued(said)) == {"work": WORK}


def test_an_image_that_was_rebuilt_costs_only_what_came_from_it(fuse, keel, work):
    image = image_of(work, {"dir/unread/file": "low"})
    served = fuse.foreground(image, "--overlay", "--save-layer=layer")
    (served.point / "dir/work").write_bytes(WORK)
    (served.point / "dir").rename(served.point / "moved")
    image.write_bytes(image_of(work, {}, "rebuilt").read_bytes())
    assert "the mount stays" in keel("umount", "mnt", code=1).err
    served.process.terminate()
    said = finish(served.process, 1).err
    assert "moved/unread: left out of the layer" in said
    assert contents(rescued(said)) == {".wh.dir": b"", "moved/work": WORK}


def test_a_link_in_a_directory_that_cannot_be_read_costs_no_other_change(fuse, keel, work):
    source = build(work / "source", {"one/name": "low", "unread/other": ""})
    os.link(source / "one/name", source / "unread/name")
    served = fuse.foreground(mksquashfs(source, work / "image"), "--overlay", "--save-layer=layer")
    (served.point / "one/name").write_bytes(WORK)
    os.utime(work / "image", (1, 1))
    assert "the mount stays: unread: " in keel("umount", "mnt", code=1).err
    served.process.terminate()
    said = finish(served.process, 1).err
    assert "unread: left out of the layer" in said and contents(rescued(said)) == {"one/name": WORK}


def test_a_directory_that_could_not_be_read_is_saved_once_it_can_be(fuse, keel, work):
    source = build(work / "source", {"one/name": "low", "unread/deep/other": ""})
    os.link(source / "one/name", source / "unread/deep/name")
    image = mksquashfs(source, work / "image")
    mtime = image.stat().st_mtime_ns
    with fuse(image, "--overlay", "--save-layer=layer") as point:
        (point / "one/name").write_bytes(WORK)
        os.utime(image, (1, 1))
        assert "the mount stays" in keel("umount", "mnt", code=1).err
        os.utime(image, ns=(mtime, mtime))
    with tarfile.open(work / "layer") as archive:
        assert archive.getmember("unread/deep/name").linkname == "one/name"


def test_a_moved_directory_that_keel_cannot_follow_costs_no_other_change(fuse, keel, work):
    image = image_of(work, {"dir/odd": Dir(xattrs={"user.overlay.redirect": b"/elsewhere"})})
    served = fuse.foreground(image, "--overlay", "--save-layer=layer")
    (served.point / "dir").rename(served.point / "moved")
    (served.point / "moved/work").write_bytes(WORK)
    served.process.terminate()
    said = finish(served.process, 1).err
    assert "moved/odd: left out of the layer" in said
    assert contents(rescued(said)) == {".wh.dir": b"", "moved/work": WORK}


def test_what_was_written_to_a_file_outlasts_its_image(fuse, work):
    old, far = noise(5 * 4096 + 100, 1), 1 << 30
    served = fuse.foreground(ext_of(work, {"log": old}), "--overlay", "--save-layer=layer")
    with (served.point / "log").open("rb+") as file:
        for at, data in (4096, b"edit"), (len(old), WORK), (far, b"end"):
            os.pwrite(file.fileno(), data, at)
    os.utime(work / "ext.img", (1, 1))
    served.process.terminate()
    said = finish(served.process, 1).err
    assert "log: only its changed blocks are kept" in said
    assert rescued(said).stat().st_size < 2 << 20
    with tarfile.open(rescued(said)) as archive:
        assert archive.getnames() == [".", "log.partial"]
        kept = archive.extractfile("log.partial")
        assert kept.read(len(old) + len(WORK)) == \
            bytes(4096) + b"edit" + old[4100:8192] + bytes(3 * 4096) + old[5 * 4096:] + WORK
        kept.seek(far - 1)
        assert kept.read() == b"\0end"


def test_a_tree_that_is_deeper_than_an_image_may_be_is_saved(fuse, work):
    depth = 2100
    with fuse(*overlay(fuse, "layer")) as point:
        directory = os.open(point, os.O_RDONLY)
        for _ in range(depth):
            os.mkdir("d", dir_fd=directory)
            above, directory = directory, os.open("d", os.O_RDONLY, dir_fd=directory)
            os.close(above)
        os.mknod("file", dir_fd=directory)
        os.close(directory)
    assert contents(work / "layer") == {"d/" * depth + "file": b""}


def test_more_xattrs_than_an_image_may_have_are_saved(fuse, work):
    count, value = 1200, "v" * 60_000
    with fuse(*overlay(fuse, "layer")) as point:
        for i in range(count):
            os.mknod(point / str(i))
            os.setxattr(point / str(i), "user.large", value.encode())
    with tarfile.open(work / "layer") as archive:
        assert sum(entry.pax_headers.get("SCHILY.xattr.user.large") == value
                   for entry in archive) == count


@pytest.mark.parametrize("name", ["SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGPWR"])
def test_other_signals_to_every_process_save_the_layer_too(fuse, work, name):
    served = fuse.foreground(*overlay(fuse, "layer"))
    (served.point / "work").write_bytes(WORK)
    for pid in *served.servers(), served.process.pid:
        os.kill(pid, signal.Signals[name])
    finish(served.process)
    assert served.point not in mount_table() and contents(work / "layer") == {"work": WORK}


def test_an_audit_log_past_the_limit_on_file_sizes_costs_no_change(fuse, keel, work):
    served, limit = fuse.foreground(*overlay(fuse, "layer"), "--audit=log"), 1 << 20
    (served.point / "work").write_bytes(WORK)
    os.truncate(work / "log", limit)
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (limit, limit))
    with suppress(OSError):
        (served.point / "dir").mkdir()
    assert "cannot write the audit log" in keel("umount", "mnt", code=1).err
    assert contents(work / "layer") == {"work": WORK}


@pytest.mark.long
def test_an_overlay_that_stalls_is_awaited(fuse, keel, work):
    served = fuse.foreground(*overlay(fuse, "layer"))
    (served.point / "work").write_bytes(WORK)
    server = served.servers()[-1]
    os.kill(server, signal.SIGSTOP)
    waiting = keel.start("umount", "mnt")
    with pytest.raises(subprocess.TimeoutExpired):
        waiting.wait(35)  # past the usual timeout of a server
    os.kill(server, signal.SIGCONT)
    finish(waiting)
    assert contents(work / "layer") == {"work": WORK}


@pytest.mark.root
def test_an_empty_file_that_cannot_be_replaced_is_found_while_it_costs_nothing(fuse, keel, work):
    arguments, layer = overlay(fuse, "layer"), work / "layer"
    layer.touch()
    with fuse(*arguments) as point:
        (point / "work").write_bytes(WORK)
        tool("mount", "--bind", layer, layer)
        try:
            assert "cannot replace" in keel("mount", *arguments, fuse.point("two"), code=1).err
            assert "the mount stays" in keel("umount", point, code=1).err
        finally:
            tool("umount", layer)
    assert contents(layer) == {"work": WORK} and list(work.glob("*layer*")) == [layer]


def test_an_earlier_layer_is_refused_at_the_start(fuse, keel, work):
    with fuse(*overlay(fuse, "layer")) as point:
        (point / "first").write_text("1")
    (work / "link").symlink_to("layer")
    for name in ("layer", "link"):
        assert "already exists" in keel("mount", *overlay(fuse, name), point, code=1).err
    assert point not in mount_table() and contents(work / "layer") == {"first": b"1"}


def test_an_empty_file_is_filled_and_keeps_its_mode(fuse, work):
    (work / "layer").touch(0o600)
    with fuse(*overlay(fuse, "layer")) as point:
        (point / "work").write_bytes(WORK)
    assert contents(work / "layer") == {"work": WORK}
    assert stat.S_IMODE((work / "layer").stat().st_mode) == 0o600


def test_of_two_mounts_with_one_layer_the_second_stays(fuse, keel, work):
    arguments = overlay(fuse, "layer")
    with fuse(*arguments, name="two") as two:
        (two / "second").write_text("2")
        with fuse(*arguments, name="one") as one:
            (one / "first").write_text("1")
        assert "already exists" in keel("umount", two, code=1).err
        (work / "layer").rename(work / "earlier")
    assert contents(work / "earlier") == {"first": b"1"}
    assert contents(work / "layer") == {"second": b"2"}


@pytest.mark.root
def test_a_file_that_appears_at_the_last_moment_is_kept(fuse, keel, work):
    point, bound = fuse.point(), fuse.point("bound")
    keel("mount", *overlay(fuse, "layer"), point)
    (point / "work").write_bytes(WORK)
    tool("mount", "--bind", point, bound)
    waiting = keel.start("umount", point)
    wait_until(lambda: point not in mount_table())
    (work / "layer").write_text("another's")
    tool("umount", bound)
    kept = rescued(finish(waiting, 1).err)
    assert kept.parent == work and contents(kept) == {"work": WORK}
    assert [path.read_text() for path in work.glob("layer*")] == ["another's"]


def test_a_layer_is_saved_below_the_mount_point(fuse, work):
    build(fuse.point(), {"out/other": ""})
    with fuse(*overlay(fuse, "mnt/out/layer")) as point:
        (point / "work").write_bytes(WORK)
    assert contents(point / "out/layer") == {"work": WORK}


@pytest.mark.root
def test_a_layer_is_saved_below_a_bind_mount_of_the_mount(fuse, keel, work):
    point, bound = fuse.point(), fuse.point("out")
    keel("mount", *overlay(fuse, "out/layer"), point)
    (point / "work").write_bytes(WORK)
    tool("mount", "--bind", point, bound)
    waiting = keel.start("umount", point)
    wait_until(lambda: point not in mount_table())
    tool("umount", bound)
    finish(waiting)
    assert contents(bound / "layer") == {"work": WORK}


@pytest.mark.parametrize("has_reader", [True, False])
def test_a_layer_goes_into_a_pipe_once(fuse, keel, work, rescue_dir, has_reader):
    os.mkfifo(work / "pipe")
    reader = os.open(work / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    served = fuse.foreground(*overlay(fuse, "pipe"))
    with (served.point / "file").open("wb") as file:
        assert "busy" in keel("umount", "mnt", code=1).err
        file.write(b"late")
    if has_reader:
        keel("umount", "mnt")
        (work / "layer").write_bytes(os.read(reader, 1 << 16))
        os.close(reader)
        assert contents(work / "layer") == {"file": b"late"}
    else:
        os.close(reader)
        assert "the pipe has no reader" in keel("umount", "mnt", code=1).err
        served.process.terminate()
        assert contents(rescued(finish(served.process, 1).err)) == {"file": b"late"}
