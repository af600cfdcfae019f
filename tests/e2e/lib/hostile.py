"""Run keel on hostile input under limits, and check that it did no harm."""

import errno
import os
import shutil
import stat
import subprocess
import tarfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness import BUILD, HANG_SECONDS, Argument, Keel, Result, finish
from mounting import mount_table
from trees import assert_same, build, snapshot

MIB = 1 << 20
SANITIZED = b"__asan_init" in (BUILD / "keel").read_bytes()

# The servers inherit these. ASan needs terabytes of address space, and watches memory itself.
LIMITS = ["prlimit", "--core=0"] + (["--cpu=100"] if SANITIZED
                                    else ["--cpu=20", f"--as={256 * MIB}"])
ENVIRONMENT = os.environ | {"ASAN_OPTIONS": "exitcode=99:hard_rss_limit_mb=1024",
                            "UBSAN_OPTIONS": "exitcode=99"}
OLD = {"a/file": "old", "extra": "kept"}


def assert_clean_exit(result: Result) -> None:
    """It ended by itself, not for want of memory, and sent the terminal no escape."""
    assert result.code in (0, 1, 2, 3), f"exit {result.code}\n{result.err}"
    assert result.code == 0 or result.err or result.data, "it failed in silence"
    for word in ("Sanitizer", "runtime error", "out of memory", "\033"):
        assert word not in result.err, result.err


def assert_safe_to_unpack(archive: Path) -> None:
    """Each name is new, plain, and directly inside a directory of the archive."""
    directories, names = {""}, set()
    with tarfile.open(archive) as members:
        for member in members:
            parent, _, name = member.name.rpartition("/")
            assert parent in directories and name not in ("", ".."), member.name
            assert member.name not in names and (not member.islnk() or member.linkname in names)
            names.add(member.name)
            if member.isdir():
                directories.add(member.name)


class Sandbox:
    """A small filesystem that holds DEST, and around it what must never change."""

    def __init__(self, keel: Keel, root: Path) -> None:
        self.keel, self.root = keel, root
        self.dest, self.outside = root / "in" / "dest", root / "outside"
        build(root, {"outside/file": "precious", "in/file": "precious"})
        self.old = snapshot(build(self.dest, OLD))
        self.around = self.surroundings()

    def surroundings(self) -> object:
        return snapshot(self.root, skip=["in/dest"])

    def start(self, *args: Argument, **variables: str) -> "subprocess.Popen[bytes]":
        return self.keel.start(*args, under=LIMITS, env=ENVIRONMENT | variables)

    def check(self, result: Result) -> Result:
        """Judge a run, and put DEST back as it was."""
        assert_clean_exit(result)
        assert self.surroundings() == self.around, "something outside DEST changed"
        if result.code:
            # A layer that could not be saved is kept beside its FILE, under a name that is logged.
            for rescued in self.dest.glob("keel-layer-*.tar"):
                assert rescued.name in result.err, result.err
                assert_safe_to_unpack(rescued)
                rescued.unlink()
            assert_same(self.dest, self.old)
        else:
            assert not list(self.dest.rglob(".keel"))
            for archive in self.dest.glob("*.tar"):
                assert_safe_to_unpack(archive)
            for entry in os.scandir(self.dest):
                if entry.is_dir(follow_symlinks=False):
                    shutil.rmtree(entry)
                else:
                    os.unlink(entry)
            build(self.dest, OLD)
        return result

    def run(self, *args: Argument, **variables: str) -> Result:
        return self.check(finish(self.start(*args, **variables), None))

    @contextmanager
    def mounted(self, *args: Argument) -> Iterator["MountProbe"]:
        """A mount in the foreground, which may fail to start, and must end when it is told to."""
        probe = MountProbe(self.keel.cwd / "mnt")
        probe.point.mkdir(exist_ok=True)
        process = self.start("mount", "-f", *args, probe.point)
        watchdog = threading.Timer(HANG_SECONDS, process.kill)
        watchdog.start()
        try:
            while probe.point not in mount_table() and process.poll() is None:
                time.sleep(0.002)
            probe.is_up = process.poll() is None
            yield probe
        finally:
            subprocess.run(["umount", "--lazy", "--no-canonicalize", probe.point], check=False,
                           stderr=subprocess.DEVNULL)
            process.terminate()  # since another test's namespace may hold a copy of the mount
            watchdog.cancel()
            probe.result = self.check(finish(process, None))
        assert errno.ENOTCONN not in probe.errors, probe.result.err


@dataclass
class MountProbe:
    """What programs met in a mount. Only regular files are opened, and no symlink is followed."""

    point: Path
    is_up: bool = False
    paths: list[str] = field(default_factory=list)
    errors: set[int] = field(default_factory=set)
    result: Result = field(init=False)

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.errors.add(error.errno or 0)

    def attempt(self, *steps: Callable[[], object]) -> None:
        for step in steps:
            with self.recording_errors():
                step()

    @contextmanager
    def opened(self, name: str, flags: int, parent: int | None) -> Iterator[int]:
        handle = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        try:
            yield handle
        finally:
            os.close(handle)

    def walk(self, limit: int = 30_000) -> "MountProbe":
        """Look around, as find and tar would. More than `limit` entries is a failure."""
        if self.is_up:
            self.attempt(lambda: os.statvfs(self.point),
                         lambda: self.look(None, [str(self.point)], limit))
        return self

    def look(self, parent: int | None, path: Sequence[str], limit: int) -> None:
        mode = os.lstat(path[-1], dir_fd=parent).st_mode
        if stat.S_ISLNK(mode):
            os.readlink(path[-1], dir_fd=parent)
        if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
            return
        with self.opened(path[-1], os.O_RDONLY, parent) as handle:
            self.attempt(lambda: [os.getxattr(handle, name) for name in os.listxattr(handle)])
            if stat.S_ISREG(mode):
                self.attempt(lambda: os.pread(handle, 65536, 0),
                             lambda: os.fstat(handle).st_size and os.lseek(handle, 0, os.SEEK_HOLE))
                return
            names = []
            with self.recording_errors(), os.scandir(handle) as entries:
                for entry in entries:
                    names.append(entry.name)
                    assert len(self.paths) + len(names) <= limit, "the tree has no end"
            self.paths += ["/".join([*path[1:], name]) for name in names]
            for name in names[:20] if len(path) < 150 else []:
                with self.recording_errors():
                    self.look(handle, [*path, name], limit)

    def edit(self) -> None:
        """One change of each kind, in the directory "a"."""
        if not self.is_up:
            return
        with self.recording_errors(), self.opened(f"{self.point}/a", os.O_DIRECTORY, None) as a:
            with self.recording_errors(), self.opened("file", os.O_RDWR | os.O_CREAT, a) as file:
                self.attempt(lambda: os.pwrite(file, b"new", 5), lambda: os.ftruncate(file, 9),
                             lambda: os.setxattr(file, "user.new", b"1"), lambda: os.fsync(file),
                             lambda: os.pread(file, 9, 0))
            self.attempt(lambda: os.mkdir("made", dir_fd=a),
                         lambda: os.link("file", "linked", src_dir_fd=a, dst_dir_fd=a,
                                         follow_symlinks=False),
                         lambda: os.rename("deep", "moved", src_dir_fd=a, dst_dir_fd=a),
                         lambda: os.unlink("link", dir_fd=a), lambda: os.rmdir("made", dir_fd=a))
