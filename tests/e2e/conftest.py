"""Fixtures and markers for the end-to-end tests."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from bench.fixtures import Fixtures
from harness import BUILD, IS_ROOT, LONG, NOBODY, Keel, mkfs, mounted, open_tmpdir
from mounting import Mounter, fuse_for_everyone, need_fuse

os.environ["PATH"] += ":/usr/sbin:/sbin"
os.umask(0o022)


def pytest_configure(config: pytest.Config) -> None:
    """Under nohup or in the background these start out ignored, and keel would leave them so."""
    if not hasattr(config, "workerinput"):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("long") and not LONG:
        pytest.skip("optional: runs under `make test-long`")
    if item.get_closest_marker("root") and not IS_ROOT:
        pytest.skip("needs root")


@pytest.fixture(scope="session")
def program() -> Iterator[Path]:
    """A copy of the command and its helpers, since the checkout may be closed to other users."""
    with open_tmpdir() as directory:
        for built in [BUILD / "keel", *BUILD.glob("keel-*")]:
            Path(shutil.copyfile(built, directory / built.name)).chmod(0o755)
        yield directory / "keel"


@pytest.fixture(scope="session")
def rootfs() -> Path:
    """KEEL_ROOTFS, or else the Debian root filesystem of `make bench`, which is made once."""
    if not IS_ROOT:
        pytest.skip("needs root, to keep the owners")
    return Fixtures(Path(), None).tree


@pytest.fixture
def work() -> Iterator[Path]:
    """The test's own directory, in which keel runs."""
    with open_tmpdir() as directory:
        yield directory


@pytest.fixture
def memory() -> Iterator[Path]:
    """A directory in which barriers cost nothing, and wait for no other test's writes."""
    with open_tmpdir("/dev/shm") as directory:
        yield directory


@pytest.fixture
def keel(program: Path, work: Path) -> Keel:
    """keel, run as whoever runs the tests."""
    return Keel(program, work)


@pytest.fixture
def user(program: Path, work: Path) -> Keel:
    """keel, run as an ordinary user who owns `work`. user.own() hands over what is built later."""
    runner = Keel(program, work, NOBODY if IS_ROOT else None)
    runner.own(work)
    return runner


class Mounts:
    """Filesystems that last until the test ends. Where none can be mounted, it is skipped."""

    def __init__(self, work: Path, stack: ExitStack) -> None:
        self.work, self.stack = work, stack

    def mount(self, name: str, *arguments: str | Path, may_refuse: bool = False) -> Path:
        return self.stack.enter_context(
            mounted(self.work / name, *arguments, may_refuse=may_refuse))

    def tmpfs(self, name: str = "tmpfs", options: str = "size=256m") -> Path:
        return self.mount(name, "-t", "tmpfs", "-o", options, "tmpfs")

    def image(self, image: Path, name: str = "image", options: str = "ro") -> Path:
        """An existing image, through Linux's own driver."""
        return self.mount(name, "-o", f"loop,{options}", image)

    def fresh(self, kind: str = "ext4", size: str = "64M", *mkfs_options: str) -> Path:
        """A new filesystem on a loop device. ext4 has a journal, and a lost+found."""
        handle, image = tempfile.mkstemp(".img", kind, self.work)
        os.close(handle)
        return self.mount(Path(image).stem, "-o", "loop,rw",
                          mkfs(Path(image), kind, size, *mkfs_options), may_refuse=True)


@pytest.fixture
def mounts(work: Path) -> Iterator[Mounts]:
    with ExitStack() as stack:
        yield Mounts(work, stack)


@pytest.fixture
def fuse(keel: Keel) -> Iterator[Mounter]:
    """`with fuse(ARGUMENTS) as point` runs keel mount, and then keel umount."""
    need_fuse()
    with ExitStack() as stack:
        yield Mounter(keel, stack)


@pytest.fixture
def user_fuse(user: Keel) -> Iterator[Mounter]:
    """The same for an ordinary user, who goes through fusermount3."""
    need_fuse()
    with fuse_for_everyone(), ExitStack() as stack:
        yield Mounter(user, stack)
