"""Concurrent commands on one root wait for its lock, and none loses another's changes."""

import fcntl
import json
import os

import pytest

from e2fsprogs import ext, fsck
from harness import finish
from trees import build

COUNT = 20


@pytest.fixture
def work(memory):
    return memory


@pytest.mark.parametrize("where", ["one root", "nested roots", "an image"])
def test_twenty_commands_wait_say_what_for_and_all_take_effect(keel, work, where):
    top = build(work / "top", {"a/b/c/log": "end\n"})
    held = ext(work / "disk.img", top) if where == "an image" else top
    base = f"{held}:" if where == "an image" else top

    def command(number):
        """Each reads the log and writes it back longer, so an overlap would lose a line."""
        depth = 0 if where == "one root" else number % 4
        parts = ["a", "b", "c", "log"]
        root, path = "/".join([str(base), *parts[:depth], ""]), "/".join(parts[depth:])
        (work / str(number)).write_text(json.dumps({"ops": [
            {"op": "replace", "path": path, "find": "end", "replace": f"{number}\nend"}]}))
        return ["apply", "-C", root, number]

    build(work / "src", {f"d{number}/f": "x" for number in range(8)})
    others = [["sync", "src", f"{base}/a/new/sync"], ["cp", "-r", "src", f"{base}/a/b/cp"],
              ["mkdir", "-p", f"{base}/a/new/mkdir"], ["recover", f"{base}/a"]]
    lock = os.open(held, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        processes = [keel.start(*args) for args in [*map(command, range(COUNT)), *others]]
        lines = {process.stderr.readline().decode() for process in processes}
    finally:
        os.close(lock)
    for process in processes:
        finish(process)
    # On its way to the top, each holds its own root for a moment, and another may meet that.
    assert lines <= {f"keel: {held}{below}: waiting for another process to release its lock\n"
                     for below in ("", "/a", "/a/b", "/a/b/c")}

    *numbers, last = keel("cat", f"{base}/a/b/c/log").out.split()
    assert (sorted(map(int, numbers)), last) == (list(range(COUNT)), "end")
    found = keel("ls", "-R", f"{base}/").out
    assert {"a/new/sync/d7/f", "a/b/cp/d7/f", "a/new/mkdir"} < set(found.split())
    assert ".keel" not in found
    if where == "an image":
        fsck(held)


def test_twenty_syncs_to_nested_roots_that_do_not_exist_yet_leave_one_version(keel, work):
    names = [f"f{index}" for index in range(10)]
    for number in range(COUNT):
        build(work / str(number), {"sub/" * (number % 2) + name: str(number) for name in names})
    processes = [keel.start("sync", number, "new/top" + "/sub" * (1 - number % 2))
                 for number in range(COUNT)]
    for process in processes:
        finish(process)
    assert os.listdir(work / "new/top") == ["sub"]
    assert sorted(os.listdir(work / "new/top/sub")) == names
    assert len({(work / "new/top/sub" / name).read_text() for name in names}) == 1
