"""The base of the end-to-end tests: run keel as a subprocess, and make and mount the images and
filesystems that it works on.
"""

import fcntl
import json
import os
import re
import shutil
import struct
import subprocess
import tempfile
import termios
import time
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

CHECKOUT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("KEEL_BUILD", CHECKOUT / "build"))
IS_ROOT = os.geteuid() == 0
LONG = os.environ.get("KEEL_LONG") == "1"
NOBODY = 65534
HANG_SECONDS = 1800 if LONG else 240

Argument = str | int | Path


def tool(*command: Argument, **options: Any) -> str:
    """Run another program, which must succeed, and return its output."""
    done = subprocess.run([str(word) for word in command], capture_output=True, check=False,
                          **options)
    # pytest-xdist crashes on a message with the surrogates that os.fsdecode() can give.
    printed = (done.stdout[-50000:] + done.stderr).decode(errors="backslashreplace")
    assert done.returncode == 0, f"{command}: exit {done.returncode}\n{printed}"
    return os.fsdecode(done.stdout)


@dataclass
class Result:
    code: int
    data: bytes  # standard output
    err: str

    @property
    def out(self) -> str:
        return os.fsdecode(self.data)

    @property
    def json(self) -> Any:
        return json.loads(self.data.decode("utf-8"))


@dataclass
class Keel:
    """The command, run in `cwd`, and as `uid` unless that is None."""

    program: Path
    cwd: Path
    uid: int | None = None

    def start(self, *args: Argument, under: Sequence[Argument] = (),
              **options: Any) -> "subprocess.Popen[bytes]":
        """Start it, through the command `under` if given. `options` are Popen's."""
        defaults: dict[str, Any] = {"cwd": self.cwd, "stdin": subprocess.DEVNULL,
                                    "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if self.uid is not None:
            defaults.update(user=self.uid, group=self.uid, extra_groups=[])
        command = [str(word) for word in (*under, self.program, *args)]
        return subprocess.Popen(command, **(defaults | options))

    def __call__(self, *args: Argument, code: int | None = 0, **options: Any) -> Result:
        """Run it to the end, and check the exit code unless `code` is None."""
        return finish(self.start(*args, **options), code)

    def json(self, *args: Argument, code: int = 0, **options: Any) -> Any:
        """Run it with --json, and return the object that it printed."""
        report = self(*args, "--json", code=code, **options).json
        assert report["ok"] is (code == 0), report
        return report

    def own(self, *paths: Path) -> None:
        """Give whole trees to the user that this runs as."""
        if self.uid is not None:
            tool("chown", "-hR", f"{self.uid}:{self.uid}", *paths)


def finish(process: "subprocess.Popen[bytes]", code: int | None = 0) -> Result:
    """Wait for a started command, and check the exit code unless `code` is None."""
    with process:
        try:
            out, err = process.communicate(timeout=HANG_SECONDS)
        finally:
            process.kill()
    result = Result(process.returncode, out or b"", os.fsdecode(err or b""))
    assert code in (None, result.code), \
        f"{process.args!r}: exit {result.code}, not {code}\n{result.err}{result.out[:2000]}"
    return result


def killed_at(call: str, nth: int, signal_name: str = "KILL") -> list[str]:
    """What to run a command under, for a signal to reach it at that use of a system call."""
    return ["strace", "-f", "-o", os.devnull, "-e", f"trace={call}",
            "-e", f"inject={call}:signal={signal_name}:when={nth}"]


def wait_until(condition: Callable[[], object], complaint: str = "it never happened") -> None:
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline, complaint
        time.sleep(0.01)


@contextmanager
def open_tmpdir(parent: str | None = None) -> Iterator[Path]:
    """A temporary directory that, unlike pytest's own, any user can enter."""
    path = Path(tempfile.mkdtemp(prefix="keel-test-", dir=parent)).resolve()
    path.chmod(0o755)
    try:
        yield path
    finally:
        if not IS_ROOT:
            tool("chmod", "-R", "u+rwX", path)
        tool("rm", "-rf", "--one-file-system", path)


def mksquashfs(source: Path, image: Path, *options: Argument) -> Path:
    tool("mksquashfs", source, image, "-noappend", "-quiet", "-no-progress", "-processors", 1,
         *options)
    image.chmod(0o644)
    return image


def mkfs(image: Path, kind: str = "ext4", size: str = "64M", *options: Argument) -> Path:
    program = shutil.which(f"mkfs.{kind}") or pytest.skip(f"needs mkfs.{kind}")
    tool("truncate", "-s", size, image)
    tool(program, "-q", *options, image)
    return image


@contextmanager
def mounted(point: Path, *arguments: Argument, may_refuse: bool = False) -> Iterator[Path]:
    """Run `mount ARGUMENTS POINT` for the length of the block, or skip the test.

    If Linux has the driver for an image and still refuses it, the test fails, because keel may have
    damaged the image. mount(8) reports a feature that the kernel lacks in the same words, so
    `may_refuse` makes that a skip. It is only for an image that keel has not written.
    """
    loop = any("loop" in str(word).split(",") for word in arguments)
    needs = "needs a loop device and root" if loop else "needs root, to mount"
    if not IS_ROOT:
        pytest.skip(needs)
    if not point.is_file():
        point.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(["mount", *map(str, arguments), point], capture_output=True, text=True,
                          check=False, env=os.environ | {"LC_ALL": "C"})
    if done.returncode:
        refused = re.search("superblock|fsconfig|needs cleaning|Bad message", done.stderr)
        if refused and loop and not may_refuse:
            pytest.fail(f"Linux refuses the image: {done.stderr.strip()}")
        if refused or "unknown filesystem type" in done.stderr:
            needs = "optional: needs a kernel that can mount this"
        pytest.skip(f"{needs}: {done.stderr.strip()}")
    try:
        yield point
    finally:
        # Lazily, since the servers of a killed keel may take a moment to go.
        tool("umount", "--lazy", point)


def need_qemu() -> None:
    if not shutil.which("qemu-system-x86_64"):
        pytest.skip("needs QEMU: qemu-system-x86_64")


def corpus() -> Path:
    """The directory of other people's images, or a skip."""
    return Path(os.environ.get("KEEL_CORPUS") or pytest.skip("optional: KEEL_CORPUS is not set"))


def code_block(page: str, heading: str, language: str = "sh") -> str:
    """The first code in that language after a heading of one of the manual's pages."""
    found = re.search(rf"^#+ {heading}.*?^```{language}\n(.*?)^```", (CHECKOUT / page).read_text(),
                      re.DOTALL | re.MULTILINE)
    assert found, f"{page} has no {language} code under {heading}"
    return found[1]


def on_terminal(keel: Keel, *args: Argument, **options: Any) -> bytes:
    """What a successful command writes to a terminal of 60 columns, from both streams."""
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    tty.setraw(slave)
    options = {"stdout": slave, "stderr": slave, "env": os.environ | {"TERM": "xterm"}, **options}
    process = keel.start(*args, **options)
    os.close(slave)
    shown = b""
    with open(master, "rb", buffering=0) as screen, suppress(OSError):  # EIO is its end
        while chunk := screen.read(65536):
            shown += chunk
    finish(process)
    return shown
