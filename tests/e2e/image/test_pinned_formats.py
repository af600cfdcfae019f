"""--format and --dest-format on disks, and a raw disk whose guest has written a header into it."""

import gzip
import zipfile

import pytest

from disk_files import make_disk, to_qcow2, volume, write_at
from harness import tool
from trees import build

MBR_CODE_BYTES = 440


@pytest.fixture
def forged(work):
    """A raw disk that still boots, and is also a valid qcow2 image with another tree."""
    (work / "inner").write_bytes(volume(work, "ext2", "forged"))
    image = to_qcow2(work / "inner", work / "inner.qcow2").read_bytes()
    disk = make_disk(work, "dos", ["4M,1M"], {4: volume(work, "ext2", "real")})
    write_at(disk, 0, image[:MBR_CODE_BYTES])
    write_at(disk, 512, image[512:])
    return disk


def test_a_header_on_a_raw_disk_is_not_believed(keel, forged):
    before = forged.read_bytes()
    for command in ["ls"], ["ls", "--format", "ext"], ["info"], ["info", "--scan"], ["mkdir"]:
        report = keel.json(*command, "disk:/new" if command == ["mkdir"] else "disk", code=2)
        assert "ambiguous" in report["error"] and "--format chooses" in report["error"]
    assert forged.read_bytes() == before
    for pin, name in ("raw", "real"), ("raw,ext", "real"), ("qcow2,ext", "forged"):
        assert keel("cat", "--format", pin, "disk:/name").out == name


def test_a_pin_reaches_through_compression(keel, work, forged):
    (work / "disk.gz").write_bytes(gzip.compress(forged.read_bytes(), 1))
    assert "ambiguous" in keel("ls", "disk.gz", code=2).err
    for pin, name in ("gzip,raw", "real"), ("gzip,qcow2,ext", "forged"), ("qcow2", "forged"):
        assert keel("cat", "--format", pin, "disk.gz:/name").out == name
    keel("ls", "--format", "raw", "disk.gz", code=2)


def test_a_destination_can_be_pinned(keel, work, forged):
    build(work / "tree", {"synced": "1"})
    (work / "source").write_bytes(volume(work, "squashfs", "2"))
    before = forged.read_bytes()
    assert "--dest-format chooses" in keel("cp", "source:/name", "disk:/copy", code=2).err
    assert "not a SquashFS" in keel("sync", "--dest-format", "raw,squashfs", "tree/", "disk@p1:/",
                                    code=2).err
    assert "no format to choose" in keel("sync", "--dest-format", "raw", "tree", "out", code=2).err
    assert forged.read_bytes() == before and not (work / "out").exists()

    keel("sync", "--format", "raw", "tree/", "disk:/")
    keel("cp", "--format", "squashfs", "--dest-format", "raw", "source:/name", "disk:/copy")
    keel("cp", "--format", "raw", "--dest-format", "raw", "disk@p1:/name", "disk:/again")
    keel("mv", "--format", "raw", "disk:/again", "disk@p1:/moved")
    made = keel("cat", "--format", "raw", "disk:/synced", "disk:/copy", "disk:/moved")
    assert made.out == "12real"
    assert forged.read_bytes()[:4 << 20] == before[:4 << 20]
    assert "another format" in keel("cp", "--format", "qcow2", "--dest-format", "raw",
                                    "disk@0:/name", "disk:/x", code=2).err


def test_a_copy_within_one_volume_obeys_the_pin(keel, work, forged):
    keel("cp", "--format", "raw", "disk:/name", "disk:/copy")
    assert keel("cat", "--format", "raw", "disk:/copy").out == "real"
    before = (work / "inner.qcow2").read_bytes()
    for pins in ["--format", "raw"], ["--format", "raw", "--dest-format", "qcow2"]:
        result = keel("cp", *pins, "inner.qcow2:/name", "inner.qcow2:/copy", code=2)
        assert "not a SquashFS" in result.err
        assert (work / "inner.qcow2").read_bytes() == before


def test_a_mount_pins_its_data_volume_apart(keel, work, forged, fuse):
    (work / "root").write_bytes(volume(work, "squashfs", "root"))
    (work / "point").mkdir()
    assert "no data volume" in keel("mount", "--dest-format", "raw", "root", "point", code=2).err
    with fuse("--format", "squashfs", "--data", "disk", "--dest-format", "raw", "root") as point:
        assert (point / "data/name").read_text() == "real"


@pytest.mark.parametrize("inner", ["qcow2", "gzip", "tar", "zip"])
def test_what_a_guest_wrote_is_not_decoded(keel, work, inner):
    (work / "plain").write_bytes(volume(work, "ext2", "x"))
    if inner == "qcow2":
        to_qcow2(work / "plain", work / "guest")
    elif inner == "gzip":
        (work / "guest").write_bytes(gzip.compress((work / "plain").read_bytes()))
    elif inner == "zip":
        with zipfile.ZipFile(work / "guest", "w") as archive:
            archive.writestr("name", "x")
        (work / "guest").write_bytes((work / "guest").read_bytes().rjust(65536, b"x"))
    else:
        tool("tar", "-C", work, "-cf", work / "guest", "plain")
    to_qcow2(work / "guest", work / "outer")
    report = keel.json("ls", "outer", code=2)
    assert report["kind"] == "unsupported_format" and "not a valid one" not in report["error"]


@pytest.mark.parametrize("pin, words", [
    ("qcow2", "does not have the format qcow2"), ("raw,squashfs", "not a SquashFS filesystem"),
    ("ext,raw", "'raw' is out of place"), ("qcow2,qcow2", "'qcow2' is out of place"),
    ("ext,ext", "'ext' is out of place"), ("raw,", "'' is out of place"),
    ("vmdk", "for a disk raw, qcow2"), ("raw,tar", "'tar' is out of place")])
def test_a_wrong_pin_is_explained(keel, work, pin, words):
    (work / "image").write_bytes(volume(work, "ext2", "x"))
    assert words in keel("ls", "--format", pin, "image", code=2).err
