"""keel as an ordinary user, who is subject to modes, owners, sticky bits and the umask."""

import os

import pytest

from editing import change_set
from harness import LONG, NOBODY, mksquashfs, tool
from syncing import ACL_DEFAULT, CAP_NET_RAW, acl, inodes
from trees import Dir, File, Special, assert_same, build, snapshot
from write_commands import WRITERS, crash, outcome, plant, prepare

CLUB, STRANGER = 4242, 4343


def assert_refused(keel, root, command, path, words, **options):
    """A dry run and a real one fail alike, and change nothing."""
    before = snapshot(root)
    dry, real = (keel.json(*command, *flags, code=1, **options) for flags in (["--dry-run"], []))
    assert (dry["path"], dry["error"]) == (real["path"], real["error"])
    assert real["path"].endswith(path) and words in real["error"], real
    assert_same(root, before, ["mtime"])  # .keel may have come and gone
    assert inodes(root) == inodes(before)


def write_set(work, *ops):
    return ["apply", "-C", "root", change_set(work, *ops)]


@pytest.mark.root
@pytest.mark.parametrize("writer", WRITERS)
def test_read_only_directories_and_files_end_as_they_would_for_root(keel, user, writer):
    prepare(user)
    wanted = outcome(keel, plant(user), writer)
    found = outcome(user, plant(user), writer)
    assert_same(found, wanted, ["mtime", "owner"])
    assert {entry.owner for entry in found.values()} == {(NOBODY, NOBODY)}


@pytest.mark.parametrize("writer", WRITERS)
def test_and_are_recovered_after_a_kill(user, writer):
    prepare(user)
    crash(user, lambda: plant(user), writer)


@pytest.mark.root
def test_an_image_of_what_only_root_could_make_is_unpacked_and_updated(user, work):
    for text in ("one", "two", "two"):
        tool("rm", "-rf", work / "src")
        tree = build(work / "src", {
            "etc": Dir(mode=0o555),
            "etc/shadow": File(text, mode=0, xattrs={"user.a": b"x", "security.ima": b"\3x"}),
            "etc/ping": File(text, mode=0o555, xattrs={"security.capability": CAP_NET_RAW,
                                                       "trusted.a": b"x"}),
            "etc/null": Special("char", 1, 3), "etc/disk": Special("block", 8, 0, mode=0)})
        report = user.json("sync", "--delete", mksquashfs(tree, work / "image"), "dest")
        assert report["skipped"]["devices"] == report["skipped"]["xattrs"] == 2
        found = snapshot(work / "dest")
        assert_same(found, snapshot(tree, skip=["etc/null", "etc/disk"]), ["owner", "xattrs"])
        assert (found["etc/shadow"].xattrs, found["etc/ping"].xattrs) == ((("user.a", b"x"),), ())
    user("rm", "-r", "dest")
    assert not (work / "dest").exists()


@pytest.mark.root
@pytest.mark.parametrize("text, flags", [("", []), ("x", ["--quick"])])
def test_a_file_whose_xattrs_cannot_be_read_is_replaced(user, work, text, flags):
    for value in (b"one", b"two"):
        tree = build(work / "src", {"lock": File(text, mode=0, xattrs={"user.a": value})})
        user.own(tree)
        user("sync", *flags, mksquashfs(tree, work / "image"), "dest")
        assert_same(work / "dest", tree)


@pytest.mark.root
@pytest.mark.parametrize("mode", [0, 0o444])
def test_what_is_to_stay_in_a_closed_directory_cannot_be_seen(user, work, mode):
    tree = build(work / "src", {"shut": Dir(mode=mode), "shut/file": "x"})
    image = mksquashfs(tree, work / "image")
    user("sync", image, "dest")
    for flags in ([], ["--delete", "--exclude", "x"]):
        assert_refused(user, work / "dest", ["sync", *flags, image, "dest"], "dest/shut",
                       "chmod u+rx")
    user("sync", "--delete", image, "dest")
    user("rm", "-r", "dest/shut")
    assert not snapshot(work / "dest")


@pytest.fixture
def sticky(user, work):
    """A root with somebody's sticky directory, which holds a file of theirs and one of ours."""
    build(work, {"src/tmp": Dir(mode=0o1777), "src/tmp/theirs": File("new\n", mode=0o666),
                 "mine/tmp/mine": "new",
                 "diff": "--- a/tmp/theirs\n+++ b/tmp/theirs\n@@ -1 +1 @@\n-old\n+new\n"})
    user.own(build(work / "root", {}), work / "src", work / "mine")
    return build(work / "root", {
        "tmp": Dir(mode=0o1777, owner=(STRANGER, STRANGER)),
        "tmp/theirs": File("old\n", mode=0o666, owner=(NOBODY - 1, NOBODY)),
        "tmp/mine": File("old", owner=(NOBODY, NOBODY))})


@pytest.mark.root
def test_anothers_entry_in_a_sticky_directory_is_named(user, work, sticky):
    for command, words in (
        (["sync", "src", "root"], "sticky"),
        (["sync", "--delete", "mine", "root"], "sticky"),
        (["cp", "src/tmp/theirs", "root/tmp"], "sticky"),
        (["mv", "root/tmp/theirs", "root/moved"], "sticky"),
        (["mv", "root/tmp/mine", "root/tmp/theirs"], "sticky"),
        (["rm", "root/tmp/mine", "root/tmp/theirs"], "sticky"),
        (["patch", "-C", "root", "diff"], "owner"),
        (write_set(work, {"op": "remove", "path": "tmp/theirs"}), "sticky"),
    ):
        assert_refused(user, sticky, command, "tmp/theirs", words)
    assert_refused(user, sticky, ["rm", "-r", "root/tmp"], "tmp", "sticky, and theirs")


@pytest.mark.root
def test_ones_own_entries_there_are_changed(user, sticky):
    theirs = snapshot(sticky)["tmp/theirs"]
    user("sync", "mine", "root")
    user("mkdir", "root/tmp/dir")
    user("mv", "root/tmp/mine", "root/tmp/dir")
    assert (sticky / "tmp/dir/mine").read_text() == "new"
    user("rm", "-r", "root/tmp/dir")
    assert snapshot(sticky / "tmp").keys() == {"theirs"}
    assert snapshot(sticky)["tmp/theirs"] == theirs


@pytest.mark.parametrize("way", ["mode", pytest.param("owner", marks=pytest.mark.root), "mount"])
def test_a_read_only_root_is_refused_only_if_something_is_to_change(user, work, mounts, way):
    prepare(user)
    root = plant(user)
    if way == "mount":
        mounts.mount("root", "-o", "bind,ro", root)
    elif way == "owner":
        os.chown(root, 0, 0)
    else:
        root.chmod(0o555)
    words = "read-only" if way == "mount" else "permission denied"
    for name, command in WRITERS.items():
        if name == "chmod":  # its operand, a read-only directory, would have to be the root
            assert_refused(user, root, command, "root/ro", "where keel needs full access")
        else:
            assert_refused(user, root, command, ".keel", words)
    assert user.json("sync", plant(user, "same"), root)["unchanged"]
    assert user.json("recover", root)["pending"] == []


@pytest.mark.root
def test_anothers_directory_inside_the_root_is_refused(user, work):
    prepare(user)
    root = plant(user)
    os.chown(root / "ro", 0, 0)
    for writer in ("sync", "unpack", "mv", "rm", "apply", "patch"):
        assert_refused(user, root, WRITERS[writer], "ro", "permission denied")


@pytest.mark.root
@pytest.mark.parametrize("mode, path, words", [
    (0o755, "theirs", "entries cannot be removed"), (0o700, "theirs", "permission denied"),
    (0o1777, "theirs/file", "sticky"), (0o777, None, None)])
def test_a_tree_is_removed_only_if_all_of_it_can_be_deleted(user, work, mode, path, words):
    owner = (STRANGER, STRANGER)
    user.own(build(work / "root", {"old/deep": Dir()}), build(work / "src", {"new": "x"}))
    root = build(work / "root", {"old/deep/empty": Dir(owner=owner),
                                 "old/deep/theirs": Dir(mode=mode, owner=owner),
                                 "old/deep/theirs/file": File("x", owner=owner)})
    sync = ["sync", "--delete", "src", "root"]
    if path:
        for command in (sync, write_set(work, {"op": "remove_all", "path": "old"})):
            assert_refused(user, root, command, f"old/deep/{path}", words)
    else:
        user(*sync)
        assert os.listdir(root) == ["new"]


def test_a_dry_run_sees_a_pending_transaction_below(user, work):
    prepare(user)
    root = plant(user)
    (root / "shared/.keel/tx-0123456789abcdef").mkdir(parents=True)
    user.own(root)
    for writer in ("sync", "mv", "mkdir", "apply"):
        assert_refused(user, root, WRITERS[writer], "shared", "keel recover")


@pytest.mark.root
@pytest.mark.parametrize("umask", range(0, 0o1000, 7) if LONG else [0, 0o077, 0o277, 0o777])
def test_any_umask_gives_what_it_does_under_coreutils(user, work, umask):
    prepare(user)
    user("sync", "new.sqfs", "made/here", umask=umask)
    assert_same(work / "made/here", work / "new")
    assert (work / "made").stat().st_mode & 0o777 == 0o777 & ~umask | 0o700

    ours, theirs = (build(work / name, {}) for name in ("root", "theirs"))
    user.own(ours, theirs)
    for command in (["mkdir", "-p", "{}/a/b"], ["cp", "diff", "{}"]):
        user(*(word.format(ours) for word in command), umask=umask)
        tool(*(word.format(theirs) for word in command), cwd=work, umask=umask, user=NOBODY,
             group=NOBODY)
    assert_same(ours, theirs, ["mtime"])


@pytest.mark.root
@pytest.mark.parametrize("writer", [name if name == "apply" else pytest.param(
    name, marks=pytest.mark.long) for name in WRITERS])
def test_a_kill_under_the_worst_umask_is_recovered(user, writer):
    prepare(user)

    def fresh():
        os.umask(0o022)
        root = plant(user)
        os.umask(0o777)
        return root

    try:
        crash(user, fresh, writer)
    finally:
        os.umask(0o022)


def shared(work, name, **more):
    """A root of ours, as a web server's often is: setgid, and of a group that we need not be in."""
    owner = (NOBODY, CLUB)
    return build(work, {name: Dir(mode=0o2775, owner=owner, **more),
                        f"{name}/sub": Dir(mode=0o2775, owner=owner, **more),
                        f"{name}/page": File("old\n", owner=owner)}) / name


@pytest.mark.root
@pytest.mark.parametrize("groups, default_acl", [([CLUB], False), ([CLUB], True), ([], False)])
def test_new_entries_get_the_group_and_acl_that_coreutils_would(user, work, groups, default_acl):
    build(work, {"src/d/file": "x", "src/pipe": Special("fifo"), "page": "new\n",
                 "diff": "--- a/page\n+++ b/page\n@@ -1 +1 @@\n-old\n+new\n"
                         "--- /dev/null\n+++ b/p/born\n@@ -0,0 +1 @@\n+new\n"})
    xattrs = {ACL_DEFAULT: acl(9, 4)} if default_acl else {}
    ours, theirs = (shared(work, name, xattrs=xattrs) for name in ("root", "theirs"))
    user("patch", "-C", ours, "diff", extra_groups=groups)
    for command in (["mkdir", "-p", "{}/a/b", "{}/sub/c"], ["cp", "-r", "src", "{}/sub"]):
        report = user.json(*(word.format(ours) for word in command), extra_groups=groups)
        assert not any(report["skipped"].values())
    for command in (["mkdir", "-p", "{}/a/b", "{}/sub/c", "{}/p"], ["cp", "-r", "src", "{}/sub"],
                    ["cp", "page", "{}"], ["cp", "page", "{}/p/born"]):
        tool(*(word.format(theirs) for word in command), cwd=work, user=NOBODY, group=NOBODY,
             extra_groups=groups)
    assert_same(ours, theirs, ["mtime"])


@pytest.mark.root
@pytest.mark.parametrize("groups", [[CLUB], []])
def test_an_owner_that_is_skipped_gives_way_to_the_directorys_group(user, work, groups):
    root = shared(work, "root")
    user("sync", build(work / "src", {"file": "x", "dir": Dir()}), root, extra_groups=groups)
    assert {entry.owner for entry in snapshot(root).values()} == {(NOBODY, CLUB)}


@pytest.mark.root
def test_a_group_or_setgid_bit_that_is_out_of_reach_is_never_lost_in_silence(user, work):
    root = shared(work, "root", xattrs={ACL_DEFAULT: acl(9, 4)})
    build(root, {"other": Dir(mode=0o2775, owner=(NOBODY, STRANGER))})
    os.removexattr(root / "other", ACL_DEFAULT)
    write = write_set(work, {"op": "write", "path": "other/file", "content": "x"})
    assert_refused(user, root, write, "other/file", f"group {STRANGER} of its setgid directory")
    assert user.json("cp", "set.json", "root/other")["skipped"]["owners"] == 0
    assert (root / "other/set.json").stat().st_gid == STRANGER

    source = build(work / "src", {"dir": Dir(mode=0o2777, owner=(NOBODY, CLUB))})
    assert user.json("sync", source, root)["skipped"]["owners"] > 0
    before = snapshot(root)
    report = user.json(*write_set(work, {"op": "mkdir", "path": "made"}), code=1)
    # On tmpfs, .keel loses the bit along with the ACL that it inherits, and so the group.
    assert "setgid bit" in report["error"] or "cannot set its owner" in report["error"]
    assert_same(root, before, ["mtime"])


@pytest.mark.root
@pytest.mark.parametrize("mode", [0o555, 0])
def test_a_new_read_only_directory_does_without_a_setgid_bit_that_it_cannot_keep(user, work, mode):
    """Its mode is set by the commit, where a failure could not be undone."""
    root = shared(work, "root")
    owner = (NOBODY, CLUB)
    tree = build(work / "src", {"ro": Dir(mode=0o2000 | mode, owner=owner),
                                "ro/file": File("x", owner=owner)})
    image = mksquashfs(tree, work / "image")
    before = snapshot(root)
    write = write_set(work, {"op": "mkdir", "path": "ro", "mode": f"2{mode:03o}"})
    assert "setgid bit" in user.json(*write, code=1)["error"]
    assert_same(root, before, ["mtime"])
    assert user.json("sync", "--delete", image, root)["skipped"]["owners"] == 1
    (tree / "ro").chmod(mode)
    assert_same(root, tree)
