"""Other people's changes to a tree with a pending transaction, and `keel recover --force`."""

import json
import os
import signal
import stat
import subprocess
from itertools import count

import pytest

from e2fsprogs import fsck
from harness import killed_at, mkfs, mounted
from trees import Dir, assert_same, build, snapshot

OLD = {"a/f": "old a", "b/f": "old b", "gone": "old gone", "d": Dir(mode=0o750)}
NEW = {"a/f": "new a!", "b/f": "new b!", "added": "new", "n/m/f": "new n", "d": Dir(mode=0o700)}


def interrupt(keel, root):
    """Leave `root` with every step of an update applied, and the update not committed."""
    for name, spec in (("old", OLD), ("new", NEW)):
        if not (keel.cwd / name).exists():
            build(keel.cwd / name, spec)
    keel.own(keel.cwd)
    update, trace = ["sync", "--delete", "-j1", "new", root], keel.cwd / "trace"
    keel("sync", "--delete", "old", root)
    keel(*update, under=["strace", "-o", trace, "-e", "trace=renameat2"])
    commit_point = trace.read_text().count("renameat2(")
    keel("sync", "--delete", "old", root)
    keel(*update, under=killed_at("renameat2", commit_point), code=-signal.SIGKILL)
    assert stat.S_IMODE((root / "d").stat().st_mode) == 0o700
    return root


def shell(keel, root, script):
    as_user = {} if keel.uid is None else {"user": keel.uid, "group": keel.uid}
    subprocess.run(["sh", "-ec", script], cwd=root, check=True, **as_user)


def texts(root):
    """The contents of every file, by path, but for those that were set aside."""
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*")
            if path.is_file() and not str(path.relative_to(root)).startswith(".keel-saved-")}


def differences(root, report):
    """Each difference, with the contents of what was set aside."""
    def saved(item):
        path = root / item["saved_as"]
        return path.read_text() if path.is_file() else "directory"

    return {(item["kind"], item["path"], saved(item) if "saved_as" in item else None)
            for pending in report["pending"] for item in pending["differences"]}


OLD_TEXTS = {"a/f": "old a", "b/f": "old b", "gone": "old gone"}

# What someone does; what then differs from the old tree's files; and the list.
INTRUSIONS = {
    "deletes a new file": ("rm a/f added", {}, set()),
    "replaces a new file": ("rm a/f; printf mine >a/f", {}, {("foreign", "a/f", "mine")}),
    "edits a new file": ("printf + >>a/f", {}, {("foreign", "a/f", "new a!+")}),
    "edits in a new directory": ("sleep .02; printf + >>n/m/f", {},
                                 {("foreign", "n/m/f", "new n+")}),
    "adds to a new directory": ("mkdir -m 555 n/m/x", {}, {("foreign", "n/m/x", "directory")}),
    "takes a removed name": ("printf mine >gone", {}, {("foreign", "gone", "mine")}),
    "takes a new name": ("rm added; printf mine >added", {"added": "mine"},
                         {("foreign", "added", None)}),
    "deletes a directory": ("rm -r a", {"a/f": None},
                            {("missing", "a", None), ("orphan", "a/f", "old a")}),
    "deletes the backups": ("rm -r .keel/tx-*/backup", {"gone": None}, {("missing", "gone", None)}),
    "sets a mode": ("chmod 711 d", {}, {("attrs", "d", None)}),
    "opens everything to readers": ("chmod -R go+rX .keel", {}, None),
}


def check_way_out(keel, root, name):
    script, changed, listed = INTRUSIONS[name]
    shell(keel, root, script)
    stuck = snapshot(root)
    for command in (["recover"], ["sync", "new"]):
        assert "keel recover --force" in keel(*command, root, code=3).err
    foreseen = keel.json("recover", "--force", "-n", root)
    assert_same(root, stuck)

    report = keel.json("recover", "--force", root)
    assert report["pending"] == foreseen["pending"]
    if listed is None:
        assert report["pending"][0]["action"] == "roll_back"
    else:
        assert differences(root, report) == listed
    assert texts(root) == {path: text for path, text in (OLD_TEXTS | changed).items() if text}
    assert stat.S_IMODE((root / "d").stat().st_mode) == (0o711 if "mode" in name else 0o750)
    kept = [stat.S_IMODE(path.stat().st_mode) for path in root.glob(".keel*")]
    assert kept == ([0o700] if any(item[2] for item in listed or ()) else [])
    keel("sync", "--delete", "new", root)
    assert_same(root, keel.cwd / "new")


@pytest.mark.parametrize("name", INTRUSIONS)
def test_an_ordinary_user_gets_out(user, name):
    check_way_out(user, interrupt(user, user.cwd / "root"), name)


@pytest.mark.parametrize("kind, size", [("ext4", "16M"), ("xfs", "320M"), ("btrfs", "128M")])
def test_root_gets_out_on_a_journaled_filesystem(keel, mounts, kind, size):
    root = mounts.fresh(kind, size) / "root"
    check_way_out(keel, interrupt(keel, root), "deletes a directory")


def test_it_works_in_an_image(keel, work):
    image = mkfs(work / "disk.img", "ext4", "16M")
    with mounted(work / "point", "-o", "loop", image) as point:
        shell(keel, interrupt(keel, point), "rm -r a; printf mine >gone")
    assert "keel recover --force" in keel("recover", image, code=3).err
    foreseen = keel.json("recover", "--force", "-n", image)["pending"]
    (pending,) = keel.json("recover", "--force", image)["pending"]
    assert [pending] == foreseen
    saved = [keel("cat", f"{image}:/{item['saved_as']}").out for item in pending["differences"]
             if "saved_as" in item]
    assert saved == ["mine", "old a"]
    assert keel("cat", f"{image}:/b/f", f"{image}:/gone").out == "old bold gone"
    keel("sync", "--delete", "new", f"{image}:/")
    fsck(image)


def test_it_survives_a_kill_at_each_of_its_renames(user):
    for nth in count(1):
        root = interrupt(user, user.cwd / f"root{nth}")
        shell(user, root, "rm -r a; printf mine >gone; printf too >n/x")
        first = user("recover", "--force", root, under=killed_at("renameat2", nth), code=None)
        if first.code == 0:
            break
        assert "--force" in user("recover", root, code=3).err
        said = user("recover", "--force", root).out
        saved = list(root.glob(".keel-saved-*/*"))
        assert sorted(path.read_text() for path in saved) == ["mine", "old a", "too"]
        assert all(str(path.relative_to(root)) in said for path in saved)
        assert texts(root) == {"b/f": "old b", "gone": "old gone"}
    assert nth > 8


@pytest.mark.parametrize("damage", ["printf x >>journal", "rm journal", "copy"])
def test_backups_without_a_usable_journal_are_set_aside(user, damage):
    root = interrupt(user, user.cwd / "root")
    if damage == "copy":
        shell(user, user.cwd, "cp -a root copy")
        root = user.cwd / "copy"
    else:
        shell(user, root / ".keel", f"cd tx-*; {damage}")
    mixed = snapshot(root, skip=[".keel"])
    assert "--force" in user("recover", root, code=3).err
    result = user("recover", "--force", root)
    (saved,) = root.glob(".keel*")
    assert "may be a mix" in result.out and saved.name in result.out and saved.name in result.err
    assert {"old a", "old b", "old gone"} <= {
        path.read_text() for path in saved.glob("tx-*/*/*") if path.is_file()}
    assert_same(snapshot(root, skip=[saved.name]), mixed)
    user("sync", "--delete", "old", root)


@pytest.mark.parametrize("spec", [{".keel": "mine"}, {".keel": Dir(mode=0o700), ".keel/x": "mine"}])
def test_a_strangers_entry_under_keels_name_is_set_aside(user, spec):
    root = build(user.cwd / "root", spec)
    user.own(root)
    user("mkdir", root / "new", code=3)
    assert {text for _, _, text in differences(root, user.json("recover", "--force", root))} == {
        "mine"}
    user("mkdir", root / "new")


def test_a_journal_that_others_could_forge_sets_no_attributes(user):
    root = interrupt(user, user.cwd / "root")
    (root / ".keel").chmod(0o777)
    assert "no owner, mode or time" in user("recover", "--force", root).err
    assert texts(root) == OLD_TEXTS
    assert stat.S_IMODE((root / "d").stat().st_mode) == 0o700


def test_it_leaves_another_users_transaction_to_that_user(keel, user):
    if os.geteuid() != 0:
        pytest.skip("needs two users")
    root = interrupt(user, user.cwd / "root")
    pending = snapshot(root)
    assert "as that user" in keel("recover", "--force", root, code=3).err
    assert_same(root, pending)


def test_it_stops_at_a_mount_that_hides_the_old_tree(keel, work):
    root = interrupt(keel, work / "root")
    with mounted(root / "a", "-t", "tmpfs", "tmpfs"):
        assert "mount point" in keel("recover", "--force", root, code=3).err
    keel("recover", root)
    assert texts(root) == OLD_TEXTS


@pytest.mark.parametrize("place, named, rest", [("a/f", "a/f", "x"), ("gone", "gone", "x"),
                                                ("n/m/cache", "n", "m/cache/x")])
def test_another_users_directory_is_set_aside(user, place, named, rest):
    if os.geteuid() != 0:
        pytest.skip("needs two users")
    for nth in count(1):
        root = interrupt(user, user.cwd / f"root{nth}")
        (root / place).unlink(missing_ok=True)
        (root / place).mkdir(mode=0o755)
        (root / place / "x").write_text("theirs")
        (foreseen,) = user.json("recover", "--force", "-n", root)["pending"]
        (difference,) = foreseen["differences"]
        assert (difference["kind"], difference["path"]) == ("foreign", named)

        first = user("recover", "--force", "--json", root, under=killed_at("renameat2", nth),
                     code=None)
        if first.code == 0:
            assert json.loads(first.out)["pending"] == [foreseen]
        else:
            assert "--force" in user("recover", root, code=3).err
            assert difference["saved_as"] in user("recover", "--force", root).out
        assert (root / difference["saved_as"] / rest).read_text() == "theirs"
        assert {path: text for path, text in texts(root).items() if text != "theirs"} == OLD_TEXTS
        assert not (root / ".keel").exists()
        if first.code == 0:
            break
    assert nth > 5


def interrupt_ops(keel, ops):
    """Apply `ops` to the files a and b, until a has a second name in the tree."""
    (keel.cwd / "ops.json").write_text(json.dumps({"ops": ops}))
    for nth in count(1):
        root = build(keel.cwd / f"root{nth}", {"a": "old a", "b": "old b"})
        keel.own(keel.cwd)
        keel("apply", "-j1", "-C", root, "ops.json", under=killed_at("renameat2", nth),
             code=-signal.SIGKILL)
        if any(path.read_text() == "old a" for path in root.glob("[b-z]")):
            return root


LINK = {"op": "link", "path": "c", "target": "a"}


@pytest.mark.parametrize("ops", [
    [LINK], [LINK, LINK | {"path": "d"}],
    [{"op": "remove", "path": "b"}, {"op": "rename", "from": "a", "to": "b"}]])
def test_the_last_name_of_an_old_file_is_not_deleted(user, ops):
    root = interrupt_ops(user, ops)
    (old_name,) = [*root.glob("a"), *root.glob(".keel/tx-*/backup/*")]
    old_name.unlink()
    assert "--force" in user("recover", root, code=3).err
    listed = differences(root, user.json("recover", "--force", root))
    assert [(kind, text) for kind, _, text in listed if text] == [("last_link", "old a")]
    assert texts(root) == {"b": "old b"}


def test_a_new_link_is_rolled_back_while_the_file_has_another_name(user):
    root = interrupt_ops(user, [LINK])
    (root / "a").rename(root / "moved")
    user("recover", root)
    assert texts(root) == {"moved": "old a", "b": "old b"}


def test_a_directory_that_was_made_read_only_says_what_to_do(user):
    root = interrupt(user, user.cwd / "root")
    (root / "n").chmod(0o555)
    assert "give this user access" in user("recover", "--force", root, code=3).err
    (root / "n").chmod(0o755)
    user("recover", root)
    assert texts(root) == OLD_TEXTS


@pytest.mark.parametrize("written", [False, True])
def test_a_time_just_ahead_of_the_journals_is_not_taken_for_a_write(user, written):
    """As from a source whose clock is ahead. Renaming `top` gives `n/f` a later ctime."""
    new = build(user.cwd / "new", {"n/f": "new"})
    os.link(new / "n/f", new / "top")
    for nth in count(1):
        root = build(user.cwd / f"root{nth}", {"top": "old"})
        user.own(user.cwd)
        user("sync", "-j1", "new", root, under=killed_at("renameat2", nth), code=-signal.SIGKILL)
        if (root / "n").exists() and (root / "top").read_text() == "new":
            break
    (journal,) = root.glob(".keel/tx-*/journal")
    os.utime(journal, ns=(0, (new / "top").stat().st_mtime_ns - 1))
    if written:
        shell(user, root, "printf + >>n/f")
        user("recover", root, code=3)
        assert differences(root, user.json("recover", "--force", root)) == {
            ("foreign", "top", "new+")}
    else:
        user("recover", root)
    assert texts(root) == {"top": "old"}


@pytest.mark.parametrize("where", ["host", "image"])
@pytest.mark.parametrize("make", ["printf mine >$f; touch -d 2001-01-01 $f", "ln -s mine $f"])
def test_a_replacement_that_reuses_an_inode_number_is_kept(keel, work, where, make):
    image = mkfs(work / "disk.img", "ext4", "16M")
    with mounted(work / "point", "-o", "loop", image) as point:
        file = interrupt(keel, point) / "n/m/f"
        number = file.lstat().st_ino
        # Take the free numbers that are lower, so that the file's is the next.
        shell(keel, point, f"f=n/m/f; sleep .02; touch $(seq 64); rm $f; {make}; rm $(seq 64)")
        assert file.lstat().st_ino == number
        if where == "host":
            keel("recover", point, code=3)
            report = keel.json("recover", "--force", point)
    if where == "image":
        keel("recover", image, code=3)
        report = keel.json("recover", "--force", image)
    (difference,) = report["pending"][0]["differences"]
    assert (difference["kind"], difference["path"]) == ("foreign", "n/m/f")
    with mounted(work / "again", "-o", "loop", image) as point:
        assert (point / difference["saved_as"]).lstat().st_ino == number


def test_a_chmod_inside_a_new_directory_stops_nothing(keel, mounts):
    root = interrupt(keel, mounts.fresh("ext4", "16M") / "root")
    shell(keel, root, "sleep .02; chmod -R go-rx n")
    keel("recover", root)
    assert texts(root) == OLD_TEXTS
