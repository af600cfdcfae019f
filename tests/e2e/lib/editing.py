"""Helpers for the tests of the editing commands: build change sets, and kill a command at each of
its system calls.
"""

import itertools
import json
import os
import signal
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import Argument, Keel, finish, killed_at, tool
from trees import Snapshot, differences, snapshot


def contents(root: Path) -> dict[str, bytes | str]:
    """Each file's bytes and each symlink's target."""
    return {str(path.relative_to(root)): os.readlink(path) if path.is_symlink()
            else path.read_bytes() for path in root.rglob("*")
            if path.is_symlink() or path.is_file()}


def change_set(directory: Path, *ops: object) -> str:
    """Write one in `directory`, and return its name."""
    (directory / "set.json").write_text(json.dumps({"ops": ops}))
    return "set.json"


def kill_at_calls(keel: Keel, fresh: Callable[[], Path], command: Sequence[Argument],
                  calls: Sequence[str], stride: int = 1) -> Counter[str]:
    """Kill the command, on a fresh tree, at every `stride`th use of each system call.

    Recovery must give the old tree or the new. Returns how often it gave which.
    """
    def run(*under: Argument) -> tuple[int, Snapshot]:
        root = fresh()
        code = finish(keel.start(*command, under=under), None).code
        keel("recover", root)
        return code, snapshot(root)

    trees = {"old": snapshot(fresh()), "new": run()[1]}
    assert differences(trees["old"], trees["new"], ["mtime"])
    seen: Counter[str] = Counter()
    for call in calls:
        for nth in itertools.count(1, stride):
            code, found = run(*killed_at(call, nth))
            if code == 0:
                break
            assert code == -signal.SIGKILL
            faults = {name: differences(found, tree, ["mtime"]) for name, tree in trees.items()}
            assert not all(faults.values()), (call, nth, faults)
            seen["new" if faults["old"] else "old"] += 1
    return seen


def kill_at_every_rename(keel: Keel, template: Path, *command: Argument) -> None:
    root = template.with_name("victim")

    def fresh() -> Path:
        tool("rm", "-rf", root)
        tool("cp", "-a", template, root)
        return root

    seen = kill_at_calls(keel, fresh, [*command, "-C", root], ["renameat2", "unlinkat"])
    assert seen["old"] > 2 and seen["new"], seen
