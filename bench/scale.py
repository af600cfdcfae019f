"""The scale rows, which run one keel command at two tree sizes and compare it with no other tool.
Its time and memory per entry must not grow with the tree.
"""

import json
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from .fixtures import CACHE, Fixtures, made_once, write_tar
from .measure import Failure, Timing, run, spawn, time_and_memory

FIXED_BYTES, FIXED_ARCHIVE_BYTES, BYTES_PER_ENTRY = 64 << 20, 96 << 20, 300
MAX_GROWTH = 1.5  # of the time per entry, at ten times the entries
FILES_PER_DIR = 99
MTIME = 1_000_000_000
COLUMNS = {"Row": 27, "µs per entry": 12, "Growth": 6, "CPU growth": 10, "Peak MiB": 9,
           "Bytes per entry": 15, "Target": 6}


class State(Enum):
    """What the destination is."""

    ABSENT = auto()
    EMPTY = auto()
    CURRENT = auto()
    STALE = auto()  # each file has a byte that the source's lacks; a hole, so it takes no page


@dataclass(frozen=True)
class Cost:
    timing: Timing
    memory: int


class Trees:
    """A source of `entries` entries, and a destination that successive rows reuse."""

    def __init__(self, fixtures: Fixtures, shape: str, entries: int, disk: Path,
                 tmpfs: Path) -> None:
        self.keel, self.shape, self.entries = fixtures.keel, shape, entries
        self.disk, self.dest, self.state = disk, tmpfs / "dest", State.ABSENT
        if shape == "flat":
            self.dirs, per_dir = ["."], entries
        else:
            per_dir = FILES_PER_DIR
            self.dirs = [f"folder-{i:05}" for i in range(entries // (per_dir + 1))]
        self.names = [f"file-{i:07}.txt" for i in range(per_dir)]
        self.file_count = len(self.dirs) * per_dir

    def each_dir(self, top: Path) -> Iterator[int]:
        for directory in self.dirs:
            fd = os.open(top / directory, os.O_RDONLY)
            try:
                yield fd
            finally:
                os.close(fd)

    @cached_property
    def directory(self) -> Path:
        top = self.disk / "source"
        for directory in self.dirs:
            (top / directory).mkdir(parents=True)
        for fd in self.each_dir(top):
            for name in self.names:
                os.mknod(name, 0o644, dir_fd=fd)
                os.utime(name, (MTIME, MTIME), dir_fd=fd)
            os.utime(fd, (MTIME, MTIME))
        os.sync()
        return top

    @cached_property
    def image(self) -> Path:
        """It never changes, so it is kept."""
        return made_once(CACHE / f"scale-{self.shape}-{self.entries}.sqfs", lambda image: run(
            "mksquashfs", self.directory, image, "-noappend", "-no-duplicates", "-quiet",
            "-no-progress"))

    @cached_property
    def archive(self) -> Path:
        return made_once(CACHE / f"scale-{self.shape}-{self.entries}.tar.zst",
                         lambda archive: write_tar(self.directory, "tar.zst", archive))

    def source(self, kind: str) -> Path:
        return self.image if kind == "sqfs" else self.archive if kind == "tar" else self.directory

    def arrange(self, state: State, *as_good: State) -> None:
        if self.state in (state, *as_good):
            return
        if state in (State.ABSENT, State.EMPTY):
            run("rm", "-rf", "--one-file-system", self.dest)
        elif self.state is not State.CURRENT:
            run(self.keel, "sync", "-q", self.image, self.dest)
        if state is State.EMPTY:
            self.dest.mkdir()
        for fd in self.each_dir(self.dest) if state is State.STALE else ():
            for name in self.names:
                file = os.open(name, os.O_WRONLY, dir_fd=fd)
                os.ftruncate(file, 1)
                os.close(file)
        self.state = state

    def holds(self, state: State) -> bool:
        if state is State.ABSENT:
            return not os.listdir(self.dest.parent)
        if state is State.EMPTY:
            return not os.listdir(self.dest)
        if self.shape != "flat" and sorted(os.listdir(self.dest)) != self.dirs:
            return False
        size = int(state is State.STALE)
        return all(sorted(os.listdir(fd)) == self.names
                   and all(os.lstat(name, dir_fd=fd).st_size == size for name in self.names)
                   for fd in self.each_dir(self.dest))

    def measure(self, after: State, counts: dict[str, int], *arguments: str | Path) -> Cost:
        """Run keel, which must report `counts` and leave the destination in the state `after`."""
        with tempfile.TemporaryFile() as output:
            cost = Cost(*time_and_memory([self.keel, *arguments, "--json"], output.fileno()))
            output.seek(0)
            report = json.load(output)
        if any(report[key] != count for key, count in counts.items()) or not self.holds(after):
            raise Failure(f"keel {arguments[0]} did not leave {self.dest} {after.name.lower()}, "
                          f"or reported other than {counts}")
        self.state = after
        return cost


def fill(before: State) -> Callable[[Trees, str], Cost]:
    def job(trees: Trees, source: str) -> Cost:
        trees.arrange(before)
        return trees.measure(State.CURRENT, {"created": trees.entries},
                             "sync", trees.source(source), trees.dest)
    return job


def unchanged(trees: Trees, source: str) -> Cost:
    trees.arrange(State.CURRENT)
    return trees.measure(State.CURRENT, {"unchanged": trees.entries},
                         "sync", "--delete", trees.source(source), trees.dest)


def replace(trees: Trees, source: str) -> Cost:
    trees.arrange(State.STALE)
    return trees.measure(State.CURRENT, {"replaced": trees.file_count},
                         "sync", trees.source(source), trees.dest)


def recover(trees: Trees, _source: str) -> Cost:
    """The update is killed once it has replaced the file in the middle of its work."""
    trees.arrange(State.STALE)
    dirs, names = trees.dirs, trees.names
    midpoint = trees.dest / dirs[len(dirs) // 2] / names[len(names) // 2]
    pid = spawn([trees.keel, "sync", "-q", "--jobs=1", trees.image, trees.dest], 1)
    while midpoint.stat().st_size and not os.waitid(os.P_PID, pid,
                                                    os.WEXITED | os.WNOHANG | os.WNOWAIT):
        time.sleep(0.001)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    if midpoint.stat().st_size or not list(trees.dest.glob(".keel/tx-*")):
        raise Failure("the update was not caught in the middle of its commit")
    return trees.measure(State.STALE, {}, "recover", trees.dest)


def delete(trees: Trees, _source: str) -> Cost:
    trees.arrange(State.CURRENT, State.STALE)
    with tempfile.TemporaryDirectory(dir=trees.disk) as nothing:
        return trees.measure(State.EMPTY, {"deleted": trees.entries},
                             "sync", "--delete", "--force", nothing, trees.dest)


def remove(trees: Trees, _source: str) -> Cost:
    trees.arrange(State.CURRENT, State.STALE)
    return trees.measure(State.ABSENT, {"deleted": trees.entries + 1}, "rm", "-r", trees.dest)


@dataclass(frozen=True)
class ScaleRow:
    shape: str
    label: str
    job: Callable[[Trees, str], Cost]
    source: str = ""

    @property
    def name(self) -> str:
        return "-".join(filter(None, ("scale", self.shape, self.label, self.source)))


def rows_of(shape: str) -> Iterator[ScaleRow]:
    """In this order, most rows find the state that they need."""
    for label, job in (("new", fill(State.ABSENT)), ("empty", fill(State.EMPTY)),
                       ("unchanged", unchanged), ("replace", replace)):
        yield from (ScaleRow(shape, label, job, source) for source in ("sqfs", "dir"))
        if label in ("new", "unchanged"):
            yield ScaleRow(shape, label, job, "tar")
    for label, job in (("recover", recover), ("delete", delete), ("rm", remove)):
        yield ScaleRow(shape, label, job)


# Between them these have every job, and each shape with each source.
USUAL = {"spread-new-sqfs", "spread-unchanged-dir", "spread-recover", "spread-rm",
         "flat-empty-dir", "flat-unchanged-sqfs", "flat-replace-sqfs", "flat-delete",
         "spread-new-tar", "flat-unchanged-tar"}
SCALE_ROWS = [row for shape in ("spread", "flat") for row in rows_of(shape)
              if row.name.removeprefix("scale-") in USUAL or os.environ.get("KEEL_LONG") == "1"]


@contextmanager
def make_trees(fixtures: Fixtures, shape: str, entries: int) -> Iterator[Trees]:
    # mke2fs makes an inode for every 16 KiB. An update holds each file twice.
    with fixtures.disk(entries * (20 << 10) + (1 << 30)) as disk, \
            fixtures.tmpfs(entries << 10, 3 * entries) as tmpfs:
        yield Trees(fixtures, shape, entries, disk, tmpfs)


def summarize(row: ScaleRow, costs: dict[int, Cost]) -> tuple[list[str], bool]:
    """The row's cells, and whether its targets are met, given its cost at each of two sizes."""
    (few, small), (many, large) = sorted(costs.items())
    growth = large.timing.wall / many / (small.timing.wall / few)
    fixed_bytes = FIXED_ARCHIVE_BYTES if row.source == "tar" else FIXED_BYTES
    met = growth <= MAX_GROWTH and all(cost.memory <= fixed_bytes + BYTES_PER_ENTRY * entries
                                       for entries, cost in costs.items())
    return [row.name, f"{small.timing.wall / few * 1e6:.1f}, {large.timing.wall / many * 1e6:.1f}",
            f"{growth:.2f}x", f"{large.timing.cpu / many / (small.timing.cpu / few):.2f}x",
            f"{small.memory / 2**20:.0f}, {large.memory / 2**20:.0f}",
            f"{(large.memory - small.memory) / (many - few):.0f}",
            "met" if met else "MISSED"], met


def run_rows(rows: Sequence[ScaleRow], fixtures: Fixtures,
             sizes: Sequence[int]) -> Iterator[tuple[list[str], bool]]:
    for shape in dict.fromkeys(row.shape for row in rows):
        costs: dict[ScaleRow, dict[int, Cost]] = {row: {} for row in rows if row.shape == shape}
        for entries in sizes:
            with make_trees(fixtures, shape, entries) as trees:
                for row, by_size in costs.items():
                    by_size[entries] = row.job(trees, row.source)
        yield from (summarize(row, by_size) for row, by_size in costs.items())
