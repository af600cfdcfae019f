"""A sparse image with plenty of room inside, on a disk that has none."""

import errno
import os
from contextlib import suppress

import pytest

from e2fsprogs import ext, fsck, listing
from mounting import need_fuse
from trees import build, noise

MESSAGE = "no space left on the host disk that holds the image"


@pytest.fixture
def image(work, mounts):
    build(work / "tree", {"old/f": "old"})
    return ext(mounts.tmpfs("host", "size=4m") / "disk.img", work / "tree", "ext4", "64M")


@pytest.mark.parametrize("command", [
    "sync new/ @/", "cp new/f @/", "mkdir @/d", "mv @/old @/moved", "rm -r @/old"])
def test_every_command_blames_the_host_disk(keel, work, image, command):
    build(work / "new", {"f": "new"})
    before = listing(keel, image)
    with suppress(OSError), open(work / "host/filler", "wb") as filler:
        filler.write(bytes(4 << 20))
    words = command.replace("@", f"{image}:").split()
    report = keel.json(*words, code=1)
    assert (report["kind"], report["error"]) == ("no_space", MESSAGE)

    os.remove(work / "host/filler")
    keel("recover", image)
    assert listing(keel, image) == before
    fsck(image)
    keel(*words)


def test_a_mount_answers_enospc_and_umount_says_why(keel, work, image):
    need_fuse()
    (work / "point").mkdir()
    keel("mount", "--rw", image, "point")
    try:
        with pytest.raises(OSError) as raised, open(work / "point/big", "wb") as big:
            big.write(noise(8 << 20))
            os.fsync(big.fileno())
    finally:
        said = keel("umount", "point", code=1).err
    assert raised.value.errno == errno.ENOSPC
    assert MESSAGE in said
