"""The microkernel and its peer, Debian's kernel with BusyBox, on the same machine and disks."""

import itertools
import os
import shutil
import subprocess
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .fixtures import BUILD, Fixtures, temp_dir_in
from .linux_guest import QEMU, kernel_and_initramfs
from .measure import Command, Failure, run

ACCELERATOR = os.environ.get("KEEL_ACCEL", "tcg")
LARGE_BYTES = 64 << 20
MODULES = ["virtio_pci", "virtio_blk", "squashfs", "overlay", "crc32c_generic", "ext4"]

# It mounts what the microkernel does, and then runs lines as that shell would, up to "poweroff".
INIT = """#!/busybox sh
/busybox mkdir -p /bin /dev /lower /memory /root
/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
mount -t squashfs -o ro /dev/vda /lower
mount -t tmpfs memory /memory
mkdir /memory/upper /memory/upper/data /memory/work
mount -t overlay -o lowerdir=/lower,upperdir=/memory/upper,workdir=/memory/work overlay /root
mount -t ext4 /dev/vdb /root/data
stty raw -echo
cat() { /bin/cat "/root$1"; }
crc32() { /bin/crc32 "/root$1"; }
length() { dd if="/root$1" of=/dev/null bs=1M 2>/dev/null && stat -c %s "/root$1"; }
poweroff() { umount /root/data; stty raw; /bin/poweroff -f; }
eval "$first"
while read -r line; do eval "$line"; done
"""


@cache
def linux(scratch: Path) -> tuple[Path, Path]:
    """The peer's kernel, and an initramfs for it."""
    return kernel_and_initramfs(scratch / "initramfs", MODULES, INIT)


@dataclass
class Machine:
    """A guest that reads lines from the FIFO `name`.in, and writes to `name`.out."""

    label: str
    command: Command
    name: Path
    is_linux: bool = False

    def with_first_line(self, line: str) -> tuple[Command, str]:
        """The command, and its input. Linux drops what arrives before it has opened its console."""
        if not self.is_linux:
            return self.command, line
        return [*self.command, "-append", f'console=ttyS0 loglevel=0 panic=-1 first="{line}"'], ""

    def running(self, line: str) -> Command:
        """Boot, run the line, and power off."""
        command, lines = self.with_first_line(f"{line}; poweroff" if self.is_linux else line)
        self.name.write_text(lines)
        return ["sh", "-c", 'exec "$@" <"$0"', self.name, *command]

    def asking(self, line: str) -> Command:
        """While it is up: send a line, and print the line that comes back."""
        return ["sh", "-c", 'printf "%s\\n" "$1" >"$0.in"; read -r reply <"$0.out"; echo "$reply"',
                self.name, line]

    @contextmanager
    def up(self) -> Iterator[None]:
        fifos = [self.name.with_suffix(suffix) for suffix in (".in", ".out")]
        for fifo in fifos:
            os.mkfifo(fifo)
        command, lines = self.with_first_line("cat /ready")
        with open(fifos[0], "r+b", 0) as keys, open(fifos[1], "r+b", 0) as screen, \
                subprocess.Popen(command, stdin=keys, stdout=screen) as guest:
            try:
                keys.write(f"{lines}\n".encode())
                run("timeout", "300", "head", "-n1", fifos[1])
                yield
            finally:
                guest.kill()


@contextmanager
def machines(fixtures: Fixtures, root: Path) -> Iterator[tuple[Machine, Machine]]:
    """Ours and the peer, each with a fresh ext4 of its own."""
    kernel, initramfs = linux(fixtures.scratch)
    with temp_dir_in(fixtures.scratch) as directory:
        for name in "keel.img", "linux.img":
            run("mkfs.ext4", "-q", directory / name, "64M")
        (directory / "root.img").symlink_to(root.resolve())
        ours: Command = [fixtures.keel, "boot", "-q", "--accel", ACCELERATOR, "--root", root,
                         "--data", directory / "keel.img"]
        theirs: Command = [
            "env", "-C", directory, *QEMU, "-accel", ACCELERATOR,
            "-kernel", kernel.resolve(), "-initrd", initramfs.resolve(),
            "-drive", "file=root.img,format=raw,if=virtio,readonly=on",
            "-drive", "file=linux.img,format=raw,if=virtio"]
        yield (Machine("keel", ours, directory / "keel"),
               Machine(f"Linux {kernel.name.split('-')[1]}", theirs, directory / "linux", True))


@cache
def large_file_image(fixtures: Fixtures) -> tuple[Path, str]:
    """A gzip image whose /large is the tree's files end to end, and the CRC of that."""
    files = [path for path in sorted(fixtures.tree.rglob("*"))
             if path.is_file() and not path.is_symlink() and os.access(path, os.R_OK)]
    pieces, data = itertools.cycle(map(Path.read_bytes, files)), bytearray()
    if not any(path.stat().st_size for path in files):
        raise Failure(f"{fixtures.tree} holds no data")
    while len(data) < LARGE_BYTES:
        data += next(pieces)
    with temp_dir_in(fixtures.scratch) as directory:
        (directory / "large").write_bytes(data[:LARGE_BYTES])
        (directory / "ready").write_text("ready\n")
        shutil.copy(BUILD / "examples/microkernel/length.flat", directory)
        run("mksquashfs", directory, fixtures.scratch / "large.sqfs", "-quiet", "-no-progress")
    return fixtures.scratch / "large.sqfs", f"{zlib.crc32(data[:LARGE_BYTES]):08x}"
