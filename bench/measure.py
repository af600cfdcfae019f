"""Run commands, and measure their time with wait4() and their peak memory from VmHWM in /proc."""

import os
import re
import select
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


class Failure(Exception):
    """The benchmark cannot go on, or a result was wrong."""


@dataclass(frozen=True)
class Timing:
    wall: float  # seconds
    cpu: float  # user and system seconds, of every process


def run(*command: str | Path) -> str:
    """Run a command that is not being measured, and return its output."""
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    check_exit(command, done.returncode)
    return os.fsdecode(done.stdout)


def check_exit(command: Command, code: int) -> None:
    if code:
        raise Failure(f"{' '.join(map(str, command))}: exit {code}")


def spawn(command: Command, output: int) -> int:
    return os.posix_spawnp(command[0], tuple(command), os.environ,
                           file_actions=[(os.POSIX_SPAWN_DUP2, output, 1)])


def time_commands(commands: Sequence[Command], output: int) -> Timing:
    cpu = 0.0
    start = time.perf_counter()
    for command in commands:
        _, status, usage = os.wait4(spawn(command, output), 0)
        check_exit(command, os.waitstatus_to_exitcode(status))
        cpu += usage.ru_utime + usage.ru_stime
    return Timing(time.perf_counter() - start, cpu)


def process_tree_memory(pid: str) -> int:
    """The sum of the peak resident sizes of a process and its living descendants, in bytes."""
    total = 0
    with suppress(FileNotFoundError, ProcessLookupError):
        found = re.search(r"^VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
        total += int(found[1]) << 10 if found else 0
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(process_tree_memory, children.read_text().split()))
    return total


def time_and_memory(command: Command, output: int, interval: float = 0.02) -> tuple[Timing, int]:
    """Sample memory every `interval` seconds. Only work that is far longer can be timed so."""
    if not Path("/proc/thread-self/children").exists():
        raise Failure("this kernel does not list a process's children (CONFIG_PROC_CHILDREN)")
    peak, start = 0, time.perf_counter()
    pid = spawn(command, output)
    try:
        with open(os.pidfd_open(pid), "rb") as ended:
            while True:
                peak = max(peak, process_tree_memory(str(pid)))
                if select.select([ended], [], [], interval)[0]:
                    break
    finally:  # after Ctrl-C too, or its filesystem could not be unmounted
        _, status, usage = os.wait4(pid, 0)
    check_exit(command, os.waitstatus_to_exitcode(status))
    return Timing(time.perf_counter() - start, usage.ru_utime + usage.ru_stime), peak


def peak_memory(commands: Sequence[Command], output: int) -> int:
    """Sample densely while the commands run. That costs time, so this run is never timed."""
    return max(time_and_memory(command, output, 0.001)[1] for command in commands)
