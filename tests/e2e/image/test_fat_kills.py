"""Signals to the command, or to its server, while it syncs to a FAT volume."""

import fcntl
import json
import os
import random
import signal
from collections import Counter
from contextlib import suppress

import pytest

from fat_tools import DROPPED, extracted, fat, fsck, fsck_report
from harness import LONG, finish, killed_at
from syncing import children_of
from trees import assert_same, build, differences, noise, snapshot

IGNORED = DROPPED | {"mtime"}


@pytest.fixture
def work(memory):
    """Flushes cost nothing here, and a kill does not need them to."""
    return memory


def version(number):
    """Between the two, files are replaced, come and go, and change their case or their kind."""
    spec = {f"dir{at % 4}/a long name {at}": noise(700 * at, number * (at % 2)) for at in range(24)}
    return spec | [{"README": "same", "Kind/file": "", "OLD/file": "old", "efi/x": "x"},
                   {"readme": "same", "kind": "file", "new/file": "new", "EFI/X": "y"}][number]


def prepare(keel, work, bits):
    for number in range(2):
        build(work / f"v{number}", version(number))
    image = fat(work / "disk.img", None, bits)
    keel("sync", "v0", "disk.img:/")
    return image


def await_server(image):
    """The server of a killed command holds the lock for a moment longer."""
    with image.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)


def sync_until(keel, number, count, victim, signal_number=signal.SIGKILL, operation=None):
    """Signal after that many requests. The audit log's pipe is small, so keel is not far ahead."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    process = keel.start("sync", "--delete", f"--audit=/dev/fd/{writer}", f"v{number}",
                         "disk.img:/", pass_fds=[writer])
    os.close(writer)
    seen = 0
    with open(reader, "rb", buffering=512) as log:
        for line in log:
            if operation in (None, json.loads(line)["operation"]):
                seen += 1
                for pid in [] if seen != count else (
                        [process.pid] if victim == "command" else children_of(process.pid)):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal_number)
    await_server(keel.cwd / "disk.img")
    return finish(process, None), seen


def version_held(keel, work):
    """Which version keel reads, both before recovery and after, and mtools too after it."""
    image = work / "disk.img"
    keel("sync", "--delete", "--force", image, "seen")
    seen = snapshot(work / "seen")
    held, = (number for number in range(2) if not differences(seen, work / f"v{number}", IGNORED))
    complaints = fsck_report(image)
    assert not complaints or "Dirty bit is set" in complaints
    keel("recover", image)
    fsck(image)
    assert_same(extracted(image), seen, IGNORED)
    return held, bool(complaints)


@pytest.mark.parametrize("bits", [12, 16, 32] if LONG else [12])
def test_a_kill_between_requests_leaves_the_old_tree_or_the_new(keel, work, bits):
    prepare(keel, work, bits)
    requests = [sync_until(keel, number, None, None)[1] for number in (1, 0)]
    rng, current, dirty_count = random.Random(bits), 0, 0
    for kills in range(100 if LONG else 4):
        victim = rng.choice(["command", "server"])
        # The first comes for certain after some data has been written, and long before the commit.
        count = rng.randrange(requests[current]) + 1 if kills else 10
        result, _ = sync_until(keel, 1 - current, count, victim,
                               operation=None if kills else "rename")
        assert result.code in ((0, -signal.SIGKILL) if victim == "command" else (0, 1, 3))
        held, was_dirty = version_held(keel, work)
        assert {0: held != current, 1: held == current}.get(result.code, True), result.err
        current, dirty_count = held, dirty_count + was_dirty
    assert dirty_count


@pytest.mark.long
@pytest.mark.parametrize("bits", [12, 16, 32])
def test_a_kill_at_each_flush_of_the_server_leaves_the_old_tree_or_the_new(keel, work, bits):
    image = prepare(keel, work, bits)
    clean, outcomes = image.read_bytes(), Counter()
    for nth in range(1, 20):
        image.write_bytes(clean)
        result = keel("sync", "--delete", "v1", "disk.img:/", under=killed_at("fdatasync", nth),
                      code=None)
        await_server(image)
        held, was_dirty = version_held(keel, work)
        assert {0: held == 1, 1: held == 0, 3: True}[result.code], result.err
        outcomes[held, was_dirty] += 1
        if result.code == 0 and not result.err:
            break
    assert outcomes[0, True] and outcomes[1, True] and outcomes[1, False], outcomes


def test_an_interrupt_among_the_renames_is_rolled_back(keel, work):
    prepare(keel, work, 12)
    renames = sync_until(keel, 1, None, None, operation="rename")[1]
    keel("sync", "--delete", "v0", "disk.img:/")
    current, interrupted = 0, 0
    for count in range(4, renames, 1 if LONG else 12):
        result, _ = sync_until(keel, 1, count, "command", signal.SIGINT, "rename")
        assert "rolling back failed" not in result.err
        current, was_dirty = version_held(keel, work)
        assert not was_dirty
        interrupted += not current
        keel("sync", "--delete", "v0", "disk.img:/")
    assert interrupted
