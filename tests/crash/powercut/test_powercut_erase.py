"""Power cuts under an image that is being erased, on Linux's own ext4, XFS and btrfs."""

import random
import shutil
from contextlib import ExitStack

import pytest

from disk_files import to_qcow2
from e2fsprogs import ext, fsck
from harness import LONG, mkfs, tool
from logged_disk import Recording, attached, mounted
from test_powercut import SAMPLES, SEED, work  # noqa: F401
from trees import build, noise
from trial import KEEL, MKFS_OPTIONS, SIZES
from writelog import Disk, cuts

SECRET = b"s3cr3t-marker"
KEPT = {"a": noise(100_000), "z": noise(100_000, 1)}
REMOVED = {"secret": SECRET * 30_000}


def files_of(image):
    if image.suffix == ".qcow2":
        tool("qemu-img", "check", image)
        tool("qemu-img", "convert", image, image := image.with_suffix(".decoded"))
    fsck(image)
    tool("debugfs", "-R", f"rdump /dir {image.parent}", image)
    files = {path.name: path.read_bytes() for path in (image.parent / "dir").iterdir()}
    shutil.rmtree(image.parent / "dir")
    return files


@pytest.mark.parametrize("kind", SIZES if LONG else ["ext4"])
@pytest.mark.parametrize("form", ["raw", "qcow2"] if LONG else ["qcow2"])
def test_every_disk_has_the_whole_file_or_no_byte_of_it(kind, form, work):  # noqa: F811
    files = {f"dir/{name}": data for name, data in (KEPT | REMOVED).items()}
    image = ext(work / "guest.img", build(work / "tree", files), "ext4", "4M")
    if form == "qcow2":
        image = to_qcow2(image, work / "guest.qcow2")
    host = mkfs(work / "host", kind, SIZES[kind], *MKFS_OPTIONS.get(kind, []))
    with attached(host) as device, mounted(kind, device, work / "top") as top:
        shutil.copy(image, top)
    disk = Disk.load(host)
    with ExitStack() as stack:
        recording = Recording(kind, disk, build(work / "recording", {}), stack)
        tool(KEEL, "rm", f"{recording.top / image.name}:/dir/secret")
        recording.mark_return()
        epochs = recording.stop()

    seen = set()
    for cut in cuts(disk, epochs, recording.returned, SAMPLES, random.Random(SEED)):
        with attached(cut.disk.save(host)) as device, mounted(kind, device, work / "top") as top:
            shutil.copy(top / image.name, image)
        had_secret = SECRET in image.read_bytes()
        assert not (cut.late and had_secret), cut.label
        tool(KEEL, "recover", image)
        has_secret = SECRET in image.read_bytes()
        assert files_of(image) == (KEPT | REMOVED if has_secret else KEPT), cut.label
        seen.add((had_secret, has_secret))
    assert seen == {(True, True), (True, False), (False, False)}
