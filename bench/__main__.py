"""Run benchmark rows, and print a Markdown table. A wrong result exits with 1; a missed target does
not.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import median
from typing import TypeVar

from . import scale
from .fixtures import CACHE, IS_ROOT, Fixtures, temp_dir_in, version_of
from .measure import Command, Failure, Timing, peak_memory, time_commands
from .rows import KEEL, ROWS, Row

T = TypeVar("T")
COLUMNS = {"Row": 19, "Peer": 16, "keel time": 9, "Peer time": 9, "Speed-up (spread)": 20,
           "CPU: keel, peer": 17, "MiB: keel, peer": 15, "Target": 22}
SHORTEST_SAMPLED = 0.05  # seconds; sampling can miss the memory of anything quicker


@dataclass
class Record:
    memory: int
    timings: list[Timing] = field(default_factory=list)

    @property
    def wall(self) -> float:
        return median(timing.wall for timing in self.timings)

    @property
    def cpu(self) -> float:
        return median(timing.cpu for timing in self.timings)

    @property
    def mib(self) -> str:
        return f"{self.memory / 2**20:.0f}" if self.wall >= SHORTEST_SAMPLED else "-"


def run_once(row: Row, fixtures: Fixtures, contender: str,
             measure: Callable[[Sequence[Command], int], T]) -> T:
    with row.trial(fixtures) as trial, tempfile.TemporaryFile() as output:
        os.sync()
        result = measure(trial.contenders[contender], output.fileno())
        output.seek(0)
        trial.check(contender, output.read())
    return result


def measure_row(row: Row, fixtures: Fixtures, rounds: int) -> dict[str, Record]:
    """One run each for memory, which also warms the cache; then rounds in alternating order."""
    with row.trial(fixtures) as trial:
        order = list(trial.contenders)
    records = {name: Record(run_once(row, fixtures, name, peak_memory)) for name in order}
    for _ in range(rounds * row.repeat):
        for name in order:
            records[name].timings.append(run_once(row, fixtures, name, time_commands))
        order.reverse()
    return records


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def summarize(row: Row, records: dict[str, Record]) -> tuple[list[str], bool]:
    """The row's cells, against the fastest peer, and whether its targets are met."""
    ours = records.pop(KEEL)
    label, peer = min(records.items(), key=lambda item: item[1].wall)
    ratios = [row.work * theirs.wall / mine.wall
              for mine, theirs in zip(ours.timings, peer.timings)]
    met = median(ratios) >= row.speedup
    target = f"{row.speedup:.3g}x"
    if row.memory_mib:
        met = met and ours.memory <= row.memory_mib << 20
        target += f", {row.memory_mib} MiB"
    return [row.name, label, duration(ours.wall), duration(peer.wall),
            f"{median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})",
            f"{duration(ours.cpu)}, {duration(peer.cpu)}", f"{ours.mib}, {peer.mib}",
            f"{target}: {'met' if met else 'MISSED'}"], met


def print_table(columns: dict[str, int], lines: Iterable[tuple[list[str], bool]]) -> list[str]:
    """Print each line as it comes. Returns the rows that missed their targets."""
    missed = []
    heading = [(list(columns), True), (["-" * width for width in columns.values()], True)]
    print()
    for cells, met in chain(heading, lines):
        padded = (cell.ljust(width) for cell, width in zip(cells, columns.values()))
        print(f"| {' | '.join(padded)} |", flush=True)
        missed += [] if met else cells[:1]
    return missed


def print_heading(fixtures: Fixtures, rounds: int) -> None:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    print(f"{version_of(fixtures.keel, '--version')} on Linux {platform.release()}, "
          f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}.")
    print(f"Tree: {fixtures.custom_tree or 'rootfs'}. Medians of at least {rounds} rounds. Disk: "
          f"{'a fresh journaled ext4 on a loop device' if IS_ROOT else CACHE}.")


def parse_arguments() -> argparse.Namespace:
    names = [row.name for row in ROWS] + [row.name for row in scale.SCALE_ROWS]
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("rows", nargs="*", default=os.environ.get("ROWS", "").split(),
                        help="beginnings of: " + ", ".join(names))
    parser.add_argument("--tree", type=Path, default=os.environ.get("TREE") or None,
                        help="a tree to use in place of the rootfs")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--entries", type=int, default=1_000_000,
                        help="the larger size of the scale rows; the smaller is a tenth of it")
    arguments = parser.parse_args()
    if arguments.entries < 1000 or arguments.entries % 1000:
        parser.error("--entries must be a multiple of 1000")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    for word in arguments.rows:
        if not any(name.startswith(word) for name in names):
            parser.error(f"no row begins with {word!r}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    wanted = tuple(arguments.rows) or ""
    rows = [row for row in ROWS if row.name.startswith(wanted)]
    scale_rows = [row for row in scale.SCALE_ROWS if row.name.startswith(wanted)]
    sizes = (arguments.entries // 10, arguments.entries)
    missed = []
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    CACHE.mkdir(parents=True, exist_ok=True)
    with temp_dir_in(CACHE) as scratch:
        fixtures = Fixtures(scratch, arguments.tree)
        print_heading(fixtures, arguments.rounds)
        if rows:
            lines = (summarize(row, measure_row(row, fixtures, arguments.rounds)) for row in rows)
            missed += print_table(COLUMNS, lines)
        if scale_rows:
            print(f"\nOne run each at {sizes[0]:,} and {sizes[1]:,} entries.")
            missed += print_table(scale.COLUMNS, scale.run_rows(scale_rows, fixtures, sizes))
    print(f"\nEvery result was checked. Targets missed: {', '.join(missed) or 'none'}.")


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as failure:
        sys.exit(f"bench: {failure}")
