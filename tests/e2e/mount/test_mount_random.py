"""Random system calls by several users give the same on a mount as on Linux's ext4."""

import errno
import mmap
import os
import random
import shutil
import stat
import struct
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import pytest

from e2fsprogs import fsck
from harness import LONG, mkfs, mksquashfs, tool
from mounting import KEEP_SIZE, LIBC, PUNCH_HOLE, ZERO_RANGE, check, fallocate, kill_all, wait_until
from trees import MTIME, Dir, File, HardLink, Symlink, assert_same, build, noise, snapshot

pytestmark = pytest.mark.root

STEPS = 30_000 if LONG else 4000
SEEDS = range(4 if LONG else 1)
NAMES = "abcd"
USERS = [(0, 0, []), (0, 0, []), (1000, 1000, []), (1001, 1001, [1000])]
IDS = [-1, 0, 1000, 1001]
ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
XATTRS = ["user.a", "user.b", "trusted.a", "security.a", "other.a", ACCESS, DEFAULT]
BYTES = noise(400_000)
AT_FDCWD = -100
FALLOCATE_MODES = (0, KEEP_SIZE, ZERO_RANGE, ZERO_RANGE | KEEP_SIZE, PUNCH_HOLE)
START = {
    "top": Dir(mode=0o777), "top/a": Dir(mode=0o2777, owner=(1000, 1000)),
    "top/a/a": File(BYTES, mode=0o6777), "top/a/b/c": File("c", xattrs={"user.a": b"low"}),
    "top/b": Dir(mode=0o1777), "top/b/a": HardLink("top/a/a"), "top/b/b": Symlink("a"),
    "top/c": File({200_000: b"island"}, size=300_000, mode=0o666),
}


@contextmanager
def acting_as(user, umask):
    groups = os.getgroups()
    os.setgroups(user[2])
    os.setegid(user[1])
    os.seteuid(user[0])
    umask = os.umask(umask)
    try:
        yield
    finally:
        os.umask(umask)
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


def age(mtime_ns):
    """Times that the test sets are old, and are compared. The clock's are all alike."""
    return min(mtime_ns, (MTIME + 1000) * 10**9)


def facts(info):
    size = None if stat.S_ISDIR(info.st_mode) else info.st_size
    return (oct(info.st_mode), info.st_uid, info.st_gid, info.st_nlink, size, info.st_rdev,
            age(info.st_mtime_ns))


def state(root):
    return {path: replace(entry, mtime=age(entry.mtime))
            for path, entry in snapshot(root / "top").items()}


class Workload:
    """Two workloads with one seed make the same calls. No symlink leads out of the tree."""

    def __init__(self, root, seed, modes=FALLOCATE_MODES):
        self.modes = modes
        self.top, self.random, self.files = f"{root}/top", random.Random(seed), []
        self.moves = [name for name in dir(self) if name.startswith("do_")]
        self.moves += ["do_open", "do_open", "do_write", "do_mkdir", "do_rename", "do_unlink"]

    def close(self):
        while self.files:
            os.close(self.files.pop())

    def step(self):
        move, user = self.pick(self.moves), self.pick(USERS)
        self.said = [move, user]
        try:
            with acting_as(user, self.pick([0, 0, 0o022, 0o077])):
                return move, getattr(self, move)()
        except OSError as error:
            return move, errno.errorcode[error.errno]

    def pick(self, choices):
        return self.random.choice(choices)

    def say(self, value):
        self.said.append(value)
        return value

    def relative(self):
        names = self.random.choices(NAMES, k=self.pick([1, 1, 2, 2, 3]))
        return self.say("/".join(names) + self.pick([""] * 60 + ["x" * 254, "x" * 255]))

    def path(self):
        return f"{self.top}/{self.relative()}"

    def mode(self):
        bits = self.pick([0o777, 0o777, 0o766, 0o755, self.random.getrandbits(9)])
        return int(self.say(oct(bits | self.pick([0, self.random.getrandbits(3) << 9]))), 8)

    def size(self):
        return self.say(self.random.randrange(self.pick([2, 100, 9000, 300_000])))

    def file(self):
        if not self.files:
            raise OSError(errno.EBADF, "none is open")
        return self.files[self.say(self.random.randrange(len(self.files)))]

    def target(self):
        return self.file() if self.random.random() < 0.3 else self.path()

    def acl(self):
        entries = [(1, 0), (4, 0), (32, 0)] + self.pick([[], [(2, 1001), (8, 1000), (16, 0)]])
        return struct.pack("<I", 2) + b"".join(
            struct.pack("<HHI", tag, self.pick([7, 7, 6, 5, 0]), who)
            for tag, who in sorted(entries))

    def do_open(self):
        flags = self.pick([os.O_RDWR, os.O_RDWR, os.O_RDONLY, os.O_WRONLY | os.O_APPEND])
        flags |= self.pick([0, os.O_CREAT, os.O_CREAT, os.O_CREAT | os.O_EXCL, os.O_TRUNC])
        file = os.open(self.path(), self.say(flags) | os.O_NONBLOCK, self.mode())
        if stat.S_ISREG(os.fstat(file).st_mode):
            self.files.append(file)
        else:
            os.close(file)
        if len(self.files) > 6:
            os.close(self.files.pop(0))

    def do_write(self):
        start = self.random.randrange(1000)
        return os.pwrite(self.file(), BYTES[start:start + self.size()], self.size())

    def do_read(self):
        return hash(os.pread(self.file(), self.size(), self.size()))

    def do_forget_pages(self):
        os.posix_fadvise(self.file(), 0, 0, os.POSIX_FADV_DONTNEED)

    def do_map(self):
        file = self.file()
        size = os.fstat(file).st_size
        if size:
            with mmap.mmap(file, size) as pages:
                pages[self.random.randrange(size)] ^= 1
                pages.flush()

    def do_truncate(self):
        os.truncate(self.target(), self.size())

    def do_fallocate(self):
        mode = self.say(self.pick(self.modes))
        file, offset = self.file(), self.size()
        # Whether a hole past the end is a modification depends on the kernel's version.
        if mode != PUNCH_HOLE or offset < os.fstat(file).st_size:
            fallocate(file, mode, offset, self.size())

    def do_mkdir(self):
        os.mkdir(self.path(), self.mode())

    def do_mknod(self):
        kind = self.pick([stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFCHR, stat.S_IFREG])
        os.mknod(self.path(), kind | self.mode(), os.makedev(1, 3))

    def do_symlink(self):
        os.symlink(self.relative(), self.path())

    def do_link(self):
        os.link(self.path(), self.path(), follow_symlinks=False)

    def do_unlink(self):
        os.unlink(self.path())

    def do_rmdir(self):
        os.rmdir(self.path())

    def do_rename(self):
        check(LIBC.renameat2(AT_FDCWD, self.path().encode(), AT_FDCWD, self.path().encode(),
                             self.say(self.pick([0, 0, 1, 2]))))

    def do_chmod(self):
        os.chmod(self.target(), self.mode())

    def do_chown(self):
        target, ids = self.target(), (self.say(self.pick(IDS)), self.say(self.pick(IDS)))
        info = os.stat(target)
        # FUSE sends this exactly as it does the prelude to a write: see docs/mount.md.
        if ids == (-1, -1) and info.st_mode & 0o6010 == 0o2000 and info.st_uid != os.geteuid():
            return
        os.chown(target, *ids)

    def do_utime(self):
        when = MTIME * 10**9 + self.random.randrange(10**11)
        os.utime(self.target(), **self.say(self.pick([{}, {"ns": (when, when)}])))

    def do_setxattr(self):
        name = self.say(self.pick(XATTRS + [ACCESS, DEFAULT]))
        value = self.acl() if name in (ACCESS, DEFAULT) else BYTES[:self.pick([0, 5, 300])]
        os.setxattr(self.target(), name, value, self.say(self.pick([0, 0, 1, 2])))

    def do_getxattr(self):
        return os.getxattr(self.target(), self.say(self.pick(XATTRS)))

    def do_removexattr(self):
        os.removexattr(self.target(), self.say(self.pick(XATTRS)))

    def do_listxattr(self):
        return sorted(os.listxattr(self.target()))

    def do_stat(self):
        return facts(os.stat(self.target()))

    def do_readlink(self):
        return os.readlink(self.path())

    def do_list(self):
        return sorted(os.listdir(self.path()))


def touched(workload):
    """The attributes of all that the last step may have changed."""
    found = [facts(os.fstat(file)) for file in workload.files]
    for name in workload.said[2:]:
        for path in (name, os.path.dirname(name)) if isinstance(name, str) else ():
            with suppress(OSError):
                found.append(facts(os.lstat(f"{workload.top}/{path}")))
    return found


def run_on_both(point, linux, seed, steps=STEPS, modes=FALLOCATE_MODES):
    outcomes = Counter()
    with closing(Workload(point, seed, modes)) as ours, \
            closing(Workload(linux, seed, modes)) as theirs:
        for step in range(steps):
            move, result = theirs.step()
            where = f"seed {seed}, step {step}: {theirs.said}"
            assert ours.step() == (move, result), where
            assert touched(ours) == touched(theirs), where
            outcomes[result if str(result).startswith("E") else move] += 1
    assert_same(state(point), state(linux))
    return outcomes


def assert_varied(outcomes):
    wanted = {name for name in dir(Workload) if name.startswith("do_")}
    wanted |= {"EACCES", "EPERM", "EEXIST", "ENOENT", "ENOTDIR", "EISDIR", "ENOTEMPTY", "EINVAL",
               "ENODATA", "ENAMETOOLONG"}
    assert not wanted - set(outcomes)


@pytest.fixture
def linux(mounts, work):
    return build(mounts.image(mkfs(work / "linux.img", "ext4", "256M", "-b4096"), "linux",
                              "rw,nodev"), START)


def assert_linux_reads(mounts, image, wanted):
    assert_same(state(mounts.image(image, f"{image.name}.mnt", "rw")), wanted)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["ext4", pytest.param("ext2", marks=pytest.mark.long)])
def test_a_writable_ext_mount_agrees_with_linux(fuse, mounts, work, linux, kind, seed):
    image = mkfs(work / "ours.img", kind, "256M", "-b4096")
    modes = FALLOCATE_MODES if kind == "ext4" else [PUNCH_HOLE]  # the rest need extents
    with fuse("--rw", "-o", "allow_other", image) as point:
        assert_varied(run_on_both(build(point, START), linux, seed, modes=modes))
    fsck(image)
    assert_linux_reads(mounts, image, state(linux))


@pytest.mark.parametrize("seed", SEEDS)
def test_an_overlay_mount_agrees_with_linux(fuse, work, linux, seed):
    with closing(Workload(linux, -1 - seed)) as earlier:
        for _ in range(100 * seed):
            earlier.step()
    # SquashFS has no ACLs or fractions of a second; an ext image is a layer that has both.
    if seed:
        image = mkfs(work / "lower", "ext4", "256M", "-b4096")
        with fuse("--rw", image) as point:
            tool("cp", "-a", linux / "top", point)
    else:
        image = mksquashfs(linux, work / "lower")
    with fuse("--overlay=256M", "-o", "allow_other", image) as point:
        assert_varied(run_on_both(point, linux, 100 + seed))


def churn(point, rounds):
    with suppress(OSError), open(point / "orphan", "wb", buffering=0) as orphan:
        os.unlink(orphan.name)
        while True:
            directory = build(point / f"churn/{len(rounds) % 7}", {"a/b": BYTES, "c": "c"})
            orphan.write(BYTES[:5000])
            if len(rounds) % 3 == 0:
                os.fsync(orphan.fileno())
            shutil.rmtree(directory / "a")
            rounds.append(None)


@pytest.mark.parametrize("seed", SEEDS)
def test_what_was_synced_survives_sigkill(fuse, keel, mounts, work, linux, seed):
    image = mkfs(work / "ours.img", "ext4", "256M", "-b4096")
    served = fuse.foreground("--rw", "-o", "allow_other", image)
    run_on_both(build(served.point, START), linux, 200 + seed, STEPS // 4)
    tool("sync", served.point / "top")
    rounds = []
    writer = threading.Thread(target=churn, args=(served.point, rounds))
    writer.start()
    wait_until(lambda: len(rounds) > 10 + 7 * seed or not writer.is_alive())
    assert writer.is_alive()
    kill_all([served.process.pid, *served.servers()])
    writer.join()
    served.process.wait()
    assert "had died" in keel("umount", served.point, code=1).err
    assert "needs_recovery" in tool("dumpe2fs", "-h", image)

    tool("cp", "--sparse=always", image, work / "copy.img")
    assert_linux_reads(mounts, work / "copy.img", state(linux))
    with fuse("--rw", image) as point:
        assert_same(state(point), state(linux))
    fsck(image)
