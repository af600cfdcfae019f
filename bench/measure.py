"""Run commands, and measure their time and memory."""

import os
import re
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


def family_memory(pid: str) -> int:
    """The sum of the peak resident sizes of a process and its living descendants, in bytes."""
    total = 0
    with suppress(FileNotFoundError, ProcessLookupError):
        found = re.search(r"^VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
        total += int(found[1]) << 10 if found else 0
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(family_memory, children.read_text().split()))
    return total


def peak_memory(commands: Sequence[Command], output: int) -> int:
    """Sample while the commands run. That costs time, so this run is never timed."""
    if not Path("/proc/thread-self/children").exists():
        raise Failure("this kernel does not list a process's children (CONFIG_PROC_CHILDREN)")
    peak = 0
    for command in commands:
        pid = spawn(command, output)
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            peak = max(peak, family_memory(str(pid)))
            time.sleep(0.001)
        check_exit(command, os.waitstatus_to_exitcode(ended[1]))
    return peak
