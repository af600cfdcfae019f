"""A keel-archive that has been taken over can send keel any event, and does no harm with it."""

import os
import shutil
import struct

import pytest

from fake_archive import SLOT_BYTES, Event, file, install, piece, span
from harness import BUILD, Keel
from hostile import Sandbox
from trees import Symlink, build

SMALL, LARGE, MORE = Event.SMALL_FILES, Event.LARGE_FILE, Event.MORE_PIECES
BEGUN = (LARGE, file(2, 100) + piece(0, 10))


def summary(name=b"tar", traits=0, replicas=1):
    return (span(name) + struct.pack("<IqqI", traits, 0, 0, 0) + span(b"")
            + struct.pack("<QII", 0, 0, 0) + struct.pack("<BBII", 0, 0, replicas, 0))


def data(end, *pieces):
    return Event.DISK_DATA, struct.pack("<BQ", 1, end) + b"".join(pieces)


def disk(place, size, offset=0, name=b"gzip"):
    return Event.DISK, span(name) + struct.pack("<BQQ", place, offset, size)


NOT_READ, HANDED_OVER, INDEXED, STORED = range(4)

VIOLATIONS = {
    "no such event": [(max(Event) + 1, b"")],
    "no event": [(0, b"")],
    "bytes left over": [(Event.WORKING, b"x")],
    "input that is not fed": [(Event.NEED_INPUT, b"")],
    "a file of no directory": [(Event.NEED_FILE, span(b"index.json"))],
    "an overlong name": [(Event.NEED_ID, b"\1" + span(b"x" * 256))],
    "too many names": [(Event.NEED_ID, b"\1" + span(b"root"))] * 4097,
    "nothing replaced": [(Event.REPLACED, b"")],
    "a file replaced while it comes": [BEGUN, (Event.REPLACED, struct.pack("<2Q", 2, 1 << 60))],
    "more to hash than a slot": [(Event.HASH, struct.pack("<I", SLOT_BYTES + 1))],
    "an empty batch": [(SMALL, b"")],
    "an empty file": [(SMALL, file(2, 0))],
    "no node": [(SMALL, file(0, 1))],
    "a huge node": [(SMALL, file(1 << 40, 1))],
    "a node twice": [(SMALL, file(2, 1) * 2)],
    "a NUL in a path": [(SMALL, file(2, 1, path=b"a\0b"))],
    "a bad mode": [(SMALL, file(2, 1, mode=0o100644))],
    "a bad time": [(SMALL, file(2, 1, nanoseconds=10**9))],
    "more than a slot": [(SMALL, file(2, SLOT_BYTES) + file(3, 1))],
    "a small file with holes": [(SMALL, file(2, 10, 5))],
    "too many files": [(SMALL, b"".join(file(node, 1) for node in range(2, 300)))],
    "more stored than its size": [(LARGE, file(2, 1, 2) + piece(0, 2))],
    "a size past 2^63": [(LARGE, file(2, 1 << 63, 1) + piece(0, 1))],
    "a piece past the end": [(LARGE, file(2, 100, 10) + piece(95, 10))],
    "a piece that wraps": [(LARGE, file(2, 100) + piece(2**64 - 1, 10))],
    "a piece past its slot": [(LARGE, file(2, 2 * SLOT_BYTES) + piece(0, SLOT_BYTES + 1))],
    "an empty piece": [BEGUN, (MORE, piece(10, 0))],
    "pieces that go back": [BEGUN, (MORE, piece(5, 10))],
    "too many pieces": [(LARGE, file(2, 300) + b"".join(piece(at, 1) for at in range(300)))],
    "pieces of no file": [(MORE, piece(0, 1))],
    "a file inside a file": [BEGUN, (SMALL, file(3, 1))],
    "an end inside a file": [BEGUN, (Event.MOUNTED, summary())],
    "no archive after all": [(SMALL, file(2, 1)), (Event.UNKNOWN, b"")],
    "a copy of a file": [(Event.NOT_A_STREAM, b"")],
    "a list that nobody wants": [(Event.LISTED, bytes(6))],
    "an unknown format": [(Event.MOUNTED, summary(b"\033[2J"))],
    "a writable archive": [(Event.MOUNTED, summary(traits=1))],
    "no replicas": [(Event.MOUNTED, summary(replicas=0))],
    "a piece past the disk's end": [data(100, piece(95, 10))],
    "a piece of a disk that wraps": [data(100, piece(2**64 - 1, 10))],
    "a piece of a disk past its slot": [data(1 << 20, piece(0, SLOT_BYTES + 1))],
    "a disk that goes back": [data(100), data(200, piece(99, 10))],
    "a disk that shrinks": [data(100), data(99)],
    "a disk after a file": [(SMALL, file(2, 1)), data(100)],
    "a file in a disk": [data(100), (SMALL, file(2, 1))],
    "an archive after a disk": [data(100), (Event.MOUNTED, summary())],
    "a disk of another size": [data(100), disk(HANDED_OVER, 1 << 50)],
    "a disk both handed over and indexed": [data(100), disk(INDEXED, 100)],
    "a disk that is not read": [disk(NOT_READ, 0)],
    "a member outside the zip": [disk(STORED, 100, 1)],
    "an unknown compression": [disk(INDEXED, 100, name=b"\033[2J")],
}


@pytest.fixture
def sandbox(work, memory):
    for name in "keel", "keel-server":
        shutil.copy(BUILD / name, work)
    build(work, {"x.tar": "no matter"})
    return Sandbox(Keel(work / "keel", work), memory)


def sync(sandbox, source="x.tar"):
    result = sandbox.run("sync", "--delete", source, sandbox.dest)
    assert result.code
    return result.err


@pytest.mark.parametrize("name", VIOLATIONS)
def test_a_malformed_event_stops_the_helper(sandbox, work, name):
    install(work / "keel-archive", VIOLATIONS[name])
    assert "broke the protocol" in sync(sandbox)


def test_the_same_events_are_taken_when_they_are_well_formed(sandbox, work):
    """The paths only predict, so those that lead out of DEST are not followed."""
    paths = [b"../file", b"/etc/passwd", b".keel/x", b"", b"a//./file"]
    install(work / "keel-archive", [
        (SMALL, b"".join(file(10 + at, 3, path=path) for at, path in enumerate(paths))),
        BEGUN, (MORE, piece(10, 90)), (Event.NEED_SPOOL, b""), (Event.MOUNTED, summary())])
    assert "the tar server" in sync(sandbox)


def test_a_disk_inside_a_disk_without_end_is_refused(sandbox, work):
    install(work / "keel-archive", [data(4096, piece(0, 10), piece(100, 10)), data(1 << 20),
                                    disk(HANDED_OVER, 1 << 20)])
    assert "compressed more than 3 times" in sync(sandbox)


@pytest.mark.parametrize("event", [(Event.WORKING, b""), (Event.NEED_SPOOL, b""), data(100),
                                   (Event.HASH, bytes(4))])
def test_events_without_end_stop_the_helper(sandbox, work, event):
    install(work / "keel-archive", [], then_for_ever=event)
    assert "more events than its input can explain" in sync(sandbox)


@pytest.mark.parametrize("path, is_given", [
    ("index.json", True), ("blobs/sha256/0a", True), ("secret", False), ("../secret", False),
    ("blobs/../secret", False), ("blobs/sha256/../../secret", False), ("blobs/sha256/0b", False),
    ("blobs/sha256/0c", False), ("blobs/sha256/0d", False)])
def test_only_a_layouts_own_files_are_read_for_it(sandbox, work, path, is_given):
    build(work, {"secret": "x", "image/secret": "x", "image/oci-layout": "x",
                 "image/index.json": "x", "image/blobs/sha256/0a": "x",
                 "image/blobs/sha256/0b": Symlink("../../../secret"),
                 "image/blobs/sha256/0c": Symlink(str(work / "secret"))})
    os.mkfifo(work / "image/blobs/sha256/0d")
    install(work / "keel-archive", [(Event.NEED_FILE, span(path.encode())), (Event.UNKNOWN, b"")])
    sync(sandbox, "image:/")
    answers = (work / "keel-archive.answers").read_text().split()[2:]
    assert [answer for answer in answers if answer.startswith("01")] == [
        struct.pack("<BQ", 1, 1).hex()] * is_given
