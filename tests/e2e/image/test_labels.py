"""The names of volumes, compared with blkid's and sfdisk's, and choosing a volume by them."""

import json
import lzma
import os

import pytest

from containers import labelled, oci_layout, write
from disk_files import MIB, blkid, make_disk, to_qcow2, volume, write_at
from harness import corpus, on_terminal, tool
from trees import build, noise

PARTITIONS = [f"{mib}M,1M" for mib in range(1, 7)]
LONGEST_NAME = "日本語" * 12


def gpt_of(work, *volumes):
    """Each of `volumes` is a GPT name and the partition's bytes."""
    lines = [f'start={n}M, size=1M, name="{name}"' for n, (name, _) in enumerate(volumes, 1)]
    return make_disk(work, "gpt", lines, {n: data for n, (_, data) in enumerate(volumes, 1)})


def ext(work, name, label):
    return volume(work, "ext2", name, "-L", label)


@pytest.mark.parametrize("table", ["dos", "gpt"])
def test_the_names_are_those_of_blkid_and_sfdisk(user, work, table):
    kinds = [("vfat", "-n", "BOOT FS"), ("ext2", "-L", "sixteen bytes ok"), ("erofs",),
             ("swap", "-L", "größe"), ("squashfs",)]
    contents = {mib: volume(work, kind, "x", *options, size="960K")
                for mib, (kind, *options) in enumerate(kinds, 2)}
    logical = ["1,,E", *(f"{mib}M,1920" for mib in contents)]
    disk = make_disk(work, table, logical if table == "dos" else PARTITIONS[1:], contents)
    for number, name in enumerate(["EFI system", LONGEST_NAME, "a😀b"], 1):
        if table == "gpt":
            tool("sfdisk", "-q", "--no-tell-kernel", "--part-label", disk, number, name,
                 env=os.environ | {"LC_ALL": "C.UTF-8"})
    listed = json.loads(tool("sfdisk", "--json", disk, env=os.environ | {"LC_ALL": "C.UTF-8"}))
    listed = listed["partitiontable"]
    expected = []
    for partition in listed["partitions"][table == "dos":]:
        found = blkid(disk, 512 * partition["start"], 512 * partition["size"])
        number = int(partition["node"].rpartition("disk")[2])
        uuid = partition.get("uuid", f"{listed['id'][2:]}-{number:02x}").lower()
        expected.append((found.get("LABEL"), found.get("UUID"), partition.get("name"), uuid))
    assert expected[1][0] == "sixteen bytes ok" and expected[3][0] == "größe"
    assert table == "dos" or expected[1][2] == LONGEST_NAME

    qcow2 = to_qcow2(disk, work / "disk.qcow2")
    (work / "disk.xz").write_bytes(lzma.compress(qcow2.read_bytes(), preset=0))
    for image, disk_format in ("disk", "raw"), ("disk.qcow2", "qcow2"), ("disk.xz", "xz,qcow2"):
        report = user.json("info", image)
        assert (report["disk"]["format"], report["disk"]["size"]) == (disk_format, 8 * MIB)
        assert report["size"] == (work / image).stat().st_size
        assert [each["type"] for each in report["volumes"]] == \
            ["vfat", "ext", "erofs", "swap", "squashfs"]
        assert [tuple(map(each.get, ["label", "uuid", "partition_name", "partition_uuid"]))
                for each in report["volumes"]] == expected
    text = user("info", "disk.qcow2").out
    assert all(name in text for names in expected for name in names if name) and "qcow2" in text


def test_a_bare_filesystem_has_names_too(keel, work):
    (work / "image").write_bytes(ext(work, "x", "bare"))
    (work / "flash").write_bytes(noise(0xab1) + (work / "image").read_bytes())
    for location in "image", "image@label=bare", "flash@0xab1", "flash@0XAB1", "flash@02737":
        filesystem = keel.json("info", location)["filesystem"]
        assert (filesystem["label"], filesystem["uuid"]) == ("bare", blkid(work / "image")["UUID"])
    assert "too large" in keel("ls", "flash@0x8000000000000000:/", code=2).err
    assert "flash@0xab1:/etc" in keel("ls", "flash@0xab1:etc", code=2).err


def test_the_labels_of_the_corpus(keel, work):
    for packed in sorted([*corpus().glob("fat/*.xz"), *corpus().glob("erofs/*.xz")]):
        (work / "image").write_bytes(lzma.decompress(packed.read_bytes()))
        found, = keel.json("info", "--scan", "image")["volumes"]
        theirs = blkid(work / "image")
        assert found.get("uuid") == theirs.get("UUID"), packed
        if theirs.get("LABEL", "").isascii():
            assert found.get("label") == theirs.get("LABEL"), packed


NAMES = ["with space", "a@p1", "a:b", "/", "/boot", "größe", "1", "x.img", "label=x", "end:"]


@pytest.mark.parametrize("names", [NAMES[:5], NAMES[5:]])
def test_any_label_selects_its_volume(keel, work, names):
    gpt_of(work, *[(f"part {name}", ext(work, name, name)) for name in names])
    locations = [f"disk@label={prefix}{name}" for prefix in ("", "part ") for name in names]
    assert keel("cat", *(f"{each}:/name" for each in locations)).out == 2 * "".join(names)
    for number, location in enumerate(locations[:len(names)], 1):
        assert keel.json("info", location)["filesystem"]["partition"] == number


def test_commands_write_to_the_labelled_volume_alone(user, work):
    disk = gpt_of(work, ("a", ext(work, "one", "first")), ("b", ext(work, "two", "second")))
    user.own(disk, build(work / "tree", {"synced": "x"}))
    before = disk.read_bytes()
    user("sync", "tree/", "disk@label=second:/")
    user("mkdir", "disk@label=b:/made")
    user("cp", "disk@label=first:/name", "disk@label=second:/copied")
    user("mv", "disk@label=second:/synced", "disk@p2:/moved")
    user("recover", "disk@label=second")
    assert user("cat", "disk@p2:/copied", "disk@p2:/name", "disk@p2:/moved").out == "onetwox"
    assert "another filesystem" in user("mv", "disk@label=a:/name", "disk@label=b:/x", code=1).err
    assert disk.read_bytes()[:2 * MIB] == before[:2 * MIB]
    assert "disk@label=b:/etc" in user("cp", "tree/synced", "disk@label=b:etc", code=2).err


def test_a_mount_takes_a_label(work, fuse):
    gpt_of(work, ("a", ext(work, "one", "first")), ("b", ext(work, "two", "se,cond")))
    with fuse("disk@label=se,cond") as point:
        assert (point / "name").read_text() == "two"


def test_a_label_that_fits_none_or_several_lists_the_choices(keel, work):
    gpt_of(work, ("root", ext(work, "1", "system")), ("data", volume(work, "squashfs", "2")),
           ("spare", ext(work, "3", "data")), ("", volume(work, "swap", "", "-L", "paging")))
    report = keel.json("ls", "disk@label=ROOT:/", code=1)
    assert report["error"].endswith(
        "no volume has the label or name 'ROOT'; it has @p1 (ext 'system', named 'root'), "
        "@p2 (squashfs, named 'data'), @p3 (ext 'data', named 'spare'), @p4 (swap 'paging')")
    assert keel.json("mkdir", "disk@label=data:/x", code=2)["error"].endswith(
        "several volumes have the label or name 'data': "
        "@p2 (squashfs, named 'data'), @p3 (ext 'data', named 'spare')")
    assert keel("cat", "--format", "ext", "disk@label=data:/name").out == "3"
    assert "holds swap" in keel("ls", "disk@label=paging:/", code=2).err
    assert "no name follows" in keel("ls", "disk@label=:/", code=2).err
    keel("ls", f"disk@label={'x' * 1000}:/", code=1)


def test_a_fat_label_matches_in_any_case_unless_another_is_exact(keel, work):
    gpt_of(work, ("", volume(work, "vfat", "1", "-n", "BOOTFS")),
           ("", volume(work, "vfat", "2", "-n", "DATA")), ("", ext(work, "3", "data")))
    labels = ["bootfs", "BOOTFS", "DATA", "Data", "data"]
    assert keel("cat", *(f"disk@label={label}:/name" for label in labels)).out == "11223"


def test_files_and_tags_keep_their_names(keel, work):
    (work / "disk").write_bytes(ext(work, "volume", "a"))
    (work / "disk@label=a").write_bytes(ext(work, "file", "b"))
    build(work / "disk@label=dir", {"plain": "host"})
    assert keel("cat", "disk@label=a:/name", "disk@label=a@label=b:/name").out == "filefile"
    assert keel("ls", "disk@label=dir").out == "plain\n"
    images = labelled("1", tags=["0x10"]), labelled("2", tags=["label=a"])
    write(oci_layout(*images), work / "app.tar")
    assert keel("cat", "app.tar@0x10:/label", "app.tar@label=a:/label").out == "12"


def test_fat_beside_one_other_filesystem_is_the_boot_partition(keel, work):
    fat, root = volume(work, "vfat", "boot"), volume(work, "ext2", "root")
    disk = make_disk(work, "dos", PARTITIONS[:3], {1: fat})
    assert keel("cat", "disk:/name").out == "boot"
    write_at(disk, 3 * MIB, fat)
    assert "@p1 (vfat), @p2 (unknown), @p3 (vfat)" in keel("ls", "disk", code=2).err
    write_at(disk, 2 * MIB, root)
    assert keel("cat", "disk:/name").out == "root"
    assert keel.json("info", "disk")["filesystem"]["partition"] == 2
    write_at(disk, 3 * MIB, root)
    assert "several" in keel("ls", "disk", code=2).err
    assert keel.json("info", "disk")["filesystem"] is None
    assert keel("cat", "--format", "fat", "disk:/name").out == "boot"
    os.truncate(disk, 2 * MIB)
    assert "@p1 (vfat), @p2 (missing)" in keel("ls", "disk", code=2).err


def test_a_label_cannot_drive_the_terminal(keel, work):
    label = b"\033[2J\n\xff"
    gpt_of(work, ("x", ext(work, "1", os.fsdecode(label))))
    for arguments in ["info"], ["info", "--scan"]:
        shown = on_terminal(keel, *arguments, "disk")
        assert b"\033" not in shown and rb"\x1b[2J\n\xff" in shown
        assert r"\x1b[2J\n\xff" in keel(*arguments, "disk").out
    assert "\033" not in keel("ls", "disk@label=y:/", code=1).err
    assert keel.json("info", "disk")["volumes"][0]["label_base64"] == "G1sySgr/"
    assert keel("cat", f"disk@label={os.fsdecode(label)}:/name").out == "1"
