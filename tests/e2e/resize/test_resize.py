"""`keel resize` on each kind of disk, judged by sfdisk, e2fsck, qemu-img and Linux."""

import os
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest

from disk_files import need, volume, write_at
from harness import tool
from resizing import (GIB, MIB, PAYLOAD, check, check_filesystem, format_at, loop_device, make,
                      partitions, sfdisk)

long = pytest.mark.long


@pytest.fixture
def work(memory):
    return memory


def digest(disk):
    return disk.stat().st_size, zlib.crc32(disk.read_bytes())


def refused(keel, disk, *args, kind, words, **options):
    """A dry run and a real one give the same refusal, and neither writes."""
    before = digest(disk)
    for flags in ["-n"], []:
        report = keel("resize", "--json", *flags, *args, code=None, **options).json
        assert report["kind"] == kind and words in report["error"], report
    assert digest(disk) == before


@pytest.mark.parametrize("layout, qcow2, disk_mib", [
    ("bare", "", 72), ("mbr", "", 75), ("gpt", "cluster_size=512", 76),
    pytest.param("logical", "", 77, marks=long), pytest.param("cloud", "", 77, marks=long),
    pytest.param("bare", "compat=0.10", 72, marks=long)])
def test_the_volume_grows_with_its_partition_and_its_file(user, work, layout, qcow2, disk_mib):
    disk, location = make(work, layout, qcow2=qcow2)
    user.own(work)
    old = disk.read_bytes()
    planned = user.json("resize", "-n", location, "+64M")
    assert disk.read_bytes() == old
    report = user.json("resize", location, "+64M")
    assert report == planned | {"dry_run": False} and report["changed"]
    assert check(disk, location) == (72 * MIB, 72 * MIB, disk_mib * MIB) == \
        tuple(report["after"].values())
    assert disk.stat().st_blocks * 512 < 4 * MIB

    grown = digest(disk)
    assert not user.json("resize", location, "72M")["changed"]
    assert digest(disk) == grown


@pytest.mark.parametrize("layout", [pytest.param("mbr", marks=long), "logical", "cloud"])
def test_the_table_is_the_one_that_sfdisk_would_write(keel, work, layout):
    disk, location = make(work, layout)
    twin, number = Path(shutil.copy(disk, work / "twin")), location[-1]
    keel("resize", location, "72M")
    size = disk.stat().st_size
    os.truncate(twin, size)
    for part, grown in (2, "75MiB"), (number, "72MiB"):
        if part == number or layout == "logical":
            tool("sfdisk", "--no-reread", "--no-tell-kernel", "-N", part, twin,
                 input=f",{grown}\n".encode())
    assert partitions(disk) == partitions(twin)
    ours, theirs = disk.read_bytes(), twin.read_bytes()
    assert ours[:MIB] == theirs[:MIB]
    assert ours.count(b"EFI PART") == (2 if layout == "cloud" else 0)
    if layout == "cloud":
        assert ours[-MIB:] == theirs[-MIB:]


def test_chs_addresses_keep_the_tables_geometry(keel, work):
    disk, location = make(work, "mbr")
    write_at(disk, 462, struct.pack("<8B", 0, 0, 1, 48, 0x83, 3, 32, 175))  # 4 heads of 32 sectors
    keel("resize", location, "13M")
    assert disk.read_bytes()[467:470] == bytes([3, 32, 255])
    keel("resize", location, "100M")
    assert disk.read_bytes()[467:470] == bytes([3, 32 | 0xc0, 255])


@pytest.mark.parametrize("layout, qcow2, expected", [
    ("bare", "", 40 * MIB), ("logical", "", 35 * MIB), ("gpt", "compat=1.1", 37 * MIB - 20480)])
def test_with_no_size_it_fills_a_disk_that_was_enlarged(keel, work, layout, qcow2, expected):
    disk, location = make(work, layout, qcow2=qcow2)
    tool(need("qemu-img"), "resize", "-f", "qcow2" if qcow2 else "raw", disk, "40M")
    before = disk.read_bytes()
    assert keel.json("recover", "disk")["pending"] == [] and disk.read_bytes() == before
    keel("resize", location)
    assert check(disk, location) == (expected, expected, 40 * MIB)
    assert not keel.json("resize", location)["changed"]


def test_a_partition_grows_as_far_as_the_next(keel, work):
    disk, _ = make(work, "two")
    refused(keel, disk, "disk@p1", "7M", kind="refused",
            words="partition 2 follows it, so it can have at most 6291456 bytes")
    keel("resize", "disk@p1")
    assert check(disk, "disk@p1") == (6 * MIB, 6 * MIB, 16 * MIB)
    assert check(disk, "disk@p2")[0] == 8 * MIB


def test_a_relative_size_counts_from_the_filesystem(keel, work):
    disk, location = make(work, "gpt")
    sfdisk(disk, "-q", "-N", 2, script=",12MiB\n")
    keel("resize", f"disk@{3 * MIB}", "+2M")
    assert check(disk, location) == (10 * MIB, 12 * MIB, 16 * MIB)


def test_a_hybrid_mbr_is_kept_right_or_refused(keel, work):
    disk, location = make(work, "gpt")
    entries = [(0xee, 1, 2047), (0x0c, 2048, 4096), (0x83, 6144, 16384)]
    write_at(disk, 446, b"".join(struct.pack("<4xB3x2I", *entry) for entry in entries))
    keel("resize", location, "32M")
    assert list(struct.iter_unpack("<4xB3x2I", disk.read_bytes()[446:494])) == \
        [*entries[:2], (0x83, 6144, 65536)]
    assert check(disk, location)[0] == 32 * MIB
    write_at(disk, 490, struct.pack("<I", 60000))
    refused(keel, disk, location, "64M", kind="refused", words="entry 3 of the hybrid MBR")


@pytest.mark.parametrize("label", ["gpt", "dos"])
def test_sectors_of_4096_bytes(keel, work, label):
    disk = work / "disk"
    tool("truncate", "-s", "16M", disk)
    (work / "script").write_text(f"label: {label}\n256,2048\n")
    tool("fdisk", "-b", 4096, disk, input=f"I\n{work}/script\nw\n".encode())
    format_at(disk, MIB, 8 * MIB)
    keel("resize", "disk", 30 * MIB + 1024)
    said = subprocess.run(["fdisk", "-b", "4096", disk], input="v\np\nq\n", capture_output=True,
                          text=True, check=True)
    assert said.stderr == "" and "No errors detected" in said.stdout and " 30M " in said.stdout
    assert check_filesystem(disk, MIB) == 30 * MIB


def test_snapshots_keep_their_size_and_their_contents(keel, work):
    disk, location = make(work, "gpt", qcow2="cluster_size=1024")
    tool("qemu-img", "snapshot", "-c", "old", disk)
    keel("resize", location, "100M")
    assert check(disk, location)[0] == 100 * MIB
    tool("qemu-img", "snapshot", "-a", "old", disk)
    assert check(disk, location) == (8 * MIB, 8 * MIB, 16 * MIB)
    tool("qemu-img", "amend", "-o", "compat=0.10", disk)
    refused(keel, disk, location, "100M", kind="not_supported", words="version 2")


def test_sizes_that_cannot_be_had_are_refused(keel, work):
    disk, location = make(work, "mbr", "-b", "4096")
    refused(keel, disk, location, "4M", kind="invalid", words="keel create --from")
    refused(keel, disk, location, "2T", kind="limit", words="an MBR describes less than 2 TiB")
    refused(keel, disk, location, "1G", kind="no_space", words="ulimit -f",
            under=["prlimit", f"--fsize={100 * MIB}"])
    for size in "0", "1.5G", "+", "big", "2GB", "2Gi", "2GiBs", "2iB":
        assert "SIZE must be" in keel("resize", location, size, code=2).err
    disk, location = make(work, "bare", qcow2="cluster_size=512")
    refused(keel, disk, location, "129G", kind="limit", words=f"at most {128 * GIB} bytes")


def test_volumes_that_cannot_grow_are_refused(keel, work):
    disk = work / "disk"
    for contents, location, kind, words in [
            (volume(work, "vfat", "x"), "disk", "not_supported", "keel create --from"),
            (volume(work, "squashfs", "x"), "disk", "read_only", "read-only"),
            (bytes(5120) + volume(work, "ext2", "x"), "disk@5120", "refused", "a larger file")]:
        disk.write_bytes(contents)
        refused(keel, disk, location, "+8M", kind=kind, words=words)


@pytest.mark.parametrize("layout", ["bare", "mbr", "gpt"])
def test_data_after_the_volume_is_refused(keel, work, layout):
    disk, location = make(work, layout)
    with disk.open("ab") as file:
        file.write(b"a signature".ljust(300 if layout == "mbr" else 100000, b"\0"))
    for size in ["+32M"], []:
        refused(keel, disk, location, *size, kind="refused", words="other data follows")
    assert not keel.json("resize", location, "8M")["changed"]


def test_data_in_the_last_sector_is_no_obstacle_to_a_size_that_ends_before_it(keel, work):
    """As on the copy of a memory card that has had other uses."""
    disk, location = make(work, "mbr")
    size = disk.stat().st_size
    write_at(disk, size - 512, b"\xa5" * 512)
    keel("resize", location, "+2M")
    assert check(disk, location) == (10 * MIB, 10 * MIB, size)
    assert disk.read_bytes().endswith(b"\xa5" * 512)


def test_the_journal_is_erased_by_a_change_that_comes_with_or_after_a_growth(keel, work):
    def journal_is_erased():
        data = subprocess.check_output(["debugfs", "-R", "cat <8>", disk],
                                       stderr=subprocess.DEVNULL)
        return data[1024:] == bytes(MIB - 1024)

    disk, location = make(work, "bare", "-b", "1024")
    keel("resize", location, "+1M")
    assert not journal_is_erased()
    keel("mkdir", "disk:/new")
    assert journal_is_erased()
    (work / "large").write_bytes(b"\xa5" * (9 * MIB))
    keel("cp", "--grow", "large", "disk:/")
    assert journal_is_erased()
    keel("resize", location, "+1M", env=os.environ | {"SOURCE_DATE_EPOCH": "1700000000"})
    assert journal_is_erased()


def test_a_unit_is_spelled_as_for_truncate(keel, work):
    _, location = make(work, "bare")
    for size in "1G", "1g", "1GiB", "1024mib", "+1016MiB":
        assert keel.json("resize", "-n", location, size)["after"]["filesystem_bytes"] == GIB


@pytest.mark.parametrize("layout", ["mbr", pytest.param("gpt", marks=long)])
def test_a_deleted_partition_is_free_space(keel, work, layout):
    disk, location = make(work, layout)
    write_at(disk, 11 * MIB, b"\xa5" * (4 * MIB))
    keel("resize", location, "40M")
    assert check(disk, location)[0] == 40 * MIB


def test_a_table_that_lies_inside_a_partition_is_refused(keel, work):
    disk, location = make(work, "mbr")
    write_at(disk, 454, struct.pack("<I", 0))
    refused(keel, disk, location, "32M", kind="corrupt", words="lies inside a partition")


def test_a_damaged_primary_gpt_is_refused_and_a_damaged_backup_replaced(keel, work):
    disk, location = make(work, "gpt")
    write_at(disk, 1024 + 127 * 128 + 60, b"x")
    refused(keel, disk, location, "32M", kind="corrupt", words="primary GPT is damaged")
    write_at(disk, 1024 + 127 * 128 + 60, b"\0")
    write_at(disk, 16 * MIB - 512, b"damage")
    keel("resize", location, "32M")
    assert check(disk, location)[0] == 32 * MIB


@pytest.mark.parametrize("qcow2", ["", pytest.param("cluster_size=4096", marks=long)])
def test_the_bytes_are_reproducible(keel, work, qcow2):
    disk, _ = make(work, "gpt", qcow2=qcow2)
    shutil.copy(disk, work / "twin")
    for name, zone in ("disk", "UTC"), ("twin", "Asia/Tokyo"):
        env = os.environ | {"SOURCE_DATE_EPOCH": "1700000000", "TZ": zone}
        keel("resize", name, "40M", env=env)
    data = disk.read_bytes()
    assert data == (work / "twin").read_bytes()
    assert b"KGR1" not in data and b"keel: growing" not in data


@long
@pytest.mark.parametrize("layout, qcow2",
                         [("bare", ""), ("logical", ""), ("gpt", "cluster_size=512")])
def test_far_beyond_the_reserved_descriptors(keel, work, layout, qcow2):
    disk, location = make(work, layout, qcow2=qcow2)
    keel("resize", location, "100G")
    assert check(disk, location)[0] == 100 * GIB


@pytest.mark.root
def test_a_host_filesystem_that_cannot_hold_the_size_is_refused(keel, work, mounts):
    disk, _ = make(mounts.fresh("ext3", "32M", "-b", "1024"), "gpt")
    refused(keel, disk, disk, "20G", kind="no_space", words="the host's filesystem holds no file")


@pytest.mark.root
@pytest.mark.parametrize("layout", ["logical", "gpt"])
def test_linux_is_told_of_the_larger_partition_on_a_device(keel, work, mounts, layout):
    disk, location = make(work, layout)
    with disk.open("ab") as file:
        file.write(b"\xa5" * (16 * MIB))
    with loop_device(disk, "--partscan") as device:
        # For a kernel that reads no partition table itself.
        subprocess.run(["partx", "--add", device], check=False, capture_output=True)
        listed = Path(f"/sys/class/block/{device.name}p{location[-1]}/size")
        assert int(listed.read_text()) * 512 == 8 * MIB
        report = keel.json("resize", device, "40M", code=1)
        assert report["kind"] == "no_space" and "the device has 33554432 bytes" in report["error"]
        after = keel.json("resize", device)["after"]
        assert int(listed.read_text()) * 512 == after["volume_bytes"] > 26 * MIB
    assert check(disk, location) == tuple(after.values())
    offset = partitions(disk)[int(location[-1])]["start"] * 512
    top = mounts.image(disk, options=f"rw,offset={offset},sizelimit={after['volume_bytes']}")
    (top / "large").write_bytes(b"x" * (18 * MIB))
    assert (top / "dir/file").read_bytes() == PAYLOAD
