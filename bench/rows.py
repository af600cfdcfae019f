"""The rows of the benchmark. To add one, write a function that yields a Trial, and list it."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from difflib import unified_diff
from functools import partial
from pathlib import Path
from shlex import quote

from .fixtures import IS_ROOT, TAR_FLAGS, Fixtures, builds_of, mounted
from .guests import LARGE_BYTES, large_file_image, machines
from .measure import Command, Failure, run

KEEL = "keel"
Contenders = dict[str, list[Command]]  # KEEL, and each peer by its label

# Given fuse2fs, an image, a mount point and a tree.
THROUGH_FUSE2FS = """
"$1" -f -o fakeroot "$2" "$3" >/dev/null & server=$!
until mountpoint -q "$3"; do kill -0 $server; sleep 0.01; done
cp -a "$4/." "$3" || failed=1
fusermount -u "$3"
wait $server
exit ${failed:-0}
"""


@dataclass(frozen=True)
class Trial:
    """A starting state. One contender's commands run in it, and then it is thrown away."""

    contenders: Contenders
    check: Callable[[str, bytes], None]  # given the contender and its standard output


@dataclass(frozen=True)
class Row:
    name: str
    trial: Callable[[Fixtures], AbstractContextManager[Trial]]
    speedup: float  # the least that keel must gain on the fastest peer; 0.5 is "within 2x"
    memory_mib: int | None = None
    repeat: int = 1  # short work gets this many times the rounds
    work: int = 1  # keel does this many times the peer's work, and the speed-up allows for that


def check_copy(source: Path, copy: Path, contender: str, _output: bytes, *flags: str) -> None:
    """The top directory keeps its own attributes, and peers are not asked to keep xattrs."""
    report = run("rsync", "-aHX" if contender == KEEL else "-aH", "--dry-run", "--checksum",
                 "--delete", "--itemize-changes", *flags, f"{source}/", copy)
    wrong = [line for line in report.splitlines() if line.partition(" ")[2] != "./"]
    if wrong:
        raise Failure(f"{contender}'s copy differs in {len(wrong)} entries, such as {wrong[0]!r}")


@contextmanager
def unpack(compressor: str, durable: bool, fixtures: Fixtures) -> Iterator[Trial]:
    image = fixtures.squashfs(compressor)
    with fixtures.disk() if durable else fixtures.tmpfs() as directory:
        dest = directory / "dest"
        flush: list[Command] = [["sync", "-f", dest]] if durable else []
        contenders: Contenders = {
            label: [[program, "-q", "-n", "-d", dest, image], *flush]
            for label, program in builds_of("unsquashfs", "-version").items()}
        contenders[KEEL] = [[fixtures.keel, "sync", "-q", image, dest]]
        yield Trial(contenders, partial(check_copy, fixtures.tree, dest))


def check_unpacked(tree: Path, copy: Path, contender: str, output: bytes, *flags: str) -> None:
    """These archives have no xattrs."""
    check_copy(tree, copy, contender, output, "--no-X", *flags)


@contextmanager
def untar(suffix: str, piped: bool, fixtures: Fixtures) -> Iterator[Trial]:
    archive = fixtures.tar(suffix)
    feed: Command = ["sh", "-ec", 'cat "$0" | "$@"', archive] if piped else []
    source: str | Path = "-" if piped else archive
    with fixtures.tmpfs() as directory:
        dest = directory / "dest"
        contenders: Contenders = {
            label: [["mkdir", dest], [*feed, program, "-xp", *TAR_FLAGS[suffix], "--numeric-owner",
                                      "--force-local", "-f", source, "-C", dest]]
            for label, program in builds_of("tar").items()}
        contenders[KEEL] = [[*feed, fixtures.keel, "sync", "-q", source, dest]]
        yield Trial(contenders, partial(check_unpacked, fixtures.tree, dest))


def check_unzipped(tree: Path, copy: Path, contender: str, output: bytes) -> None:
    """A zip gives no hard link, node, owner or set-id bit, and unzip no symlink's time."""
    lax = [] if contender == KEEL else ["--omit-link-times"]
    check_unpacked(tree, copy, contender, output, "--no-H", "--no-D", "--no-o", "--no-g",
                   "--no-p", "--executability", "--info=nonreg0", *lax)


@contextmanager
def unzip(fixtures: Fixtures) -> Iterator[Trial]:
    with fixtures.tmpfs() as directory:
        dest = directory / "dest"
        contenders: Contenders = {label: [[program, "-q", fixtures.zip, "-d", dest]]
                                  for label, program in builds_of("unzip", "-v").items()}
        contenders |= {label: [["mkdir", dest], [program, "-xf", fixtures.zip, "-C", dest]]
                       for label, program in builds_of("bsdtar").items()}
        contenders[KEEL] = [[fixtures.keel, "sync", "-q", fixtures.zip, dest]]
        yield Trial(contenders, partial(check_unzipped, fixtures.tree, dest))


def umoci_unpack(fixtures: Fixtures, dest: Path) -> dict[str, Command]:
    rootless = [] if IS_ROOT else ["--rootless"]
    return {label: [program, "--log=error", "raw", "unpack", *rootless,
                    f"--image={fixtures.oci}:latest", dest]
            for label, program in builds_of("umoci").items()}


@contextmanager
def unpack_oci(fixtures: Fixtures) -> Iterator[Trial]:
    with fixtures.tmpfs() as directory:
        dest = directory / "dest"
        contenders: Contenders = {label: [unpack]
                                  for label, unpack in umoci_unpack(fixtures, dest).items()}
        contenders[KEEL] = [[fixtures.keel, "sync", "-q", f"{fixtures.oci}:/", dest]]
        yield Trial(contenders, partial(check_unpacked, fixtures.tree, dest))


def small_file(tree: Path) -> Path:
    for path in (path for pattern in ("usr/lib/os-release", "**/*") for path in tree.glob(pattern)):
        if path.is_file() and not path.is_symlink() and 0 < path.stat().st_size <= 4096:
            return path.relative_to(tree)
    raise Failure(f"{tree} has no small file")


def check_printed(tree: Path, path: Path, contender: str, output: bytes) -> None:
    if output != (tree / path).read_bytes():
        raise Failure(f"{contender} printed something other than {path}")


@contextmanager
def cat(fixtures: Fixtures) -> Iterator[Trial]:
    image, path = fixtures.squashfs("gzip"), small_file(fixtures.tree)
    contenders: Contenders = {
        label: [[program, "-no-wildcards", "-cat", image, path]]
        for label, program in builds_of("unsquashfs", "-version").items()}
    contenders[KEEL] = [[fixtures.keel, "cat", f"{image}:/{path}"]]
    yield Trial(contenders, partial(check_printed, fixtures.tree, path))


@contextmanager
def replace(count: int, peer: str, fixtures: Fixtures) -> Iterator[Trial]:
    with fixtures.disk(1 << 30) as directory:
        root = directory / "root"
        files = {root / f"{i // 10}/{i}": (b"%d" % i).ljust(4096, b"\0") for i in range(count)}
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"o" * 4096)

        def check(contender: str, _output: bytes) -> None:
            found = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
            if found != files or os.path.lexists(root / ".keel"):
                raise Failure(f"{contender} left other files than it was to write")

        yield Trial({KEEL: [[fixtures.replace, "keel", root, str(count)]],
                     f"rename + {peer}": [[fixtures.replace, peer, root, str(count)]]}, check)


@contextmanager
def patch(count: int, fixtures: Fixtures) -> Iterator[Trial]:
    """One line changes in the middle of each file of 200."""
    with fixtures.disk(1 << 30) as directory:
        root, diff = directory / "root", directory / "diff"
        wanted, diffs = {}, []
        for name in (f"{i // 10}/{i}.c" for i in range(count)):
            old = [f"line {number} of {name}\n" for number in range(200)]
            new = [*old[:100], "changed\n", *old[101:]]
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text("".join(old))
            wanted[root / name] = "".join(new)
            diffs += [f"diff --git a/{name} b/{name}\n",
                      *unified_diff(old, new, f"a/{name}", f"b/{name}")]
        diff.write_text("".join(diffs))

        def check(contender: str, _output: bytes) -> None:
            if {path: path.read_text() for path in root.rglob("*") if path.is_file()} != wanted:
                raise Failure(f"{contender} left other files than the patch makes")

        # A repository that is nowhere keeps git from finding one above the directory.
        contenders: Contenders = {
            label: [[program, "-C", root, "--git-dir=none", "apply", diff], ["sync", "-f", root]]
            for label, program in builds_of("git").items()}
        contenders[KEEL] = [[fixtures.keel, "patch", "-q", "-C", root, diff]]
        yield Trial(contenders, check)


@contextmanager
def copy(fixtures: Fixtures) -> Iterator[Trial]:
    with fixtures.disk() as directory:
        dest = directory / "dest"
        contenders: Contenders = {
            label: [[program, "-aH", f"{fixtures.tree}/", dest], ["sync", "-f", dest]]
            for label, program in builds_of("rsync").items()}
        contenders[KEEL] = [[fixtures.keel, "sync", "-q", fixtures.tree, dest]]
        yield Trial(contenders, partial(check_copy, fixtures.tree, dest))


@contextmanager
def unchanged(fixtures: Fixtures) -> Iterator[Trial]:
    with fixtures.disk() as directory:
        dest = directory / "dest"
        run("cp", "-a", fixtures.tree, dest)
        contenders: Contenders = {
            label: [[program, "-aH", "--delete", f"{fixtures.tree}/", dest]]
            for label, program in builds_of("rsync").items()}
        contenders[KEEL] = [[fixtures.keel, "sync", "-q", "--quick", "--delete", fixtures.tree,
                             dest]]
        yield Trial(contenders, partial(check_copy, fixtures.tree, dest))


@contextmanager
def cat_ext(fixtures: Fixtures) -> Iterator[Trial]:
    path = small_file(fixtures.tree)
    contenders: Contenders = {
        label: [[program, "-R", f'cat "/{path}"', fixtures.ext4_of_tree]]
        for label, program in builds_of("debugfs", "-V").items()}
    contenders[KEEL] = [[fixtures.keel, "cat", f"{fixtures.ext4_of_tree}:/{path}"]]
    yield Trial(contenders, partial(check_printed, fixtures.tree, path))


def check_image(fixtures: Fixtures, image: Path, contender: str, output: bytes,
                *flags: str) -> None:
    """e2fsck must be content, and Linux must find the tree. Without root, debugfs must."""
    # Through fuse2fs 1.47.0, `cp -a` loses modes.
    lax = ["--no-p"] if contender.startswith("fuse2fs") else []
    run("e2fsck", "-fn", image)
    with fixtures.tmpfs() as directory:
        if IS_ROOT:
            with mounted(directory, "-o", "loop,ro", image):
                check_copy(fixtures.tree, directory, contender, output, "--exclude=/lost+found",
                           *lax, *flags)
        else:
            run("debugfs", "-R", f'rdump / "{directory}"', image)
            check_dump(fixtures.tree, directory, "debugfs", output)


@contextmanager
def fill_ext(peer: str, fixtures: Fixtures) -> Iterator[Trial]:
    """Each contender makes the filesystem too, and flushes it. fuse2fs does so as it exits."""
    with fixtures.disk() as directory:
        image, point = directory / "image", directory / "point"
        point.mkdir()
        make: Command = ["mke2fs", "-qt", "ext4", image, f"{fixtures.size_bytes >> 10}k"]
        image.touch()
        contenders: Contenders = {
            label: [[program, "-d", fixtures.tree, *make[1:]]] if peer == "mke2fs" else
            [make, ["sh", "-ec", THROUGH_FUSE2FS, "sh", program, image, point, fixtures.tree]]
            for label, program in builds_of(peer, "-V").items()}
        contenders[KEEL] = [make, [fixtures.keel, "sync", "-q", fixtures.tree, f"{image}:/"]]
        yield Trial(contenders, partial(check_image, fixtures, image))


@contextmanager
def fill_ext_reproducibly(fixtures: Fixtures) -> Iterator[Trial]:
    """The epoch is in the future, so that the check finds every time as it was."""
    with fixtures.disk() as directory:
        image = directory / "image"
        image.touch()
        make: Command = ["mke2fs", "-qt", "ext4", image, f"{fixtures.size_bytes >> 10}k"]
        fill: Command = [fixtures.keel, "sync", "-q", fixtures.tree, f"{image}:/"]
        yield Trial({"keel, plain": [make, ["env", *fill]],
                     KEEL: [make, ["env", "SOURCE_DATE_EPOCH=4000000000", *fill]]},
                    partial(check_image, fixtures, image))


def mke2fs_from(fixtures: Fixtures, tree: Path, image: Path) -> dict[str, Command]:
    return {label: [program, "-qt", "ext4", "-d", tree, image, f"{fixtures.size_bytes >> 10}k"]
            for label, program in builds_of("mke2fs", "-V").items()}


@contextmanager
def create_from_tree(fixtures: Fixtures) -> Iterator[Trial]:
    """The peer is told a size that fits. keel works one out."""
    with fixtures.disk() as directory:
        image = directory / "image"
        contenders: Contenders = {
            label: [make] for label, make in mke2fs_from(fixtures, fixtures.tree, image).items()}
        contenders[KEEL] = [[fixtures.keel, "create", "-q", image, "--from", fixtures.tree]]
        yield Trial(contenders, partial(check_image, fixtures, image))


@contextmanager
def create_from_oci(fixtures: Fixtures) -> Iterator[Trial]:
    """The peer unpacks its tree beside the image, and does not flush it."""
    with fixtures.disk() as directory:
        image, tree = directory / "image", directory / "tree"
        contenders: Contenders = {
            f"{umoci}, {mke2fs}": [unpack, make]
            for umoci, unpack in umoci_unpack(fixtures, tree).items()
            for mke2fs, make in mke2fs_from(fixtures, tree, image).items()}
        contenders[KEEL] = [[fixtures.keel, "create", "-q", image, "--from",
                             f"{fixtures.oci}:/"]]
        yield Trial(contenders, lambda contender, output: check_image(
            fixtures, image, contender, output, "--no-X"))


@contextmanager
def grow_ext(fixtures: Fixtures) -> Iterator[Trial]:
    """Both contenders enlarge the file, and flush it."""
    with fixtures.disk() as directory:
        image = directory / "image"
        image.touch()
        run("mke2fs", "-qt", "ext4", "-d", fixtures.mixed_files, image, "1G")

        def check(contender: str, output: bytes) -> None:
            run("e2fsck", "-fn", image)
            if not re.search(rf"^Block count: +{(16 << 30) // 4096}$",
                             run("dumpe2fs", "-h", image), re.M):
                raise Failure(f"{contender}'s volume does not have 16 GiB")
            with fixtures.tmpfs() as copy:
                run("debugfs", "-R", f'rdump / "{copy}"', image)
                check_dump(fixtures.mixed_files, copy, "debugfs", output)

        contenders: Contenders = {label: [[program, image, "16G"]]
                                  for label, program in builds_of("resize2fs", "-V").items()}
        contenders[KEEL] = [[fixtures.keel, "resize", "-q", image, "16G"]]
        yield Trial(contenders, check)


def check_dump(source: Path, copy: Path, contender: str, output: bytes) -> None:
    """debugfs keeps no hard link, node, set-id bit or symlink's time, and is not asked to."""
    lax = [] if contender == KEEL else ["--no-H", "--no-D", "--no-p", "--no-t", "--no-o", "--no-g",
                                        "--info=nonreg0"]
    check_copy(source, copy, contender, output, "--exclude=/lost+found", *lax)


@contextmanager
def dump_ext(fixtures: Fixtures) -> Iterator[Trial]:
    with fixtures.tmpfs() as directory:
        contenders: Contenders = {
            label: [[program, "-R", f'rdump / "{directory}"', fixtures.ext4_of_tree]]
            for label, program in builds_of("debugfs", "-V").items()}
        contenders[KEEL] = [[fixtures.keel, "sync", "-q", fixtures.ext4_of_tree, directory]]
        yield Trial(contenders, partial(check_dump, fixtures.tree, directory))


@contextmanager
def unpack_qcow2(fixtures: Fixtures) -> Iterator[Trial]:
    with fixtures.tmpfs() as directory:
        raw, dest = directory / "raw", directory / "dest"
        contenders: Contenders = {
            label: [[program, "convert", "-f", "qcow2", "-O", "raw", fixtures.qcow2, raw],
                    [fixtures.keel, "sync", "-q", raw, dest]]
            for label, program in builds_of("qemu-img").items()}
        contenders[KEEL] = [[fixtures.keel, "sync", "-q", fixtures.qcow2, dest]]
        yield Trial(contenders, lambda contender, output: check_copy(
            fixtures.tree, dest, contender, output, "--exclude=/lost+found"))


@contextmanager
def copy_into_qcow2(fixtures: Fixtures) -> Iterator[Trial]:
    """The peer keeps its raw copy in memory, and neither compresses nor flushes its result."""
    path = small_file(fixtures.tree)
    with fixtures.disk() as directory, fixtures.tmpfs() as memory:
        image, raw = directory / "image", memory / "raw"
        shutil.copyfile(fixtures.qcow2, image)

        def check(contender: str, _output: bytes) -> None:
            run("qemu-img", "check", "-q", image)
            run("qemu-img", "convert", "-f", "qcow2", "-O", "raw", image, raw)
            run("e2fsck", "-fn", raw)
            for name in ("added", path):
                printed = os.fsencode(run("debugfs", "-R", f'cat "/{name}"', raw))
                check_printed(fixtures.tree, path, f"{contender}'s /{name}", printed)

        put: Command = [fixtures.keel, "cp", "-q", fixtures.tree / path]
        contenders: Contenders = {
            label: [[program, "convert", "-f", "qcow2", "-O", "raw", image, raw],
                    [*put, f"{raw}:/added"],
                    [program, "convert", "-f", "raw", "-O", "qcow2", raw, image]]
            for label, program in builds_of("qemu-img").items()}
        contenders[KEEL] = [[*put, f"{image}:/added"]]
        yield Trial(contenders, check)


def check_extracted(tree: Path, copy: Path, contender: str, output: bytes) -> None:
    """fsck.erofs 1.5 keeps no hard link or set-id bit, and is not asked to."""
    lax = [] if contender == KEEL else ["--no-H", "--no-p", "--executability"]
    check_copy(tree, copy, contender, output, *lax)


@contextmanager
def unpack_erofs(fixtures: Fixtures) -> Iterator[Trial]:
    with fixtures.tmpfs() as directory:
        dest = directory / "dest"
        contenders: Contenders = {label: [[program, f"--extract={dest}", fixtures.erofs]]
                                  for label, program in builds_of("fsck.erofs", "-V").items()}
        contenders[KEEL] = [[fixtures.keel, "sync", "-q", fixtures.erofs, dest]]
        yield Trial(contenders, partial(check_extracted, fixtures.tree, dest))


@contextmanager
def empty_fat(fixtures: Fixtures) -> Iterator[Path]:
    with fixtures.disk(1 << 30) as directory:
        run("mkfs.fat", "-F32", "-C", directory / "image", str(512 << 10))
        yield directory / "image"


@contextmanager
def fill_fat(fixtures: Fixtures) -> Iterator[Trial]:
    tree = fixtures.mixed_files
    with empty_fat(fixtures) as image:
        def check(contender: str, output: bytes) -> None:
            run("fsck.fat", "-n", image)
            with fixtures.tmpfs(1 << 30) as copy:
                run("mcopy", "-s", "-i", image, "::/", copy)
                check_copy(tree, copy, contender, output, "--no-X", "--no-p", "--no-t")

        contenders: Contenders = {
            label: [[program, "-s", "-i", image, *sorted(tree.iterdir()), "::/"], ["sync", image]]
            for label, program in builds_of("mcopy").items()}
        contenders[KEEL] = [[fixtures.keel, "sync", "-q", tree, f"{image}:/"]]
        yield Trial(contenders, check)


@contextmanager
def fat_names(count: int, fewer: int, fixtures: Fixtures) -> Iterator[Trial]:
    """The peer is keel itself, with fewer names."""
    trees = {KEEL: fixtures.long_names(count), f"keel, {fewer:,}": fixtures.long_names(fewer)}
    with empty_fat(fixtures) as image:
        def check(contender: str, _output: bytes) -> None:
            run("fsck.fat", "-n", image)
            found = run("mdir", "-b", "-i", image, "::/names").replace("::/names/", "").split()
            if sorted(found) != sorted(os.listdir(trees[contender] / "names")):
                raise Failure(f"{contender} left other names than it was to write")

        yield Trial({label: [[fixtures.keel, "sync", "-q", tree, f"{image}:/"]]
                     for label, tree in trees.items()}, check)


@contextmanager
def guest_boot(fixtures: Fixtures) -> Iterator[Trial]:
    path = small_file(fixtures.tree)
    with machines(fixtures, fixtures.squashfs("gzip")) as (ours, theirs):
        yield Trial({KEEL: [ours.running(f"cat {quote(f'/{path}')}")],
                     theirs.label: [theirs.running(f"cat {quote(f'/{path}')}")]},
                    partial(check_printed, fixtures.tree, path))


@contextmanager
def guest_read(fixtures: Fixtures) -> Iterator[Trial]:
    """Both guests are up before the clock starts. The checksum comes after it has stopped."""
    image, crc = large_file_image(fixtures)
    with machines(fixtures, image) as (ours, theirs), ours.up(), theirs.up():
        def check(contender: str, output: bytes) -> None:
            guest = ours if contender == KEEL else theirs
            if int(output) != LARGE_BYTES or not run(*guest.asking("crc32 /large")).startswith(crc):
                raise Failure(f"{contender} read something other than the file")

        yield Trial({KEEL: [ours.asking("run -g / /length.flat /large")],
                     theirs.label: [theirs.asking("length /large")]}, check)


def check_archive(tree: Path, archive: Path, contender: str, _output: bytes) -> None:
    options = ["--force-local", f"--file={archive}"]
    run("tar", "--compare", *options, f"--directory={tree}")
    entries = run("find", tree, "-path", tree / "lost+found", "-prune", "-o", "!", "-type", "s",
                  "-printf", ".")
    if run("tar", "--list", *options).count("\n") != len(entries):
        raise Failure(f"{contender}'s mount has other entries than {tree}")


@contextmanager
def tar_of_mount(kind: str, fixtures: Fixtures) -> Iterator[Trial]:
    image = fixtures.ext4_of_tree if kind == "ext4" else fixtures.squashfs(kind)
    peers = builds_of("fuse2fs", "-V") if kind == "ext4" else builds_of("squashfuse_ll", "--help")
    with fixtures.tmpfs() as directory:
        point, archive = directory / "mnt", directory / "archive"
        point.mkdir()
        script: Command = [Path(__file__).with_name("tar-of-mount.sh"), point, archive]
        contenders: Contenders = {label: [[*script, program, image, point, "-f", "-o", "ro"]]
                                  for label, program in peers.items()}
        contenders[KEEL] = [[*script, fixtures.keel, "mount", "-f", image, point]]
        yield Trial(contenders, partial(check_archive, fixtures.tree, archive))


ROWS = [
    Row("unpack-gzip-tmpfs", partial(unpack, "gzip", False), 1.5, memory_mib=96),
    Row("unpack-zstd-tmpfs", partial(unpack, "zstd", False), 1, memory_mib=96),
    Row("unpack-gzip-disk", partial(unpack, "gzip", True), 1.3),
    Row("unpack-zstd-disk", partial(unpack, "zstd", True), 1),
    Row("archive-tar-gz", partial(untar, "tar.gz", False), 3, memory_mib=96),
    Row("archive-tar-gz-pipe", partial(untar, "tar.gz", True), 3, memory_mib=96),
    Row("archive-tar-zst", partial(untar, "tar.zst", False), 1, memory_mib=96),
    Row("archive-tar-plain", partial(untar, "tar", False), 1, memory_mib=96),
    Row("archive-zip", unzip, 2.5, memory_mib=96),
    Row("archive-oci", unpack_oci, 2.5, memory_mib=96),
    Row("cat-squashfs", cat, 0.5, repeat=10),
    Row("replace-10", partial(replace, 10, "fsync"), 2, repeat=3),
    Row("replace-1000", partial(replace, 1000, "fsync"), 8),
    Row("replace-1000-syncfs", partial(replace, 1000, "syncfs"), 0.5),
    Row("patch-1000", partial(patch, 1000), 1, repeat=3),
    Row("rsync-new", copy, 2),
    Row("rsync-unchanged", unchanged, 2),
    Row("mount-gzip", partial(tar_of_mount, "gzip"), 2),
    Row("mount-zstd", partial(tar_of_mount, "zstd"), 2),
    Row("mount-ext4", partial(tar_of_mount, "ext4"), 3),
    Row("cat-ext", cat_ext, 0.5, repeat=10),
    Row("ext-fill-mke2fs", partial(fill_ext, "mke2fs"), 1),
    Row("ext-fill-fuse2fs", partial(fill_ext, "fuse2fs"), 8),
    Row("ext-fill-epoch", fill_ext_reproducibly, 0.95),
    Row("create-tree", create_from_tree, 1.5),
    Row("create-oci", create_from_oci, 3),
    Row("resize", grow_ext, 1, repeat=3),
    Row("ext-dump", dump_ext, 1),
    Row("qcow2-unpack", unpack_qcow2, 2, memory_mib=96),
    Row("qcow2-one-file", copy_into_qcow2, 50),
    Row("erofs-unpack", unpack_erofs, 1.25),
    Row("fat-fill", fill_fat, 1, repeat=3),
    Row("fat-names", partial(fat_names, 20_000, 2_000), 1 / 1.5, work=10),
    Row("guest-boot", guest_boot, 5),
    Row("guest-read", guest_read, 1),
]
