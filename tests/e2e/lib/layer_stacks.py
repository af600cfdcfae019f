"""Seeded random OCI layers that write and delete through the symlinks of the tree below them."""

import os
import random
import tarfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from containers import Member, member, tar_of
from trees import MTIME, Snapshot, assert_same, snapshot

NAMES = "abcd"
OPAQUE = ".wh..wh..opq"


def directory(name: str, **fields: Any) -> Member:
    return member(name, tarfile.DIRTYPE, **fields)


def symlink(name: str, target: str) -> Member:
    return member(name, tarfile.SYMTYPE, linkname=target)


def hard_link(name: str, target: str) -> Member:
    return member(name, tarfile.LNKTYPE, linkname=target)


def write_layer(path: Path, *members: Member | str) -> Path:
    """A string is a file that holds its own name, or a marker."""
    path.write_bytes(tar_of([
        member(item, data=b"" if ".wh." in item else item.encode()) if isinstance(item, str)
        else item for item in members]))
    return path


def assert_same_but_directory_times(got: Path | Snapshot, want: Path | Snapshot) -> None:
    """An implied directory has no time of its own."""
    found, wanted = ({path: replace(entry, mtime=0) if entry.kind == "directory" else entry
                      for path, entry in (snapshot(tree) if isinstance(tree, Path)
                                          else tree).items()} for tree in (got, want))
    assert_same(found, wanted)


def resolve(tree: Snapshot, path: str) -> tuple[str, set[str]] | None:
    """Where a directory's path leads inside the root, and all that it passes on the way."""
    at, rest = "", path.split("/")
    passed: set[str] = set()
    for _ in range(30):
        if not rest:
            return at, passed
        name = rest.pop(0)
        if name in ("", ".", ".."):
            at = os.path.dirname(at) if name == ".." else at
            continue
        step = os.path.join(at, name)
        passed.add(step)
        if step not in tree or tree[step].kind == "directory":
            at = step
        elif tree[step].kind == "symlink":
            target = str(tree[step].contents)
            at, rest = "" if target.startswith("/") else at, target.split("/") + rest
        else:
            break
    return None


class RandomLayer:
    """No change lies on the path of another, so their order in the archive does not matter."""

    def __init__(self, chance: random.Random, tree: Snapshot) -> None:
        self.chance, self.tree = chance, tree
        self.passed: set[str] = set()
        self.changed: set[str] = set()
        self.members: list[Member] = []
        if chance.random() < 0.05:
            self.members.append(member(OPAQUE))
            self.tree = {}
        for _ in range(chance.randint(8, 24)):
            self.change()
        for _ in range(3):
            self.link_to_lower()

    def path(self, least: int, most: int) -> str:
        return "/".join(self.chance.choices(NAMES, k=self.chance.randint(least, most)))

    def attributes(self) -> dict[str, Any]:
        return {"mode": self.chance.choice([0o755, 0o700, 0o1777, 0o751]),
                "uid": self.chance.choice([0, 33]), "gid": self.chance.choice([0, 42]),
                "mtime": MTIME + self.chance.randrange(1000),
                "xattrs": {f"user.{name}": b"1" for name in self.chance.choice(["", "", "x", "y"])}}

    def change(self) -> None:
        parent, name = self.path(0, 3), self.chance.choice(NAMES)
        found = resolve(self.tree, parent)
        if not found:
            return
        place, passed = os.path.join(found[0], name), found[1]
        if place in self.passed | self.changed | passed or passed & self.changed:
            return
        self.passed |= passed
        self.changed.add(place)
        self.add(os.path.join(parent, name), os.path.join(parent, ".wh." + name))

    def link_to_lower(self) -> None:
        leaves = sorted(path for path, entry in self.tree.items() if entry.kind != "directory")
        target = self.chance.choice(leaves or [""])
        name = f"link{self.chance.randrange(1 << 30)}"
        if target and not any(f"{target}/".startswith(f"{path}/") for path in self.changed):
            self.members.insert(self.chance.randint(0, len(self.members)), hard_link(name, target))

    def add(self, path: str, whiteout: str) -> None:
        choice = self.chance.choice(["file", "links", "symlink", "symlink", "symlink", "whiteout",
                                     "whiteout", "directory", "opaque", "renewed"])
        if choice in ("whiteout", "renewed"):
            self.members.append(member(whiteout))
        if choice == "symlink":
            start = self.chance.choice(["", "", "/", "../", "../../../../"])
            self.members.append(symlink(path, start + self.path(1, 2)))
        if choice in ("directory", "opaque", "links"):
            self.members.append(directory(path, **self.attributes()))
        if choice == "opaque":
            self.members.append(member(f"{path}/{OPAQUE}"))
        if choice in ("opaque", "renewed"):
            path += "/" + self.path(1, 2)
        if choice in ("file", "opaque", "renewed", "links"):
            path += "/one" if choice == "links" else ""
            self.members.append(member(path, data=self.chance.randbytes(9), **self.attributes()))
        if choice == "links":
            self.members.append(hard_link(path + "-link", path))

    def tar(self) -> bytes:
        return tar_of(self.members)
