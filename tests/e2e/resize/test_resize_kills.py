"""`keel resize` is killed at each request and flush and at some writes, recovered, and repeated."""

import fcntl
import os
import shutil
from collections import Counter
from itertools import count

import pytest

from harness import killed_at
from resizing import MIB, PAYLOAD, check, make, partitions

long = pytest.mark.long
EPOCH = os.environ | {"SOURCE_DATE_EPOCH": "1700000000"}


@pytest.fixture
def work(memory):
    return memory


def kill(keel, disk, location, call, nth):
    """False if it finished. strace counts for each process, so a helper's death ends a run too."""
    result = keel("resize", location, "+24M", under=killed_at(call, nth), env=EPOCH, code=None)
    with disk.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
    return result.code != 0


def kill_keel(keel, disk, location, nth):
    """Kill keel itself, before its nth request to a helper."""
    under = [word for word in killed_at("sendto", nth) if word != "-f"]
    return keel("resize", location, "+24M", under=under, env=EPOCH, code=None).code != 0


def settle(keel, disk, location, expected):
    """Returns what recovery did, and whether the filesystem had grown."""
    assert keel("cat", f"{location}:/dir/file").data == PAYLOAD
    before = disk.read_bytes()
    planned = keel.json("inspect", "disk")["pending"]
    keel("resize", "-n", location, "32M")
    assert disk.read_bytes() == before
    assert keel.json("recover", "disk", env=EPOCH)["pending"] == planned
    size = check(disk, location)[0]
    assert size in (8 * MIB, 32 * MIB)
    if size == 8 * MIB:
        keel("resize", location, "+24M", env=EPOCH)
    assert check(disk, location) == expected
    assert b"KGR1" not in disk.read_bytes()
    return [item["action"] for item in planned if "resize" in item["action"]] + [size // MIB]


@long
@pytest.mark.parametrize("layout, options, qcow2", [
    ("bare", [], ""), ("bare", ["-O", "^has_journal"], ""), ("logical", [], ""), ("two", [], ""),
    ("bare", [], "cluster_size=512"), ("gpt", [], "cluster_size=512")])
def test_a_kill_at_any_point_is_recovered(user, work, layout, options, qcow2):
    disk, location = make(work, layout, *options, qcow2=qcow2)
    user.own(work)
    pristine, seen = disk.read_bytes(), Counter()
    user("resize", location, "+24M", env=EPOCH)
    expected = check(disk, location)
    for call, stride in ("request", 1), ("fdatasync", 1), ("pwrite64", 5):
        for nth in count(1, stride):
            disk.write_bytes(pristine)
            if not (kill_keel(user, disk, location, nth) if call == "request"
                    else kill(user, disk, location, call, nth)):
                break
            seen.update(settle(user, disk, location, expected))
    print(seen)
    assert seen[8] and seen[32]
    assert bool(seen["finish_resize"]) == bool(seen["drop_resize"]) == (layout in ("two", "gpt"))


def stop_with(keel, disk, location, stage):
    """Leave the intent at a stage, on a disk that has grown."""
    pristine = disk.with_name("pristine")
    shutil.copy(disk, pristine)
    for nth in count(10, 3):
        assert kill_keel(keel, disk, location, nth), "it never got there"
        with disk.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if file.read(773)[768:] == b"KGR1" + bytes([stage]) and disk.stat().st_size > 16 * MIB:
                return
        shutil.copy(pristine, disk)


def test_a_disk_with_several_volumes_is_recovered_without_naming_one(keel, work):
    disk, location = make(work, "two")
    stop_with(keel, disk, location, 2)
    assert settle(keel, disk, location, (32 * MIB, 32 * MIB, 40 * MIB)) == ["finish_resize", 8]


def test_a_writer_of_another_partition_finishes_the_table(keel, work):
    disk, location = make(work, "two")
    stop_with(keel, disk, location, 1)
    keel("mkdir", "disk@p1:/new")
    assert check(disk, location) == (8 * MIB, 32 * MIB, 40 * MIB)


@pytest.mark.parametrize("journal, nth", [("has_journal", 2), ("^has_journal", 3)])
def test_what_a_growth_left_past_a_bare_filesystem_is_not_other_data(keel, work, journal, nth):
    """By then the block log has written its record, into the highest blocks that it can."""
    disk, location = make(work, "bare", "-O", journal)
    assert kill(keel, disk, location, "fdatasync", nth)
    assert disk.read_bytes()[8 * MIB:-1024].strip(b"\0")
    assert settle(keel, disk, location, (32 * MIB,) * 3) == [8]


def test_a_pending_transaction_is_recovered_first(keel, work):
    disk, location = make(work, "gpt")
    for nth in count(1):
        keel("mkdir", f"{location}:/new", under=killed_at("fdatasync", nth), code=None)
        if any(item["action"] != "erase" for item in keel.json("inspect", location)["pending"]):
            break
        assert nth < 10
    keel("resize", location, "32M")
    assert ".keel" not in keel("ls", location).out
    assert check(disk, location)[0] == partitions(disk)[2]["size"] * 512 == 32 * MIB


def test_a_file_that_fails_to_grow_leaves_the_table_as_it_was(keel, work):
    disk, location = make(work, "gpt")
    before = disk.read_bytes()
    under = ["strace", "-o", os.devnull, "-P", disk, "-e", "inject=ftruncate:error=ENOSPC"]
    assert keel.json("resize", location, "32M", under=under, code=1)["kind"] == "no_space"
    assert disk.read_bytes() == before
