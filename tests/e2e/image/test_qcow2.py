"""qcow2 images through the command, judged by qemu-img and e2fsck."""

import os
import random
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from e2fsprogs import ext, fsck
from harness import LONG, finish, killed_at, tool, wait_until
from trees import build, noise

MIB = 1 << 20
CLEAN, LEAKS = 0, 3


@pytest.fixture
def work(memory):
    """Flushes cost nothing here."""
    return memory


def convert(raw, *options):
    image = raw.with_suffix(".qcow2")
    tool("qemu-img", "convert", "-f", "raw", "-O", "qcow2", *options, raw, image)
    return image


def check(image):
    return subprocess.run(["qemu-img", "check", "-f", "qcow2", image], capture_output=True,
                          check=False).returncode


def decoded(image, *options):
    raw = image.parent / "decoded.raw"
    tool("qemu-img", "convert", "-f", "qcow2", "-O", "raw", *options, image, raw)
    return raw


@pytest.fixture
def image(work):
    return convert(ext(work / "disk.img", build(work / "tree", {"old/f": "old"})), "-c")


@pytest.mark.parametrize("who", ["keel", "user"])
def test_a_file_goes_into_one_partition_of_a_cloud_image(request, work, who):
    keel = request.getfixturevalue(who)
    volume = ext(work / "root.img", build(work / "tree", {"etc/cloud/cloud.cfg.d/old": "old"}))
    (work / "debian.img").write_bytes(bytes(MIB) + volume.read_bytes() * 2 + bytes(MIB))
    tool("sfdisk", "-q", work / "debian.img", input=b"label: gpt\n2048,16384\n18432,16384\n")
    before = (work / "debian.img").read_bytes()
    image = convert(work / "debian.img", "-c")
    tool("qemu-img", "snapshot", "-c", "old", image)
    (work / "99-site.cfg").write_bytes(site := noise(MIB))
    keel.own(work)

    keel("cp", "99-site.cfg", "debian.qcow2@p1:/etc/cloud/cloud.cfg.d/")
    assert check(image) == CLEAN
    assert keel("cat", f"debian.qcow2@{MIB}:/etc/cloud/cloud.cfg.d/99-site.cfg").data == site
    assert decoded(image, "-l", "old").read_bytes() == before
    after = decoded(image).read_bytes()
    assert after[:MIB] == before[:MIB] and after[9 * MIB:] == before[9 * MIB:]
    volume.write_bytes(after[MIB:9 * MIB])
    fsck(volume)
    tool("debugfs", "-R", f"dump /etc/cloud/cloud.cfg.d/99-site.cfg {work}/dumped", volume)
    assert (work / "dumped").read_bytes() == site


def test_a_fat_volume_is_written(keel, work):
    tool("mkfs.fat", "-C", work / "efi.img", 4096)
    image = convert(work / "efi.img", "-c", "-o", "compression_type=zstd,extended_l2=on")
    build(work / "new", {"EFI/BOOT/grub.cfg": "timeout=0"})
    keel("sync", "new/", "efi.qcow2:/")
    assert check(image) == CLEAN
    tool("fsck.fat", "-n", raw := decoded(image))
    assert tool("mtype", "-i", raw, "::EFI/BOOT/grub.cfg") == "timeout=0"


@pytest.mark.parametrize("packer", [["xz", "-0", "--block-size=64KiB"], ["gzip"]])
def test_a_compressed_qcow2_is_only_read(keel, work, image, packer):
    tool(*packer, image)
    packed, = work.glob("disk.qcow2.*")
    assert keel("cat", f"{packed}:/old/f").out == "old"
    assert "keel convert" in keel("mkdir", f"{packed}:/new", code=1).err


def test_a_writable_mount_keeps_qemu_off(keel, fuse, image):
    with fuse("--rw", image) as point:
        (point / "new").write_bytes(noise(MIB))
        for command in (["qemu-io", "-c", "write 0 512"], ["qemu-img", "check"]):
            done = subprocess.run([*command, image], capture_output=True, text=True, check=False)
            assert done.returncode == 1 and "lock" in done.stderr
    assert check(image) == CLEAN
    fsck(decoded(image))
    assert keel("cat", f"{image}:/new").data == noise(MIB)


def test_the_jail_bounds_the_growth_of_the_file(keel, work, image):
    bound = (image.stat().st_size + 8 * MIB) * 17 // 16 + 32 * MIB
    keel("mkdir", "disk.qcow2:/new", under=["strace", "-f", "-o", "calls", "-e", "trace=prlimit64"])
    limits = re.findall(r"RLIMIT_FSIZE, {rlim_cur=(\d+)(\*1024)?", (work / "calls").read_text())
    assert [int(count) * (1024 if unit else 1) for count, unit in limits] == [0, bound]


@contextmanager
def open_in_qemu(*arguments):
    with subprocess.Popen(["qemu-io", *arguments], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout.read(8) == b"qemu-io>"
        yield


@pytest.mark.parametrize("name, options", [
    ("disk.qcow2", ["-f", "qcow2"]), ("disk.qcow2", ["-r"]), ("disk.img", ["-f", "raw"])])
def test_a_disk_that_qemu_has_open_is_not_written(keel, work, image, name, options):
    before = (work / name).read_bytes()
    with open_in_qemu(*options, work / name):
        report = keel.json("mkdir", f"{name}:/new", code=1)
        assert report["kind"] == "busy" and "QEMU" in report["error"]
        assert keel("cat", f"{name}:/old/f").out == "old"
    assert (work / name).read_bytes() == before
    keel("mkdir", f"{name}:/new")


@pytest.mark.parametrize("kind", ["ext4", pytest.param("ext2", marks=pytest.mark.long)])
def test_a_killed_writer_leaks_at_most_and_recover_frees_that(keel, work, kind):
    image = convert(ext(work / "disk.img", build(work / "tree", {"f": "old"}), kind), "-c")
    tool("qemu-img", "snapshot", "-c", "old", image)
    (work / "f").write_bytes(new := noise(200_000))
    before, verdicts = image.read_bytes(), set()
    points = [("fdatasync", nth) for nth in range(2, 20 if LONG else 6)]
    points += [("fallocate", nth) for nth in range(1, 8 * LONG)]
    points += [("pwrite64", nth) for nth in random.Random(1).sample(range(1, 80), 40 * LONG)]
    for call, nth in points:
        image.write_bytes(before)
        keel("cp", "f", "disk.qcow2:/f", under=killed_at(call, nth), code=None)
        verdicts.add(check(image))
        keel("recover", image)
        assert check(image) == CLEAN
        fsck(decoded(image))
        assert keel("cat", "disk.qcow2:/f").data in (b"old", new)
    assert LEAKS in verdicts and verdicts <= {CLEAN, LEAKS}


def test_a_writer_with_nothing_to_do_frees_leaks(keel, image):
    tool("qemu-img", "snapshot", "-c", "lost", image)
    data = bytearray(image.read_bytes())
    data[60:72] = bytes(12)  # the snapshots' count and table
    image.write_bytes(data)
    keel("ls", image)
    assert image.read_bytes() == data and check(image) == LEAKS
    keel("recover", image)
    assert check(image) == CLEAN


@pytest.mark.long
def test_kills_of_the_command_in_a_large_sync(keel, work):
    image = convert(ext(work / "disk.img", None, "ext4", "64M"), "-o", "cluster_size=512")
    build(work / "new", {f"d/{number}": noise(100_000 + number) for number in range(200)})
    before = image.read_bytes()
    for grown in range(1, 20, 2):
        image.write_bytes(before)
        process = keel.start("sync", "new/", "disk.qcow2:/app")
        wait_until(lambda size=grown * MIB: image.stat().st_size > size)
        process.kill()
        assert finish(process, None).code in (0, -signal.SIGKILL)
        keel("recover", image)
        assert check(image) == CLEAN
        fsck(decoded(image))
        listed = keel("ls", "disk.qcow2:/app/d", code=None)
        assert len(listed.out.split()) == (0 if listed.code else 200)


def test_a_guest_s_header_does_not_make_a_raw_disk_a_qcow2(keel, work, image):
    tool("qemu-img", "create", "-f", "qcow2", "-u", "-b", "/etc/passwd", "-F", "raw",
         work / "header", "1M")
    with open(work / "disk.img", "r+b") as disk:
        disk.write(header := (work / "header").read_bytes()[:1024])
    assert "ambiguous" in keel("ls", "disk.img", code=2).err
    keel("mkdir", "--format", "raw", "disk.img:/new")
    assert keel("ls", "--format", "raw", "disk.img").out == "lost+found\nnew\nold\n"
    assert (work / "disk.img").read_bytes()[:1024] == header
    assert (work / "disk.img").stat().st_size == 8 * MIB


@pytest.mark.parametrize("words, named", [
    ("-f qcow2 -u -b secret\033[2J -F raw", "backing file ('secret\\x1b[2J')"),
    ("-f qcow2 -o data_file=secret", "external data file ('secret')"),
    ("-f qcow2 --object secret,id=s,data=x -o encrypt.format=aes,encrypt.key-secret=s", "AES"),
    ("-f qcow", "version 1")])
def test_what_is_not_read_is_named_and_no_path_is_opened(keel, work, words, named):
    tool("qemu-img", "create", *words.split(), "image", "1M", cwd=work)
    report = keel.json("ls", "image", code=2,
                       under=["strace", "-f", "-o", "calls", "-e", "trace=%file"])
    assert report["kind"] == "unsupported_format"
    assert named in report["error"] and "qemu-img convert" in report["error"]
    assert "secret" not in (work / "calls").read_text()


def test_a_corrupt_image_is_only_read(keel, image):
    data = bytearray(image.read_bytes())
    data[79] |= 2
    image.write_bytes(data)
    assert keel("cat", f"{image}:/old/f").out == "old"
    report = keel.json("mkdir", f"{image}:/new", code=1)
    assert report["kind"] == "read_only" and "qemu-img check -r all" in report["error"]
    assert image.read_bytes() == data
    tool("qemu-img", "check", "-r", "all", image)
    keel("mkdir", f"{image}:/new")


def test_a_full_host_disk_is_blamed_and_nothing_is_lost(keel, work, mounts, image):
    copy = mounts.tmpfs("host", "size=2m") / "disk.qcow2"
    copy.write_bytes(image.read_bytes())
    (work / "big").write_bytes(noise(3 * MIB))
    report = keel.json("cp", "big", f"{copy}:/", code=1)
    assert report["kind"] == "no_space" and "host disk" in report["error"]
    assert check(copy) in (CLEAN, LEAKS)
    image.write_bytes(copy.read_bytes())
    keel("recover", image)
    assert keel("ls", image).out == "lost+found\nold\n" and check(image) == CLEAN
    fsck(decoded(image))


@pytest.mark.root
def test_on_a_block_device_it_stays_within_the_device(keel, work, image):
    os.truncate(image, 3 * MIB)
    build(work / "new", {"small": noise(100_000), "big": noise(4 * MIB)})
    device = tool("losetup", "--find", "--show", image).strip()
    try:
        keel("cp", "new/small", f"{device}:/")
        report = keel.json("cp", "new/big", f"{device}:/", code=1)
    finally:
        tool("losetup", "--detach", device)
    assert report["kind"] == "no_space" and "device" in report["error"]
    assert check(image) in (CLEAN, LEAKS)
    keel("recover", image)
    assert keel("ls", image).out == "lost+found\nold\nsmall\n" and check(image) == CLEAN
