"""Power cuts under `keel convert`, on Linux's own ext4, XFS and btrfs."""

import gzip
import random
from contextlib import ExitStack

import pytest

from harness import LONG, mkfs, tool
from logged_disk import Recording, attached, mounted
from test_powercut import SAMPLES, SEED, work  # noqa: F401
from trees import build, noise
from trial import KEEL, MKFS_OPTIONS, SIZES
from writelog import Disk, cuts

NEW = noise(300000) + bytes(1 << 20) + noise(5000, 1) + bytes(9000)


@pytest.mark.parametrize("kind", SIZES if LONG else ["ext4"])
@pytest.mark.parametrize("old", [None, b"old"])
def test_every_disk_has_the_old_file_or_the_new(kind, old, work):  # noqa: F811
    image = mkfs(work / "image", kind, SIZES[kind], *MKFS_OPTIONS.get(kind, []))
    with attached(image) as device, mounted(kind, device, work / "top") as top:
        build(top / "dir", {"out": old} if old else {})
    disk = Disk.load(image)
    (work / "source").write_bytes(gzip.compress(NEW, 1) if old else NEW)
    with ExitStack() as stack:
        recording = Recording(kind, disk, build(work / "recording", {}), stack)
        tool(KEEL, "convert", work / "source", recording.top / "dir/out")
        recording.mark_return()
        epochs = recording.stop()

    seen = set()
    for cut in cuts(disk, epochs, recording.returned, SAMPLES, random.Random(SEED)):
        with attached(cut.disk.save(image)) as device, mounted(kind, device, work / "top") as top:
            found = {path.name: path.read_bytes() for path in (top / "dir").iterdir()}
        out = found.pop("out", None)
        assert out == NEW or (out == old and not cut.late), cut.label
        assert not found or (old and not cut.late and found == {"out.keel-new": NEW}), cut.label
        seen.add(out)
    assert seen == {old, NEW}
