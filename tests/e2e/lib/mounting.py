"""Run `keel mount` for a test, and make sure that no mount or daemon outlives it."""

import ctypes
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import BUILD, IS_ROOT, Argument, Keel, mkfs, mksquashfs, open_tmpdir, tool, wait_until
from trees import Spec, build

LIBC = ctypes.CDLL(None, use_errno=True)
CLONE_NEWNS = 0x20000
KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE = 0x01, 0x03, 0x10


def check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def fails_with(number: int) -> Iterator[None]:
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno == number


def fallocate(file: int, mode: int, offset: int, length: int) -> None:
    check(LIBC.fallocate64(file, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


def image_of(work: Path, spec: Spec, name: str = "image") -> Path:
    return mksquashfs(build(work / f"{name}.src", spec), work / name)


def ext_of(work: Path, spec: Spec, name: str = "ext.img", kind: str = "ext4",
           size: str = "32M") -> Path:
    return mkfs(work / name, kind, size, "-E", f"root_owner={os.getuid()}:{os.getgid()}", "-d",
                build(work / f"{name}.src", spec))


def need_fuse() -> None:
    if not (BUILD / "keel-mount").exists():
        pytest.skip("needs FUSE: this build has no keel-mount")
    if not shutil.which("fusermount3"):
        pytest.skip("needs FUSE: fusermount3")
    try:
        os.close(os.open("/dev/fuse", os.O_RDWR))
    except OSError as error:
        pytest.skip(f"needs FUSE: /dev/fuse: {error.strerror}")


def mount_table() -> dict[Path, list[str]]:
    """The source, type and options at each mount point that this thread sees."""
    lines = os.fsdecode(Path("/proc/thread-self/mounts").read_bytes()).split("\n")[:-1]
    rows = [[re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)
             for field in line.split(" ")] for line in lines]
    return {Path(row[1]): [row[0], *row[2:4]] for row in rows}


def is_running(pid: int) -> bool:
    with suppress(FileNotFoundError, ProcessLookupError):
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


def kill_all(pids: list[int]) -> None:
    assert pids
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, pids)))


@dataclass
class Served:
    """A mount whose process stays in the foreground."""

    point: Path
    process: "subprocess.Popen[bytes]"

    def servers(self) -> list[int]:
        """In the order of their start, among those that one thread started."""
        return [int(pid) for task in Path(f"/proc/{self.process.pid}/task").iterdir()
                for pid in (task / "children").read_text().split()]


@dataclass
class Mounter:
    keel: Keel
    stack: ExitStack

    def point(self, name: str = "mnt") -> Path:
        """An empty directory, from which any mount is removed when the test ends."""
        point = self.keel.cwd / name
        point.mkdir(exist_ok=True)
        self.keel.own(point)
        self.stack.callback(lambda: subprocess.run(["fusermount3", "-uqz", point], check=False))
        return point

    @contextmanager
    def __call__(self, *args: Argument, name: str = "mnt") -> Iterator[Path]:
        point = self.point(name)
        self.keel("mount", *args, name)
        yield point
        self.keel("umount", name)
        assert point not in mount_table()

    def foreground(self, *args: Argument) -> Served:
        point = self.point()
        process = self.stack.enter_context(self.keel.start("mount", "-f", *args, point))
        self.stack.callback(process.kill)
        wait_until(lambda: point in mount_table() or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        os.statvfs(point)
        return Served(point, process)


@contextmanager
def fuse_for_everyone() -> Iterator[None]:
    """As root, enter a mount namespace that has a /dev/fuse of its own, open to any user."""
    if not IS_ROOT or os.stat("/dev/fuse").st_mode & 0o006 == 0o006:
        yield
        return
    with ExitStack() as stack:
        private = stack.enter_context(open_tmpdir())
        stack.callback(os.chdir, os.getcwd())
        home = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY)
        stack.callback(os.close, home)
        if LIBC.unshare(CLONE_NEWNS) < 0:
            pytest.skip("needs FUSE: /dev/fuse is only for root, and there are no mount namespaces")
        stack.callback(lambda: check(LIBC.setns(home, CLONE_NEWNS)))
        tool("mount", "--make-rprivate", "/")
        # These copies would keep the mounts of tests that run beside this one alive.
        for point in mount_table():
            if "/keel-test-" in str(point):
                subprocess.run(["umount", "--lazy", "--no-canonicalize", point], check=False)
        tool("mount", "-t", "tmpfs", "tmpfs", private)
        os.mknod(private / "fuse", 0o20000, os.stat("/dev/fuse").st_rdev)
        (private / "fuse").chmod(0o666)
        tool("mount", "--bind", private / "fuse", "/dev/fuse")
        yield
