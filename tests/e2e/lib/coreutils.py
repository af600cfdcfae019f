"""Run one command line under coreutils and under keel, and compare the trees that they leave.

In a command line, a word that starts with "@/" is an operand below the tree's root.
"""

import shlex
import subprocess
from collections.abc import Collection
from pathlib import Path

from e2fsprogs import ext, fsck
from harness import Keel, tool
from trees import Spec, build, differences, snapshot


def words(command: str, root: str | Path) -> list[str]:
    return [f"{root}{word[1:]}" if word.startswith("@/") else word for word in shlex.split(command)]


class Comparison:
    """Two trees that start alike: "theirs", and "ours" on the host or in an image."""

    def __init__(self, keel: Keel, spec: Spec, in_image: bool, ignore: Collection[str] = ()):
        self.keel, self.in_image, self.ignore = keel, in_image, ignore
        self.theirs, self.ours = build(keel.cwd / "theirs", spec), keel.cwd / "ours"
        if in_image:
            ext(keel.cwd / "disk.img", size="2M")
            keel("sync", self.theirs, "disk.img:/")
        else:
            build(self.ours, spec)

    def run(self, command: str, umask: int = 0o022) -> None:
        """A command that coreutils fails must fail, and so must not have done part of its work."""
        done = subprocess.run(words(command, self.theirs), capture_output=True, check=False,
                              umask=0o022 if self.in_image else umask)
        result = self.keel(*words(command, "disk.img:" if self.in_image else "ours"), code=None,
                           umask=umask)
        assert min(result.code, 1) == done.returncode, (command, result.err, done.stderr)
        assert 0 <= result.code <= 2

    def check(self, *about: object) -> None:
        if self.in_image:
            fsck(self.keel.cwd / "disk.img")
            tool("rm", "-rf", self.ours)
            self.keel("sync", "--exclude", "/lost+found", "disk.img", self.ours)
        assert not differences(snapshot(self.ours), snapshot(self.theirs), self.ignore), about
