"""What becomes of a stream's data: compared with DEST, written into it, spooled or read again."""

import hashlib
import io
import os
import random
import signal
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from containers import Image, member, oci_layout, pack, tar_of, write
from harness import IS_ROOT, LONG, finish, tool, wait_until
from syncing import ACL_DEFAULT, acl, changes, children_of, inodes, packed, pair, refused
from trees import Dir, File, HardLink, Symlink, assert_same, build, noise, snapshot

KIB, MIB = 1 << 10, 1 << 20
SLOT = 512 * KIB  # a larger file is handed over in pieces
NO_SPOOL = "--max-spool=1M"


@contextmanager
def piped(archive):
    with subprocess.Popen(["cat", archive], stdout=subprocess.PIPE) as cat:
        yield cat.stdout


def in_order(path, *members):
    """A compressed tar of (name, contents) and (name, HardLink), in which names may repeat."""
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, what in members:
            info = tarfile.TarInfo(name)
            info.uid, info.gid = os.geteuid(), os.getegid()
            if isinstance(what, HardLink):
                info.type, info.linkname = tarfile.LNKTYPE, what.existing
                archive.addfile(info)
            else:
                info.size = len(what)
                archive.addfile(info, io.BytesIO(what))
    return path


def random_file(rng):
    """Two of these often have one size, and then often differ only in one block or hole."""
    size = rng.choice([SLOT - 1, SLOT, SLOT + 1, 3 * SLOT + 5])
    blocks = {at: rng.choice([b"a"] * 8 + [b"b", b"\0"]) * min(64 * KIB, size - at)
              for at in range(0, size, SLOT // 2) if rng.random() < 0.9}
    if rng.random() < 0.5:
        return File(blocks, size=size)
    whole = bytearray(size)
    for at, block in blocks.items():
        whole[at:at + len(block)] = block
    return File(bytes(whole))


@pytest.mark.parametrize("seed", range(40 if LONG else 2))
def test_only_files_that_differ_are_replaced_and_none_is_spooled(keel, memory, seed):
    rng, dest, before = random.Random(seed), memory / "dest", {}
    for step in range(4):
        tree = build(memory / f"v{step}", {f"f{index}": random_file(rng) for index in range(24)})
        with piped(packed(tree, "tar.zst")) as pipe:
            keel("sync", "--max-spool=1", "-", dest, stdin=pipe)
        after = snapshot(dest)
        assert_same(after, tree)
        for path, old in before.items():
            assert (old.inode == after[path].inode) == (old.contents == after[path].contents), path
        before = after


def test_holes_stay_holes_when_the_start_is_copied_from_the_old_file(keel, work):
    tree, dest = pair(work, {"f": File({0: b"same", 1 << 30: b"new"})},
                      {"f": File({0: b"same", 1 << 30: b"old"})})
    keel("sync", packed(tree, "tar.gz"), dest)
    with open(dest / "f", "rb") as file:
        assert (file.read(4), os.pread(file.fileno(), 9, 1 << 30)) == (b"same", b"new")
    assert (dest / "f").stat().st_blocks < 2048


def test_a_sync_that_finds_nothing_to_do_creates_nothing(keel, work):
    tree = build(work / "src", {"small": "x", "large": noise(2 * MIB)})
    keel("sync", archive := packed(tree, "tar.gz"), "dest")
    keel("sync", archive, "dest", under=["strace", "-fo", "trace", "-e", "trace=%file,pwrite64"])
    trace = (work / "trace").read_text()
    assert "large" in trace
    assert not [word for word in ("O_CREAT", "mkdir", "pwrite") if word in trace]


@pytest.mark.parametrize("size", [3, 2 * SLOT])
@pytest.mark.parametrize("old_link", [None, b"1", b"2", HardLink("a")], ids=repr)
def test_a_file_that_equalled_its_old_self_can_outlive_its_name(keel, work, size, old_link):
    """When "a" passes it equals the old "a", but in the end its data is only that of "link"."""
    one, two = b"1" * size, b"2" * size
    archive = in_order(work / "x.tgz", ("a", one), ("link", HardLink("a")), ("a", two))
    old = {"a": one} | ({"link": old_link * size if isinstance(old_link, bytes) else old_link}
                        if old_link else {})
    dest = build(work / "dest", old)
    before = inodes(dest)
    keel("sync", archive, dest)
    assert ((dest / "a").read_bytes(), (dest / "link").read_bytes()) == (two, one)
    if old_link == b"1":
        assert inodes(dest)["link"] == before["link"]


@pytest.mark.parametrize("size", [3, 2 * SLOT])
def test_under_quick_a_new_file_never_gets_the_bytes_of_a_trusted_one(keel, work, size):
    archive = in_order(work / "x.tgz", ("a", b"1" * size), ("link", HardLink("a")), ("a", b"2"),
                       ("trusted", b"3" * size))
    dest = build(work / "dest", {name: File(b"0" * size, mtime=0) for name in ("a", "trusted")})
    keel("sync", "--quick", archive, dest)
    assert (dest / "link").read_bytes() == b"1" * size
    assert (dest / "trusted").read_bytes() == b"0" * size


def test_an_equal_file_that_a_snapshot_shares_is_copied_before_it_changes(keel, work):
    tree, dest = pair(work, {"f": File(noise(MIB), mode=0o600), "g": File("g", mode=0o600)},
                      {"f": noise(MIB), "g": "g"})
    tool("cp", "-al", dest, work / "snapshot")
    before = snapshot(work / "snapshot")
    keel("sync", packed(tree, "tar.gz"), dest)
    assert_same(dest, tree)
    assert_same(work / "snapshot", before)


def test_an_old_file_that_changes_after_it_was_compared_is_a_conflict(keel, work):
    archive = in_order(work / "x.tgz", ("f", b"same" * SLOT), ("last", noise(3 * MIB)))
    dest, data = build(work / "dest", {"f": b"same" * SLOT}), archive.read_bytes()
    reader, writer = os.pipe()
    process = keel.start("sync", "--json", "-j1", "-", dest, stdin=reader)
    os.close(reader)
    with open(writer, "wb") as pipe:
        pipe.write(data[:-100])
        pipe.flush()
        wait_until(lambda: list(dest.glob(".keel/tx-*/staged/incoming-*/*")))
        with open(dest / "f", "r+b") as file:
            file.write(b"edit")
        pipe.write(data[-100:])
    report = finish(process, 1).json
    assert (report["kind"], report["path"]) == ("conflict", f"{dest}/f")
    assert os.listdir(dest) == ["f"]


@pytest.mark.parametrize("who", ["keel", "user"])
def test_files_get_the_attributes_that_they_get_from_an_uncompressed_tar(request, work, who):
    """The guess at their attributes is wrong for most of these."""
    keel, owner = request.getfixturevalue(who), (12, 34) if IS_ROOT else None
    spec = {"plain": "x", "setuid": File("x", mode=0o4755), "other": File("x", owner=owner),
            "xattr": File("x", mode=0o444, xattrs={"user.a": b"1"}), "acl/inherits": "x",
            "large": File(noise(MIB), mode=0o2755), "far": File("x", mtime=1 << 33)}
    tree = build(work / "src", spec)
    archive = packed(tree, "tar.gz")
    for source, name in (packed(tree, "tar"), "wanted"), (archive, "got"):
        keel.own(build(work / name, {"acl": Dir(xattrs={ACL_DEFAULT: acl(7, 5)})}))
        keel("sync", "--keep-dirs", source, name)
    os.utime(work / "got/acl", ns=(0, (work / "wanted/acl").stat().st_mtime_ns))
    assert_same(work / "got", work / "wanted")


@pytest.mark.root
@pytest.mark.parametrize("form", ["tar", "tar.gz"])
def test_fakeroot_compares_with_a_file_of_another_user(user, work, form):
    tree, dest = pair(work, {"f": "same"}, {"f": "same"})
    user.own(dest)
    os.chown(dest / "f", 12, 34)
    before = inodes(dest)
    user("sync", packed(tree, form), dest, under=["fakeroot"])
    assert inodes(dest) == before


def test_a_file_that_its_owner_may_not_read_is_installed(user, work):
    with tarfile.open(work / "x.tgz", "w:gz") as archive:
        info = tarfile.TarInfo("secret")
        info.mode, info.size = 0, 1
        archive.addfile(info, io.BytesIO(b"x"))
    for _ in range(2):
        user("sync", "x.tgz", "dest")
        status = (work / "dest/secret").stat()
        assert (status.st_mode & 0o7777, status.st_size) == (0, 1)


@pytest.mark.root
def test_a_file_for_a_directory_of_another_project_is_copied_there(keel, work, mounts):
    disk = mounts.fresh("xfs", "300M")
    dest = build(disk / "dest", {"project": Dir()})
    tool("chattr", "+P", "-p", 42, dest / "project")
    tree = build(work / "src", {"a": "x", "project/f": File({MIB: b"x"}), "project/g": "y",
                                "z": "z"})
    keel("sync", packed(tree, "tar.gz"), dest)
    assert_same(dest, tree)
    assert tool("lsattr", "-p", dest / "project/f").split()[0] == "42"


@pytest.mark.parametrize("from_pipe", [False, True])
@pytest.mark.parametrize("args", [["--exclude=/skipped", ":/"], [":/wanted"], [":/via"]], ids=str)
def test_data_that_was_passed_over_is_found_under_another_name(keel, work, from_pipe, args):
    tree = build(work / "src", {"skipped/f": noise(MIB), "wanted/link": HardLink("skipped/f"),
                                "wanted/own": "own", "via": Symlink("wanted")})
    tool("tar", "-czf", work / "x.tgz", "-C", tree, "skipped", "wanted", "via")
    with piped(work / "x.tgz") as pipe:
        keel("sync", *args[:-1], ("-" if from_pipe else "x.tgz") + args[-1], "dest", stdin=pipe)
    got = work / ("dest/wanted" if args[-1] == ":/" else "dest")
    assert ((got / "link").read_bytes(), (got / "own").read_text()) == (noise(MIB), "own")
    assert not (work / "dest/skipped").exists()


def test_only_the_file_that_is_read_is_spooled(keel, work):
    tree = build(work / "src", {"big": noise(4 * MIB), "etc/link": Symlink("../lib/f"),
                                "lib/f": "x"})
    archive = packed(tree, "tar.gz")
    digest = "--sha256=" + hashlib.sha256(archive.read_bytes()).hexdigest()
    for flags in [NO_SPOOL], [NO_SPOOL, digest]:
        assert keel("cat", *flags, f"{archive}:/etc/link").out == "x"
    with piped(archive) as pipe:
        assert "big" in keel("ls", NO_SPOOL, "-", stdin=pipe).out
    assert "--max-spool" in keel("cat", NO_SPOOL, f"{archive}:/big", code=1).err


def test_a_dry_run_reports_what_the_sync_does(keel, work):
    tree, dest = pair(work, {"same": noise(MIB), "other": noise(MIB, 1), "new": "x"},
                      {"same": noise(MIB), "other": noise(MIB, 2)})
    archive, before = packed(tree, "tar.gz"), snapshot(dest)
    predicted = changes(keel.json("sync", "-n", archive, dest))
    assert_same(dest, before)
    assert predicted == changes(keel.json("sync", "-v", archive, dest)) == {
        "other": "replace", "new": "create"}


@contextmanager
def stalled_download(keel, work, *args, **options):
    """A command that has been sent most of an archive, and waits for the rest."""
    data = in_order(work / "x.tgz", ("a", noise(4 * MIB))).read_bytes()
    reader, writer = os.pipe()
    process = keel.start(*args, stdin=reader, **options)
    os.close(reader)
    with open(writer, "wb") as pipe:
        pipe.write(data[:-100])
        pipe.flush()
        yield process, lambda: (pipe.write(data[-100:]), pipe.close())


def test_the_spool_has_no_name_and_is_gone_after_a_kill(keel, work):
    scratch = build(work / "scratch", {})
    with stalled_download(keel, work, "cat", "-:/a", env={"TMPDIR": scratch}) as (process, _):
        [spool] = [fd for fd in Path(f"/proc/{process.pid}/fd").iterdir()
                   if os.readlink(fd).startswith(str(scratch))]
        wait_until(lambda: spool.stat().st_size)
        assert (spool.stat().st_nlink, spool.stat().st_mode & 0o777) == (0, 0o600)
        [server] = children_of(process.pid)
        process.kill()
        finish(process, -signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{server}/fd/7"))
    assert not os.listdir(scratch)


def test_a_slow_download_is_no_stalled_server(keel, work):
    args = ["sync", "--server-timeout=1", "-", "dest"]
    with stalled_download(keel, work, *args) as (process, send_rest):
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1.5)
        send_rest()
    finish(process)
    assert (work / "dest/a").read_bytes() == noise(4 * MIB)


def test_an_interrupt_ends_the_wait_for_a_download(keel, work):
    with stalled_download(keel, work, "sync", "--json", "-", "dest") as (process, _):
        process.send_signal(signal.SIGINT)
        assert finish(process, None).json["kind"] == "canceled"
    assert not (work / "dest").exists()


@pytest.mark.root
def test_the_spool_leaves_room_on_its_filesystem(keel, work, mounts):
    scratch = mounts.tmpfs(options="size=4m")
    archive = in_order(work / "x.tgz", ("a", bytes(4 * MIB - 100 * KIB)))
    error = keel("cat", f"{archive}:/a", env={"TMPDIR": scratch}, code=1).err
    assert str(scratch) in error and "TMPDIR" in error


@pytest.mark.root
def test_data_that_does_not_fit_is_refused_and_changes_nothing(keel, work, mounts):
    dest = build(mounts.tmpfs(options="size=4m") / "dest", {"old": "x"})
    archive = in_order(work / "x.tgz", *((f"f{index}", bytes(100 * KIB)) for index in range(50)))
    for flags in [], ["--no-space-check"]:
        assert refused(keel, dest, "--delete", *flags, archive, dest)["kind"] == "no_space"


@pytest.mark.root
@pytest.mark.parametrize("kind", ["tmpfs", "ext4"])
@pytest.mark.parametrize("count", [1, 16])
def test_files_that_later_layers_replace_give_their_space_back(keel, work, mounts, kind, count):
    disk = mounts.tmpfs(options="size=4m") if kind == "tmpfs" else mounts.fresh(kind, "6M")
    size, dest = 2 * MIB // count, disk / "dest"
    layers = [pack({f"d/{index}": fill * size for index in range(count)})
              for fill in (b"1", b"2", b"3", b"4")]
    layers.insert(1, tar_of([member("link", tarfile.LNKTYPE, linkname="d/0")] * (count > 1)))
    layers.insert(3, pack({".wh.d": b""}))
    keel("sync", f"{write(oci_layout(Image(layers)), work / 'image')}:/", dest)
    assert [file.read_bytes() for file in (dest / "d").iterdir()] == [b"4" * size] * count
    assert count == 1 or (dest / "link").read_bytes() == b"1" * size


@pytest.mark.parametrize("redirection", ["<&-", "0>written"])
def test_standard_input_that_cannot_be_read(keel, redirection):
    result = keel("sync", "-", "dest", under=["sh", "-c", f'"$@" {redirection}', "sh"], code=1)
    assert "standard input is not open for reading" in result.err
