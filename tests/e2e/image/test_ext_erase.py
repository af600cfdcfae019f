"""What is removed from an ext image is nowhere in its file, and takes no room there."""

import fcntl
import os
import shutil

import pytest

from e2fsprogs import debugfs, ext, fsck, header
from harness import killed_at, mounted
from trees import Dir, File, Symlink, build, noise

SECRET = "s3cr3t"
MIB = 1 << 20
KINDS = ["ext2", "ext4"]
KEPT = {"kept": noise(50_000)}
PLANTED = {f"app/{name}": node for name, node in {
    SECRET: Dir(xattrs={f"user.{SECRET}": SECRET.encode() * 100}),
    f"{SECRET}/data": File(SECRET * 20_000, xattrs={"user.a": SECRET.encode()}),
    "scattered": File({at << 16: SECRET.encode() for at in range(10)}, size=MIB),
    "fast": Symlink(SECRET), "slow": Symlink(SECRET * 30),
    **{f"{SECRET}{number:0100}": "" for number in range(40)}}.items()}


@pytest.fixture
def work(memory):
    return memory


def has_secret(image):
    return SECRET.encode() in image.read_bytes()


def planted(work, kind):
    image = ext(work / "disk.img", build(work / "old", KEPT | PLANTED), kind)
    assert has_secret(image)
    return image


def assert_gone(image):
    assert not has_secret(image)
    fsck(image)


def wait_for_server(image):
    with image.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)


@pytest.mark.parametrize("kind", ["ext2", "ext3", "ext4"])
@pytest.mark.parametrize("command", ["rm -r disk.img:/app", "sync --delete new disk.img:/"])
def test_removed_and_replaced_entries(user, work, kind, command):
    image = planted(work, kind)
    build(work / "new", KEPT | {"app/scattered": "new", "app/fast": Symlink("new"),
                                "app/slow": "new"})
    user.own(work)
    user(*command.split())
    assert_gone(image)
    assert user("cat", "disk.img:/kept").data == KEPT["kept"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_opt_out(keel, work, kind):
    image = planted(work, kind)
    keel("rm", "-r", "--no-erase", "disk.img:/app")
    assert has_secret(image)
    fsck(image)


@pytest.mark.parametrize("kind", KINDS)
def test_what_was_staged_and_rolled_back(keel, work, kind):
    image = ext(work / "disk.img", None, kind, "4M")
    build(work / "new", PLANTED | {"app/z": SECRET * MIB})
    assert keel.json("sync", "--no-space-check", "new", "disk.img:/", code=1)["kind"] == "no_space"
    assert_gone(image)


@pytest.mark.parametrize("kind", KINDS)
def test_the_file_shrinks(keel, work, kind):
    image = ext(work / "disk.img", None, kind, "64M")
    empty = image.stat().st_blocks
    build(work / "tree", {"big": noise(MIB) * 8} | {f"d/{n}": "small" for n in range(500)})
    keel("sync", "tree", "disk.img:/tree")
    assert image.stat().st_blocks > empty + 8 * MIB // 512
    keel("rm", "-r", "disk.img:/tree")
    assert image.stat().st_blocks <= empty + 64


@pytest.mark.parametrize("kind", KINDS)
def test_removal_from_a_full_volume(keel, work, kind):
    image = planted(work, kind)
    spare = int(header(image, "Free inodes"))
    debugfs(image, "mkdir full", "cd full", *(f"mknod {n} p" for n in range(spare - 1)))
    assert header(image, "Free inodes") == "0"
    keel("rm", "-r", "disk.img:/app")
    assert_gone(image)


@pytest.mark.parametrize("kind", KINDS)
def test_through_a_mount(fuse, work, kind):
    image = planted(work, kind)
    with fuse("--rw", image) as point:
        with (point / "open").open("w") as file:
            (point / "open").unlink()
            file.write(SECRET * 5000)
            file.flush()
            os.fsync(file.fileno())
        (point / "cut").write_text("kept" + SECRET * 5000)
        os.truncate(point / "cut", 4)
        shutil.rmtree(point / "app")
    assert_gone(image)


def test_the_opt_out_of_a_mount(fuse, work):
    image = planted(work, "ext4")
    with fuse("--rw", "--no-erase", image) as point:
        shutil.rmtree(point / "app")
    assert has_secret(image)
    fsck(image)


@pytest.mark.root
@pytest.mark.parametrize("kind, options", [("ext2", "rw"), ("ext4", "data=journal")])
def test_names_in_a_directory_that_linux_has_split(keel, work, kind, options):
    image = ext(work / "disk.img", None, kind, "16M", "-b", 1024)
    names = [f"{SECRET if number % 20 == 0 else 'other'}{number:040}" for number in range(600)]
    with mounted(work / "linux", "-o", f"loop,{options}", image) as point:
        for name in names:
            (point / name).write_text(name)
    keel("rm", *(f"disk.img:/{name}" for name in names if SECRET in name))
    assert_gone(image)
    assert len(keel("ls", "disk.img").out.split()) == 570 + 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("command", [pytest.param("rm -r disk.img:/app", marks=pytest.mark.long),
                                     "sync old disk.img:/"])
def test_recovery_from_a_kill_at_each_flush(keel, work, kind, command):
    image = ext(work / "disk.img", build(work / "old", {"app/data": SECRET * 5000}), kind, "2M")
    if command.startswith("sync"):
        keel("rm", "-r", "disk.img:/app")
    pristine, finished = shutil.copy(image, work / "pristine.img"), 0
    for nth in range(1, 100):
        shutil.copy(pristine, image)
        result = keel(*command.split(), under=killed_at("fdatasync", nth), code=None)
        if result.code == 0 and not result.err:
            break
        wait_for_server(image)
        had_secret = has_secret(image)
        keel("recover", "disk.img")
        if "app" not in keel("ls", "disk.img").out:
            assert_gone(image)
            finished += had_secret
    assert finished >= 1 and nth < 99


def test_a_pending_sweep_is_reported(keel, work):
    image = planted(work, "ext4")
    keel("rm", "-r", "--no-erase", "disk.img:/app")
    # The first flush makes the mark durable, before anything else is written.
    keel("mkdir", "disk.img:/new", under=killed_at("fdatasync", 1), code=None)
    wait_for_server(image)
    assert "its erasing is unfinished" in keel("info", image).out
    assert "free space: a write was interrupted; recovery would erase" in keel("inspect", image).out
    assert has_secret(image)
    said = keel("recover", image).out
    assert said == "free space: a write was interrupted; erased what it left\n"
    assert_gone(image)
    assert not keel.json("info", image)["filesystem"]["interrupted"]
    assert keel("recover", image).out == "nothing to recover\n"


@pytest.mark.long
def test_a_slow_sweep_is_no_stalled_server(keel, work):
    """Each of some twenty holes takes a quarter of a second to punch."""
    image = ext(work / "disk.img", None, "ext4", "400M", "-O", "^metadata_csum")
    with image.open("r+b") as file:
        os.pwrite(file.fileno(), b"KER1", 1024 + 0x3d8)
        for at in range(38 * MIB, 400 * MIB, 16 * MIB):
            os.pwrite(file.fileno(), SECRET.encode(), at)
    slowly = ["strace", "-f", "-o", os.devnull, "-e", "trace=fallocate",
              "-e", "inject=fallocate:delay_exit=250000"]
    keel("recover", "--server-timeout=3", "disk.img", under=slowly)
    assert_gone(image)
