"""A fresh Debian root: make it, run commands in it, and boot it."""

import platform
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import HANG_SECONDS, Argument, mkfs, need_qemu, tool

# Every mount ends with the namespace. /dev is the root's own, so no package can alter the host's.
ENTER = """
mount --bind "$1" "$1"; cd "$1"; shift
mount -t proc proc proc
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
pivot_root . mnt; umount --lazy /mnt
cd /srv; exec "$@"
"""
PRIVATELY = ("unshare", "--mount", "--pid", "--kill-child")


@dataclass
class Shell:
    """Runs commands in `directory`: on this host, or through `under` in another root."""

    directory: Path
    env: Mapping[str, str]
    under: Sequence[Argument] = ()

    def __call__(self, *command: Argument) -> str:
        return tool(*self.under, *command, cwd=self.directory, env=self.env, input=b"")

    def install(self, *packages: str) -> None:
        self("apt-get", "install", "-y", "--no-install-recommends", *packages)


def bootstrap(root: Path) -> Shell:
    """A fresh root of this host's release, with nothing added but make and git."""
    if not shutil.which("debootstrap"):
        pytest.skip("optional: needs debootstrap")
    tool(*PRIVATELY, "debootstrap", "--variant=minbase", "--include=make,git",
         platform.freedesktop_os_release()["VERSION_CODENAME"], root)
    shutil.copy("/etc/hosts", root / "etc")
    return Shell(root / "srv", {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root",
                                "DEBIAN_FRONTEND": "noninteractive"},
                 [*PRIVATELY, "sh", "-ec", ENTER, "enter", root])


def bootable(root: Path) -> Shell:
    """The same, with Debian's systemd and Linux."""
    if (platform.freedesktop_os_release()["ID"], platform.machine()) != ("debian", "x86_64"):
        pytest.skip("optional: needs Debian on x86-64")
    need_qemu()
    shell = bootstrap(root)
    shell("apt-get", "update")
    shell.install("systemd-sysv", "udev", "linux-image-cloud-amd64")
    shell("apt-get", "clean")
    return shell


def boot(root: Path, disk: Path) -> str:
    """Emulate a machine with `disk` as /dev/vdb until it powers off, and return its console."""
    image = mkfs(root.with_suffix(".img"), "ext4", "2G", "-d", root)
    [kernel], [initrd] = root.glob("boot/vmlinuz-*"), root.glob("boot/initrd.img-*")
    return tool("qemu-system-x86_64", "-accel", "tcg", "-m", 512, "-nodefaults", "-no-reboot",
                "-display", "none", "-serial", "stdio", "-kernel", kernel, "-initrd", initrd,
                "-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 "
                           "systemd.journald.forward_to_console",
                "-drive", f"file={image},format=raw,if=virtio",
                "-drive", f"file={disk},format=raw,if=virtio", input=b"", timeout=HANG_SECONDS)
