"""Each flag of `keel sync`, and each thing that it refuses."""

import os
import re

import pytest

from harness import mkfs, on_terminal, tool
from syncing import CAP_NET_RAW, changes, inodes, packed, pair, refused
from trees import Dir, File, HardLink, Special, Symlink, assert_same, build, sample, snapshot


def files(root):
    return {path for path, entry in snapshot(root).items() if entry.kind != "directory"}


@pytest.mark.parametrize("slash", ["", "/", "/."])
def test_the_contents_are_copied_and_extras_and_the_roots_mode_stay(keel, work, slash):
    source, dest = pair(work, {"d/new": "x"}, {"d/extra": "x", "top": "x"})
    source.chmod(0o700)
    dest.chmod(0o751)
    keel("sync", f"src{slash}", f"dest{slash}")
    assert files(dest) == {"d/new", "d/extra", "top"}
    assert dest.stat().st_mode & 0o7777 == 0o751


def test_the_roots_themselves_may_be_symlinks(keel, work):
    source, dest = pair(work, {"a": "x"}, {})
    build(work, {"from": Symlink("src"), "to": Symlink("dest")})
    keel("sync", "from", "to")
    assert_same(dest, source)


def test_a_dry_run_writes_nothing_and_lists_what_the_real_one_does(keel, work):
    source, dest = pair(
        work,
        {"attrs": File("x", mode=0o600), "data": "new", "kind/a": "x", "link": HardLink("data"),
         "new/b": "xyz", "same": "x"},
        {"attrs": "x", "data": "old", "gone/c": "x", "kind": "x", "same": "x"})
    before, ctime = snapshot(dest), dest.stat().st_ctime_ns
    dry = keel.json("sync", "-n", "--delete", source, dest)
    assert_same(dest, before)
    assert dest.stat().st_ctime_ns == ctime
    assert list(changes(dry).items()) == [
        ("attrs", "attrs"), ("data", "replace"), ("gone", "delete"), ("gone/c", "delete"),
        ("kind", "replace"), ("kind/a", "create"), ("link", "create"), ("new", "create"),
        ("new/b", "create")]
    counts = {"created": 4, "replaced": 2, "attrs_changed": 1, "deleted": 2, "unchanged": 1,
              "copied_bytes": 7, "changes": dry["changes"]}
    real = keel.json("sync", "-v", "--delete", source, dest)
    assert {key: dry[key] for key in counts} == {key: real[key] for key in counts} == counts


def test_a_dry_run_does_not_create_the_destination(keel, work):
    source = build(work / "src", sample())
    assert changes(keel.json("sync", "-n", source, "a/b")).keys() == snapshot(source).keys()
    assert os.listdir(work) == ["src"]


NAMES = {"a.o", "b.c", "cache/x", "lib/a.o", "lib/cache", "lib/deep/cache/y", "lib/deep/b.c"}


@pytest.mark.parametrize("patterns, excluded", [
    (["*.o"], {"a.o", "lib/a.o"}),
    (["/*.o"], {"a.o"}),
    (["./a.o"], {"a.o"}),
    (["cache"], {"cache/x", "lib/cache", "lib/deep/cache/y"}),
    (["cache/"], {"cache/x", "lib/deep/cache/y"}),
    (["deep/b.c"], {"lib/deep/b.c"}),
    (["lib/*.c"], set()),
    (["/lib/**/?.[co]"], {"lib/deep/b.c"}),
    (["/lib/**?.[co]"], {"lib/a.o", "lib/deep/b.c"}),
    (["cache/**"], {"cache/x", "lib/deep/cache/y"}),
    (["x", "y"], {"cache/x", "lib/deep/cache/y"}),
])
def test_what_is_excluded_is_neither_copied_nor_deleted(keel, work, patterns, excluded):
    flags = [f"--exclude={pattern}" for pattern in patterns]
    full = build(work / "full", dict.fromkeys(NAMES, "x"))
    keel("sync", *flags, full, "copy")
    assert files(work / "copy") == NAMES - excluded
    keel("sync", "--delete", *flags, build(work / "bare", {"z": ""}), full)
    assert files(full) == excluded | {"z"}


def test_a_pattern_that_names_nothing_is_bad_usage(keel, work):
    source, dest = pair(work, {"a": ""}, {})
    assert "pattern" in refused(keel, dest, "--exclude=/", source, dest, code=2)["error"]


@pytest.mark.parametrize("pattern", ["keep", "d/"])
def test_a_file_does_not_replace_what_is_excluded(keel, work, pattern):
    source, dest = pair(work, {"d": "file"}, {"d/sub/keep": "x"})
    report = refused(keel, dest, "--delete", "--force", "--exclude", pattern, source, dest)
    assert report["path"] == f"{dest}/d" and "excluded" in report["error"]


def test_an_excluded_directory_is_not_read(user, work):
    source = build(work / "src", {"a": "x", "private": Dir(mode=0)})
    user.own(source)
    assert user.json("sync", source, "dest", code=1)["path"] == f"{source}/private"
    assert not (work / "dest").exists()
    user("sync", "--exclude=private", source, "dest")
    assert os.listdir(work / "dest") == ["a"]


@pytest.mark.parametrize("flag", ["--delete", "--force"])
@pytest.mark.parametrize("new, old", [
    ({"x/file": "new"}, {"x": Symlink("../outside")}),
    ({"x": "file"}, {"x/precious": "old"}),
    ({"x": Symlink("y")}, {"x/precious": "old"}),
])
def test_a_drastic_replacement_needs_a_flag(keel, work, new, old, flag):
    source, dest = pair(work, new, old | {"extra": ""})
    (work / "outside").mkdir()
    report = refused(keel, dest, source, dest)
    assert report["path"] == f"{dest}/x" and flag in report["error"]
    keel("sync", flag, source, dest)
    assert_same(snapshot(dest, skip=["extra"]), source)
    assert (dest / "extra").exists() == (flag == "--force")
    assert os.listdir(work / "outside") == []


def test_a_mild_replacement_needs_none(keel, work):
    source, dest = pair(work, {"a": "x", "b/c": "x", "d": "x"},
                        {"a": Dir(), "b": "x", "d": Symlink("../victim")})
    keel("sync", source, dest)
    assert_same(dest, source)
    assert not (work / "victim").exists()


@pytest.mark.parametrize("new, old, words", [
    ({}, {"a": "x"}, "source is empty"),
    ({"a": "x"}, {"src/a": "x"}, "contents"),
])
def test_a_delete_that_looks_like_a_mistake_needs_force(keel, work, new, old, words):
    source, dest = pair(work, new, old)
    report = refused(keel, dest, "--delete", f"{source}/", dest)
    assert words in report["error"] and "--force" in report["error"]
    keel("sync", "--delete", "--force", source, dest)
    assert_same(dest, source)


@pytest.mark.parametrize("inside, typed", [("", "."), ("sub", ".."), ("sub", "./../")])
def test_a_source_that_is_named_by_dots_has_its_own_name_too(keel, work, inside, typed):
    source, dest = pair(work, {"sub/a": "x"}, {"src/a": "x"})
    report = refused(keel, dest, "--delete", typed, dest, cwd=source / inside)
    assert (report["kind"], report["path"]) == ("refused", f"{dest}/src")


@pytest.mark.root
@pytest.mark.parametrize("spec", [{"a": "x"}, {"shut/a": "x"}])
def test_a_delete_keeps_a_source_in_a_directory_that_cannot_be_listed(user, work, spec):
    dest = build(work / "dest", {"shut": Dir(mode=0o311)})
    source = build(dest / "shut/deep/src", spec)
    user.own(dest)
    assert "holds the source" in refused(user, dest, "--delete", source, dest)["error"]


def test_a_directory_of_the_sources_name_is_accepted_if_the_source_has_it(keel, work):
    source, dest = pair(work, {"src/a": "x"}, {"src/b": "x"})
    keel("sync", "--delete", source, dest)
    assert_same(dest, source)


@pytest.mark.parametrize("dest", ["src", "src/d", "src/d/new/er", "alias/new"])
def test_a_destination_inside_the_source_is_refused(keel, work, dest):
    build(work, {"src/d/a": "x", "alias": Symlink("src/d")})
    assert "inside the source" in refused(keel, work, "src", dest)["error"]


@pytest.mark.root
def test_a_destination_bind_mounted_inside_the_source_is_refused(keel, work, mounts):
    source, dest = pair(work, {"a": "x"}, {"b": "x"})
    mounts.mount("src/view", "--bind", dest)
    assert "inside the source" in refused(keel, dest, source, dest)["error"]


@pytest.mark.parametrize("source", [".", "disk:/"])
def test_an_image_is_not_synced_into_itself(keel, work, source):
    mkfs(work / "disk", size="8M")
    assert "inside the source" in keel.json("sync", source, "disk:/copy", code=1)["error"]
    assert "copy" not in keel("ls", "disk:/").out


@pytest.mark.parametrize("form", ["directory", "gzip"])
def test_a_delete_never_removes_the_source(keel, work, form):
    dest = build(work / "dest", {"incoming/v2/a": "x", "old": "x"})
    source = packed(dest / "incoming/v2", form)
    assert refused(keel, dest, "--delete", "--force", source, dest)["path"] == str(source)
    keel("sync", "--delete", "--exclude=/incoming", source, dest)
    assert sorted(os.listdir(dest)) == ["a", "incoming"]


@pytest.mark.parametrize("source, code", [("missing", 1), ("socket", 1), ("text", 2)])
def test_a_source_that_is_no_tree_is_refused(keel, work, source, code):
    build(work, {"socket": Special("socket"), "text": "words\n" * 1000})
    assert refused(keel, work, source, "new/dest", code=code)["path"] == source


def test_a_destination_that_is_a_file_is_refused(keel, work):
    build(work, {"src/a": "x", "file": "x"})
    assert refused(keel, work, "src", "file")["path"] == "file"


def test_literal_takes_a_colon_and_slash_as_they_are(keel, work):
    source = build(work / "a:/b", {"f": "x"})
    keel("sync", "--literal", "a:/b", "c:/d")
    assert_same(work / "c:/d", source)


@pytest.mark.parametrize("target", ["usr/lib", "./usr/../usr//lib/", "hop/lib", "{dest}/usr/lib"])
@pytest.mark.parametrize("own", [{}, {"usr/lib/b": "b", "usr/lib/sub/d": "d"}])
def test_keep_dirlinks_writes_through_a_symlink_that_stays_inside(keel, work, target, own):
    target = target.format(dest=work / "dest")
    source, dest = pair(work, {"lib/a": "a", "lib/sub/c": "c"} | own,
                        {"lib": Symlink(target), "hop": Symlink("usr"), "usr/lib/stale": "x"})
    assert "--keep-dirlinks" in refused(keel, dest, source, dest)["error"]
    keel("sync", "--keep-dirlinks", "--delete", source, dest)
    way = {"lib", "hop"} if "hop" in target else {"lib"}
    assert files(dest) == {"usr/lib/a", "usr/lib/sub/c", *own, *way}
    assert (os.readlink(dest / "lib"), (dest / "lib/sub/c").read_text()) == (target, "c")
    assert keel.json("sync", "-v", "--keep-dirlinks", "--delete", source, dest)["changes"] == []


def test_keep_dirlinks_follows_symlinks_below_symlinks_and_upwards(keel, work):
    source, dest = pair(work, {"z/inner/a": "a", "z/top/b": "b", "z/c": HardLink("z/top/b")},
                        {"z": Symlink("one"), "one/inner": Symlink("../two"), "two": Dir(),
                         "one/top": Symlink("..")})
    keel("sync", "--keep-dirlinks", source, dest)
    assert files(dest) == {"z", "one/inner", "one/top", "two/a", "b", "one/c"}
    assert inodes(dest)["b"] == inodes(dest)["one/c"]


@pytest.mark.parametrize("target", ["../outside", "{work}/outside", "missing", "lib", "file"])
def test_keep_dirlinks_follows_no_other_symlink(keel, work, target):
    source, dest = pair(work, {"lib/a": "a", "file": "x"},
                        {"lib": Symlink(target.format(work=work)), "file": "x"})
    (work / "outside").mkdir()
    assert "no directory inside" in refused(keel, dest, "--keep-dirlinks", source, dest)["error"]
    keel("sync", "--keep-dirlinks", "--force", source, dest)
    assert_same(dest, source)
    assert os.listdir(work / "outside") == []


@pytest.mark.parametrize("link", ["lib", "zlib"])
@pytest.mark.parametrize("clash, path", [({"usr/lib/a": "2"}, "usr/lib/a"), ({"usr": "x"}, "usr")])
def test_keep_dirlinks_refuses_two_things_for_one_path(keel, work, link, clash, path):
    source, dest = pair(work, {f"{link}/a": "1"} | clash,
                        {link: Symlink("usr/lib"), "usr/lib": Dir()})
    report = refused(keel, dest, "--keep-dirlinks", "--force", source, dest)
    assert report["path"] == f"{dest}/{path}"


@pytest.mark.root
@pytest.mark.parametrize("owner, wanted", [("7:8", (7, 8)), ("7", (7, 2)), (":8", (1, 8))])
def test_owner_is_given_to_new_and_equal_entries(keel, work, owner, wanted):
    old = {"same": File("x", owner=(1, 2), mode=0o4755)}
    source, dest = pair(work, old | {"d": Dir(owner=(1, 2)), "s": Symlink("d", owner=(1, 2))}, old)
    keel("sync", "--owner", owner, source, dest)
    assert_same(dest, source, ignore=["owner"])
    assert {entry.owner for entry in snapshot(dest).values()} == {wanted}
    assert dest.stat().st_uid == 0


@pytest.mark.root
def test_unprivileged_drops_what_gives_power_even_for_root(keel, work):
    armed = File("x", owner=(1, 2), mode=0o6755,
                 xattrs={"security.capability": CAP_NET_RAW, "user.a": b"a"})
    source, dest = pair(work, {"su": armed, "disk": Special("block", 8, 0), "d": Dir(mode=0o3777)},
                        {})
    keel("sync", "--unprivileged", packed(source, "gzip"), dest)
    assert_same(dest, build(work / "wanted", {
        "su": File("x", mode=0o755, xattrs={"user.a": b"a"}), "d": Dir(mode=0o1777)}))


@pytest.mark.root
def test_strict_refuses_a_filesystem_without_a_journal(keel, work, mounts):
    source = build(work / "src", {"a": "x"})
    dest = mounts.fresh("ext4", "16M", "-O", "^has_journal")
    assert "power cut" in refused(keel, dest, "--strict", source, dest)["error"]
    [warning] = keel.json("sync", source, dest)["warnings"]
    assert "power cut" in warning["error"]


@pytest.mark.root
def test_a_mount_in_the_destination_is_refused_unless_excluded(keel, work, mounts):
    source, dest = pair(work, {"a": "x", "mnt/b": "x"}, {})
    mounts.tmpfs("dest/mnt")
    assert re.search("mount.*--exclude", refused(keel, dest, source, dest)["error"])
    keel("sync", "--delete", "--exclude=/mnt", source, dest)
    assert files(dest) == {"a"}


@pytest.mark.parametrize("form", ["directory", "gzip"])
def test_no_keel_directory_is_copied(keel, work, form):
    tree = build(work / "src", {".keel/junk": "x", "d/.keel/junk": "x", "d/a": "x"})
    report = keel.json("sync", packed(tree, form), "dest")
    assert snapshot(work / "dest").keys() == {"d", "d/a"}
    [skipped] = [warning for warning in report["warnings"] if "reserved" in warning["error"]]
    assert skipped["path"].endswith("/d/.keel")


@pytest.mark.parametrize("form", ["directory", "gzip"])
@pytest.mark.parametrize("flag, enough", [("--max-entries", 4), ("--max-depth", 3)])
def test_a_limit_is_exact_and_names_its_flag(keel, work, form, flag, enough):
    tree, dest = pair(work, {"a/b/c": "x", "d": "x"}, {})
    source = packed(tree, form)
    assert flag in refused(keel, dest, flag, enough - 1, source, dest)["error"]
    keel("sync", flag, enough, source, dest)
    other = build(work / "other", {"z": ""})
    assert flag in refused(keel, dest, "--delete", flag, enough - 1, other, dest)["error"]


def test_the_default_depth_is_2048_levels(keel, work):
    source, dest = pair(work, {}, {})
    tool("mkdir", "-p", "d/" * 2049, cwd=source)
    assert "2048 levels" in refused(keel, dest, source, dest)["error"]
    assert keel.json("sync", "src/d", dest)["created"] == 2048


def test_a_terminal_gets_a_summary(keel, work):
    source, dest = pair(work, {"a": "x", "b": "x"}, {"b": "x"})
    assert b"1 created" in on_terminal(keel, "sync", source, dest)
    assert keel("sync", source, dest).out == ""
