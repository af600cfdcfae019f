"""Make FAT volumes with mkfs.fat and mcopy, and judge them with mtools and fsck.fat."""

import hashlib
import os
import random
import subprocess
import tempfile
from pathlib import Path

from harness import Argument, tool
from trees import MTIME, Dir, File, Node, Snapshot, Spec, noise, snapshot

# The smallest sizes, in KiB, that leave room for the tests' trees in clusters of 512 bytes.
SIZES = {12: 2000, 16: 8000, 32: 36000}

# What FAT does not keep, as fields of trees.Entry.
DROPPED = {"mode", "owner", "xattrs", "names"}


def mtools(program: str, image: Path | str, *args: Argument) -> str:
    """`image` may end in mtools' @@OFFSET. The time zone is the environment's."""
    return tool(program, "-i", image, *args,
                env=os.environ | {"MTOOLS_SKIP_CHECK": "1", "LC_ALL": "C.UTF-8"})


def fat(image: Path, source: Path | None = None, bits: int = 16, *options: Argument,
        kib: int | None = None) -> Path:
    """A new volume, into which mcopy has put the entries of `source`."""
    image.unlink(missing_ok=True)
    tool("mkfs.fat", "-C", "-F", bits, "-s", 1, *options, image, kib or SIZES[bits])
    if source and any(source.iterdir()):
        mtools("mcopy", image, "-s", "-m", "-Q", *sorted(source.iterdir()), "::/")
    return image


def fsck_report(image: Path) -> str:
    """What `fsck.fat -n` says, besides its version and its summary."""
    done = subprocess.run(["fsck.fat", "-n", image], capture_output=True, check=False)
    lines = (done.stdout + done.stderr).decode(errors="replace").splitlines()[1:]
    found = [line for line in lines if not line.startswith(f"{image}: ")]
    return "\n".join(found) or (f"exit {done.returncode}" if done.returncode else "")


def fsck(image: Path) -> None:
    assert fsck_report(image) == ""


def names(image: Path | str, path: str = "") -> list[str]:
    """Every path below that one as mdir spells it, with a slash after a directory's."""
    found = mtools("mdir", image, "-/", "-b", "-a", f"::/{path}").splitlines()
    return sorted(line.removeprefix("::/") for line in found)


def extracted(image: Path | str) -> Snapshot:
    """The volume's tree, as mcopy reads it."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        mtools("mcopy", image, "-s", "-m", "-Q", "::/", directory)
        return snapshot(Path(directory))


def digest(image: Path) -> str:
    return hashlib.sha1(image.read_bytes()).hexdigest()


def random_tree(rng: random.Random, count: int = 40) -> Spec:
    """Names in every form that FAT stores differently, and sizes around a cluster's."""
    stems = ["lower", "UPPER", "Mixed", "with space ", "a.b.c", ".hidden", "caf\u00e9 au lait",
             "a+b=", "\u65e5\u672c\u8a9e", "\u0414\u043e\u043c", "longfilename", "LONGFI~",
             "n" * 150]  # mcopy can fail on a name that is larger than a cluster
    spec: dict[str, Node] = {}
    directories = [""]
    for number in range(count):
        path = f"{rng.choice(directories)}{rng.choice(stems)}{number}"
        path += rng.choice(["", ".txt", ".C"])
        mtime = MTIME + rng.randrange(-10**8, 10**8)
        if rng.random() < 0.2 and path.count("/") < 3:
            spec[path] = Dir(mode=rng.choice([0o700, 0o755, 0o1777]), mtime=mtime)
            directories.append(path + "/")
        else:
            data = noise(rng.choice([0, 1, 511, 512, 513, 5000, 40_000]), rng.randrange(4))
            spec[path] = File(data, mode=rng.choice([0o444, 0o644, 0o4755]), mtime=mtime)
    return spec
