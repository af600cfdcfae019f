"""What `keel convert` reads, against the programs that write each format."""

import hashlib
import os
import random
import subprocess
import zipfile

import pytest

from harness import LONG, mkfs, tool
from piping import fifo_of, piped
from sparse_images import RAW, SKIP, simg
from trees import build, noise

MIB, PAGE = 1 << 20, 4096


def filtered(*command):
    def encode(source, out):
        with out.open("wb") as sink:
            subprocess.run([*command, source], stdout=sink, check=True)
    return encode


def qcow2(*options):
    return lambda source, out: tool("qemu-img", "convert", "-f", "raw", "-O", "qcow2", *options,
                                    source, out)


def zipped(method):
    def encode(source, out):
        with zipfile.ZipFile(out, "w", method) as archive:
            archive.write(source, "disk.img")
    return encode


ENCODERS = {
    "raw": filtered("cat"),
    "qcow2": qcow2(),
    "qcow2-preallocated": qcow2("-o", "preallocation=metadata"),
    "qcow2-zstd": qcow2("-c", "-o", "compression_type=zstd,extended_l2=on"),
    "simg": lambda source, out: tool("img2simg", source, out),
    "gzip": filtered("gzip", "-1c"),
    "bzip2": filtered("bzip2", "-1c"),
    "zstd": filtered("zstd", "-qc"),
    "xz": filtered("xz", "-0c", "-T1"),
    "xz-blocks": filtered("xz", "-0c", "--block-size=700000"),
    "zip": zipped(zipfile.ZIP_DEFLATED),
    "zip-stored": zipped(zipfile.ZIP_STORED),
}
NESTED = ["qcow2,xz-blocks", "simg,gzip", "qcow2,zip", "xz-blocks,zip-stored"]


def encode(path, formats):
    for name in formats.split(","):
        source, path = path, path.with_name(f"{path.name}.{name}")
        ENCODERS[name](source, path)
    return path


def write_disk(path, size=5 * MIB):
    """No filesystem: islands of data, among them pages of written zeros, and a hole at the end."""
    rng = random.Random(size)
    with path.open("wb") as disk:
        for _ in range(12):
            disk.seek(rng.randrange(size - 100000))
            disk.write(rng.randbytes(rng.randrange(3000)) + bytes(rng.randrange(20000)) + b"end")
        disk.truncate(size)
    return path


def data_pages(contents):
    return {at for at in range(0, len(contents), PAGE) if contents[at:at + PAGE].strip(b"\0")}


def assert_sparse_copy(path, contents, report):
    """`path` is on a tmpfs, which counts exactly the pages that were written."""
    assert path.read_bytes() == contents
    assert report["size_bytes"] == len(contents)
    assert report["data_bytes"] == len(data_pages(contents)) * PAGE
    if os.sysconf("SC_PAGESIZE") == PAGE:
        assert path.stat().st_blocks * 512 == report["data_bytes"]


@pytest.mark.parametrize("formats", [*ENCODERS, *NESTED])
def test_every_format_gives_the_disk_with_holes_for_its_zeros(user, work, memory, formats):
    disk = write_disk(work / "disk")
    source = encode(disk, formats)
    user.own(memory)
    report = user.json("convert", source, memory / "out")
    assert_sparse_copy(memory / "out", disk.read_bytes(), report)
    assert os.listdir(memory) == ["out"]


@pytest.mark.parametrize("formats", ["raw", "qcow2", "xz-blocks", "zip", "simg,gzip"])
def test_a_pipe_is_read_under_its_digest(keel, work, memory, formats):
    disk = write_disk(work / "disk", MIB)
    data = encode(disk, formats).read_bytes()
    words = ("convert", "--json", "-", memory / "out", "--sha256")
    assert piped(keel, data, *words, "0" * 64, code=2).json["kind"] == "corrupt"
    assert not os.listdir(memory)
    report = piped(keel, data, *words, hashlib.sha256(data).hexdigest()).json
    assert_sparse_copy(memory / "out", disk.read_bytes(), report)


@pytest.mark.parametrize("formats", ["raw", "gzip", "xz-blocks"])
def test_a_raw_disk_needs_no_spool(keel, work, formats):
    (work / "disk").write_bytes(noise(MIB + 1))
    source = encode(work / "disk", formats)
    with fifo_of(work / "fifo", source.read_bytes()) as fifo:
        for name in (source, fifo):
            keel("convert", "--max-spool=4k", name, "out")
            assert (work / "out").read_bytes() == noise(MIB + 1)


@pytest.mark.root
def test_a_block_device_is_read(keel, work):
    disk = write_disk(work / "disk")
    device = tool("losetup", "--find", "--show", "--read-only", disk).strip()
    try:
        keel("convert", device, "out")
        assert "its own source" in keel("convert", device, disk, code=1).err
        assert "is a block device" in keel("convert", "out", device, code=1).err
    finally:
        tool("losetup", "--detach", device)
    assert (work / "out").read_bytes() == disk.read_bytes()


@pytest.mark.parametrize("kind", ["raw", "qcow2", "simg"])
def test_the_holes_of_a_huge_disk_are_not_read(keel, work, memory, kind):
    size, source = 8 << 40, memory / "source"
    if kind == "simg":
        source.write_bytes(simg((SKIP, 1 << 30, b""), (RAW, 1, b"x" * PAGE),
                                (SKIP, (1 << 30) - 1, b"")))
    else:
        tool("qemu-img", "create", "-f", kind, source, size)
        tool("qemu-io", "-f", kind, "-c", f"write -P {ord('x')} {size // 2} {PAGE}", source)
    report = keel.json("convert", source, memory / "out")
    assert (report["size_bytes"], report["data_bytes"]) == (size, PAGE)
    with (memory / "out").open("rb") as out:
        assert os.pread(out.fileno(), PAGE + 2, size // 2 - 1) == b"\0" + b"x" * PAGE + b"\0"
        assert out.seek(0, os.SEEK_END) == size


def test_the_holes_of_a_preallocated_qcow2_file_are_not_read(keel, memory):
    size, source = 1 << 40, memory / "source"
    places = [PAGE, size // 3 // PAGE * PAGE, size // 2, size - PAGE]
    tool("qemu-img", "create", "-f", "qcow2", "-o", "preallocation=metadata,cluster_size=2M",
         source, size)
    tool("qemu-io", *(f"-cwrite -P {ord('x')} {at} {PAGE}" for at in places), source)
    assert keel.json("convert", source, memory / "out")["data_bytes"] == len(places) * PAGE
    with (memory / "out").open("rb") as out:
        assert all(os.pread(out.fileno(), PAGE, at) == b"x" * PAGE for at in places)


@pytest.fixture
def card(work):
    """A GPT disk. The first partition has ext2, and the second no filesystem."""
    disk = write_disk(work / "card")
    tool("sfdisk", "-q", disk,
         input=b"label: gpt\nstart=2048, size=2048\nstart=4097, size=4001, name=blob\n")
    with disk.open("r+b") as file:
        file.seek(MIB)
        file.write(mkfs(work / "part", "ext2", "1M", "-L", "boot").read_bytes())
    return disk


@pytest.mark.parametrize("formats", ["raw", "xz-blocks", *(["qcow2", "gzip", "zip"] * LONG)])
def test_a_partition_is_written_alone(keel, work, card, formats):
    source, whole = encode(card, formats), card.read_bytes()
    blob, boot = whole[4097 * 512:8098 * 512], whole[MIB:2 * MIB]
    for selector, wanted in [("p2", blob), ("label=blob", blob), ("label=boot", boot),
                             (MIB + 7, boot[7:])]:
        keel("convert", f"{source}@{selector}", "out")
        assert (work / "out").read_bytes() == wanted, selector
    assert "no partition 3" in keel("convert", f"{source}@p3", "out", code=1).err


def test_a_partition_that_is_cut_off_is_refused(keel, work):
    disk = write_disk(work / "disk")
    tool("sfdisk", "-q", disk, input=b"start=2048, size=2048\nsize=2048\nsize=2048\n")
    os.truncate(disk, 3 * MIB - 1)
    keel("convert", "disk@p1", "out")
    for source in ("disk@p2", "disk@p3"):
        assert "truncated" in keel("convert", source, "out", code=2).err


@pytest.mark.parametrize("formats", ["qcow2", "gzip", "xz-blocks", "zstd", "zip"])
def test_a_cut_download_leaves_the_old_file(keel, work, formats):
    source = encode(write_disk(work / "disk", MIB), formats)
    os.truncate(source, source.stat().st_size * 2 // 3)
    out = build(work / "dir", {"out": "old"}) / "out"
    keel("convert", source, out, code=2)
    assert out.read_text() == "old" and os.listdir(out.parent) == ["out"]


def test_the_format_can_be_pinned(keel, work, card):
    inner = encode(card, "qcow2")
    outer = encode(inner, "gzip")
    for pin, source, wanted in [("raw", inner, inner), ("raw", outer, outer),
                                ("gzip,raw", outer, inner), ("qcow2", outer, card),
                                ("ext", inner, card)]:
        keel("convert", "--format", pin, source, "out")
        assert (work / "out").read_bytes() == wanted.read_bytes(), pin
    piped(keel, outer.read_bytes(), "convert", "--format=raw", "-", "out")
    assert (work / "out").read_bytes() == outer.read_bytes()
    for pin, source in [("qcow2", card), ("simg", outer), ("xz", outer), ("zip", outer),
                        ("tar", card), ("squashfs", inner), ("squashfs", f"{card}@p1")]:
        keel("convert", "--format", pin, source, "refused", code=2)
    assert not (work / "refused").exists()


def test_a_guests_bytes_are_not_decoded_again(keel, work):
    guest = encode(write_disk(work / "disk", MIB), "gzip")
    os.truncate(guest, MIB)
    keel("convert", encode(guest, "qcow2"), "out")
    assert (work / "out").read_bytes() == guest.read_bytes()


@pytest.mark.parametrize("command, words", [
    ("tar -cf source tree", "a tar archive, and no disk"),
    ("tar -czf source tree", "a tar archive, and no disk"),
    ("zip -qr - tree > source", "2 files is no disk"),
    ("qemu-img create -q -f vmdk source 1M", "VMDK"),
    ("qemu-img create -q -f qed source 1M", "QED"),
    ("qemu-img create -q -f parallels source 1M", "Parallels"),
    ("qemu-img create -q -f vdi inner 1M && gzip < inner > source", "VDI"),
    ("qemu-img create -q -f qcow2 -u -b tree/a -F raw source 1M", "backing file"),
    ("touch source", "empty"),
])
def test_what_is_no_disk_that_keel_reads_is_never_copied_as_raw(keel, work, command, words):
    build(work / "tree", {"a": "1", "b": "2"})
    tool("sh", "-ec", command, cwd=work)
    for result in (keel("convert", "--json", "source", "out", code=2),
                   piped(keel, (work / "source").read_bytes(), "convert", "--json", "-", "out",
                         code=2)):
        assert result.json["kind"] == "unsupported_format" and words in result.json["error"]
    keel("convert", "source@p1", "out", code=2)
    assert not (work / "out").exists()


def test_a_source_must_be_a_disk_or_a_partition(keel, work, card):
    assert keel.json("convert", "missing", "out", code=1)["path"] == "missing"
    assert "is a directory" in keel("convert", ".", "out", code=1).err
    assert "path inside an image" in keel("convert", "card@p1:/etc", "out", code=2).err


@pytest.mark.parametrize("formats", ["qcow2", "gzip"])
def test_a_dry_run_reads_all_and_writes_nothing(user, work, formats):
    disk = write_disk(work / "disk", MIB)
    source, out = encode(disk, formats), build(work / "dir", {}) / "out"
    user.own(work)
    report = user.json("convert", "-n", source, out)
    assert report["dry_run"] and not os.listdir(out.parent)
    assert report | {"dry_run": False} == user.json("convert", source, out)
    assert "1.0 MiB, of which" in user("convert", "-v", source, out).out
    out.parent.chmod(0o555)
    assert user.json("convert", "-n", source, out, code=1)["path"] == str(out)
