"""keel mount and keel umount: what a mount shows, how it ends, and how it fails."""

import errno
import fcntl
import json
import mmap
import os
import random
import shutil
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from e2fsprogs import fsck
from harness import IS_ROOT, Keel, finish, mkfs, mksquashfs, tool
from mounting import ext_of, fails_with, image_of, kill_all, mount_table, wait_until
from trees import File, HardLink, assert_same, build, noise, sample, snapshot


def assert_unlocked(image):
    with image.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize("make", [image_of, ext_of])
def test_an_image_is_shown_whole_and_read_only(fuse, work, make):
    image = make(work, sample(IS_ROOT) | {f"many/{i:0200}": "" for i in range(700)})
    with fuse(image) as point:
        assert_same(snapshot(point, skip={"lost+found"}), work / f"{image.name}.src")
        source, kind, options = mount_table()[point]
        assert (source, kind) == (str(image), "fuse.keel")
        assert {"ro", "nosuid", "nodev", "default_permissions"} <= set(options.split(","))
        assert tool("ls", "-ai", point / "etc").split()[:4] == \
            [str((point / "etc").stat().st_ino), ".", str(point.stat().st_ino), ".."]
        with fails_with(errno.EROFS):
            (point / "new").touch()
    assert_unlocked(image)


@pytest.mark.parametrize("path", ["etc", "et?"])
def test_a_directory_of_an_image_is_mounted(fuse, work, path):
    image_of(work, sample())
    with fuse(f"image:/{path}") as point:
        assert_same(point, work / "image.src/etc")


@pytest.mark.parametrize("flags", [[], ["--overlay"]])
def test_programs_run_and_files_are_mapped_and_sought(fuse, work, flags):
    echo = File(Path(shutil.which("echo")).read_bytes(), mode=0o755)
    with fuse(image_of(work, sample() | {"echo": echo}), *flags) as point:
        assert tool(point / "echo", "hello") == "hello\n"
        with (point / "var/sparse").open("rb") as file, \
                mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
            assert pages.find(b"island") == 1 << 20
            assert [file.seek(0, os.SEEK_HOLE), file.seek(0, os.SEEK_DATA)] == [0, 1 << 20]
            assert file.seek(1 << 20, os.SEEK_HOLE) == (1 << 20) + (128 << 10)
            with fails_with(errno.ENXIO):
                file.seek(2 << 20, os.SEEK_DATA)


@pytest.mark.parametrize("flags", [[], ["--overlay"]])
def test_parallel_readers_in_and_out_of_order_get_the_right_bytes(fuse, work, flags):
    sizes = random.Random(1).choices([1, 4096, 9000, 140_000], k=300) + [(9 << 20) + 5, 3 << 20]
    spec = {f"{i % 3}/{i:03}": noise(size, i) for i, size in enumerate(sizes)}
    image = mksquashfs(build(work / "src", spec), work / "image", "-noD", "-noF")

    def read(seed):
        chance = random.Random(seed)
        names = [f"{seed % 3}/{name}" for name in os.listdir(point / str(seed % 3))]
        for name in names if seed < 4 else chance.sample(names, len(names)):
            with (point / name).open("rb", buffering=0) as file:
                at = 0 if seed < 4 else chance.randrange(len(spec[name]))
                file.seek(at)
                assert b"".join(iter(lambda: file.read(10240), b"")) == spec[name][at:], name
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    with fuse(image, "-j3", *flags) as point, ThreadPoolExecutor(6) as pool:
        list(pool.map(read, range(6)))


def test_a_second_reading_asks_no_server(fuse, work):
    image = image_of(work, {f"{i % 5}/{i}": f"file {i}" for i in range(100)})
    with fuse(image, "--audit", "log") as point:
        first = snapshot(point)
        log = (work / "log").read_text()
        operations = [json.loads(line)["operation"] for line in log.splitlines()]
        assert operations.count("read") == 100 and not {"lookup", "open"} & set(operations)
        assert snapshot(point) == first
        assert (work / "log").read_text() == log


def test_an_audit_log_that_cannot_be_written_stops_the_work(fuse, keel, work):
    point = fuse.point()
    keel("mount", "--rw", ext_of(work, {}), point, "--audit", "/dev/full")
    with fails_with(errno.EIO):
        (point / "file").touch()
    assert "cannot write the audit log" in keel("umount", point, code=1).err
    assert "file" not in keel("ls", "ext.img").out


def test_images_stack_and_a_layer_is_saved(fuse, work):
    low = image_of(work, {"both": "low", "low": "low", "gone": ""}, "low")
    high = image_of(work, {"both": "high"}, "high")
    with fuse(low, high) as point:
        assert [(point / name).read_text() for name in ("both", "low")] == ["high", "low"]
        with fails_with(errno.EROFS):
            (point / "gone").unlink()
    with fuse(low, high, "--overlay", "--data", ext_of(work, {}), "--save-layer", "l.tar") as point:
        (point / "gone").unlink()
        (point / "new").write_text("new")
        (point / "data/elsewhere").touch()
        assert not (work / "l.tar").exists()
    with tarfile.open(work / "l.tar") as layer:
        assert layer.getnames() == [".", ".wh.gone", "new"]
        assert layer.extractfile("new").read() == b"new"


@pytest.mark.parametrize("how", ["unlink", "rename"])
def test_an_open_file_outlives_its_name_when_a_layer_hides_its_other_link(fuse, work, how):
    low = image_of(work, {"a": "low", "hidden": HardLink("a")}, "low")
    high = image_of(work, {"hidden": "high"}, "high")
    with fuse(low, high, "--overlay") as point, (point / "a").open("rb+", buffering=0) as file:
        file.write(b"n")
        if how == "unlink":
            (point / "a").unlink()
        else:
            (point / "hidden").rename(point / "a")
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), 9, 0) == b"now"
        assert os.fstat(file.fileno()).st_nlink == 0


@pytest.mark.parametrize("flags", [[], ["--overlay"]])
def test_the_data_volume_is_a_filesystem_of_its_own(fuse, work, flags):
    image = image_of(work, {"data/hidden": "", "file": "", "dir/a": ""})
    data = ext_of(work, {"kept": "kept"})
    with fuse(image, "--data", data, *flags) as point:
        assert sorted(os.listdir(point)) == ["data", "dir", "file"]
        (point / "data/kept").rename(point / "data/moved")
        entries = snapshot(point, skip={"data/lost+found"})
        assert set(entries) == {"data", "data/moved", "dir", "dir/a", "file"}
        assert len({entry.inode for entry in entries.values()}) == len(entries)
        assert os.statvfs(point / "data").f_blocks != os.statvfs(point).f_blocks
        for cross in (os.rename, os.link):
            with fails_with(errno.EXDEV):
                cross(point / "data/moved", point / "moved")
        with fails_with(errno.EBUSY):
            (point / "data").rename(point / "other")
        if not flags:
            with fails_with(errno.EROFS):
                (point / "file").open("r+")
    fsck(data)


@pytest.mark.parametrize("layered", [False, True])
def test_a_full_volume_writes_what_fits_and_gets_its_space_back(fuse, work, layered):
    image = ext_of(work, {}, size="8M")
    with fuse(image, "--overlay=4M" if layered else "--rw") as point:
        with (point / "big").open("wb+", buffering=0) as file:
            written = file.write(noise(9 << 20))
            with fails_with(errno.ENOSPC):
                file.write(noise(1 << 20))
            (point / "big").unlink()
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert 3 << 20 < written < 8 << 20
            assert os.pread(file.fileno(), written, 0) == noise(9 << 20)[:written]
        wait_until(lambda: os.statvfs(point).f_bfree * os.statvfs(point).f_frsize > 3 << 20)
    fsck(image)


def test_a_change_reaches_the_journal_without_fsync(fuse, keel, work):
    image = ext_of(work, {}, size="8M")

    def is_in_a_copy():
        shutil.copyfile(image, work / "copy")
        return keel("cat", "copy:/file", code=None).out == "unsynced"

    with fuse(image, "--rw") as point:
        (point / "file").write_text("unsynced")
        wait_until(lambda: tool("sleep", 0.5) or is_in_a_copy())


def test_sigterm_unmounts_and_flushes_even_a_busy_mount(fuse, keel, work):
    image = ext_of(work, {})
    served = fuse.foreground("--rw", image)
    file = os.open(served.point / "file", os.O_CREAT | os.O_WRONLY)
    os.write(file, b"written")
    assert "busy" in keel("umount", "mnt", code=1).err
    assert keel.json("cat", "--lock-timeout=0", "ext.img:/file", code=1)["kind"] == "busy"
    served.process.send_signal(signal.SIGTERM)
    finish(served.process)
    os.close(file)
    assert served.point not in mount_table()
    fsck(image)
    assert keel("cat", "ext.img:/file").out == "written"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_to_every_process_at_once_loses_nothing(fuse, keel, work, how):
    data = ext_of(work, {})
    served = fuse.foreground(image_of(work, {"file": "low"}), "--overlay", "--data", data,
                             "--save-layer=layer")
    (served.point / "file").chmod(0o600)
    (served.point / "data/file").write_text("written")
    for pid in (*served.servers(), served.process.pid):
        os.kill(pid, how)
    finish(served.process)
    fsck(data)
    assert keel("cat", "ext.img:/file").out == "written"
    assert tool("tar", "-xOf", work / "layer", "file") == "low"


@pytest.mark.root
def test_umount_says_when_another_mount_keeps_the_image(fuse, keel, work):
    served = fuse.foreground("--rw", ext_of(work, {}))
    tool("mount", "--bind", served.point, fuse.point("bound"))
    assert keel.json("umount", "--lock-timeout=0.05", "mnt", code=1)["kind"] == "busy"
    keel("umount", "bound")
    assert_unlocked(work / "ext.img")


@pytest.mark.parametrize("flags", [[], ["--overlay"]])
def test_a_dead_squashfs_server_is_replaced_unnoticed(fuse, keel, work, flags):
    spec = {f"{i}/file": noise(600_000, i) for i in range(4)}
    served = fuse.foreground(image_of(work, spec), "-j2", *flags)
    overlay = served.servers()[1:]
    for name, data in spec.items():
        kill_all([pid for pid in served.servers() if pid not in overlay])
        assert (served.point / name).read_bytes() == data
    for said in (keel("umount", "mnt").err, finish(served.process).err):
        assert flags or "the squashfs server was killed by SIGKILL" in said


@pytest.mark.parametrize("flags", [["--rw"], ["--overlay", "--save-layer=layer"]])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_stalled_writer_gives_eio(fuse, keel, work, flags, how):
    timeout = "2" if how == signal.SIGSTOP else "30"
    served = fuse.foreground(ext_of(work, {"file": "text"}), "--server-timeout", timeout, *flags)
    os.kill(served.servers()[-1], how)
    for name in ("file", "new"):
        with fails_with(errno.EIO):
            (served.point / name).write_text("lost")
    assert keel.json("umount", "mnt", code=1)["kind"] == "server"
    assert " server " in finish(served.process, 1).err
    assert not list(work.glob("layer*"))


def test_damage_fails_only_the_file_that_has_it(fuse, work):
    image = image_of(work, {"a": "compressible " * 50_000, "b": "sound"})
    with image.open("r+b") as file:
        file.seek(100)
        file.write(bytes(40))
    with fuse(image) as point:
        with fails_with(errno.EIO):
            (point / "a").read_bytes()
        assert (point / "b").read_text() == "sound"


def test_an_image_that_is_overwritten_is_not_mixed_with_the_new_one(fuse, work):
    old, new = (image_of(work, {"file": noise(200_000, i)}, f"image{i}") for i in (1, 2))
    with fuse(old) as point, (point / "file").open("rb") as file:
        shutil.copyfile(new, old)
        with fails_with(errno.EIO):
            file.read()


@pytest.mark.parametrize("who", ["fuse", "user_fuse"])
def test_names_stay_text_in_mount_options(request, work, who):
    fuse = request.getfixturevalue(who)
    image = image_of(work, {"file": "text"}, "a b\\,suid,dev,allow_other\\040\\")
    with fuse(image, name="m n,\\t\n") as point:
        source, _, options = mount_table()[point]
        assert source == str(image)
        assert {"nosuid", "nodev"} <= set(options.split(",")) and "allow_other" not in options
        assert tool("cat", point / "file", user=fuse.keel.uid, group=fuse.keel.uid) == "text"


def test_permissions_are_enforced_on_the_user_who_mounted(user_fuse, user, work):
    source = build(work / "src", {"open": "open", "secret": File("secret", mode=0o600)})
    image = mksquashfs(source, work / "image", "-all-root")
    cat = Keel(Path("cat"), work, user.uid)
    with user_fuse(image):
        assert cat("mnt/open").out == "open"
        assert "Permission denied" in cat("mnt/secret", code=1).err
    with user_fuse(image, "-o", f"uid={user.uid or os.getuid()}", "-o", "gid=77"):
        assert cat("mnt/secret").out == "secret"
        assert Keel(Path("stat"), work, user.uid)("-c%g", "mnt/secret").out == "77\n"
    assert "fusermount3: " in user("mount", image, "/usr", code=1).err


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_users_mount_ends_cleanly_after_a_signal(user_fuse, user, work, how):
    image = mkfs(work / "ext.img", "ext4", "8M")
    user.own(image)
    served = user_fuse.foreground("--rw", image, "-o", f"uid={user.uid or os.getuid()}")
    Keel(Path("dd"), work, user.uid)("if=/dev/zero", "of=mnt/file", "count=1", "conv=fsync")
    served.process.send_signal(how)
    finish(served.process, 0 if how == signal.SIGTERM else -how)
    if how == signal.SIGKILL:
        (work / "link").symlink_to("mnt")
        assert "had died" in user("umount", "link", code=1).err
    assert served.point not in mount_table()
    assert user("cat", "ext.img:/file").data == bytes(512)


@pytest.mark.parametrize("arguments, code, words", [
    ("missing mnt", 1, "missing: no such file"),
    ("image missing", 1, "missing: no such file"),
    ("image text", 1, "text: not a directory"),
    ("image:/file mnt", 1, "not a directory"),
    ("text mnt", 2, "text: "),
    ("image mnt --rw", 1, "--overlay adds"),
    ("image mnt --data image", 1, "a file to itself"),
    ("image mnt --overlay --save-layer no/layer", 1, "no/layer: cannot create"),
    ("image mnt --overlay --save-layer text --data missing", 1, "missing: no such file"),
    ("image mnt --overlay --save-layer ./image", 1, "./image: is one of the images"),
    ("image:/file mnt --overlay", 2, "a whole filesystem"),
    ("image mnt --save-layer layer", 2, "needs --overlay"),
    ("image mnt --overlay --save-layer -", 2, "only to a file"),
    ("image mnt --rw --overlay", 2, "one ext image"),
    ("image mnt --overlay=1X", 2, "a size such as"),
    ("image mnt --overlay=99999999999T", 2, "a size such as"),
    ("image mnt -o uid=1x", 2, "a list of"),
    ("image mnt -o fsname=x", 2, "a list of"),
    ("mnt", 2, "needs IMAGE... DIR"),
])
def test_a_mount_that_fails_says_why(fuse, keel, work, arguments, code, words):
    image_of(work, {"file": ""})
    (work / "text").write_text("text")
    point = fuse.point()
    assert words in keel("mount", *arguments.split(), code=code).err
    assert point not in mount_table() and (work / "text").read_text() == "text"


def test_a_layer_is_not_saved_over_the_data_volume(fuse, keel, work):
    (work / "link").symlink_to(ext_of(work, {}))
    assert "link: is one of the images" in keel(
        "mount", image_of(work, {}), fuse.point(), "--overlay", "--data=ext.img@0",
        "--save-layer=link", code=1).err
    fsck(work / "ext.img")


def test_umount_leaves_other_mounts_alone(fuse, keel, mounts):
    assert "not a mount point" in keel("umount", fuse.point(), code=1).err
    assert "not mounted by keel" in keel("umount", mounts.tmpfs(), code=1).err


def test_only_the_helper_needs_libfuse(program, work):
    for name in ("keel", "keel-server"):
        assert "fuse" not in tool("ldd", shutil.copy(program.parent / name, work))
    image_of(work, {"file": "text"})
    alone = Keel(work / "keel", work)
    assert alone("cat", "image:/file").out == "text"
    assert "--overlay[=SIZE]" in alone("mount", "--help").out
