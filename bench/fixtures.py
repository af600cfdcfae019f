"""The benchmarks' inputs: the programs to compare, the source tree and its images, and empty
filesystems to write to.
"""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from .measure import Failure, run

BUILD = Path(os.environ.get("KEEL_BUILD", Path(__file__).resolve().parents[1] / "build"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keel"
IS_ROOT = os.geteuid() == 0
TAR_FLAGS: dict[str, list[str]] = {"tar": [], "tar.gz": ["--gzip"], "tar.zst": ["--zstd"]}


def version_of(program: Path, flag: str) -> str:
    """A label such as "rsync 3.2.7". unsquashfs exits with 1 here."""
    text = subprocess.run([program, flag], capture_output=True, text=True, check=False)
    lines = (text.stdout + text.stderr).splitlines()
    own = [line for line in lines if line.startswith(program.name)]  # a library may speak first
    found = re.search(r"\d+(\.\d+)+", "\n".join(own + lines))
    if not found:
        raise Failure(f"{program} {flag} printed no version")
    return f"{program.name} {found[0]}"


def builds_of(name: str, flag: str = "--version") -> dict[str, Path]:
    """Each version of a peer, in the dirs of KEEL_PEERS and on PATH, by its label."""
    dirs = [*filter(None, os.environ.get("KEEL_PEERS", "").split(":")), None]
    programs = [Path(found) for directory in dirs if (found := shutil.which(name, path=directory))]
    if not programs:
        raise Failure(f"{name} is not installed")
    return {version_of(program, flag): program for program in programs}


def bootstrap(rootfs: Path) -> None:
    if not IS_ROOT:
        raise Failure("building the rootfs takes root; or name another tree with TREE=DIR")
    print(f"Building {rootfs} with debootstrap, once.", file=sys.stderr)
    partial = rootfs.with_name(rootfs.name + ".partial")
    run("rm", "-rf", "--one-file-system", partial, *rootfs.parent.glob(f"{rootfs.name}.*"))
    run("debootstrap", "--variant=minbase", "--include=python3,perl,git,gcc,libc6-dev", "bookworm",
        partial)
    for package in partial.glob("var/cache/apt/archives/*.deb"):
        package.unlink()
    partial.rename(rootfs)


def made_once(path: Path, make: Callable[[Path], object]) -> Path:
    """Unless `path` exists, make it under another name and then rename it."""
    if not path.exists():
        with temp_dir_in(path.parent) as directory:
            make(directory / path.name)
            (directory / path.name).rename(path)
    return path


def write_tar(tree: Path, suffix: str, archive: Path) -> None:
    run("tar", "--create", *TAR_FLAGS[suffix], "--numeric-owner", "--force-local",
        f"--file={archive}", f"--directory={tree}", ".")


@contextmanager
def temp_dir_in(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="keel-bench-", dir=parent) as name:
        yield Path(name)


@contextmanager
def mounted(point: Path, *arguments: str | Path) -> Iterator[Path]:
    run("mount", *arguments, point)
    try:
        yield point
    finally:
        run("umount", point)


class Fixtures:
    """The inputs of every row. Each is made when a row first asks for it."""

    keel = BUILD / "keel"
    replace = BUILD / "bench-replace"

    def __init__(self, scratch: Path, custom_tree: Path | None) -> None:
        self.scratch, self.custom_tree = scratch, custom_tree

    @cached_property
    def tree(self) -> Path:
        if self.custom_tree:
            return self.custom_tree.resolve(strict=True)
        if named := os.environ.get("KEEL_ROOTFS"):
            return Path(named).resolve(strict=True)
        if not (CACHE / "rootfs").exists():
            bootstrap(CACHE / "rootfs")
        return CACHE / "rootfs"

    def kept(self, suffix: str, make: Callable[[Path], object]) -> Path:
        """The tree in some format. The rootfs never changes, so these are kept beside it."""
        directory = self.scratch if self.custom_tree else self.tree.parent
        return made_once(directory / f"{self.tree.name}.{suffix}", make)

    def squashfs(self, compressor: str) -> Path:
        return self.kept(f"{compressor}.sqfs", lambda image: run(
            "mksquashfs", self.tree, image, "-comp", compressor, "-noappend", "-quiet",
            "-no-progress"))

    def tar(self, suffix: str) -> Path:
        return self.kept(suffix, lambda archive: write_tar(self.tree, suffix, archive))

    @cached_property
    def zip(self) -> Path:
        """It has no hard links, owners or special files."""
        script = 'cd "$1" && find . -mindepth 1 -type f,d,l | zip --quiet --symlinks -@ "$2"'
        return self.kept("zip", lambda archive: run("sh", "-ec", script, "sh", self.tree, archive))

    @cached_property
    def oci(self) -> Path:
        """A layout with one image, whose one layer umoci compresses with gzip."""
        def make(layout: Path) -> None:
            run("umoci", "init", "--layout", layout)
            run("umoci", "new", "--image", f"{layout}:latest")
            run("umoci", "raw", "add-layer", "--image", f"{layout}:latest", self.tar("tar"))

        return self.kept("oci", make)

    @cached_property
    def ext4_of_tree(self) -> Path:
        image = self.scratch / "tree.ext4"
        run("truncate", "-s", str(self.size_bytes), image)
        run("mkfs.ext4", "-q", "-d", self.tree, image)
        return image

    @cached_property
    def qcow2(self) -> Path:
        """The tree's ext4 image, with every cluster compressed."""
        return self.kept("qcow2", lambda image: run(
            "qemu-img", "convert", "-c", "-f", "raw", "-O", "qcow2", self.ext4_of_tree, image))

    @cached_property
    def erofs(self) -> Path:
        return self.kept("lz4.erofs", lambda image: run("mkfs.erofs", "--quiet", "-zlz4", image,
                                                        self.tree))

    @cached_property
    def mixed_files(self) -> Path:
        """800 files in 20 directories, with 60 MiB in all. A few are large, and most are small."""
        generator = random.Random(0)
        weights = [generator.lognormvariate(0, 1.5) for _ in range(800)]
        sizes = [int(weight / sum(weights) * (60 << 20)) for weight in weights]
        sizes[0] += (60 << 20) - sum(sizes)
        for number, size in enumerate(sizes):
            path = self.scratch / f"mixed/folder-{number % 20}/{number}-of-many.data"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(generator.randbytes(size))
        return self.scratch / "mixed"

    def long_names(self, count: int) -> Path:
        """A tree with one directory of empty files. On FAT, each name takes three entries."""
        def make(tree: Path) -> None:
            (tree / "names").mkdir(parents=True)
            for number in range(count):
                (tree / f"names/one-long-prefix-{number:05}.txt").touch()

        return made_once(self.scratch / f"names-{count}", make)

    @cached_property
    def size_bytes(self) -> int:
        return 2 * int(run("du", "-s", "-B1", self.tree).split()[0]) + (1 << 30)

    @contextmanager
    def tmpfs(self, size_bytes: int | None = None, inodes: int | None = None) -> Iterator[Path]:
        if not IS_ROOT:
            with temp_dir_in(Path("/dev/shm")) as directory:
                yield directory
            return
        options = f"size={size_bytes or self.size_bytes}"
        options += f",nr_inodes={inodes}" if inodes else ""
        with temp_dir_in(self.scratch) as point, \
                mounted(point, "-t", "tmpfs", "-o", options, "tmpfs"):
            yield point

    @contextmanager
    def disk(self, size_bytes: int | None = None) -> Iterator[Path]:
        """A fresh ext4 with a journal; without root, a directory in the cache."""
        with temp_dir_in(self.scratch) as directory:
            if not IS_ROOT:
                yield directory
                return
            image, point = directory / "disk.img", directory / "disk"
            point.mkdir()
            run("truncate", "-s", str(size_bytes or self.size_bytes), image)
            run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", image)
            with mounted(point, "-o", "loop", image):
                yield point
