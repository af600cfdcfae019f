"""keel patch against what `svn diff` writes."""

import os
import random
import shutil

import pytest

from editing import contents
from harness import LONG, open_tmpdir, tool
from trees import File, Symlink, build

pytestmark = pytest.mark.skipif(not shutil.which("svn"), reason="optional: needs Subversion")

NAMES = ["a", "b", "c", "two words", "x b", "d.txt", "v(1)"]
LINES = ["", "}", "\tgo", "-- a/x", "++ b/x", "link a", "Index: a", "## -1 +1 ##"]
NO_SLEEP = "SVN_I_LOVE_CORRUPTED_WORKING_COPIES_SO_DISABLE_SLEEP_FOR_TIMESTAMPS"
TREES = 12  # in one diff, each in a directory of its own


class Checkout:
    def __init__(self, directory, tree, branch=""):
        self.path = directory / "checkout"
        self.env = os.environ | {"LC_ALL": "C", "HOME": str(directory), NO_SLEEP: "yes"}
        url = f"file://{directory}/repository/{branch}"
        tool("svnadmin", "create", directory / "repository")
        tool("svn", "import", "-m", "first", build(directory / "first", tree), url, env=self.env)
        tool("svn", "checkout", url, self.path, env=self.env)

    def __call__(self, *args):
        return tool("svn", *args, cwd=self.path, env=self.env)

    def diff(self, *args):
        (self.path.parent / "diff").write_bytes(os.fsencode(self(*args)))
        return self.path.parent / "diff"


def state(root):
    return {name: (data, isinstance(data, bytes) and bool((root / name).stat().st_mode & 0o100))
            for name, data in contents(root).items() if not name.startswith(".svn/")}


def text(rng, count):
    return "".join((rng.choice(LINES) if rng.random() < 0.3 else str(rng.getrandbits(30))) + "\n"
                   for _ in range(count))


def entry(rng, git):
    """Only --git can carry an empty or a binary file."""
    data = rng.choice([text(rng, 20), text(rng, 2) + "end"] + ["", "\0" + text(rng, 3)] * git)
    return rng.choice([data, data, File(data, mode=0o755), Symlink("to " + rng.choice(NAMES))])


def change(rng, svn, directory, git):
    """Each path changes once. A move or a copy needs --git too."""
    paths = [f"{directory}/{name}" for name in rng.sample(NAMES, len(NAMES))]
    free = [path for path in paths if not os.path.lexists(svn.path / path)]
    for path in [path for path in paths if path not in free][:3]:
        action = rng.choice(["edit", "delete", "replace", "chmod", "create"] + ["mv", "cp"] * git)
        if action in ("mv", "cp"):
            svn(action, path, free[-1])
            path, action = free.pop(), rng.choice(["edit", "chmod", None])
        file = svn.path / path
        if action in ("delete", "replace"):
            svn("rm", path)
        if action in ("create", "replace"):
            path = free.pop() if action == "create" else path
            build(svn.path, {path: entry(rng, git)})
            svn("add", path)
        elif action == "edit" and file.is_symlink():
            file.unlink()
            file.symlink_to(f"to {rng.random()}")
        elif action == "edit":
            lines = file.read_text().splitlines(keepends=True)
            at = rng.randint(0, len(lines))
            lines[at:at + rng.randrange(3)] = [text(rng, rng.randint(1, 3))]
            file.write_text("".join(lines))
        elif action == "chmod" and not file.is_symlink():
            svn(*(["propdel", "svn:executable"] if file.stat().st_mode & 0o100
                  else ["propset", "svn:executable", "*"]), path)


@pytest.mark.parametrize("git", [False, True])
@pytest.mark.parametrize("seed", range(40 if LONG else 1))
def test_random_changes_go_forwards_and_back(keel, seed, git):
    rng = random.Random(seed)
    tree = {f"{directory}/{name}": entry(rng, git)
            for directory in range(TREES) for name in rng.sample(NAMES, 4)}
    with open_tmpdir("/dev/shm") as directory:
        svn, root = Checkout(directory, tree), directory / "first"
        old = state(root)
        for number in range(TREES):
            change(rng, svn, number, git)
        diff = svn.diff("diff", *["--git"] * git)
        assert keel.json("patch", "-C", root, diff)["offsets"] == []
        assert state(root) == state(svn.path)
        keel("patch", "-R", "-C", root, diff)
        assert state(root) == old


@pytest.mark.parametrize("flags", [[], ["--git"]])
def test_other_properties_are_named_in_warnings(keel, work, flags):
    svn = Checkout(work, {"d/f": "1\n", "g": "2\n"}, "trunk")
    svn("propset", "svn:ignore", "*.o\n-x\n+y", ".", "d")
    svn("propset", "svn:mergeinfo", "/branch:1", "d")
    svn("propset", "colour", "red", "g")
    assert "g: the change of the svn property 'colour'" in \
        keel("patch", "-C", "first", svn.diff("diff", *flags)).err
    (svn.path / "d/f").write_text("one\n")
    warnings = keel("patch", "-C", "first", svn.diff("diff", *flags)).err
    assert [warnings.count(name) for name in ("svn:ignore", "svn:mergeinfo", "colour")] == [2, 1, 1]
    assert contents(work / "first") == {"d/f": b"one\n", "g": b"2\n"}


def test_a_move_keeps_the_file_itself(keel, work):
    svn = Checkout(work, {"m": File("1\n", mode=0o600), "n": "2\n", "d/f": "3\n"})
    inode = (work / "first/m").stat().st_ino
    svn("mv", "m", "a")
    svn("mv", "n", "m")
    svn("mv", "d", "e")
    keel("patch", "-C", "first", svn.diff("diff", "--git"))
    assert contents(work / "first") == {"a": b"1\n", "m": b"2\n", "e/f": b"3\n"}
    assert (work / "first/a").stat().st_ino == inode


@pytest.mark.parametrize("action", [["mv", "f", "new"], ["cp", "f", "new"], ["add", "new"]])
def test_a_file_that_a_plain_diff_only_names_is_refused(keel, work, action):
    """svn writes the same for an empty file as for a copy, so to create one could lose data."""
    svn = Checkout(work, {"f": "1\n"})
    if action[0] == "add":
        (svn.path / "new").touch()
    svn(*action)
    assert "'new' has no diff" in keel("patch", "-C", "first", svn.diff("diff"), code=2).err
    assert contents(work / "first") == {"f": b"1\n"}


def test_a_log_with_its_diffs(keel, work):
    svn = Checkout(work, {"f": "1\n"})
    for number in (2, 3):
        (svn.path / "f").write_text(f"{number}\n")
        svn("commit", "-m", "Count on\n\n-old\n+new")
    keel("patch", "-C", "first", svn.diff("log", "--diff", "-r2:3"))
    assert contents(work / "first") == {"f": b"3\n"}
    svn("rm", "f")
    svn("commit", "-m", "Stop")
    assert "'f (deleted)': the diff lacks" in \
        keel("patch", "-C", "first", svn.diff("log", "--diff", "-r4"), code=2).err


def test_binary_files_of_every_length_around_a_line_of_data(keel, work):
    noise = b"\0" + random.Random(0).randbytes(60)
    svn = Checkout(work, {"f": noise})
    new = {str(length): noise[:length] for length in range(30, 60)} | {"f": noise[:-1]}
    for name, data in new.items():
        (svn.path / name).write_bytes(data)
    svn("add", "--force", ".")
    diff = svn.diff("diff", "--git")
    assert b"\n\0\n" in diff.read_bytes()
    keel("patch", "-C", "first", diff)
    assert contents(work / "first") == new
    (work / "first/f").write_text("theirs")
    assert keel.json("patch", "-R", "-C", "first", diff, code=1)["path"] == "f"


@pytest.mark.parametrize("labels, code, left", [
    (("revision 1", "nonexistent"), 0, {}), (("revision 1", "working copy"), 0, {"f": b""}),
    (("Revision 1", "Revision 2"), 0, {"f": b""}),
    (("Revision 1", "nicht existent"), 2, {"f": b"1\n"}),
])
def test_deleted_or_emptied(keel, work, labels, code, left):
    root = build(work / "root", {"f": "1\n"})
    (work / "diff").write_text(f"Index: f\n{'=' * 67}\n--- f\t({labels[0]})\n"
                               f"+++ f\t({labels[1]})\n@@ -1 +0,0 @@\n-1\n")
    keel("patch", "-C", root, "diff", code=code)
    assert contents(root) == left
