"""`keel create --table`: sfdisk judges the table, and each volume's own tools judge that."""

import os
import struct

import pytest

import fat_tools
from creating import MIB, assert_holds, cut_out, fsck, root_of, table
from disk_files import blkid
from harness import tool
from trees import build, noise, sample

DISK, PARTITION, TYPE = (f"{n}1234567-89AB-CDEF-0123-456789ABCDEF" for n in "123")


def test_a_card_for_a_raspberry_pi(user, keel, work):
    boot = build(work / "boot", {"config.txt": "arm_64bit=1\n", "kernel8.img": noise(MIB)})
    spec = {path: node for path, node in sample().items() if path != "run/socket"}
    root = build(work / "root", spec)
    tool("tar", "-C", root, "--format=pax", "--xattrs", "-Sacf", work / "rootfs.tar.zst", ".")
    user("create", "sd.img", "--table", "mbr", "--part", "fat:256M:boot/",
         "--part", "ext4:auto:rootfs.tar.zst")
    disk = work / "sd.img"
    first, second = table(disk)["partitions"]
    assert (first["start"], first["size"], first["type"]) == (2048, 256 * 2048, "c")
    assert (second["start"], second["type"]) == (257 * 2048, "83")
    assert disk.stat().st_size == (second["start"] + second["size"]) * 512
    volume = cut_out(disk, first)
    assert blkid(volume)["VERSION"] == "FAT32"
    with volume.open("rb") as start:
        assert struct.unpack("<28xI", start.read(32)) == (2048,)  # its hidden sectors
    assert_holds(keel, volume, "fat", boot)
    assert_holds(keel, cut_out(disk, second), "ext4", root)


def test_a_gpt_has_what_was_spelled(keel, work):
    report = keel.json(
        "create", "vm.img", "--table", "gpt", "--uuid", DISK, "--size", "100M",
        "--part", "efi,label=ESP,uuid=1a2b3c4d,boot:1500K", "--part", "ext2:auto",
        "--part", rf"ext4,label=a\,b\:c,name=é\\x41,partuuid={PARTITION},type={TYPE}:auto",
        "--part", "fat:2M")
    found = table(work / "vm.img")
    esp, fixed, root, last = found["partitions"]
    assert (found["label"], found["id"]) == ("gpt", DISK)
    assert [(part["start"] // 2048, part["size"] / 2048) for part in found["partitions"]] == \
        [(1, 2), (3, 9), (12, 85), (97, 2)]
    assert (esp["type"], esp["name"], esp["attrs"]) == \
        ("C12A7328-F81F-11D2-BA4B-00A0C93EC93B", "ESP", "LegacyBIOSBootable")
    assert fixed["type"] == "0FC63DAF-8483-4772-8E79-3D69D8477DE4"
    assert last["type"] == "EBD0A0A2-B9E5-4433-87C0-68B6B72699C7"
    assert (root["type"], root["uuid"]) == (TYPE, PARTITION)
    assert keel.json("info", "vm.img@p3")["volumes"][2]["partition_name"] == r"é\x41"
    for part, said in zip(found["partitions"], report["volumes"], strict=True):
        names = blkid(work / "vm.img", part["start"] * 512, part["size"] * 512)
        assert (said["offset"], said["size"], said["partition_uuid"].upper()) == \
            (part["start"] * 512, part["size"] * 512, part["uuid"])
        assert (said["uuid"], said["label"]) == (names["UUID"], names.get("LABEL", ""))
    assert (report["volumes"][0]["uuid"], report["volumes"][2]["label"]) == ("1A2B-3C4D", "a,b:c")


def test_an_mbr_takes_more_than_four(keel, work):
    parts = []
    for number in (1, 2, 3, 5, 6, 7):
        build(work / f"tree{number}", {"number": str(number)})
        parts += ["--part", f"fat{',boot,type=1c' * (number == 6)}:1M:tree{number}"]
    report = keel.json("create", "sd.img", "--table", "mbr", "--uuid", "0x0000abcd", *parts)
    found = table(work / "sd.img")
    assert found["id"] == "0x0000abcd" and report["volumes"][3]["partition_uuid"] == "0000abcd-05"
    assert [part["type"] for part in found["partitions"]] == ["e", "e", "e", "f", "e", "1c", "e"]
    for number, part in enumerate(found["partitions"], 1):
        assert part["start"] % 2048 == 0 and part.get("bootable", False) == (number == 6)
        if number != 4:
            volume = f"{work / 'sd.img'}@@{part['start'] * 512}"
            assert fat_tools.mtools("mtype", volume, "::number") == str(number)


def test_a_disk_shrinks_onto_itself(keel, work):
    tree = build(work / "tree", {"data": noise(100_000)})
    before = keel.json("create", "pi.img", "--table", "mbr", "--part", "fat,label=BOOT:64M:tree",
                       "--part", "ext4,label=rootfs:1G:tree")["volumes"]
    after = keel.json("create", "-f", "pi.img", "--table", "mbr", "--part", "fat:auto:pi.img@p1",
                      "--part", "ext4:auto:pi.img@p2:/", "--part", "ext4:auto:pi.img@p2")["volumes"]
    assert (work / "pi.img").stat().st_size == 8 * MIB
    assert [(one["label"], one["uuid"]) for one in after[:2]] == \
        [(one["label"], one["uuid"]) for one in before]
    assert after[2]["uuid"] != after[1]["uuid"]
    first, second, _ = table(work / "pi.img")["partitions"]
    assert_holds(keel, cut_out(work / "pi.img", first), "fat", tree)
    fsck(cut_out(work / "pi.img", second), "ext4")


def test_one_pipe_fills_two_partitions_beside_a_directory(keel, work):
    build(work / "top", {"boot/kernel": "kernel", "etc/fstab": "fstab"})
    packed = tool("tar", "-C", work, "-cf", "-", "top").encode()
    with keel.start("create", "sd.img", "--table", "mbr", "--strip-components", 1,
                    "--part", "fat:auto:-:/boot", "--part", "ext4:auto:-:/",
                    "--part", "fat:auto:top/etc", stdin=-1) as process:
        assert process.communicate(packed) == (b"", b"")
    assert keel("cat", "sd.img@p1:/kernel", "sd.img@p2:/etc/fstab", "sd.img@p3:/fstab").out == \
        "kernelfstabfstab"


def test_one_partitions_accounts_name_the_owner_of_all(keel, work):
    build(work / "root", {"etc/passwd": "pi:x:1000:100::/:\n"})
    keel("create", "sd.img", "--table", "gpt", "--part", "ext2:auto", "--part", "ext4:auto:root",
         "--owner", "pi:")
    assert root_of(keel, "sd.img@p1") == root_of(keel, "sd.img@p2") == (1000, 100, 0o755)


@pytest.mark.parametrize("options, complaint", [
    ("--table mbr", "need each other"),
    ("--part fat:1M", "need each other"),
    ("--table sun --part fat:1M", "only mbr or gpt"),
    ("--table mbr --part fat", "TYPE:SIZE"),
    ("--table mbr --part fat:1M:", "TYPE:SIZE"),
    ("--table mbr --part fat:boot/", "TYPE:SIZE"),
    ("--table mbr --part fat,colour=red:1M", "label="),
    ("--table mbr --part fat:1M --label X", "TYPE,label=TEXT"),
    ("--table mbr --part fat:1M --free 1M", "size auto"),
    ("--table mbr --part fat:1M --part fat,name=x:1M", "new.img@p2: only a partition in a GPT"),
    ("--table mbr --part fat,type=05:1M", "holds other partitions"),
    ("--table mbr --part fat:1M --size 3T", "2 TiB"),
    ("--table mbr --part fat:1M --size 9999999", "multiple of 512"),
    ("--table mbr" + " --part fat:1M" * 60, "from 1 to 59"),
    ("--table gpt --part fat:8M --size 9M", "needs 10485760 bytes (10 MiB)"),
    ("--table gpt --part fat,name=" + "n" * 37 + ":1M", "at most 36"),
    ("--table gpt --part fat,name=\U0001f600:1M", "U+FFFF"),
    ("--table gpt" + f" --part fat,partuuid={PARTITION}:1M" * 2, "the same UUID"),
    ("--table gpt --part fat:1M:- --part fat:1M:-", "only once")], ids=lambda text: text[:50])
def test_a_bad_layout_is_refused(keel, work, options, complaint):
    done = keel("create", "new.img", *options.split(), code=None)
    assert done.code != 0 and complaint in done.err
    assert os.listdir(work) == []


@pytest.mark.long
@pytest.mark.parametrize("kind, count", [("mbr", 59), ("gpt", 128)])
def test_the_most_partitions(keel, work, kind, count):
    keel("create", "new.img", "--table", kind, *["--part", "fat:1M"] * count)
    assert len(table(work / "new.img")["partitions"]) == count + (kind == "mbr")
