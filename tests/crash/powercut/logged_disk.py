"""Loop devices, and a disk whose every write and flush is logged by QEMU's blklogwrites driver."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import tool, wait_until
from writelog import SECTOR, Disk, Epoch, count_entries, read_epochs

LOG_BYTES = 4 << 30  # sparse


def is_free(device: str) -> bool:
    try:
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))
    except OSError:
        return False
    return True


@contextmanager
def attached(image: Path) -> Iterator[str]:
    device = tool("losetup", "--find", "--show", image).strip()
    try:
        yield device
    finally:
        tool("losetup", "--detach", device)


@contextmanager
def mounted(kind: str, device: str, point: Path) -> Iterator[Path]:
    point.mkdir()
    tool("mount", "-t", kind, "-o", "noatime", device, point)
    try:
        yield point
    finally:
        tool("umount", point)
        # A mount namespace made meanwhile has a copy of the mount, until its point is removed.
        point.rmdir()
        wait_until(lambda: is_free(device), f"{device} is still mounted")
        if kind == "btrfs":
            # Linux may remember the device, and then refuses an earlier state on another.
            subprocess.run(["btrfs", "device", "scan", "--forget", device], capture_output=True,
                           check=False)


@contextmanager
def exported(image: Path, log: Path, export: Path) -> Iterator[Path]:
    """Offer `image` as the file `export`, and log what is done to that."""
    pidfile = export.with_suffix(".pid")
    node = {
        "driver": "blklogwrites", "node-name": "disk",
        "file": {"driver": "file", "filename": str(image)},
        "log": {"driver": "file", "filename": str(log)},
        "log-sector-size": SECTOR, "log-super-update-interval": 1,
    }
    fuse = {"type": "fuse", "id": "export", "node-name": "disk", "mountpoint": str(export),
            "writable": True}
    export.touch()
    log.touch()
    os.truncate(log, LOG_BYTES)
    with subprocess.Popen(["qemu-storage-daemon", "--blockdev", json.dumps(node), "--export",
                           json.dumps(fuse), "--pidfile", pidfile]) as daemon:
        try:
            wait_until(lambda: pidfile.exists() or daemon.poll() is not None, "QEMU hangs")
            assert daemon.poll() is None, "QEMU did not start"
            yield export
        finally:
            daemon.terminate()


class Recording:
    """A mounted filesystem at `top`, until stop(). Its device stays taken until `stack` ends."""

    def __init__(self, kind: str, disk: Disk, directory: Path, stack: ExitStack) -> None:
        self.disk = disk
        self.image, self.log = disk.save(directory / "disk"), directory / "log"
        export = stack.enter_context(exported(self.image, self.log, directory / "export"))
        self.device = stack.enter_context(attached(export))
        self.mount = stack.enter_context(ExitStack())
        self.top = self.mount.enter_context(mounted(kind, self.device, directory / "top"))
        self.returned = 0

    def mark_return(self) -> None:
        """The program has returned: what it promised must be on the disk by now."""
        self.returned = count_entries(self.log)

    def stop(self) -> list[Epoch]:
        self.mount.close()
        epochs = read_epochs(self.log)
        replayed = self.disk.after(write for epoch in epochs for write in epoch.writes)
        assert replayed == Disk.load(self.image), "the log does not account for the disk"
        return epochs
