"""Bombs and streams without end meet a limit, within the caps on memory and time."""

import io
import subprocess
import tarfile
import zipfile

import pytest

from harness import finish
from hostile import ENVIRONMENT, LIMITS, MIB, Sandbox

pytestmark = pytest.mark.root

GIB = 1 << 30


def header(name, size=0, kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.GNU_FORMAT)


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


@pytest.fixture
def sandbox(keel, mounts):
    return Sandbox(keel, mounts.tmpfs(options="size=16m"))


def run_on_endless(sandbox, work, start, repeated, *args):
    """`start` comes once on standard input, and then `repeated` for ever."""
    (work / "start").write_bytes(start)
    (work / "repeated").write_bytes(repeated * max(1, MIB // len(repeated)))
    with subprocess.Popen(["sh", "-c", "cat start && while cat repeated; do :; done"], cwd=work,
                          stdout=subprocess.PIPE) as source:
        process = sandbox.keel.start(*args, under=LIMITS, stdin=source.stdout,
                                     env=ENVIRONMENT | {"TMPDIR": str(sandbox.root)})
        return sandbox.check(finish(process, None))


ENDLESS = {
    "text": (b"", b"y\n", "does not start as any archive"),
    "zeros": (b"", bytes(512), "does not start as any archive"),
    "one name": (b"", header("a"), "--max-entries"),
    "one file with data": (b"", header("a", 512) + bytes(512), "space|--max-entries"),
    "one huge file": (header("a", 1 << 60), bytes(512), "space|--max-spool"),
    "long names": (b"", header("././@LongLink", 1, b"L") + b"a".ljust(512, b"\0"), "entry|header"),
    "after the end": (header("a") + bytes(1024), b"x", "end"),
    "empty frames": (b"", zstd(b""), "zstd"),
    "a zip": (b"PK\3\4", b"x", "space"),
    "a container's blob": (header("blobs/sha256/" + "0" * 64, 1 << 40), bytes(512), "--max-spool"),
}


@pytest.mark.parametrize("job", ["sync", pytest.param("ls", marks=pytest.mark.long),
                                 pytest.param("cat", marks=pytest.mark.long)])
@pytest.mark.parametrize("name", ENDLESS)
def test_a_stream_without_end_is_refused(sandbox, work, name, job):
    start, repeated, words = ENDLESS[name]
    operands = {"sync": ["--delete", "-", sandbox.dest], "ls": ["-"], "cat": ["-:/a"]}[job]
    result = run_on_endless(sandbox, work, start, repeated, job, "--max-entries=20000", *operands)
    assert result.code and any(word in result.err for word in words.split("|")), result.err


def test_a_file_that_is_replaced_for_ever_fills_the_destination(sandbox, work):
    frame = zstd(header("a", 4 * MIB) + bytes(4 * MIB))
    assert "space" in run_on_endless(sandbox, work, b"", frame, "sync", "-", sandbox.dest).err


@pytest.mark.parametrize("job", ["sync", "cp", "export", "create"])
def test_a_terabyte_of_zeros_is_refused_at_its_header(sandbox, work, job):
    frame = zstd(bytes(64 * MIB))
    (work / "bomb.tar.zst").write_bytes(zstd(header("a", 1024 * GIB)) + frame * (16 * 1024)
                                        + zstd(bytes(1024)))
    args = {"sync": ["bomb.tar.zst", sandbox.dest], "cp": ["-r", "bomb.tar.zst:/", sandbox.dest],
            "export": ["bomb.tar.zst", "-o", sandbox.dest / "x.tar"],
            "create": [sandbox.dest / "x.img", "--from", "bomb.tar.zst"]}[job]
    result = sandbox.run(job, *args)
    assert result.code and ("space" in result.err or "--max-spool" in result.err), result.err


def test_a_bomb_is_not_passed_over_either(sandbox, work):
    """From a pipe, that shows only once it has passed the spool's limit."""
    frame = zstd(bytes(64 * MIB))
    (work / "bomb").write_bytes(zstd(header("a", 100 * GIB)) + frame * 1600 + zstd(bytes(1024)))
    assert "passed over" in sandbox.run("ls", "bomb").err
    result = run_on_endless(sandbox, work, zstd(header("a", 3 * GIB)), frame,
                            "ls", "--max-spool=256M", "-")
    assert "passed over" in result.err


def test_a_zip_that_is_larger_than_the_destination_is_refused(sandbox, work):
    with zipfile.ZipFile(work / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("big", bytes(32 * MIB))
    assert "not enough space" in sandbox.run("sync", "bomb.zip", sandbox.dest).err
    assert "not enough space" in sandbox.run("create", sandbox.dest / "x", "--from", "bomb.zip").err


def test_a_sparse_file_of_an_exabyte_takes_no_time_or_room(sandbox, work):
    sparse = b"1\n%d\n1\n" % ((1 << 60) - 1)
    info = tarfile.TarInfo("GNUSparseFile.0/a")
    info.size = 513
    info.pax_headers = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.name": "big",
                        "GNU.sparse.realsize": str(1 << 60)}
    with tarfile.open(work / "x.tgz", "w:gz") as archive:
        archive.addfile(info, io.BytesIO(sparse.ljust(512, b"\0") + b"x"))
    for _ in range(2):  # the second time it is compared
        finish(sandbox.start("sync", "x.tgz", sandbox.dest))
    status = (sandbox.dest / "big").stat()
    assert status.st_size == 1 << 60 and status.st_blocks <= 128
