"""Erasing below the filesystem: in raw and qcow2 files on several hosts, and on block devices."""

import fcntl
import json
import os
import shutil
import struct
import zlib
from contextlib import contextmanager, suppress

import pytest

from disk_files import to_qcow2
from e2fsprogs import ext, fsck
from harness import killed_at, tool
from mounting import need_fuse
from trees import build, noise

SECRET = b"s3cr3t-marker"
MIB = 1 << 20
KEPT = b"".join(b"kept line %d\n" % number for number in range(9000))
PLANTED = {"a-kept": KEPT, "app/small": SECRET, f"app/{SECRET.decode()}": "",
           "app/large": b"".join(SECRET + b"%d" % number for number in range(15_000)),
           "z-kept": KEPT}
QCOW2 = {"plain": [], "compressed": ["-c"],
         "version 2": ["-c", "-o", "compat=0.10,cluster_size=4096"],
         "subclusters": ["-o", "extended_l2=on,cluster_size=128k"],
         "preallocated": ["-o", "preallocation=metadata"]}


@pytest.fixture
def work(memory):
    return memory


def planted(work, form, kind="ext4"):
    raw = ext(work / "disk.img", build(work / "tree", PLANTED), kind, "4M")
    if form == "raw":
        return raw
    tool("qemu-img", "convert", "-f", "raw", "-O", "qcow2", *QCOW2[form], raw, work / "disk.qcow2")
    return work / "disk.qcow2"


def stream_offsets(data):
    """Where each compressed cluster of a qcow2 file starts."""
    if not data.startswith(b"QFI\xfb"):
        return
    bits, _, _, l1_entries, l1_at = struct.unpack_from(">IQIIQ", data, 20)
    for l1_entry in struct.unpack_from(f">{l1_entries}Q", data, l1_at):
        if table_at := l1_entry & (1 << 56) - 1:
            for entry in struct.unpack_from(f">{1 << bits - 3}Q", data, table_at):
                if entry >> 62 == 1:
                    yield entry & (1 << 70 - bits) - 1


def inflated(data, at):
    """As much as can be decompressed from there, even of a stream that is cut short."""
    stream, plain = zlib.decompressobj(-15), b""
    with suppress(zlib.error):
        while not stream.eof and at < len(data):
            plain += stream.decompress(data[at:at + 256])
            at += 256
    return plain


def has_secret(image, original):
    """keel moves no stream, so any that is left starts where one did in the original."""
    data = image.read_bytes()
    return SECRET in data or any(SECRET in inflated(data, at) for at in stream_offsets(original))


def assert_sound(image):
    if image.suffix == ".qcow2":
        tool("qemu-img", "check", "-f", "qcow2", image)
        tool("qemu-img", "convert", "-f", "qcow2", image, image := image.with_suffix(".decoded"))
    fsck(image)
    for name in ("a-kept", "z-kept"):
        assert tool("debugfs", "-R", f"cat {name}", image).encode().endswith(KEPT)


def allocated(image):
    return image.stat().st_blocks * 512


@contextmanager
def attached(image, *options):
    device = tool("losetup", "--find", "--show", *options, image).strip()
    try:
        yield device
    finally:
        tool("losetup", "--detach", device)


@pytest.mark.parametrize("form", QCOW2)
def test_nothing_is_left_in_a_qcow2_file(user, work, form):
    image = planted(work, form)
    original = image.read_bytes()
    assert has_secret(image, original)
    user.own(work)
    assert not user("rm", "-r", "disk.qcow2:/app").err
    assert not has_secret(image, original)
    assert_sound(image)


@pytest.mark.parametrize("form", ["plain", "compressed"])
def test_the_opt_out(keel, work, form):
    image = planted(work, form)
    original = image.read_bytes()
    keel("rm", "-r", "--no-erase", "disk.qcow2:/app")
    assert has_secret(image, original)
    assert_sound(image)


@pytest.mark.parametrize("form", ["raw", "compressed"])
@pytest.mark.parametrize("host", ["ext4", "ramfs"])
def test_on_a_host_with_holes_and_on_one_without(keel, work, mounts, host, form):
    place = mounts.fresh(size="16M") if host == "ext4" else mounts.mount(host, "-t", host, host)
    made = planted(work, form)
    image = shutil.copy(made, place / made.name)
    keel("rm", "-r", f"{image}:/app")
    assert not has_secret(image, made.read_bytes())
    assert_sound(image)


@pytest.mark.root
@pytest.mark.parametrize("form, host, sector", [
    ("raw", "tmpfs", 512), ("raw", "ramfs", 4096), ("compressed", "tmpfs", 4096)])
def test_on_a_block_device(keel, work, mounts, form, host, sector):
    """A loop device can promise zeros only if its file can have holes."""
    made = planted(work, form)
    image = shutil.copy(made, mounts.mount(host, "-t", host, host) / made.name)
    os.truncate(image, 4 * MIB)
    with attached(image, f"--sector-size={sector}") as device:
        keel("rm", "-r", f"{device}:/app")
    assert not has_secret(image, made.read_bytes())
    assert_sound(image)


@pytest.mark.parametrize("form", ["raw", "plain"])
def test_zeros_and_removed_files_take_no_room(keel, work, form):
    image = ext(work / "disk.img", None, "ext4", "32M", "-b", 1024)
    if form != "raw":
        image = to_qcow2(image, work / "disk.qcow2")
    empty, slack = allocated(image), 128 << 10
    build(work / "new", {"zeros": bytes(8 * MIB), "data": noise(4 * MIB)})
    keel("sync", "new", f"{image}:/new")
    assert 4 * MIB - slack < allocated(image) - empty < 4 * MIB + slack
    assert keel("cat", f"{image}:/new/zeros").data == bytes(8 * MIB)
    keel("rm", f"{image}:/new/data")
    assert allocated(image) < empty + slack
    if form != "raw":
        extents = json.loads(tool("qemu-img", "map", "--output=json", image))
        assert sum(extent["length"] for extent in extents if extent["data"]) < MIB


def test_a_qcow2_file_loses_the_free_clusters_at_its_end(user, work):
    image = to_qcow2(ext(work / "disk.img", None, "ext4", "32M"), work / "disk.qcow2")
    length = image.stat().st_size
    (work / "data").write_bytes(noise(2 * MIB))
    user.own(work)
    user("cp", "data", "disk.qcow2:/")
    assert image.stat().st_size > length + MIB
    user("rm", "disk.qcow2:/data")
    report = json.loads(tool("qemu-img", "check", "--output=json", image))
    assert image.stat().st_size == report["image-end-offset"] < length + MIB / 2


def test_small_clusters_that_are_erased_one_by_one_become_holes(keel, work):
    tool("mkfs.fat", "-C", "-s", 1, image := work / "fat.img", 4096)
    build(work / "new", {f"{number:03}": SECRET for number in range(256)})
    keel("sync", "new/", "fat.img:/")
    full = allocated(image)
    for parity in (0, 1):
        keel("rm", *(f"fat.img:/{number:03}" for number in range(parity, 256, 2)))
    assert allocated(image) <= full - 256 * 512 + 2 * 4096
    tool("fsck.fat", "-n", image)


def test_the_opt_out_keeps_an_image_preallocated(keel, work):
    image = planted(work, "raw")
    image.write_bytes(image.read_bytes())
    (work / "zeros").write_bytes(bytes(MIB))
    keel("cp", "--no-erase", "zeros", "disk.img:/app/large")
    assert allocated(image) == 4 * MIB


def test_a_snapshot_keeps_its_data_and_the_user_is_told(keel, work):
    image = planted(work, "compressed")
    tool("qemu-img", "snapshot", "-c", "old", image)
    assert not keel("mkdir", "disk.qcow2:/new").err
    assert "snapshots" in keel("cp", "tree/a-kept", "disk.qcow2:/app/small").err
    assert not keel("rm", "--no-erase", "disk.qcow2:/app/small").err
    warning, = keel.json("rm", "-r", "disk.qcow2:/app")["warnings"]
    assert "snapshots" in warning["error"]
    tool("qemu-img", "convert", "-l", "old", image, work / "old.img")
    assert (work / "old.img").read_bytes() == (work / "disk.img").read_bytes()
    assert_sound(image)


@pytest.mark.parametrize("flags", [[], ["--no-erase"]])
def test_a_mount_erases_unless_told_not_to(keel, work, flags):
    need_fuse()
    image = planted(work, "raw")
    (work / "point").mkdir()
    keel("mount", "--rw", *flags, image, "point")
    try:
        shutil.rmtree(work / "point/app")
    finally:
        keel("umount", "point")
    assert (SECRET in image.read_bytes()) == bool(flags)


def test_a_writable_mount_warns_of_snapshots(keel, work):
    need_fuse()
    tool("qemu-img", "snapshot", "-c", "old", image := planted(work, "plain"))
    (work / "point").mkdir()
    for flags, warns in ([], False), (["--rw"], True), (["--rw", "--no-erase"], False):
        keel("mount", *flags, image, "point")
        assert ("has snapshots" in keel("umount", "point").err) == warns


@pytest.mark.parametrize("form", ["plain", "compressed"])
def test_recover_erases_what_a_deleted_snapshot_held(keel, work, form):
    image = planted(work, form)
    original = image.read_bytes()
    tool("qemu-img", "snapshot", "-c", "old", image)
    keel("rm", "-r", "disk.qcow2:/app")
    assert has_secret(image, original)
    tool("qemu-img", "snapshot", "-d", "old", image)
    keel("recover", image)
    assert not has_secret(image, original)
    assert_sound(image)


@pytest.mark.parametrize("form, kind, call, step", [
    ("compressed", "ext4", "fallocate", 5),
    *(pytest.param(form, kind, call, 1, marks=pytest.mark.long)
      for form in ("raw", "version 2", "subclusters") for kind in ("ext4", "ext2")
      for call in ("fallocate", "fdatasync"))])
def test_recovery_from_a_kill_finishes_the_erasing(keel, work, form, kind, call, step):
    image = planted(work, form, kind)
    original, finished = image.read_bytes(), 0
    for nth in range(1, 200, step):
        image.write_bytes(original)
        result = keel("rm", "-r", f"{image}:/app", under=killed_at(call, nth), code=None)
        if result.code == 0 and not result.err:
            break
        with image.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # until the server has gone
        had_secret = has_secret(image, original)
        keel("recover", image)
        assert_sound(image)
        if "app" not in keel("ls", image).out:
            assert not has_secret(image, original)
            finished += had_secret
    else:
        pytest.fail("the command never ran to its end")
    assert finished


def test_staged_data_in_clusters_that_were_never_counted_is_erased(keel, work):
    image = to_qcow2(ext(work / "disk.img", None, "ext4", "16M"), work / "disk.qcow2")
    build(work / "new", {f"{number}": SECRET * 40_000 for number in range(16)})
    keel("sync", "new", "disk.qcow2:/new", under=killed_at("pwrite64", 60), code=None)
    with image.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
    assert SECRET in image.read_bytes()
    keel("recover", image)
    assert SECRET not in image.read_bytes()
    tool("qemu-img", "check", image)
