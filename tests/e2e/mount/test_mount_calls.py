"""What programs expect of a writable mount: owners, labels, listings, times and space."""

import ctypes
import errno
import mmap
import os
import random
import stat
import tarfile
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

import pytest

from e2fsprogs import debugfs, fsck
from harness import LONG, NOBODY, Keel, mkfs, tool, wait_until
from mounting import (KEEP_SIZE, LIBC, PUNCH_HOLE, ZERO_RANGE, check, ext_of, fails_with, fallocate,
                      image_of, mount_table)
from trees import Dir, File, Symlink, build, noise

BOTH = pytest.mark.parametrize("flag", ["--rw", "--overlay=16M"])
LABEL = "security.selinux"
UTIME_NOW, UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
AT_FDCWD, AT_SYMLINK_NOFOLLOW = -100, 0x100


def stored_owners(fuse, work, flag, owners, options, script):
    """Run a script in a mount of files with these owners, and return what is then stored."""
    image = ext_of(work, {name: Dir() if name == "full" else "old\n" for name in owners})
    debugfs(image, *(f"sif {name} {field} {number}" for name, owner in owners.items()
                     for field, number in zip(("uid", "gid"), owner)))
    fuse.keel.own(image)
    saving = [] if flag == "--rw" else ["--save-layer=out.tar"]
    with fuse(image, flag, "-o", options, *saving):
        Keel(Path("sh"), work, fuse.keel.uid)("-ec", f"cd mnt; {script}")
    if not saving:
        fsck(image)
        fuse.keel("export", image, "-o", "out.tar")
    with tarfile.open(work / "out.tar") as archive:
        return {os.path.normpath(entry.name): (entry.uid, entry.gid) for entry in archive}


@BOTH
@pytest.mark.parametrize("who", ["fuse", "user_fuse"])
def test_a_replaced_file_keeps_the_owner_that_the_mount_hides(request, work, flag, who):
    fuse = request.getfixturevalue(who)
    uid, gid = fuse.keel.uid or os.getuid(), fuse.keel.uid or os.getgid()
    names = ["sed", "backup", "vim", "symlink", "moved", "linked", "target", "removed"]
    owners = {name: (1001 + i, 42 + i) for i, name in enumerate(names)}
    found = stored_owners(fuse, work, flag, owners, f"uid={uid},gid={gid}", """
        sed -i s/old/new/ sed; sed -i.bak s/old/new/ backup
        perl -e 'rename "vim", "vim~"; open F, ">vim"; unlink "vim~"'
        ln -sf sed symlink; mv moved elsewhere; ln -f linked target; rm removed; : >removed""")
    wanted = {name: owners[name] for name in ("sed", "backup", "vim", "symlink", "linked")}
    wanted |= {"backup.bak": owners["backup"], "elsewhere": owners["moved"],
               "target": owners["linked"], "removed": (0, 0)}
    assert {name: found[name] for name in wanted} == wanted


@BOTH
@pytest.mark.root
@pytest.mark.parametrize("options, wanted", [("uid=0", (1001, 6)), ("gid=0", (5, 42)),
                                             ("nodev", (5, 6))])
def test_an_id_that_is_shown_moves_with_its_file(fuse, work, flag, options, wanted):
    owners = {"old": (1001, 42), "new": (5, 6)}
    assert stored_owners(fuse, work, flag, owners, options, "mv new old")["old"] == wanted


@BOTH
@pytest.mark.root
def test_a_rename_that_fails_changes_no_owner(fuse, work, flag):
    owners = {"full/file": (0, 0), "full": (7, 8)}
    found = stored_owners(fuse, work, flag, owners, "uid=0,gid=0", "mkdir new; ! mv -T new full")
    assert found["new"] == (0, 0)


@BOTH
@pytest.mark.root
def test_new_entries_take_their_directorys_label(fuse, work, flag):
    etc, shadow, own = (f"system_u:object_r:{name}_t:s0\0".encode()
                        for name in ("etc", "shadow", "own"))
    image = ext_of(work, {"etc": Dir(xattrs={LABEL: etc}), "plain": Dir(),
                          "etc/shadow": File("old", xattrs={LABEL: shadow}),
                          "etc/relabeled": File("old", xattrs={LABEL: shadow})})
    with fuse(image, flag) as point:
        tool("setfacl", "-dm", "u:7:r", point / "etc")
        build(point / "etc", {"file": "", "dir/below": "", "link": Symlink("file"),
                              "new": File(xattrs={LABEL: own})})
        os.mkfifo(point / "etc/fifo")
        (point / "etc/new").rename(point / "etc/relabeled")
        tool("sed", "-i", "s/old/new/", point / "etc/shadow")
        (point / "plain/file").touch()
        assert {str(path.relative_to(point / "etc")):
                os.getxattr(path, LABEL, follow_symlinks=False)
                for path in (point / "etc").rglob("*")} == \
            dict.fromkeys(["file", "dir", "dir/below", "link", "fifo"], etc) | \
            {"shadow": shadow, "relabeled": own}
        assert "user:7:r" in tool("getfacl", "-n", point / "etc/file")
        assert not os.listxattr(point / "plain/file")
    fsck(image)


@pytest.mark.parametrize("flag, features", [("--overlay", "dir_index"), ("--rw", "dir_index"),
                                            ("--rw", "^dir_index")])
@pytest.mark.parametrize("returns", [True, False])
def test_a_listing_ends_while_its_entries_are_renamed(fuse, work, flag, features, returns):
    count = 5000 if LONG else 700
    names = [f"{i:040}" for i in range(count)]
    image = mkfs(work / "ext.img", "ext4", "64M", "-O", features, "-d",
                 build(work / "src", {f"dir/{name}": "" for name in names[::2]}))
    with fuse(image, flag) as point:
        directory, seen = point / "dir", []
        for name in names[1::2]:
            os.mknod(directory / name)
        with os.scandir(directory) as entries:
            for entry in entries:
                seen.append(entry.name)
                assert len(seen) < 4 * count
                if entry.name in names[::7]:
                    continue
                os.rename(entry, directory / f"{len(seen):041}")
                if returns:
                    os.rename(directory / f"{len(seen):041}", entry)
        assert all(seen.count(name) == 1 for name in names[::7])
        assert len(os.listdir(directory)) == count


@pytest.mark.parametrize("flag", ["--rw", "--overlay=4M"])
def test_a_full_volume_refuses_direct_and_mapped_writes(fuse, work, flag):
    image, data = ext_of(work, {}, size="8M"), noise(3 << 20)
    with fuse(image, flag) as point, mmap.mmap(-1, len(data)) as aligned:
        aligned.write(data)
        with open(point / "direct", "wb", 0, opener=lambda path, flags:
                  os.open(path, flags | os.O_DIRECT, 0o644)) as file, fails_with(errno.ENOSPC):
            for _ in range(9):
                file.write(aligned)
        written = (point / "direct").read_bytes()
        assert len(written) > len(data) and written == (data * 9)[:len(written)]

        os.truncate(point / "direct", len(written) - (64 << 10))
        with (point / "mapped").open("wb+") as file:
            file.truncate(512 << 10)
            with mmap.mmap(file.fileno(), 0) as pages, fails_with(errno.ENOSPC):
                pages.write(data[:512 << 10])
                pages.flush()
    fsck(image)


@pytest.mark.parametrize("kind", ["ext3", "ext4"])
def test_a_write_to_a_full_volume_counts_every_byte_that_it_changed(fuse, work, kind):
    image = mkfs(work / "disk.img", kind, "4M", "-b", 1024, "-E", f"root_owner={os.getuid()}:0")
    with fuse(image, "--rw") as point, (point / "f").open("wb+", buffering=0) as file:
        file.write(b"a" * 5120)
        file.truncate(16384)
        with (point / "filler").open("wb", buffering=0) as filler, fails_with(errno.ENOSPC):
            for _ in range(4096):
                filler.write(b"x" * 1024)
        assert os.pwrite(file.fileno(), b"b" * 2000, 4500) == 620
    with fuse(image) as point:
        assert (point / "f").read_bytes() == b"a" * 4500 + b"b" * 620 + bytes(16384 - 5120)
    fsck(image)


@contextmanager
def acting_as(uid):
    own = os.geteuid()
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(own)


def set_times(path, uid, atime, mtime):
    """Start from old times, and return the outcome. All times from the clock are alike."""
    os.utime(path, ns=(111, 222), follow_symlinks=False)
    times = (ctypes.c_long * 4)(*atime, *mtime)
    try:
        with acting_as(uid):
            check(LIBC.utimensat(AT_FDCWD, bytes(path), times, AT_SYMLINK_NOFOLLOW))
    except OSError as error:
        return errno.errorcode[error.errno]
    info = path.lstat()
    return ["now" if abs(time - info.st_ctime_ns) < 3600 * 10**9 else time
            for time in (info.st_atime_ns, info.st_mtime_ns)]


@BOTH
@pytest.mark.root
def test_times_are_set_as_on_linux(fuse, mounts, work, flag):
    linux, image = mounts.fresh(), ext_of(work, {"lower": "lower"})
    times = [(0, UTIME_NOW), (0, UTIME_OMIT), (0, 0), (10**9, 123456789), (-5, 1), (1 << 31, 0),
             (1 << 32, 999999999), (1, 10**9)]
    spec = {"file": "", "open": File(mode=0o666), "own": File(mode=0o444, owner=(NOBODY, 0)),
            "dir": Dir(), "link": Symlink("file")}
    kinds = {"fifo": stat.S_IFIFO, "socket": stat.S_IFSOCK, "char": stat.S_IFCHR,
             "block": stat.S_IFBLK}
    with fuse(image, flag, "-o", "allow_other") as point:
        (linux / "lower").touch()
        for root in (point, linux):
            build(root, spec)
            for name, kind in kinds.items():
                os.mknod(root / name, kind | 0o644, os.makedev(1, 3))
        for name, *how in product([*spec, *kinds, "lower"], (0, NOBODY), times, times):
            assert set_times(point / name, *how) == set_times(linux / name, *how), (name, how)
        os.utime(point / "lower", ns=(10**18 + 7, 5))
        (point / "lower").read_bytes()
        assert (point / "lower").stat().st_atime_ns == 10**18 + 7
    if flag == "--rw":
        fsck(image)
        assert (mounts.image(image) / "lower").stat().st_atime_ns == 10**18 + 7


def data_ranges(file):
    end = 0
    with suppress(OSError):
        while True:
            start = os.lseek(file, end, os.SEEK_DATA)
            end = os.lseek(file, start, os.SEEK_HOLE)
            yield start, end


@BOTH
@pytest.mark.parametrize("seed", range(8 if LONG else 1))
def test_random_fallocate_agrees_with_a_model(fuse, work, flag, seed):
    model, chance = bytearray(noise(2 << 20)), random.Random(seed)
    image = ext_of(work, {"file": bytes(model)})
    saving = [] if flag == "--rw" else ["--save-layer=layer"]
    with fuse(image, flag, *saving) as point, (point / "file").open("rb+", buffering=0) as file:
        for step in range(300):
            at, length = chance.randrange(len(model) + 50_000), 1 + chance.randrange(30_000)
            at -= at % chance.choice([1, 4096])
            mode = chance.choice([0, KEEP_SIZE, ZERO_RANGE, ZERO_RANGE | KEEP_SIZE, PUNCH_HOLE,
                                  PUNCH_HOLE, "write"])
            if mode == "write" or not mode & KEEP_SIZE:
                model += bytes(max(0, at + length - len(model)))
            if mode == "write":
                model[at:at + length] = noise(length, step)
                os.pwrite(file.fileno(), model[at:at + length], at)
            else:
                fallocate(file.fileno(), mode, at, length)
                if mode & ~KEEP_SIZE:
                    model[at:at + length] = bytes(len(model[at:at + length]))
            if step % 20 == 19:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                assert os.pread(file.fileno(), 1 << 23, 0) == model, f"seed {seed}, step {step}"
        rebuilt = bytearray(len(model))
        for start, end in data_ranges(file.fileno()):
            rebuilt[start:end] = model[start:end]
        assert rebuilt == model
    fsck(image)
    stored = tarfile.open(work / "layer").extractfile("file").read() if saving \
        else fuse.keel("cat", f"{image}:/file").data
    assert stored == model


@pytest.mark.parametrize("flag", ["--rw", "--overlay=6M"])
def test_reserved_space_is_kept_and_punched_space_comes_back(fuse, work, flag):
    image, size = ext_of(work, {"lower": noise(1 << 20)}, size="8M"), 1 << 20
    with fuse(image, flag) as point, (point / "file").open("wb+", buffering=0) as file:
        with (point / "lower").open("rb+") as lower:
            fallocate(lower.fileno(), PUNCH_HOLE, size // 4, size // 2)
            assert list(data_ranges(lower.fileno())) == [(0, size // 4), (size // 4 * 3, size)]
            assert os.fstat(lower.fileno()).st_blocks * 512 == size // 2
        fallocate(file.fileno(), KEEP_SIZE, 0, size)
        info = os.fstat(file.fileno())
        assert (info.st_size, info.st_blocks * 512) == (0, size)
        with (point / "filler").open("wb", buffering=0) as filler:
            with fails_with(errno.ENOSPC):
                fallocate(filler.fileno(), 0, 0, 1 << 30)
            filler.seek(0, os.SEEK_END)
            with fails_with(errno.ENOSPC):
                while filler.write(bytes(size)):
                    pass
        assert file.write(noise(size)) == size
        free = os.statvfs(point).f_bfree
        fallocate(file.fileno(), PUNCH_HOLE, 0, size)
        assert (os.statvfs(point).f_bfree - free) * os.statvfs(point).f_frsize >= size
        info = os.fstat(file.fileno())
        assert (info.st_size, info.st_blocks) == (size, 0)
    fsck(image)


@contextmanager
def mounted_descriptor(fuse):
    """As a container runtime leaves it: writable, and without default_permissions."""
    point, device = fuse.point(), os.open("/dev/fuse", os.O_RDWR)
    try:
        check(LIBC.mount(b"runtime", bytes(point), b"fuse", 0,
                         b"fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other" % device))
        yield point, device
    finally:
        os.close(device)


@pytest.mark.root
@pytest.mark.parametrize("who", ["keel", "user"])
@pytest.mark.parametrize("on_stdin", [False, True])
def test_a_descriptor_is_served(request, fuse, keel, work, who, on_stdin):
    server, image = request.getfixturevalue(who), ext_of(work, {"secret": File(mode=0o600)})
    server.own(image)
    with mounted_descriptor(fuse) as (point, device):
        passing = {"stdin": device} if on_stdin else {"pass_fds": [device]}
        server("mount", "--rw", image, f"/dev/fd/{0 if on_stdin else device}", **passing)
    (point / "file").write_text("written")
    assert "Permission denied" in Keel(Path("cat"), work, 1234)("mnt/secret", code=1).err
    tool("umount", point)
    assert keel("cat", "ext.img:/file").out == "written"
    fsck(image)


@pytest.mark.root
@pytest.mark.parametrize("count", [1, 2])
def test_read_only_images_stay_so_on_a_writable_descriptor(fuse, keel, work, count):
    images = [image_of(work, {"file": "text"}, f"image{i}") for i in range(count)]
    with mounted_descriptor(fuse) as (point, device):
        keel("mount", *images, f"/dev/fd/{device}", pass_fds=[device])
    for change in (lambda: (point / "file").open("r+"), (point / "file").unlink,
                   (point / "new").mkdir):
        with fails_with(errno.EROFS):
            change()
    assert (point / "file").read_text() == "text"


@pytest.mark.root
def test_umount_saves_the_layer_of_a_descriptor(fuse, keel, work):
    with mounted_descriptor(fuse) as (point, device):
        if "fuse_connection" not in Path(f"/proc/self/fdinfo/{device}").read_text():
            pytest.skip("optional: this kernel does not say which mount a descriptor has")
        number = tool("stat", "--cached=always", "-c%d", point).strip()
        wait_until(lambda: f"/{number}/" not in Path("/proc/net/unix").read_text(errors="replace"),
                   "an earlier mount with this device number is still ending")
        assert "not mounted by keel" in keel("umount", point, code=1).err
        keel("mount", image_of(work, {}), f"/dev/fd/{device}", "--overlay", "--save-layer=layer",
             pass_fds=[device])
    (point / "file").write_text("text")
    keel("umount", point)
    assert point not in mount_table() and tool("tar", "-xOf", work / "layer", "file") == "text"


def test_a_descriptor_of_no_mount_is_refused(fuse, keel, work):
    image = image_of(work, {})
    for number in (0, 3, 99):
        assert "not an open descriptor of /dev/fuse" in \
            keel("mount", image, f"/dev/fd/{number}", code=1).err
    with open("/dev/fuse", "rb+", buffering=0) as device:
        assert "has no mount" in keel("mount", image, "/dev/fd/0", stdin=device, code=1).err
