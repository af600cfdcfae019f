"""What the tests of `apply` and `patch` share."""

import os
import signal
from collections import Counter
from pathlib import Path

from harness import Argument, Keel, finish, tool
from trees import Snapshot, differences, snapshot


def contents(root: Path) -> dict[str, bytes | str]:
    """Each file's bytes and each symlink's target."""
    return {str(path.relative_to(root)): os.readlink(path) if path.is_symlink()
            else path.read_bytes() for path in root.rglob("*")
            if path.is_symlink() or path.is_file()}


def kill_at_every_rename(keel: Keel, template: Path, *command: Argument) -> None:
    """Kill the command at each of its renames in turn: recovery gives the old tree or the new."""
    root = template.with_name("victim")

    def run(*under: Argument) -> tuple[int, Snapshot]:
        tool("rm", "-rf", root)
        tool("cp", "-a", template, root)
        code = finish(keel.start(*command, "-C", root, under=under), None).code
        keel("recover", root)
        return code, snapshot(root)

    trees = {"old": snapshot(template), "new": run()[1]}
    seen: Counter[str] = Counter()
    for calls in ("renameat2", "unlinkat"):
        for nth in range(1, 100):
            code, found = run("strace", "-f", "-o", "/dev/null", "-e", f"trace={calls}", "-e",
                              f"inject={calls}:signal=KILL:when={nth}")
            if code == 0:
                break
            assert code == -signal.SIGKILL
            [name] = [name for name, tree in trees.items()
                      if not differences(found, tree, ["mtime"])]
            seen[name] += 1
    assert seen["old"] > 2 and seen["new"], seen
