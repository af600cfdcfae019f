"""keel in a container: on overlayfs, among mounts, and with parts of the kernel hidden."""

import errno
import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from confinement import NEWER_CALLS, confined
from e2fsprogs import fsck
from harness import LONG, NOBODY, Keel, killed_at, mkfs, mksquashfs, mounted, tool
from syncing import ACL_ACCESS, acl, inodes, pair, refused
from trees import Dir, File, HardLink, Special, Symlink, assert_same, build, sample, snapshot
from write_commands import WRITERS, crash, outcome, plant, prepare, release

ANSWERS = [errno.ENOSYS, errno.EPERM]
BOTH_USERS = ["user", pytest.param("keel", marks=pytest.mark.long)]
CRASHED = [name if name == "mv" else pytest.param(name, marks=pytest.mark.long) for name in WRITERS]


def times_to_ignore(writer):
    """Only a sync leaves no entry with the time of day."""
    return [] if WRITERS[writer][0] == "sync" else ["mtime"]


@pytest.mark.root
@pytest.mark.parametrize("who", BOTH_USERS)
@pytest.mark.parametrize("writer", WRITERS)
def test_every_writer_gives_the_same_tree_without_proc_and_the_newer_calls(request, who, writer):
    keel = request.getfixturevalue(who)
    prepare(keel)
    wanted = outcome(keel, plant(keel), writer)
    ways = [{"answer": answer} for answer in ANSWERS]
    if LONG:
        ways += [{"answer": answer, "calls": [call], "bare": bare}
                 for answer in ANSWERS for call in NEWER_CALLS for bare in (False, True)]
    for way in ways:
        assert_same(outcome(confined(keel, **way), plant(keel), writer), wanted,
                    times_to_ignore(writer))


@pytest.mark.root
@pytest.mark.parametrize("writer", CRASHED)
def test_and_is_recovered_there(user, writer):
    prepare(user)
    crash(confined(user), lambda: plant(user), writer)


@pytest.mark.root
@pytest.mark.parametrize("jail", [["setpriv", "--bounding-set=-all"], ["unshare", "-r"]])
def test_a_root_without_power_unpacks_and_updates_like_a_user(keel, work, jail):
    if subprocess.run([*jail, "true"], check=False).returncode:
        pytest.skip(f"optional: {jail[0]} does not work here")
    for name in ("old", "new", "new"):
        tree = build(work / name, release(name) | {"shadow": File(name, mode=0, owner=(12, 34))})
        image = mksquashfs(tree, work / "image", "-p", "null c 666 0 0 1 3")
        report = keel.json("sync", "--delete", image, "dest", under=jail)
        assert report["skipped"] == {"owners": 1, "devices": 1, "xattrs": 0, "times": 0}
        assert_same(work / "dest", tree, ["owner"])
        tool("rm", "-r", tree)
    keel("rm", "-r", "dest", under=jail)
    assert not (work / "dest").exists()


@pytest.mark.root
@pytest.mark.parametrize("entry", [File, Dir])
@pytest.mark.parametrize("mapping, code", [("--map-root-user", 0), ("--map-current-user", 1)])
def test_an_unmapped_users_entry_leaves_no_transaction_pending(user, work, entry, mapping, code):
    """To the second namespace the entry looks like its own, until Linux refuses the change."""
    under = ["unshare", mapping]
    if user("--version", under=under, code=None).code:
        pytest.skip("optional: needs user namespaces")
    user.own(build(work / "src", {"theirs": entry(mode=0o700, mtime=5), "new": "x"}),
             build(work / "dest", {}))
    before = snapshot(build(work / "dest", {"theirs": entry(mode=0o777, owner=(12, 34))}))
    report = user.json("sync", "--delete", "src", "dest", under=under, code=code)
    assert_same(snapshot(work / "dest", skip=[] if code else ["new"]), before)
    assert code or report["skipped"]["owners"]


@pytest.mark.root
def test_a_root_without_cap_fsetid_leaves_a_setgid_bit_alone(keel, work):
    jail = ["setpriv", "--bounding-set=-fsetid", "--inh-caps=-fsetid"]
    if subprocess.run([*jail, "true"], check=False).returncode:
        pytest.skip("optional: setpriv does not work here")
    source, dest = pair(work, *({"d": Dir(mode=mode, owner=(0, 4242))}
                                for mode in (0o2775, 0o2755)))
    assert keel.json("sync", source, dest, under=jail)["skipped"]["owners"] == 1
    assert snapshot(dest)["d"].mode == 0o2755


@pytest.mark.root
def test_a_crash_is_recovered_under_another_filter_than_its_own(user):
    prepare(user)
    for writer, recoverer in ((user, confined(user)), (confined(user), user)):
        root = plant(user)
        before = snapshot(root)
        writer(*WRITERS["mv"], under=killed_at("renameat2", 7), code=-9)
        assert recoverer.json("recover", root)["pending"][0]["steps_applied"]
        assert_same(root, before, ["mtime"])


@pytest.mark.root
def test_without_proc_every_kind_keeps_its_xattrs(keel, work):
    inside = confined(keel)
    marked = {"trusted.mark": b"x"}
    source = build(work / "src", sample(True) | {
        "link": Symlink("node", xattrs=marked),
        "node": Special("char", 1, 3, mode=0o755, xattrs=marked | {ACL_ACCESS: acl(9, 4)})})
    dest = build(work / "dest", {"link": Symlink("node", xattrs={"trusted.stale": b"y"})})
    for replaced in (1, 0):
        assert inside.json("sync", "--delete", source, dest)["attrs_changed"] == replaced
        assert_same(dest, source)


@pytest.mark.root
def test_without_proc_closed_entries_are_made_and_removed_under_any_umask(user, work):
    tree = build(work / "src", {"shut": Dir(mode=0), "shut/in": Dir(mode=0o111),
                                "shut/in/file": File("x", mode=0, xattrs={"user.a": b"x"})})
    user.own(tree)
    image = mksquashfs(tree, work / "image")
    for _ in range(2):
        confined(user)("sync", "--delete", image, "new/dest", umask=0o777)
        assert_same(work / "new/dest", tree)
    confined(user)("rm", "-r", "new")
    assert not (work / "new").exists()


@pytest.mark.root
def test_without_proc_no_mode_is_set_by_a_name_that_others_could_swap(keel, work):
    source, dest = pair(work, *({"tmp": Dir(mode=0o777), "tmp/pipe": Special("fifo", mode=mode)}
                                for mode in (0o666, 0o600)))
    report = refused(confined(keel), dest, source, dest)
    assert report["path"].endswith("tmp/pipe") and "without /proc" in report["error"]


@pytest.mark.root
def test_without_proc_images_are_read_and_written_in_the_jail(user, work):
    prepare(user)
    user.own(mkfs(work / "disk", size="8M"))
    inside = confined(user)
    assert "seccomp" in inside.json("info", "new.sqfs")["jail"]
    inside("sync", "new.sqfs", "disk:/app")
    inside("recover", "disk")
    fsck(work / "disk")
    assert inside("cat", "disk:/app/ro/link").out == "new\n"
    for command in (["ls", "-lR", "new"], ["stat", "disk:/app"], ["export", "new"]):
        assert inside(*command).data == user(*command).data


@pytest.mark.root
def test_without_proc_the_helper_is_found_however_keel_was_named(user, work, program):
    prepare(user)
    (work / "alias").symlink_to(program)
    for name in ("./alias", os.path.relpath(program, work), "keel"):
        runner = confined(Keel(name, work), calls=[])
        assert runner("ls", "new.sqfs", env={"PATH": str(program.parent)}).out


@pytest.mark.parametrize("answer", ANSWERS)
def test_from_file_is_confined_as_openat2_would(keel, work, answer):
    build(work, {"secret": "no", "root": Dir(), "sets/d/e/file": "yes", "sets/e": Symlink("d/e"),
                 "sets/d/up": Symlink("../e/file"), "sets/out": Symlink("../secret"),
                 "sets/absolute": Symlink(str(work / "sets/d")), "sets/loop": Symlink("loop")})
    filtered = confined(keel, calls=["openat2"], answer=answer, bare=False)
    for name, kind in {"d/up": None, "./e//../e/file": None, "out": "refused",
                       "../sets/d/up": "refused", "absolute/up": "refused",
                       "e/../../../secret": "refused", str(work / "secret"): "refused",
                       "e/gone": "not_found", "loop": ..., "d/up/": ..., "e/": ...}.items():
        ops = [{"op": "write", "path": "copy", "from_file": name}]
        (work / "sets/set").write_text(json.dumps({"ops": ops}))
        report, wanted = (runner("apply", "--json", "-C", "root", "sets/set", code=None).json
                          for runner in (filtered, keel))
        assert report == wanted and kind in (report.get("kind"), ...), name
        assert (work / "root/copy").read_text() == "yes"


@pytest.mark.root
@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("where", ["dest", "dest/log"])
def test_an_append_only_directory_is_refused(keel, work, mounts, hidden, where):
    disk = mounts.tmpfs()
    source, dest = pair(disk, {"log/new": "x", "other": "x"}, {"log": Dir()})
    if subprocess.run(["chattr", "+a", disk / where], check=False).returncode:
        pytest.skip("optional: this tmpfs has no inode flags")
    report = refused(confined(keel) if hidden else keel, dest, source, dest)
    assert "append-only" in report["error"]


@pytest.mark.root
def test_so_is_removing_a_tree_that_holds_an_immutable_file(keel, mounts):
    source, dest = pair(mounts.tmpfs(), {"new": "x"}, {"old/deep/file": "x"})
    if subprocess.run(["chattr", "+i", dest / "old/deep/file"], check=False).returncode:
        pytest.skip("optional: this tmpfs has no inode flags")
    report = refused(keel, dest, "--delete", source, dest)
    assert report["path"].endswith("old/deep/file") and "immutable" in report["error"]


@pytest.fixture
def overlay(work):
    """overlay(keel) gives "root" anew: the old tree as a lower layer, under an empty upper one."""
    with ExitStack() as stack:
        def mount(keel, *options):
            stack.close()
            if not (work / "lower").exists():
                plant(keel, "lower")
            for layer in ("upper", "scratch"):
                shutil.rmtree(work / layer, ignore_errors=True)
                keel.own(build(work / layer, {}))
            layers = f"lowerdir={work}/lower,upperdir={work}/upper,workdir={work}/scratch"
            return stack.enter_context(mounted(work / "root", "-t", "overlay", "overlay", "-o",
                                               ",".join([layers, "redirect_dir=off", *options])))

        yield mount


@pytest.mark.root
@pytest.mark.parametrize("who", BOTH_USERS)
@pytest.mark.parametrize("writer", WRITERS)
def test_every_writer_gives_the_same_tree_over_a_lower_layer(request, overlay, who, writer):
    keel = request.getfixturevalue(who)
    prepare(keel)
    wanted = outcome(keel, plant(keel), writer)
    for runner in (keel, confined(keel)):
        assert_same(outcome(runner, overlay(keel), writer), wanted, times_to_ignore(writer))


@pytest.mark.root
@pytest.mark.parametrize("writer", CRASHED)
def test_and_is_recovered_over_it(user, overlay, writer):
    prepare(user)
    crash(user, lambda: overlay(user), writer)


@pytest.mark.root
def test_a_file_in_the_place_of_a_lower_directory_is_refused(keel, work, overlay):
    root = overlay(keel)
    report = refused(keel, root, "--force", build(work / "src", {"a": "x", "ro": "file"}), root)
    assert report["path"] == f"{root}/ro" and "lower layer" in report["error"]


@pytest.mark.root
def test_a_user_updates_roots_lower_files_unless_they_are_linked(user, work, overlay):
    lower = build(work / "lower", {"a": "old", "b": "old", "c": "old", "d": HardLink("c")})
    source = build(work / "src", {"a": "new"})
    user.own(source)
    root = overlay(user)
    assert "hard links" in refused(user, root, "--delete", source, root)["error"]
    user("sync", "--delete", "--exclude", "[cd]", source, root)
    assert_same(snapshot(root, skip=["c", "d"]), source)
    assert (lower / "a").read_text() == "old"


@pytest.mark.root
@pytest.mark.parametrize("mode", [0o644, 0o666])
def test_a_user_moves_roots_lower_file_over_another(user, work, overlay, mode):
    """One that the user may write is linked on the way, which must not count against it."""
    build(work / "lower", {"a": File("moved", mode=mode), "b": "old"})
    root = overlay(user)
    user("mv", root / "a", root / "b")
    assert (os.listdir(root), (root / "b").read_text()) == (["b"], "moved")


@pytest.mark.root
def test_a_lower_directory_that_is_made_anew_keeps_a_setgid_bit_out_of_reach(user, work, overlay):
    """It stays where it is, and would take the new one's mode by a chmod that drops the bit."""
    build(work / "lower", {"d": Dir(mode=0o2775, owner=(NOBODY, 4242))})
    ops = [{"op": "remove_all", "path": "d"}, {"op": "mkdir", "path": "d"}]
    build(work, {"set.json": json.dumps({"ops": ops})})
    root = overlay(user)
    before = snapshot(root)
    assert "setgid bit" in user.json("apply", "-C", root, "set.json", code=1)["error"]
    assert_same(root, before, ["mtime"])


@pytest.mark.root
@pytest.mark.parametrize("xino", ["on", "off"])
def test_layers_on_two_filesystems_need_xino(keel, work, mounts, overlay, xino):
    source = build(work / "src", {"d/file": "new", "d/born": "x"})
    build(mounts.tmpfs("lower"), {"d/file": "old", "gone/file": "old"})
    root = overlay(keel, f"xino={xino}")
    if xino == "off":
        assert "xino=on" in refused(keel, root, "--delete", source, root)["error"]
    else:
        keel("sync", "--delete", source, root)
        assert_same(root, source)


IN_THE_WAY = [
    ["sync", "--delete", "src", "root"],
    ["sync", "--force", "flat", "root"],
    ["rm", "-r", "root/d"],
    ["rm", "-r", "root/d/point", "root/other"],
    ["mv", "root/d/point", "root/moved"],
    ["apply", "-C", "root", "set.json"],
]


@pytest.mark.root
@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("obstacle", ["file", "bind", "tmpfs", "subvolume"])
def test_a_mount_in_the_way_is_named_and_its_data_stays(keel, work, mounts, obstacle, hidden):
    if obstacle == "subvolume":
        keel.cwd = mounts.fresh("btrfs", "128M")
    ops = [{"op": "remove_all", "path": "d"}]
    build(keel.cwd, {"src/other": "new", "flat/d": "file", "set.json": json.dumps({"ops": ops}),
                     "data/kept": "precious", "root/other": "old", "root/d/beside": "old"})
    root, point = keel.cwd / "root", keel.cwd / "root/d/point"
    if obstacle == "subvolume":
        tool("btrfs", "subvolume", "create", point)
    elif obstacle == "tmpfs":
        mounts.tmpfs(point)
    elif obstacle == "bind":
        mounts.mount(point, "--bind", work / "data")
    else:
        point.touch()
        mounts.mount(point, "--bind", work / "data/kept")
    commands = list(IN_THE_WAY)
    if obstacle == "file":
        build(keel.cwd, {"over/d/point": File("new")})
        commands += [["sync", "over", "root"], ["cp", "src/other", point],
                     ["mv", "root/other", point]]
    else:
        (point / "kept").write_text("precious")

    # For a file, one way to learn its mount must be left.
    calls = [call for call in NEWER_CALLS if obstacle != "file" or call != "name_to_handle_at"]
    before = snapshot(root)
    for command in commands:
        report = (confined(keel, calls=calls) if hidden else keel).json(*command, code=1)
        assert report["path"].endswith("d/point") and "mount point" in report["error"], report
        assert_same(root, before, ["mtime"])
        assert inodes(root) == inodes(before)


@pytest.mark.root
def test_a_mounted_file_that_nothing_reveals_is_neither_replaced_nor_deleted(keel, mounts):
    work = mounts.tmpfs()
    source, dest = pair(work, {"d/point": "new"}, {"d/point": ""})
    data = build(work, {"data": "precious"}) / "data"
    tool("mount", "--bind", data, dest / "d/point")
    try:
        assert "mount point" in confined(keel).json("sync", source, dest, code=1)["error"]
        assert "could not be deleted" in confined(keel)("rm", "-r", dest / "d").err
    finally:
        tool("umount", *dest.rglob("point"))
    assert data.read_text() == "precious"
