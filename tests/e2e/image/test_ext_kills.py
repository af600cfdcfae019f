"""Kills of the command, or of its server, while it writes to an ext image."""

import fcntl
import json
import os
import random
import signal
from collections import Counter
from contextlib import suppress

import pytest

from e2fsprogs import ext, fsck
from harness import LONG, finish
from syncing import children_of, stage_of, version
from trees import assert_same, build, snapshot


@pytest.fixture
def work(memory):
    """Flushes cost nothing here, and a kill does not need them to."""
    return memory


def sync_until(keel, number, records, victim, operation=None):
    """Sync to a version, and kill after that many requests. Returns the result and the requests.

    The audit log goes to a small pipe, so keel is never far past the last record that was read.
    Threads make the count vary a little, so an exact point is found by counting one `operation`.
    """
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.fchmod(writer, 0o666)
    process = keel.start("sync", "--delete", f"--audit=/dev/fd/{writer}", f"v{number}",
                         "disk.img:/app", pass_fds=[writer])
    os.close(writer)
    seen, count = [], 0
    with open(reader, "rb", buffering=512) as log:
        for line in log:
            seen.append(line)
            counts = not operation or json.loads(line)["operation"] == operation
            count += counts
            if counts and count == records:
                for pid in [process.pid] if victim == "command" else children_of(process.pid):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
    # The server of a killed command holds the lock for a moment longer.
    with (keel.cwd / "disk.img").open() as image:
        fcntl.flock(image, fcntl.LOCK_EX)
    return finish(process, None), seen


def prepare(keel, work, kind):
    """An image at version 0. Returns, for a sync away from each version, where its flushes are."""
    for number in range(2):
        build(work / f"v{number}", version(number))
    ext(work / "disk.img", None, kind)
    keel.own(work)
    keel("sync", "v0", "disk.img:/app")
    logs = [sync_until(keel, number, None, None)[1] for number in (1, 0)]
    return [[at for at, line in enumerate(log) if json.loads(line)["operation"] == "fsync"]
            + [len(log)] for log in logs]


def holds(keel, number):
    """A directory's time is outside the guarantee."""
    changes = keel.json("sync", "-n", "--delete", f"v{number}", "disk.img:/app")["changes"]
    return all(item["type"] == "directory" and item.get("attrs") == ["mtime"] for item in changes)


@pytest.mark.parametrize("who, kind", [
    ("user", "ext4"), pytest.param("keel", "ext3", marks=pytest.mark.long)])
def test_recovery_from_kills_leaves_the_old_tree_or_the_new(request, work, who, kind):
    keel = request.getfixturevalue(who)
    flushes = prepare(keel, work, kind)
    rng, stages, current = random.Random(1), Counter(), 0
    while stages.total() < (200 if LONG else 60):
        victim, marks = rng.choice(["command", "server"]), [10, *flushes[current]]
        span = rng.randrange(len(marks) - 1)
        result, _ = sync_until(keel, 1 - current, rng.randint(marks[span], marks[span + 1]), victim)
        assert result.code in ((0, -signal.SIGKILL) if victim == "command" else (0, 1, 3))

        stage = stage_of(keel.json("recover", "disk.img")["pending"])
        fsck(work / "disk.img")
        changed = holds(keel, 1 - current)
        assert changed or holds(keel, current)
        assert {0: changed, 1: not changed}.get(result.code, True), result.err
        assert keel("ls", "disk.img").out == "app\nlost+found\n"
        current ^= changed
        stages[stage] += result.code != 0
    print(dict(stages))
    assert min(stages[stage] for stage in ("staging", "mid-apply", "committed")) >= 1, stages


def test_what_is_pending_is_seen_refused_as_a_source_and_recovered_by_linux(keel, work, mounts):
    prepare(keel, work, "ext4")
    sync_until(keel, 1, 2, "command", "fsync")
    assert [item["action"] for item in keel.json("inspect", "disk.img:/app")["pending"]] == [
        "roll_back"]
    assert keel.json("cp", "-r", "disk.img:/app", "out", code=1)["kind"] == "pending"

    point = mounts.image(work / "disk.img", options="rw")
    assert keel.json("recover", "disk.img", code=1)["kind"] == "busy"
    assert stage_of(keel.json("recover", point)["pending"]) != "outside"
    assert sorted(os.listdir(point)) == ["app", "lost+found"]
    assert_same(snapshot(point / "app"), work / "v0", ignore={"mtime"})
