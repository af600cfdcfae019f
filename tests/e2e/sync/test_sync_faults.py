"""Whatever goes wrong during `keel sync`, the destination is the old tree or the new one."""

import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from harness import LONG, finish, mksquashfs
from syncing import children_of, packed, pair, refused, stage_of, version
from trees import File, HardLink, Symlink, assert_same, build, differences, noise, snapshot

MIB = 1 << 20
BULK_BYTES = 96 * MIB


def private_names(dest):
    """The entries of .keel without their IDs, and "journal" once there is one."""
    try:
        names = os.listdir(dest / ".keel")
    except FileNotFoundError:
        return set()
    prepared = any(os.path.exists(dest / ".keel" / name / "journal") for name in names)
    return {name.partition("-")[0] for name in names} | ({"journal"} if prepared else set())


def wait_while_running(process, condition):
    """False if the process ended first."""
    while not condition():
        if process.poll() is not None:
            return False
        time.sleep(0.0001)
    return True


def start_niced(keel, *args):
    """Start a sync that gives way to the test, even where both share one core."""
    return keel.start("sync", *args, under=["nice", "-n", "19"])


@pytest.mark.parametrize("who, form, place", [
    ("user", "zstd", "memory"),
    ("user", "tar.gz", "memory"),
    pytest.param("keel", "tar.zst", "work", marks=pytest.mark.long),
    pytest.param("keel", "directory", "work", marks=pytest.mark.long),
])
def test_recovery_from_200_kills_leaves_the_old_tree_or_the_new(request, who, form, place):
    keel, directory = request.getfixturevalue(who), request.getfixturevalue(place)
    trees = [build(directory / f"v{number}", version(number)) for number in range(2)]
    keel.own(directory)
    wanted, sources = [snapshot(tree) for tree in trees], [packed(tree, form) for tree in trees]
    rng, dest, stages, current = random.Random(1), directory / "dest", Counter(), 0
    kills = 2000 if LONG and place == "memory" else 200
    keel("sync", sources[0], dest)

    def rarest():
        return min(stages[stage] for stage in ("staging", "mid-apply", "committed"))

    # The commit is a small part of a run, so most delays count from a point on the way to it.
    # Each range adapts until most kills land before the end, however fast the machine is.
    spans = {None: 0.02, "tx": 0.002, "journal": 0.002, "done": 0.001}
    while stages.total() < kills or (rarest() < 10 and stages.total() < 5 * kills):
        anchor = rng.choice(list(spans))
        process = start_niced(keel, "--delete", sources[1 - current], dest)
        if wait_while_running(process, lambda: not anchor or anchor in private_names(dest)):
            time.sleep(rng.uniform(0, spans[anchor]))
        process.kill()
        result = finish(process, None)
        assert result.code in (0, -signal.SIGKILL), result.err

        mixed = snapshot(dest, skip=[".keel"])
        stage = stage_of(keel.json("recover", dest)["pending"])
        spans[anchor] *= 0.7 if not result.code or (anchor and stage == "outside") else 1.05
        found = snapshot(dest)
        if stage == "committed" or not result.code or (stage == "outside" and
                                                       differences(found, wanted[current])):
            current = 1 - current
        assert_same(found, wanted[current])
        if stage == "mid-apply":
            assert mixed not in wanted
        stages[stage] += result.code != 0

    print(dict(stages))
    assert rarest() >= 10, stages


def test_a_reader_never_finds_a_replaced_file_missing(keel, memory):
    names = [f"d/file{index}" for index in range(20)]
    texts = [b"old" * 5000, b"new" * 7000]
    trees = [build(memory / f"v{number}", dict.fromkeys(names, text) | {
        "d/link": Symlink(f"file{number}"), "d/alias": HardLink(f"d/file{number}"),
        "d/either": Symlink("file0") if number else text,
    }) for number, text in enumerate(texts)]
    dest, seen = memory / "dest", set()
    keel("sync", trees[0], dest)
    for step in range(1, 31):
        process = keel.start("sync", trees[step % 2], dest)
        while process.poll() is None:
            seen |= {(dest / "d" / name).read_bytes()
                     for name in ("file0", "file19", "link", "alias", "either")}
        finish(process)
    assert seen == set(texts)


@contextmanager
def caught_copying(keel, source, dest, *flags):
    """A sync that is stopped during the block, with some but not all of its data staged."""
    def staged_bytes():
        paths = [*dest.glob(".keel/tx-*/staged/*"), *dest.glob(".keel/tx-*/staged/incoming-*/*")]
        return sum(path.stat().st_blocks * 512 for path in paths if path.is_file())

    # With a core of its own, the sync could finish while the test waits for another.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {random.choice(list(cores))})
    process = start_niced(keel, "--json", "-j2", *flags, source, dest)
    try:
        assert wait_while_running(process, staged_bytes)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        assert staged_bytes() < BULK_BYTES - 8 * MIB
        yield process
    finally:
        os.sched_setaffinity(0, cores)
        process.send_signal(signal.SIGCONT)


@pytest.fixture
def bulk(work):
    """A source that takes a while to copy, and a destination that has an older version."""
    return pair(work, {"big": noise(1024) * (BULK_BYTES // 1024)}, {"big": "old", "other": "x"})


@pytest.mark.parametrize("form, name", [("lz4", "squashfs server"), ("tar.zst", "keel-archive")])
def test_a_server_that_is_killed_fails_the_sync(keel, bulk, form, name):
    tree, dest = bulk
    before = snapshot(dest)
    with caught_copying(keel, packed(tree, form), dest, "--delete", "-j1") as process:
        [server] = children_of(process.pid)
        os.kill(server, signal.SIGKILL)
    assert name in finish(process, 1).json["error"]
    assert_same(dest, before)


@pytest.mark.parametrize("form", ["directory", "lz4", "tar.zst"])
def test_an_interrupt_rolls_back(keel, bulk, form):
    tree, dest = bulk
    before = snapshot(dest)
    with caught_copying(keel, packed(tree, form), dest, "--delete") as process:
        process.send_signal(signal.SIGINT)
    result = finish(process, None)
    assert result.code != 0 and result.json["kind"] == "canceled"
    assert_same(dest, before)


@pytest.mark.parametrize("change", ["overwrite", "append", "truncate"])
def test_a_source_file_that_changes_while_it_is_read_fails_the_sync(keel, bulk, change):
    source, dest = bulk
    before = snapshot(dest)
    with caught_copying(keel, source, dest) as process, open(source / "big", "r+b") as file:
        times = os.stat(file.fileno())
        if change == "truncate":
            file.truncate(1)
        else:
            os.pwrite(file.fileno(), b"!", 0 if change == "overwrite" else BULK_BYTES)
        os.utime(file.fileno(), ns=(times.st_atime_ns, times.st_mtime_ns))
    report = finish(process, 1).json
    assert (report["kind"], report["path"]) == ("conflict", f"{source}/big")
    assert_same(dest, before)


@pytest.mark.parametrize("command", ["sync src dest", "apply -C dest set.json"])
def test_a_write_that_began_before_the_file_was_looked_at_does_not_tear_it(keel, work, command):
    """It has set the file's times already. On one core, a niced writer is still copying."""
    size = 32 * MIB
    source, dest = pair(work, {"f": b"o" * size}, {})
    build(work, {"set.json": '{"ops": [{"op": "write", "path": "f", "from_file": "src/f"}]}'})
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {random.choice(list(cores))})
    try:
        with open(source / "f", "rb", buffering=0) as file, subprocess.Popen([
                "nice", "-n", "19", sys.executable, "-Sc",
                f"import os; os.write(os.open('src/f', os.O_WRONLY), b'n' * {size})"],
                cwd=work) as writer:
            wait_while_running(writer, lambda: os.pread(file.fileno(), 1, 0) == b"n")
            keel(*command.split())
    finally:
        os.sched_setaffinity(0, cores)
    assert (dest / "f").read_bytes().count(b"n") == size


@pytest.mark.parametrize("change", ["overwrite", "truncate", "rename"])
def test_a_changed_image_fails_the_sync_unless_it_is_only_renamed_over(keel, work, bulk, change):
    tree, dest = bulk
    image = mksquashfs(tree, work / "image", "-noD")  # which no checksum guards
    before = snapshot(dest)
    with caught_copying(keel, image, dest, "--delete") as process, open(image, "r+b") as file:
        if change == "overwrite":
            os.pwrite(file.fileno(), b"!" * MIB, BULK_BYTES - 2 * MIB)
        elif change == "truncate":
            file.truncate(0)
        else:
            build(work, {"next": "x"}).joinpath("next").rename(image)
    report = finish(process, int(change != "rename")).json
    assert report.get("kind") == (None if change == "rename" else "conflict")
    assert_same(dest, tree if change == "rename" else before)


@pytest.mark.parametrize("source", ["tree/dest", "tree/dest/sub", "tree"])
def test_a_source_with_a_pending_transaction_is_refused(keel, work, bulk, source):
    root = build(work / "tree/dest", {"sub/a": "x"})
    with caught_copying(keel, bulk[0], root) as process:
        process.kill()
    finish(process, -signal.SIGKILL)
    assert "keel recover" in keel.json("sync", source, "copy", code=1)["error"]
    assert not (work / "copy").exists()
    keel("recover", root)
    keel("sync", source, "copy")


@pytest.mark.root
@pytest.mark.parametrize("form", ["directory", "zstd"])
@pytest.mark.parametrize("kind", ["tmpfs", "ext4"])
def test_a_full_disk_changes_nothing(keel, work, mounts, form, kind):
    disk = mounts.tmpfs(options="size=8m") if kind == "tmpfs" else mounts.fresh("ext4", "8M")
    dest = build(disk / "dest", {"a": "old", "gone": "old"})
    spec = {"a": b"x" * 6 * MIB} | {f"d/{index}": b"y" * 60000 for index in range(100)}
    source = packed(build(work / "src", spec), form)

    error = refused(keel, dest, "--delete", source, dest)["error"]
    need, room = map(int, re.findall(r"(\d+) bytes", error))
    assert need == 6 * MIB + 100 * 60000 and 4 * MIB < room <= 8 * MIB
    report = refused(keel, dest, "--delete", "--no-space-check", source, dest)
    assert report["kind"] == "no_space" and "bytes" not in report["error"]
    refused(keel, disk, "--no-space-check", source, disk / "new/dest")


@pytest.mark.root
def test_equal_files_and_holes_and_links_need_no_room(keel, work, mounts):
    source = build(work / "src", {"a": noise(3 * MIB), "b": HardLink("a"),
                                  "hole": File({50 * MIB: b"x"})})
    dest = mounts.tmpfs(options="size=4m")
    for origin in (packed(source, "zstd"), source, packed(source, "tar.zst")):
        keel("sync", origin, dest)
        assert_same(dest, source)


@pytest.mark.parametrize("damage, words", [
    (lambda image: image[:len(image) // 2], "truncated"),
    (lambda image: image[:300000] + bytes(2000) + image[302000:], "big"),
])
def test_a_damaged_image_is_bad_input(keel, work, damage, words):
    text = noise(MIB).hex()
    tree, dest = pair(work, {"a": "new", "big": text}, {"a": "old", "gone": "x"})
    image = packed(tree, "gzip")
    image.write_bytes(damage(image.read_bytes()))
    report = refused(keel, dest, "--delete", image, dest, code=2)
    assert words in report["path"] + report["error"]


def directory_entry(image, name):
    """Where an uncompressed image has the entry: offset, inode delta, type, length and name."""
    assert image.count(name) == 1
    return image.index(name) - 8


@pytest.mark.parametrize("fault, words", [("name", "twice"), ("directory", "second name")])
def test_a_repeated_name_or_directory_is_bad_input(keel, work, fault, words):
    tree, dest = pair(work, {"first-one/a": "x", "other-one/b": "x"}, {"keep": "x"})
    path = mksquashfs(tree, work / "image", "-noI", "-noX")
    image = bytearray(path.read_bytes())
    first, other = (directory_entry(image, name) for name in (b"first-one", b"other-one"))
    start, end = (8, 17) if fault == "name" else (0, 4)
    image[other + start:other + end] = image[first + start:first + end]
    path.write_bytes(image)
    assert re.search(f"{words}|order", refused(keel, dest, path, dest, code=2)["error"])
