"""Linux's vfat driver as an oracle. It runs in a guest, where one boot visits many volumes."""

import itertools
import re
import subprocess
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import harness
from bench.linux_guest import QEMU, kernel_and_initramfs

MODULES = ["virtio_pci", "virtio_blk", "vfat", "nls_cp437", "nls_ascii", "nls_utf8"]
FIRST_SLOT = 3
MAX_VISITS = 8 * (31 - FIRST_SLOT)

# Each disk's serial number names its visit. What was seen goes to the disk "report", as a tar.
INIT = """#!/busybox sh
/busybox mkdir -p /bin /dev /sys /mnt /report
/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t sysfs sys /sys
for module in /modules/*; do insmod "$module"; done
for disk in /sys/block/vd*; do
    read -r name <"$disk/serial"
    [ "$name" = report ] && report=/dev/${disk##*/} && continue
    read -r options <"/visits/$name.options"
    dmesg -c >/dev/null
    {
        mount -t vfat -o "$options" "/dev/${disk##*/}" /mnt || continue
        (cd /mnt && sh -e "/visits/$name.sh") || echo "the script failed"
        umount /mnt
        dmesg -c >"/report/$name.log"
        mount -t vfat -o "ro,$options" "/dev/${disk##*/}" /mnt
        tar -cf "/report/$name.tar" -C /mnt .
        umount /mnt
        dmesg >>"/report/$name.log"
    } >"/report/$name.out" 2>&1
done
tar -cf "$report" -C /report .
sync
poweroff -f
"""

# By path: a file's contents and mtime, or None for a directory.
Tree = dict[str, tuple[bytes, int] | None]


@dataclass
class Visit:
    """Mount `image` for writing, run `script` in its root, mount it again, and read all of it."""

    image: Path
    script: str = ""
    options: str = "utf8"


@dataclass
class Seen:
    tree: Tree
    directory_times: dict[str, int]
    output: str  # of the script, and any failure to mount or read
    log: str  # the kernel's


def member(archive: tarfile.TarFile, name: str | tarfile.TarInfo) -> bytes:
    file = archive.extractfile(name)
    assert file, name
    return file.read()


def read_visit(report: tarfile.TarFile, number: int) -> Seen:
    output = member(report, f"./{number}.out").decode(errors="replace")
    assert f"./{number}.tar" in report.getnames(), f"Linux cannot mount the volume: {output}"
    log = member(report, f"./{number}.log").decode(errors="replace")
    # The kernel finishes setting up its clocks and keyboard in the background.
    log = re.sub(r"(?m)^\[.*?\] (tsc|clocksource|hrtimer|input|random): .*\n", "", log)
    seen = Seen({}, {}, output, log)
    # On a damaged volume tar gives up, and says so in the output.
    with tarfile.open(fileobj=report.extractfile(f"./{number}.tar"), encoding="utf-8") as volume, \
            suppress(*[tarfile.ReadError] if output else []):
        for entry in itertools.islice(volume, 1, None):
            path, mtime = entry.name.removeprefix("./"), int(entry.mtime)
            seen.tree[path] = None if entry.isdir() else (member(volume, entry), mtime)
            if entry.isdir():
                seen.directory_times[path] = mtime
    return seen


def attach(name: str, address: str) -> list[str]:
    return ["-drive", f"if=none,id=d{name},format=raw,cache=unsafe,file={name}.img", "-device",
            f"virtio-blk-pci,drive=d{name},serial={name},addr={address},multifunction=on,"
            "vectors=0,queue-size=16,disable-legacy=on"]


def boot(work: Path, visits: Sequence[Visit]) -> list[Seen]:
    """Make the visits, in the new directory `work`."""
    assert len(visits) <= MAX_VISITS
    scripts = work / "initramfs/visits"
    scripts.mkdir(parents=True)
    harness.tool("truncate", "-s", "1G", work / "report.img")
    disks = attach("report", f"{FIRST_SLOT - 1:x}")
    for number, visit in enumerate(visits):
        (scripts / f"{number}.sh").write_text(visit.script, encoding="utf-8")
        (scripts / f"{number}.options").write_text(visit.options)
        (work / f"{number}.img").symlink_to(visit.image)
        disks += attach(str(number), f"{FIRST_SLOT + number // 8:x}.{number % 8}")
    kernel, initramfs = kernel_and_initramfs(scripts.parent, MODULES, INIT)
    console = harness.tool(*QEMU, "-accel", "tcg", "-kernel", kernel, "-initrd", initramfs,
                           "-append", "console=ttyS0 quiet panic=-1", *disks, cwd=work,
                           stdin=subprocess.DEVNULL, timeout=harness.HANG_SECONDS)
    assert "Power down" in console, console
    with tarfile.open(work / "report.img") as report:
        return [read_visit(report, number) for number in range(len(visits))]
