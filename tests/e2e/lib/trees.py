"""Build trees of files from a description, and compare them in every attribute."""

import hashlib
import os
import random
import stat
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

MTIME = 1_600_000_000  # whole seconds, which is all that SquashFS keeps
KINDS = {
    stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink",
    stat.S_IFIFO: "fifo", stat.S_IFSOCK: "socket", stat.S_IFCHR: "char", stat.S_IFBLK: "block",
}


@dataclass(kw_only=True)
class Node:
    """What any entry can have. Without a mode, a directory gets 755 and the rest 644."""

    mode: int | None = None
    owner: tuple[int, int] | None = None
    mtime: int = MTIME
    xattrs: Mapping[str, bytes] = field(default_factory=dict)


@dataclass
class File(Node):
    """`data` is the contents, or a map from offsets to pieces with holes between them."""

    data: bytes | str | Mapping[int, bytes] = b""
    size: int | None = None


@dataclass
class Dir(Node):
    """A directory. Parents that a description leaves out are made with the defaults."""


@dataclass
class Symlink(Node):
    target: str


@dataclass
class Special(Node):
    """A "fifo", a "socket", or a "char" or "block" device."""

    kind: str
    major: int = 0
    minor: int = 0


@dataclass
class HardLink:
    """A further name for an earlier entry."""

    existing: str


Spec = Mapping[str, Node | HardLink | bytes | str]


def write_file(path: Path, file: File) -> None:
    data = file.data.encode() if isinstance(file.data, str) else file.data
    with path.open("wb") as out:
        for offset, piece in ({0: data} if isinstance(data, bytes) else data).items():
            out.seek(offset)
            out.write(piece)
        if file.size is not None:
            out.truncate(file.size)


def create(path: Path, node: Node) -> None:
    if isinstance(node, File):
        write_file(path, node)
    elif isinstance(node, Symlink):
        path.symlink_to(node.target)
    elif isinstance(node, Special):
        kind = next(bits for bits, name in KINDS.items() if name == node.kind)
        os.mknod(path, kind | 0o600, os.makedev(node.major, node.minor))
    else:
        path.mkdir(exist_ok=True)


def set_attributes(path: Path, node: Node) -> None:
    # The owner goes first, since chown clears set-id bits and capabilities.
    if node.owner:
        os.lchown(path, *node.owner)
    for name, value in node.xattrs.items():
        os.setxattr(path, name, value, follow_symlinks=False)
    if not isinstance(node, Symlink):
        default = 0o755 if isinstance(node, Dir) else 0o644
        path.chmod(default if node.mode is None else node.mode)
    os.utime(path, (node.mtime, node.mtime), follow_symlinks=False)


def build(root: Path, spec: Spec) -> Path:
    """Create `spec` in `root`, and return that. Bytes or a string stand for a plain file."""
    nodes: dict[Path, Node] = {}
    root.mkdir(parents=True, exist_ok=True)
    for name, item in spec.items():
        path = root / name
        for parent in reversed(Path(name).parents[:-1]):
            (root / parent).mkdir(exist_ok=True)
            nodes.setdefault(root / parent, Dir())
        if isinstance(item, HardLink):
            os.link(root / item.existing, path, follow_symlinks=False)
        else:
            nodes[path] = item if isinstance(item, Node) else File(item)
            create(path, nodes[path])
    for path in sorted(nodes, reverse=True):
        set_attributes(path, nodes[path])
    return root


def noise(size: int, seed: int = 0) -> bytes:
    """Repeatable bytes that do not compress."""
    return random.Random(seed).randbytes(size)


def sample(privileged: bool = False) -> dict[str, Node | HardLink | bytes | str]:
    """A small tree with something of everything. Only root can build a privileged one."""
    spec: dict[str, Node | HardLink | bytes | str] = {
        "bin/tool": File(noise(300_000), mode=0o755, mtime=MTIME + 1),
        "bin/alias": HardLink("bin/tool"),
        "etc/app.conf": File("port=8080\n", mode=0o640, xattrs={"user.origin": b"sample"}),
        "etc/empty": b"",
        "etc/current": Symlink("app.conf"),
        "etc/dangling": Symlink("/no/such/file"),
        "run/pipe": Special("fifo"),
        "run/socket": Special("socket"),
        "tmp": Dir(mode=0o1777),
        "var/sparse": File({1 << 20: b"island"}, size=3 << 20),
        "var/with space/caf\u00e9": "text\n" * 1000,
    }
    if privileged:
        spec["bin/su"] = File("su", mode=0o4755, owner=(12, 34))
        spec["dev/null"] = Special("char", 1, 3, mode=0o666)
        spec["dev/disk"] = Special("block", 259, 70000, mode=0o660, owner=(0, 6))
    return spec


def varied(rng: random.Random, privileged: bool = False, small: bool = False) -> Spec:
    """A random tree of what is awkward to archive: odd names, and sizes around a block's.

    A small one suits the oldest formats. It has short paths, small numbers and no special files.
    """
    stems = ["a", "with space", "caf\u00e9", "cafe\u0301", "\udcff\udcfe", "._a", "-", "%41="]
    stems += [] if small else ["n" * 98, "\u00fc" * 70, "new\nline", "back\\slash"]
    times = [MTIME, 1, 2**31 - 1] + ([] if small else [0, -1, -2**31, 2**33 + 5])
    owners = [(0, 0), (1234, 5678)] + ([] if small else [(2**21, 2**32 - 2)])
    xattrs: list[Mapping[str, bytes]] = [
        {}, {"user.a": b"\0\n=\xff", "user.b=%": b""}, {"user.long": noise(900)}]
    spec: dict[str, Node | HardLink] = {}
    directories, files = [""], list[str]()

    def make(roll: float) -> Node:
        if roll < 0.25:
            return Dir(mode=rng.choice([0o755, 0o700, 0o2750, 0o1777]), xattrs=rng.choice(xattrs))
        if roll < 0.35:
            return Symlink(rng.choice(["/", "../"]) + rng.choice(stems))
        if roll < 0.45 and not small:
            kind = rng.choice(["fifo", "char", "block"]) if privileged else "fifo"
            return Special(kind, *((0, 0) if kind == "fifo" else (rng.randrange(4096), 70000)))
        # Without privilege, GNU tar fails to extract a read-only file that has xattrs.
        file = rng.choice([File(mode=0o444), File(mode=0o4755), File(xattrs=rng.choice(xattrs))])
        if roll < 0.6:
            islands = rng.sample(range(40), rng.randrange(30))
            file.data = {at << 13: noise(100, at) for at in islands}
            file.size = rng.choice([None, 41 << 13])
        else:
            file.data = noise(rng.choice([0, 1, 511, 512, 513, 140_000]), len(spec))
        return file

    for number in range(30):
        path = rng.choice(directories) + rng.choice(stems) + str(number)
        if files and rng.random() < 0.15:
            spec[path] = HardLink(rng.choice(files))
            continue
        spec[path] = node = make(rng.random())
        node.mtime, node.owner = rng.choice(times), rng.choice(owners) if privileged else None
        if isinstance(node, Dir) and path.count("/") < 3:
            directories.append(path + "/")
        elif isinstance(node, File):
            files.append(path)
    return spec


@dataclass(frozen=True)
class Entry:
    """One entry as found. `contents` is a digest, a symlink's target or a device's numbers."""

    kind: str
    mode: int
    owner: tuple[int, int]
    mtime: int  # in nanoseconds
    size: int | None
    contents: str | None
    xattrs: tuple[tuple[str, bytes], ...]
    names: tuple[str, ...] = ()  # all that its inode has in the tree
    inode: int = field(default=0, compare=False)


Snapshot = dict[str, Entry]


def contents_of(path: str, info: os.stat_result) -> str | None:
    if stat.S_ISREG(info.st_mode):
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
        return digest.hexdigest()
    if stat.S_ISLNK(info.st_mode):
        return os.readlink(path)
    if stat.S_ISCHR(info.st_mode) or stat.S_ISBLK(info.st_mode):
        return f"{os.major(info.st_rdev)}:{os.minor(info.st_rdev)}"
    return None


def describe(path: str) -> Entry:
    info = os.lstat(path)
    names = sorted(os.listxattr(path, follow_symlinks=False))
    return Entry(
        kind=KINDS[stat.S_IFMT(info.st_mode)],
        mode=stat.S_IMODE(info.st_mode),
        owner=(info.st_uid, info.st_gid),
        mtime=info.st_mtime_ns,
        size=info.st_size if stat.S_ISREG(info.st_mode) else None,
        contents=contents_of(path, info),
        xattrs=tuple((name, os.getxattr(path, name, follow_symlinks=False)) for name in names),
        inode=info.st_ino,
    )


def snapshot(root: Path, skip: Collection[str] = ()) -> Snapshot:
    """Everything below `root`, by relative path: ".keel" too, unless `skip` names it."""
    entries: Snapshot = {}
    pending = [""]
    while pending:
        directory = pending.pop()
        for name in os.listdir(root / directory):
            path = os.path.join(directory, name)
            if path not in skip:
                entries[path] = describe(os.path.join(root, path))
                if entries[path].kind == "directory":
                    pending.append(path)
    groups = defaultdict(list)
    for path in sorted(entries):
        groups[entries[path].inode].append(path)
    return {path: replace(entry, names=tuple(groups[entry.inode]))
            for path, entry in entries.items()}


def differences(got: Path | Snapshot, want: Path | Snapshot,
                ignore: Collection[str] = ()) -> list[str]:
    """One line for each way in which two trees differ. `ignore` names fields of Entry."""
    left, right = (snapshot(tree) if isinstance(tree, Path) else tree for tree in (got, want))
    compared = [item.name for item in fields(Entry) if item.compare and item.name not in ignore]
    lines = [f"{path!r}: extra" for path in sorted(left.keys() - right.keys())]
    lines += [f"{path!r}: missing" for path in sorted(right.keys() - left.keys())]
    for path in sorted(left.keys() & right.keys()):
        for name in compared:
            found, wanted = getattr(left[path], name), getattr(right[path], name)
            if found != wanted:
                lines.append(f"{path!r}: {name} is {found!r}, not {wanted!r}")
    return lines


def assert_same(got: Path | Snapshot, want: Path | Snapshot, ignore: Collection[str] = ()) -> None:
    lines = differences(got, want, ignore)
    assert not lines, f"{len(lines)} differences:\n" + "\n".join(lines[:20])
