"""The updates whose power is cut: pairs of trees, each with the barrier that it calls for."""

from dataclasses import dataclass

from trees import MTIME, Dir, File, HardLink, Node, Spec, Special, Symlink, noise

LATER = MTIME + 1000
Entries = dict[str, Node | HardLink | bytes | str]


@dataclass
class Update:
    name: str
    barrier: str  # "fsync" or "syncfs"
    old: Spec | None  # None: the destination does not exist
    new: Spec
    victims: tuple[str, ...] = ()  # names at whose first rename keel can be killed
    is_stream: bool = False  # the source is a compressed tar of the new tree


def mixed() -> tuple[Entries, Entries]:
    """A change of every kind, few enough for each file and directory to get its own fsync."""
    old: Entries = {
        "bin/app": File(noise(40_000, 1), mode=0o755),
        "bin/alias": HardLink("bin/app"),
        "etc/conf": "port=80\n",
        "etc/same": "untouched\n",
        "etc/secret": File("key\n", xattrs={"user.old": b"1"}),
        "current": Symlink("v1"),
        "dir-to-file/inner/leaf": "leaf\n",
        "file-to-dir": "plain\n",
        "gone/deep/file": noise(9000, 2),
        "locked": Dir(mode=0o555),
        "locked/file": "before\n",
    }
    new: Entries = {
        "bin/app": File(noise(200_000, 3), mode=0o4755, owner=(12, 34), mtime=LATER),
        "bin/alias": HardLink("bin/app"),
        "etc": Dir(mode=0o750, owner=(0, 34), mtime=LATER),
        "etc/conf": File("port=8080\n", mtime=LATER, xattrs={"user.origin": b"update"}),
        "etc/same": "untouched\n",
        "etc/secret": File("key\n", mode=0o600, owner=(12, 12), xattrs={"user.new": b"2"}),
        "current": Symlink("v2", owner=(12, 34), mtime=LATER),
        "dir-to-file": File("now a file\n", mtime=LATER),
        "file-to-dir/inner/leaf": "now a tree\n",
        "fresh/link": Symlink("x" * 900, owner=(12, 34), xattrs={"trusted.mark": b"3"}),
        "fresh/null": Special("char", 1, 3, mode=0o666, owner=(0, 6)),
        "fresh/pipe": Special("fifo", mode=0o620, xattrs={"trusted.mark": b"4"}),
        "fresh/sparse": File({1 << 20: b"island"}, size=2 << 20),
        "fresh/twin": HardLink("fresh/sparse"),
        "locked": Dir(mode=0o555),
        "locked/file": File("after\n", mtime=LATER),
    }
    return old, new


def wide() -> tuple[Entries, Entries]:
    """The same, in more directories than a barrier holds, so that the waves use syncfs too."""
    old, new = mixed()
    for index in range(140):
        old[f"lib/{index}/part{index}"] = f"old {index}\n"
        new[f"lib/{index}/part{index}"] = File(noise(100 * index, index), mtime=LATER)
    return old, new


def relabel() -> tuple[Entries, Entries]:
    """Attributes alone, of entries that cannot be opened for an fsync."""
    old: Entries = {"link": Symlink("file"), "pipe": Special("fifo"), "file": "text\n"}
    new: Entries = {
        "link": Symlink("file", owner=(12, 34), mtime=LATER),
        "pipe": Special("fifo", mode=0o600, mtime=LATER),
        "file": File("text\n", mode=0o400),
    }
    return old, new


UPDATES = [
    Update("mixed", "fsync", *mixed(), victims=("conf", "gone", "fresh", "dir-to-file")),
    Update("install", "fsync", None, mixed()[1]),
    Update("wide", "syncfs", *wide(), victims=("part70", "part139", "fresh")),
    Update("mixed stream", "fsync", *mixed(), victims=("conf", "fresh"), is_stream=True),
    Update("wide stream", "syncfs", *wide(), victims=("part70",), is_stream=True),
    Update("relabel", "syncfs", *relabel()),
    Update("wide install", "syncfs", None, wide()[1]),
]
