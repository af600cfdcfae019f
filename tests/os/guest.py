"""Boot the microkernel as a user would, always under emulation, and then look at its disks."""

import itertools
import os
import shutil
import subprocess
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pytest

import harness
import trees
from harness import Argument, Result, tool

os.environ["PATH"] += ":/usr/sbin:/sbin"

LONG_ONLY = pytest.mark.skipif(not harness.LONG, reason="optional: runs under `make test-long`")
MIB = 1 << 20
VERSION = "the root image\n"
FAT = ("fat", "-F", "12")
SMALL_EXT2 = ("ext2", "-b", "1024", "-I", "256")


def crc(data: bytes, path: str) -> str:
    """The line that `crc32 PATH` prints."""
    return f"{zlib.crc32(data):08x}  {path}"


class Card:
    """A disk with an MBR, whose partitions are copies of `volumes`."""

    def __init__(self, path: Path, volumes: Sequence[Path]) -> None:
        self.path, self.starts = path, [MIB]
        with path.open("wb") as disk:
            for volume in volumes:
                disk.seek(self.starts[-1])
                disk.write(volume.read_bytes())
                self.starts.append(-(-disk.tell() // MIB) * MIB)
            disk.truncate(self.starts[-1] + MIB)
        table = "".join(f"{start // 512},{(end - start) // 512}\n"
                        for start, end in itertools.pairwise(self.starts))
        tool("sfdisk", "-q", "--no-tell-kernel", "--wipe=never", path, input=table.encode())
        self.made = path.read_bytes()

    def extract(self, number: int, volume: Path) -> None:
        """Copy a partition out, and check that nothing else has changed."""
        start, end = self.starts[number - 1:number + 1]
        now = self.path.read_bytes()
        assert now[:start] + now[end:] == self.made[:start] + self.made[end:]
        volume.write_bytes(now[start:end])


class Session:
    """A guest that is up, and is given its lines one by one."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.process, self.input, self.output = process, process.stdin, process.stdout

    def send(self, lines: str) -> None:
        self.input.write(f"{lines}\n".encode())
        self.input.flush()

    def line(self) -> str:
        line = self.output.readline()
        assert line, harness.finish(self.process, None).err
        return line.decode().rstrip("\n")

    def ask(self, lines: str) -> str:
        """Send lines, of which only the last prints anything, and return its first line."""
        self.send(lines)
        return self.line()

    def qemu(self) -> int:
        pid = self.process.pid
        return next(int(child)
                    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                    if Path(f"/proc/{child}/comm").read_text().startswith("qemu"))

    def finish(self, code: int | None = 0) -> Result:
        return harness.finish(self.process, code)


@contextmanager
def watched(process: "subprocess.Popen[bytes]") -> Iterator[Session]:
    """It is killed at the end of the block, or if it hangs."""
    watchdog = threading.Timer(harness.HANG_SECONDS, process.kill)
    watchdog.start()
    with process:
        try:
            yield Session(process)
        finally:
            watchdog.cancel()
            process.kill()


class Guest:
    """A root image that holds `files`, /version and the flat programs; and a data image."""

    def __init__(self, work: Path, files: trees.Spec | None = None,
                 data: tuple[str, ...] = ("ext4",), squash: tuple[str, ...] = ()) -> None:
        if not (harness.BUILD / "keel-kernel").exists():
            pytest.skip("optional: the microkernel is not built on this host")
        harness.need_qemu()
        self.work, self.keel = work, harness.Keel(harness.BUILD / "keel", work)
        self.tree = trees.build(work / "tree", {"version": VERSION, **(files or {})})
        for directory in "examples/microkernel", "tests/os":
            for program in (harness.BUILD / directory).glob("*.flat"):
                shutil.copy(program, self.tree)
        self.root = harness.mksquashfs(self.tree, work / "root.sqfs", *squash)
        self.data, self.data_kind = work / "data.img", data[0]
        if self.data_kind == "fat":
            tool("mkfs.fat", "-C", *data[1:], self.data, 4096)
        else:
            harness.mkfs(self.data, data[0], "64M", *data[1:])

    def fill_data(self, files: trees.Spec) -> None:
        seed = trees.build(self.work / "seed", files)
        if self.data_kind == "fat":
            tool("mcopy", "-s", "-i", self.data, *sorted(seed.iterdir()), "::")
        else:
            tool(f"mkfs.{self.data_kind}", "-qF", "-d", seed, self.data)

    def arguments(self, *flags: Argument) -> list[Argument]:
        disks: list[Argument] = ["--root", self.root, "--data", self.data]
        named = "--disk" in flags or "--root" in flags
        return ["boot", "--accel", "tcg", *([] if named else disks), *flags]

    def run(self, script: str | bytes, *flags: Argument, code: int | None = 0,
            **options: Any) -> Result:
        """Boot, run the script, and power off. --disk or --root in `flags` replaces both disks."""
        path = self.work / "script"
        path.write_bytes(os.fsencode(script))
        with path.open("rb") as lines:
            result = self.keel(*self.arguments(*flags), stdin=lines, code=code, **options)
        assert "kernel: panic" not in result.err, result.err
        return result

    def session(self, *flags: Argument, **options: Any) -> AbstractContextManager[Session]:
        return watched(self.keel.start(*self.arguments(*flags), stdin=subprocess.PIPE, bufsize=0,
                                       **options))

    def data_files(self) -> dict[str, bytes | None]:
        """What debugfs or mtools finds on a data image that is clean. None is a directory."""
        dump = self.work / "dump"
        shutil.rmtree(dump, ignore_errors=True)
        dump.mkdir()
        (dump_fat if self.data_kind == "fat" else dump_ext)(self.data, dump)
        return {str(path.relative_to(dump)): contents(path) for path in dump.rglob("*")
                if path.name != "lost+found"}


def dump_ext(image: Path, dump: Path) -> None:
    tool("e2fsck", "-fn", image)
    header = tool("dumpe2fs", "-h", image).split()
    assert "needs_recovery" not in header and header[header.index("state:") + 1] == "clean"
    tool("debugfs", "-R", "rdump / .", image, cwd=dump)


def dump_fat(image: Path, dump: Path) -> None:
    assert len(tool("fsck.fat", "-n", image).splitlines()) == 2
    tool("mcopy", "-s", "-i", image, "::/", dump, env=os.environ | {"LC_ALL": "C.UTF-8"})


def contents(path: Path) -> bytes | None:
    if path.is_symlink():
        return b"-> " + os.fsencode(path.readlink())
    return None if path.is_dir() else path.read_bytes()
