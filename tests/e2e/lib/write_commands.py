"""A sample invocation of each command that writes, on a tree whose directories and files are
read-only. The unprivileged and container tests run them all.
"""

import json
from collections.abc import Callable
from pathlib import Path

from editing import kill_at_calls
from harness import IS_ROOT, LONG, Keel, mksquashfs, tool
from syncing import ACL_DEFAULT, acl
from trees import Dir, File, HardLink, Snapshot, Spec, Special, Symlink, build, snapshot

# Each is run beside "root", which holds release("old").
WRITERS = {
    "sync": ["sync", "--delete", "new", "root"],
    "unpack": ["sync", "--delete", "new.sqfs", "root"],
    "cp": ["cp", "-aT", "new", "root/copy"],
    "mv": ["mv", "root/ro/sub", "root/ro/old", "root/ro/text", "root/shared"],
    "rm": ["rm", "-r", "root/ro", "root/shared/pipe"],
    "mkdir": ["mkdir", "-p", "-m", "500", "root/ro/sub/a/b", "root/shared/c"],
    "ln": ["ln", "-f", "root/ro/old/file", "root/ro/text", "root/shared"],
    "chmod": ["chmod", "-R", "g+w,o=", "root/ro"],
    "touch": ["touch", "-d", "@1000000", "root/ro/text", "root/ro/born", "root/shared"],
    "apply": ["apply", "-C", "root", "set.json"],
    "patch": ["patch", "-C", "root", "diff"],
}

OPS = [
    {"op": "write", "path": "ro/text", "from_file": "new/ro/sub/../link"},
    {"op": "rename", "from": "ro/sub", "to": "shared/sub"},
    {"op": "remove_all", "path": "ro/old"},
    {"op": "write", "path": "shared/born", "content": "x"},
]

DIFF = """\
--- a/ro/text
+++ b/ro/text
@@ -1 +1 @@
-old
+new
--- a/ro/old/file
+++ /dev/null
@@ -1 +0,0 @@
-old
--- /dev/null
+++ b/shared/deep/born
@@ -0,0 +1 @@
+new
"""


def release(name: str) -> Spec:
    mark = {"user.release": name.encode()}
    return {
        "ro": Dir(mode=0o555, xattrs=mark),
        "ro/text": File(f"{name}\n", mode=0o444, xattrs=mark),
        "ro/link": Symlink("text"),
        "ro/sub": Dir(mode=0o500),
        "ro/sub/same": File("same", mode=0o400, xattrs=mark),
        f"ro/{name}": Dir(mode=0o555),
        f"ro/{name}/file": File(f"{name}\n", mode=0o444),
        "shared": Dir(mode=0o755),
        "shared/pipe": Special("fifo", mode=0o666 if name == "old" else 0o622),
        **({"ro/new/twin": HardLink("ro/new/file"), "ro/new/pipe": Special("fifo", mode=0o666)}
           if name == "new" else {}),
    }


def prepare(keel: Keel) -> None:
    """Lay out what the commands read."""
    build(keel.cwd / "new", release("new"))
    build(keel.cwd, {"set.json": json.dumps({"ops": OPS}), "diff": DIFF})
    keel.own(keel.cwd / "new")
    mksquashfs(keel.cwd / "new", keel.cwd / "new.sqfs")


def plant(keel: Keel, name: str = "root") -> Path:
    """The old tree, in the place of any earlier one."""
    root = keel.cwd / name
    if root.exists() and not IS_ROOT:
        tool("chmod", "-R", "u+rwX", root)
    tool("rm", "-rf", root)
    build(root, {**release("old"), "shared": Dir(xattrs={ACL_DEFAULT: acl(9, 4)})})
    keel.own(root)
    return root


def outcome(keel: Keel, root: Path, writer: str) -> Snapshot:
    """The tree that it leaves. A dry run goes first, and must change nothing."""
    before = snapshot(root)
    keel(*WRITERS[writer], "--dry-run")
    assert snapshot(root) == before
    keel(*WRITERS[writer])
    return snapshot(root)


def crash(keel: Keel, fresh: Callable[[], Path], writer: str) -> None:
    """Kill it at some of its changes, and in the long run at each."""
    calls = ["renameat2", "unlinkat"] + ["fchmod", "?chmod", "fchmodat", "mkdirat"] * LONG
    seen = kill_at_calls(keel, fresh, WRITERS[writer], calls, 1 if LONG else 7)
    assert seen["old"] and (seen["new"] or not LONG), seen
