"""keel patch against git: random changes to a tree, and this project's own history."""

import os
import random
import tarfile

import pytest

from editing import contents
from harness import CHECKOUT, LONG, open_tmpdir, tool
from trees import build

GIT = {"env": os.environ | {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}}
NAMES = [b"a", b"b", b"c", b"d.txt", b"two words", b"x b", b'q"\\', b"t\tn\n", b"caf\xc3\xa9",
         b"\xff", b"-- ", b" lead"]
ODD_LINES = [b"", b"", b"}", b"-- a/x", b"++ b/x", b"- ", b"@@ -1 +1 @@", b"\\ No", b"\xe9", b"\r"]
FILE, PROGRAM, LINK = b"100644", b"100755", b"120000"
BATCH = 25  # changes in one diff, each to a tree in a directory of its own


def text(rng, count):
    ending = rng.choice([b"\n", b"\n", b"\r\n"])
    return b"".join((rng.choice(ODD_LINES) if rng.random() < 0.3 else b"%d" % rng.getrandbits(40))
                    + ending for _ in range(count))


def entry(rng):
    data = rng.choice([b"", text(rng, 30), text(rng, 30), text(rng, 3)[:-1],
                       b"\xef\xbb\xbf" + text(rng, 5), b"\0" + rng.randbytes(rng.randrange(3000))])
    return rng.choice([(FILE, data)] * 4 + [(PROGRAM, data), (LINK, rng.choice(NAMES))])


def edited(rng, mode, data):
    if mode == LINK:
        return mode, rng.choice(NAMES)
    lines = data.splitlines(keepends=True)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(lines))
        lines[at:at + rng.randrange(3)] = [text(rng, rng.randrange(3))]
    return mode, b"".join(lines)[:rng.choice([None, None, None, -1])]


def put(rng, tree, node):
    """At a random path, in place of whatever is in the way."""
    path = b"/".join(rng.choices(NAMES, k=rng.choice([1, 1, 2, 3])))
    for other in list(tree):
        if other.startswith(path + b"/") or path.startswith(other + b"/"):
            del tree[other]
    tree[path] = node


def random_change(seed):
    rng, old = random.Random(seed), {}
    for _ in range(rng.randint(2, 6)):
        put(rng, old, entry(rng))
    new = dict(old)
    for _ in range(rng.randint(1, 5)):
        if not new:
            break
        path, other = rng.choices(list(new), k=2)
        action = rng.choice(["create", "delete", "edit", "edit", "move", "copy", "swap", "chmod"])
        if action == "create":
            put(rng, new, entry(rng))
        elif action == "delete":
            del new[path]
        elif action == "edit":
            new[path] = edited(rng, *new[path])
        elif action == "swap":
            new[path], new[other] = new[other], new[path]
        elif action == "chmod":
            new[path] = {FILE: PROGRAM, PROGRAM: FILE, LINK: FILE}[new[path][0]], new[path][1]
        else:
            node = new.pop(path) if action == "move" else new[path]
            put(rng, new, rng.choice([node, edited(rng, *node)]))
    return [{b"%d/%s" % (seed, path): node for path, node in tree.items()} for tree in (old, new)]


def commit(branch, tree):
    stream = b"commit refs/heads/%s\ncommitter k <k> 0 +0000\ndata 0\n" % branch
    for path, (mode, data) in tree.items():
        quoted = b"".join(b"\\%03o" % byte for byte in path)
        stream += b'M %s inline "%s"\ndata %d\n%s\n' % (mode, quoted, len(data), data)
    return stream


def write_tree(root, tree):
    for path, (mode, data) in tree.items():
        file = root / os.fsdecode(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        if mode == LINK:
            file.symlink_to(os.fsdecode(data))
        else:
            file.write_bytes(data)
            file.chmod(int(mode[3:], 8))


def read_tree(root):
    assert all(any(path.iterdir()) for path in root.rglob("*")
               if not path.is_symlink() and path.is_dir()), "an empty directory is left"
    return {os.fsencode(name): (b"%o" % (root / name).stat().st_mode, data)
            if isinstance(data, bytes) else (LINK, os.fsencode(data))
            for name, data in contents(root).items()}


@pytest.mark.parametrize("batch", range(200 if LONG else 40))
def test_random_changes_go_forwards_and_back(keel, work, batch):
    old, new = {}, {}
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        for tree, part in zip((old, new), random_change(seed)):
            tree.update(part)
    tool("git", "init", "--bare", "--template=", f"--object-format=sha{256 if batch % 4 else 1}",
         work / "git", **GIT)
    tool("git", "fast-import", input=commit(b"old", old) + commit(b"new", new), cwd=work / "git",
         **GIT)
    prefixes = [[], ["--no-prefix"], ["--src-prefix=before/", "--dst-prefix=w/"]][batch % 3]
    tool("git", "diff", "--stat", "--binary", "-M", "-C", *prefixes, f"--output={work}/diff", "old",
         "new", cwd=work / "git", **GIT)
    with open_tmpdir("/dev/shm") as root:
        write_tree(root, old)
        assert keel.json("patch", "-C", root, "diff")["offsets"] == []
        assert read_tree(root) == new
        assert keel.json("patch", "-R", "-C", root, "diff")["offsets"] == []
        assert read_tree(root) == old


@pytest.fixture
def repository(work):
    """Runs git in work/git, whose one commit has the same files as work/root."""
    def git(*args):
        return tool("git", "-c", "user.name=k", "-c", "user.email=k@k", *args, cwd=work / "git",
                    **GIT)

    for name in ("git", "root"):
        build(work / name, {"src/f": "".join(f"{number}\n" for number in range(20))})
    git("init", "--template=")
    git("add", ".")
    git("commit", "-m", "first")
    return git


def tracked(work):
    return {name: data for name, data in contents(work / "git").items()
            if not name.startswith(".git/")}


MESSAGE = "Subject\n\n- a list\n-old\n+new\n...\n -p1\n---\n-more\n+still more\n"


@pytest.mark.parametrize("command", [
    "format-patch --stdout -2", "format-patch --stdout -2 --no-prefix --base=HEAD~2",
    "format-patch --stdout -2 --attach", "format-patch --stdout -2 --no-signature",
    "log -2 --reverse -p --stat --summary --numstat", "log -2 --reverse -p --format=fuller",
    "log -2 --reverse -p --oneline", "log -2 --reverse -p --format=email", "diff -U0 HEAD~2",
    "-c diff.mnemonicPrefix diff HEAD~2", "-c diff.noprefix diff HEAD~2",
    "-c diff.suppressBlankEmpty diff HEAD~2",
])
def test_what_git_writes_around_its_diffs(keel, work, repository, command):
    for name in ("-minus", "+plus"):
        build(work / "git", {f"src/{name}": f"{name}\n\n"})
        (work / "git/src/f").write_text(f"{name}\n" + (work / "git/src/f").read_text())
        repository("add", ".")
        repository("commit", "-m", MESSAGE)
    (work / "diff").write_text(repository(*command.split()))
    keel("patch", "-C", "root", "diff")
    assert contents(work / "root") == tracked(work)


def test_two_directories_as_prefixes(keel, work):
    old = {"d/f": "1\n", "gone": "x\n", "here": "moves\n"}
    build(work / "old", old)
    new = build(work / "new", {"d/f": "2\n", "d/made": "y\n", "there": "moves\n"})
    tool("sh", "-c", "git diff --no-index --no-prefix old new >diff; test $? = 1", cwd=work, **GIT)
    keel("patch", "-C", build(work / "root", old), "diff")
    assert contents(work / "root") == contents(new)


@pytest.mark.parametrize("first", ["diff HEAD~ HEAD", "show --stat -p"])
@pytest.mark.parametrize("copy", ["src/a", "src/z"])
def test_a_copy_in_joined_diffs_has_an_ambiguous_source(keel, work, repository, copy, first):
    (work / "git/src/f").write_text((work / "git/src/f").read_text() + "more\n")
    build(work / "git", {f"doc/{number}": f"page {number}\n" for number in range(40)})
    repository("add", ".")
    repository("commit", "-am", "edit")
    build(work / "git", {copy: (work / "git/src/f").read_text()})
    repository("add", ".")
    parts = [repository(*first.split()), repository("diff", "--cached", "-C", "-C")]
    build(work, {"1": parts[0], "2": parts[1], "joined": "".join(parts)})
    report = keel.json("patch", "-C", "root", "joined", code=2)
    assert "which version" in report["error"] and report["line"] == parts[0].count("\n") + 1
    keel("patch", "-C", "root", "1", "2")
    assert contents(work / "root") == tracked(work)


@pytest.mark.parametrize("extra", ["", "its own line\n"])
def test_a_joined_patch_that_edits_and_copies_stays_whole(keel, work, repository, extra):
    """Only src/m, which both patches change, shows that there are two."""
    old = (work / "git/src/f").read_text()
    parts = []
    for files in ({"src/m": "1\n"}, {"src/f": "top\n" + old, "src/m": "2\n", "src/z": old + extra}):
        for name, data in files.items():
            (work / "git" / name).write_text(data)
        repository("add", ".")
        parts.append(repository("diff", "--cached", "-C"))
        repository("commit", "-m", "next")
    (work / "diff").write_text("".join(parts))
    before = contents(work / "root")
    if extra:
        keel("patch", "-C", "root", "diff")
        assert contents(work / "root") == tracked(work)
        keel("patch", "-R", "-C", "root", "diff")
    else:
        assert "which version" in keel("patch", "-C", "root", "diff", code=2).err
    assert contents(work / "root") == before


@pytest.mark.parametrize("command", ["show", "format-patch --stdout -1", "diff --stat -p HEAD~"])
def test_a_copy_in_one_commit_is_of_the_old_version(keel, work, repository, command):
    build(work / "git", {"src/z": (work / "git/src/f").read_text()})
    (work / "git/src/f").write_text((work / "git/src/f").read_text() + "more\n")
    repository("add", ".")
    repository("commit", "-m", "both")
    (work / "diff").write_text(repository(*command.split(), "-C"))
    assert "copy from" in (work / "diff").read_text()
    keel("patch", "-C", "root", "diff")
    assert contents(work / "root") == tracked(work)


def test_the_projects_history_replays(keel, work):
    """From the last merge, or a shallow clone's first commit, since neither has a patch."""
    def git(*args):
        return tool("git", "-c", f"safe.directory={CHECKOUT}", *args, cwd=CHECKOUT, **GIT)

    def unpack(revision, name):
        git("archive", "-o", work / "tar", revision)
        with tarfile.open(work / "tar") as archive:
            archive.extractall(work / name)
        tool("chmod", "-R", "go-w", work / name)
        return work / name

    if not (CHECKOUT / ".git").exists():
        pytest.skip("optional: this copy of the source has no history")
    head = git("rev-parse", "HEAD").strip()
    base = (git("rev-list", "--merges", "--first-parent", "-1", head)
            or git("rev-list", "--max-parents=0", head)).strip()
    git("format-patch", "-M", "-C", f"--output={work}/mbox", f"{base}..{head}")
    if not (work / "mbox").stat().st_size:
        pytest.skip("optional: no commit follows the last merge, or the clone is one commit deep")
    root = unpack(base, "root")
    first = read_tree(root)
    keel("patch", "-C", root, "mbox")
    assert read_tree(root) == read_tree(unpack(head, "head"))
    keel("patch", "-R", "-C", root, "mbox")
    assert read_tree(root) == first
