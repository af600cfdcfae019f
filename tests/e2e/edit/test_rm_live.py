"""`keel rm` beside a program that makes and removes temporary files."""

import shutil
import threading
from contextlib import contextmanager, suppress

import pytest

from harness import LONG
from trees import build

ROUNDS = range(1000 if LONG else 40)


@contextmanager
def churning(*directories):
    """In each directory, a file and a small tree keep coming and going under the same names."""
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            for directory in directories:
                with suppress(OSError):
                    (directory / "tmp").touch()
                    (directory / "work").mkdir(exist_ok=True)
                    (directory / "work/sub").mkdir(exist_ok=True)
                    (directory / "work/sub/part").touch()
            for directory in directories:
                (directory / "tmp").unlink(missing_ok=True)
                shutil.rmtree(directory / "work", ignore_errors=True)

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_tree_is_removed_while_its_entries_vanish(keel, memory):
    with churning(memory / "app/a", memory / "app/b"):
        for _ in ROUNDS:
            build(memory / "next", {"a/data": "", "b/data": ""}).rename(memory / "app")
            keel("rm", "-r", memory / "app")
            assert not (memory / "app").exists()


@pytest.mark.parametrize("flags, names", [("-f", ["a/tmp", "b/tmp"]),
                                          ("-rf", ["a/work", "b/tmp"])])
def test_operands_that_come_and_go_stop_nothing(keel, memory, flags, names):
    build(memory, {"a/keep": "", "b/keep": ""})
    with churning(memory / "a", memory / "b"):
        for count in ROUNDS:
            (memory / "a/old").touch()
            more = ["a/old", "b/work/sub/part"] * (count % 2)
            keel("rm", flags, *names, *more, cwd=memory)
            assert (memory / "a/old").exists() != bool(count % 2)
    assert (memory / "a/keep").exists() and (memory / "b/keep").exists()
