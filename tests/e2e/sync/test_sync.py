"""`keel sync` installs a tree exactly, and updates one with the fewest changes."""

import itertools
import os
import resource
from dataclasses import replace

import pytest

from harness import IS_ROOT, NOBODY, mksquashfs, tool
from syncing import (ACL_ACCESS, ACL_DEFAULT, CAP_NET_RAW, COMPRESSORS, acl, changes, inodes,
                     packed, pair, refused)
from trees import (MTIME, Dir, File, HardLink, Special, Symlink, assert_same, build, noise, sample,
                   snapshot)

MIB = 1 << 20
FORMS = ["directory", "zstd"]
ODD_NAMES = ["-rf", " ", "a\nb", "\x1b[31m", "back\\slash", "*", "%s", "a:", "n" * 255, "...",
             os.fsdecode(b"\xff\xfe"), ".keelx"]


def everything(form):
    spec = sample(IS_ROOT) | {f"odd/{name}": os.fsencode(name) for name in ODD_NAMES}
    spec |= {f"sizes/{size}": noise(999, size) * (size // 999) + b"!" * (size % 999)
             for size in (1, 4096, 131071, 131072, 131073, MIB, MIB + 1, 4 * MIB + 1)}
    spec |= {f"many/{index}": f"{index}\n" * index for index in range(300)}
    spec |= {
        "empty": Dir(mode=0o700, mtime=1, xattrs={"user.empty": b"", "user.bytes": b"\0\xff"}),
        "links/long": Symlink("x" * 4095),
        "links/fifo": HardLink("run/pipe"),
        "shared": Dir(mode=0o2775),
        "shared/file": "in a setgid directory",
    }
    if form == "directory":  # mksquashfs 4.5 gives each name of a symlink its own inode
        spec["links/symlink"] = HardLink("etc/current")
    if IS_ROOT:
        spec["bin/ping"] = File("ping", mode=0o755, owner=(70000, 80000),
                                xattrs={"security.capability": CAP_NET_RAW, "trusted.t": b"t"})
        spec["links/owned"] = Symlink("long", owner=(5, 6), mtime=7)
    return spec


@pytest.mark.parametrize("form", ["directory", *COMPRESSORS])
def test_a_tree_of_everything_is_installed_exactly_and_then_left_alone(keel, work, form):
    tree, dest = build(work / "src", everything(form)), work / "new/dest"
    os.utime(tree, (MTIME, MTIME))
    source, wanted = packed(tree, form), snapshot(tree)

    assert keel.json("sync", source, dest)["created"] == len(wanted)
    installed = snapshot(dest)
    assert_same(installed, wanted)
    assert dest.stat().st_mtime == MTIME
    assert (dest / "var/sparse").stat().st_blocks * 512 < MIB

    ctime = dest.stat().st_ctime_ns
    report = keel.json("sync", "-v", "--delete", source, dest)
    assert (report["changes"], report["unchanged"]) == ([], len(wanted))
    assert dest.stat().st_ctime_ns == ctime


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("jobs", [1, 5])
def test_large_files_are_shared_among_workers_and_keep_their_holes(keel, work, form, jobs):
    islands = {offset: noise(5000, offset) for offset in range(MIB - 7, 60 * MIB, 7 * MIB)}
    tree = build(work / "src", {
        "dense": b"".join(noise(4096, index) * 256 for index in range(21)) + b"end",
        "islands": File(islands, size=70 * MIB),
        "hole": File(size=9 * MIB),
        "last": File({9 * MIB: b"x"}),
    })
    source = packed(tree, form)
    keel("sync", "-j", jobs, source, "dest")
    assert_same(work / "dest", tree)
    assert (work / "dest/islands").stat().st_blocks * 512 < 4 * MIB

    for name, offset in [("dense", 21 * MIB + 2), ("islands", 66 * MIB), ("hole", 0)]:
        with open(work / "dest" / name, "r+b") as file:
            os.pwrite(file.fileno(), b"?", offset)
        os.utime(work / "dest" / name, (MTIME, MTIME))
    report = keel.json("sync", "-v", "-j", jobs, source, "dest")
    assert changes(report) == dict.fromkeys(["dense", "hole", "islands"], "replace")
    assert_same(work / "dest", tree)


def test_a_terabyte_of_holes_is_neither_read_nor_written(keel, work):
    tree = build(work / "src", {"disk": File({1 << 39: b"middle"}, size=1 << 40)})
    keel("sync", tree, "dest")
    with open(work / "dest/disk", "rb") as file:
        assert os.pread(file.fileno(), 8, (1 << 39) - 1) == b"\0middle\0"
        assert file.seek(0, os.SEEK_END) == 1 << 40
    assert keel.json("sync", tree, "dest")["unchanged"] == 1


def test_a_hole_is_equal_to_zeros(keel, work):
    holes, zeros = File({2 * MIB: b"x"}), bytes(2 * MIB) + b"x"
    source, dest = pair(work, {"a": holes, "b": zeros}, {"a": zeros, "b": holes})
    assert keel.json("sync", source, dest)["unchanged"] == 2


def test_times_keep_their_nanoseconds_and_their_sign(keel, work):
    tree = build(work / "src", {"d/f": "x", "old": "x", "s": Symlink("d")})
    for name, time in [("d/f", 1234567890123456789), ("d", 5), ("s", 999), ("old", -10**18)]:
        os.utime(tree / name, ns=(0, time), follow_symlinks=False)
    keel("sync", tree, "dest")
    assert_same(work / "dest", tree)


KINDS = {
    "none": lambda name, side: {},
    "file": lambda name, side: {name: side},
    "empty": lambda name, side: {name: Dir()},
    "tree": lambda name, side: {f"{name}/{side}/leaf": side, f"{name}/both": side},
    "symlink": lambda name, side: {name: Symlink(f"../outside/{side}")},
    "fifo": lambda name, side: {name: Special("fifo")},
    "socket": lambda name, side: {name: Special("socket")},
} | ({"char": lambda name, side: {name: Special("char", 1, len(side))}} if IS_ROOT else {})


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_becomes_every_other(keel, work, form):
    old, new = {"same": "same"}, {"same": "same"}
    for before, after in itertools.product(KINDS, repeat=2):
        old |= KINDS[before](f"{before}-to-{after}", "old")
        new |= KINDS[after](f"{before}-to-{after}", "newer")
    outside = snapshot(build(work / "outside", {"old/keep": "x", "newer/keep": "x"}))
    tree, dest = pair(work, new, old)
    same = (dest / "same").stat().st_ino

    keel("sync", "--delete", packed(tree, form), dest)
    assert_same(dest, tree)
    assert (dest / "same").stat().st_ino == same
    assert_same(work / "outside", outside)


@pytest.mark.parametrize("form", FORMS)
def test_a_change_of_equal_size_and_time_is_noticed_unless_quick(keel, work, form):
    tree, dest = pair(work, {"sly": "new", "later": File("new", mtime=MTIME + 1),
                             "touched": File("same", mtime=MTIME + 1)},
                      {"sly": "old", "later": "old", "touched": "same"})
    source = packed(tree, form)
    report = keel.json("sync", "-v", "--quick", source, dest)
    assert changes(report) == {"later": "replace", "touched": "attrs"}
    assert (dest / "sly").read_text() == "old"
    assert changes(keel.json("sync", "-v", source, dest)) == {"sly": "replace"}
    assert_same(dest, tree)


def test_attributes_change_in_place(keel, work):
    new = {"mode": File("x", mode=0o600), "mtime": Symlink("x", mtime=5), "dir": Dir(mode=0o700),
           "xattrs": File("x", xattrs={"user.new": b"1", "user.both": b"2"}), "bare": "x"}
    old = {"mode": "x", "mtime": Symlink("x"), "dir": Dir(),
           "xattrs": File("x", xattrs={"user.both": b"1"}),
           "bare": File("x", xattrs={"user.old": b""})}
    wanted = {"mode": ["mode"], "mtime": ["mtime"], "dir": ["mode"], "xattrs": ["xattrs"],
              "bare": ["xattrs"]}
    if IS_ROOT:
        privileges = {"mode": 0o6755, "xattrs": {"security.capability": CAP_NET_RAW}}
        new["owner"], old["owner"] = File("x", owner=(1, 2), **privileges), File("x", **privileges)
        wanted["owner"] = ["uid", "gid"]
    source, dest = pair(work, new, old)
    before = inodes(dest)
    report = keel.json("sync", "-v", "--delete", source, dest)
    assert {change["path"]: change["attrs"] for change in report["changes"]} == wanted
    assert_same(dest, source)
    assert inodes(dest) == before


def test_acls_are_copied_and_removed_and_not_inherited(keel, work):
    shared = Dir(xattrs={ACL_DEFAULT: acl(7, 5), ACL_ACCESS: acl(8, 1)})
    had = File("x", mode=0o755, xattrs={ACL_ACCESS: acl(9, 4)})
    source, dest = pair(work, {"d": shared, "d/plain": "x", "d/sub/deep": "x", "gains": had,
                               "loses": File("x", mode=0o755), "rewritten": "new"},
                        {"d": shared, "gains": "x", "loses": had, "rewritten": had})
    keel("sync", "--delete", source, dest)
    assert_same(dest, source)


def test_an_image_that_cannot_hold_acls_leaves_them(keel, work):
    had = File("x", mode=0o755, xattrs={ACL_ACCESS: acl(9, 4)})
    tree, dest = pair(work, {"same": File("x", mode=0o755), "other": File("y", mode=0o755)},
                      {"same": had, "other": had})
    assert changes(keel.json("sync", "-v", packed(tree, "zstd"), dest)) == {"other": "replace"}
    assert [os.getxattr(dest / name, ACL_ACCESS) for name in ("same", "other")] == [acl(9, 4)] * 2


def partitions(names):
    if not names:
        yield []
        return
    for rest in partitions(names[1:]):
        yield [names[0], *rest]
        for index, group in enumerate(rest):
            yield [*rest[:index], names[0] + group, *rest[index + 1:]]


@pytest.mark.parametrize("form", FORMS)
def test_every_grouping_of_four_names_becomes_every_other(keel, work, form):
    specs = {}, {}
    cases = list(itertools.product(partitions("abcd"), repeat=2))
    for index, case in enumerate(cases):
        for spec, groups in zip(specs, case):
            for first, *others in groups:
                spec[f"{index}/{first}"] = "equal"
                spec |= {f"{index}/{name}": HardLink(f"{index}/{first}") for name in others}
    tree, dest = pair(work, *specs)
    before = inodes(dest)
    keel("sync", packed(tree, form), dest)
    after = snapshot(dest)
    assert_same(after, tree)
    for index, (new, old) in enumerate(cases):
        for name in "".join(group for group in new if group in old) + "a":
            assert after[f"{index}/{name}"].inode == before[f"{index}/{name}"]


def test_a_group_is_linked_to_whichever_name_is_equal(keel, work):
    source, dest = pair(work, {"a": "new", "b": HardLink("a"), "c": HardLink("a")},
                        {"a": "old", "c": "new"})
    kept = (dest / "c").stat().st_ino
    assert keel.json("sync", source, dest)["copied_bytes"] == 0
    assert inodes(dest) == dict.fromkeys("abc", kept)


def test_a_snapshot_made_of_hard_links_is_never_altered(keel, work):
    source, dest = pair(work, {"same": "x", "mode": File("x", mode=0o600), "data": "new"},
                        {"same": "x", "mode": "x", "data": "old"})
    tool("cp", "-al", dest, work / "backup")
    backup = snapshot(work / "backup")
    assert changes(keel.json("sync", "-v", source, dest)) == {"data": "replace", "mode": "replace"}
    assert_same(dest, source)
    assert_same(work / "backup", backup)


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_user_installs_and_updates_read_only_directories(user, work, form):
    def version(text):
        return {"ro": Dir(mode=0o555), "ro/sub": Dir(mode=0o500), f"ro/{text}": Dir(mode=0o555),
                "ro/sub/file": File(text, mode=0o444, xattrs={"user.a": text.encode()}),
                "ro/same": File("x", mode=0o400, xattrs={"user.a": text.encode()}),
                f"ro/{text}/file": text, f"ro/link-{text}": HardLink("ro/same")}

    for text in ("one", "two"):
        tree = build(work / text, version(text))
        user.own(tree)
        user("sync", "--delete", packed(tree, form), "dest")
        assert_same(work / "dest", tree)


@pytest.mark.root
def test_an_ordinary_user_can_repeat_a_sync_of_files_that_nobody_may_read(user, work):
    tree = build(work / "src", {"shadow": File("secret", mode=0)})
    user.own(tree)
    for _ in range(2):
        user("sync", packed(tree, "zstd"), "dest")
        assert_same(work / "dest", tree)


@pytest.mark.root
@pytest.mark.parametrize("form", FORMS)
def test_what_takes_privilege_is_skipped_in_one_line_unless_strict(user, work, mounts, form):
    tree = build(work / "src", {
        "su": File("su", mode=0o6755), "null": Special("char", 1, 3), "null2": HardLink("null"),
        "ping": File("ping", xattrs={"security.capability": CAP_NET_RAW}),
    })
    source, dest = packed(tree, form), mounts.fresh() / "dest"
    dest.mkdir()
    user.own(dest)
    assert refused(user, dest, "--strict", source, dest)["kind"] == "not_permitted"

    for actions in ({"ping": "create", "su": "create"}, {}):
        report = user.json("sync", "-v", source, dest)
        assert changes(report) == actions
        assert report["skipped"] == {"owners": 2, "devices": 1, "xattrs": 1, "times": 0}
        assert len(report["warnings"]) == 1
        assert "2 owners, 1 device, 1 set of xattrs" in report["warnings"][0]["error"]
    found = snapshot(dest)
    assert (found["su"].mode, found["su"].owner) == (0o755, (NOBODY, NOBODY))
    assert found["ping"].xattrs == ()


@pytest.mark.root
@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_skipped_device_leaves_what_is_at_its_path(keel, user, work, flags):
    null = Special("char", 1, 3)
    source, dest = pair(work, {"dev/a": null, "dev/b": HardLink("dev/a"), "c": null, "d": null},
                        {"dev/a": "file", "dev/b": Symlink("a"), "c/inner": "x",
                         "d": Special("char", 1, 5)})
    user.own(dest)
    before = snapshot(dest)
    report = user.json("sync", "-v", "--delete", *flags, source, dest)
    assert (changes(report), report["deleted"], report["skipped"]["devices"]) == ({}, 0, 3)
    assert_same(dest, before)
    assert inodes(dest) == inodes(before)

    keel("sync", "--delete", source, dest)
    assert_same(dest, source)


@pytest.mark.root
@pytest.mark.parametrize("mode", [0, 0o111, 0o444])
def test_an_ordinary_user_can_update_a_directory_that_nobody_may_list(user, work, mode):
    for text in ("one", "two"):
        tree = build(work / text, {"void": Dir(mode=mode), "shut": Dir(mode=mode),
                                   f"shut/{text}": text})
        user.own(tree)
        user("sync", "--delete", packed(tree, "zstd"), "dest")
        assert_same(work / "dest", tree)


@pytest.mark.root
def test_another_users_equal_file_is_replaced_if_it_needs_a_mode_or_a_link(user, work):
    same = {"same": "x", "pair": "x", "pair2": HardLink("pair")}
    source, dest = pair(
        work, same | {"secret": File("x", mode=0o600), "a": "x", "b": HardLink("a")},
        same | {"secret": File("x", mode=0o666), "a": "x"})
    user.own(source)
    os.chown(dest, NOBODY, NOBODY)
    assert changes(user.json("sync", "-v", source, dest)) == \
        {"secret": "replace", "a": "replace", "b": "create"}
    assert_same(dest, source, ignore=["owner"])


@pytest.mark.root
@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs"])
def test_other_filesystems_serve_as_source_and_destination(keel, work, mounts, kind):
    spec = sample(True) | {"acl": File("x", mode=0o755, xattrs={ACL_ACCESS: acl(9, 4)})}
    tree, there = build(work / "src", spec), mounts.fresh(kind, "320M") / "tree"
    assert keel.json("sync", "--strict", tree, there)["warnings"] == []
    keel("sync", there, "back")
    assert_same(work / "back", tree)


@pytest.mark.root
def test_mounts_in_the_source_are_entered_even_if_they_repeat_a_directory(keel, work, mounts):
    tree = build(work / "src", {"b/sub/file": "x"})
    for name in ("src/a", "src/c"):
        mounts.mount(name, "--bind", tree / "b")
    keel("sync", tree, "dest")
    assert_same(work / "dest", tree, ignore=["names"])


def test_paths_far_beyond_path_max_need_few_descriptors(keel, work):
    def descend(root, visit):
        fd = os.open(root, os.O_RDONLY)
        for level in range(300):
            visit(fd, level)
            below = os.open("d" * 100, os.O_RDONLY, dir_fd=fd)
            os.close(fd)
            fd = below
        os.close(fd)

    def write(fd, level):
        for name in ("d" * 100, "later"):
            os.mkdir(name, dir_fd=fd)
        with open(os.open("later/f", os.O_WRONLY | os.O_CREAT, dir_fd=fd), "w") as file:
            file.write(str(level))

    def check(fd, level):
        with open(os.open("later/f", os.O_RDONLY, dir_fd=fd)) as file:
            assert file.read() == str(level)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    source, dest = pair(work, {}, {})
    descend(source, write)
    keel("sync", "-j2", source, dest, preexec_fn=limit)
    descend(dest, check)
    assert keel.json("sync", "-j2", "--delete", source, dest, preexec_fn=limit)["unchanged"] == 900
    report = keel.json("sync", "--delete", build(work / "flat", {"f": ""}), dest, preexec_fn=limit)
    assert (report["deleted"], os.listdir(dest)) == (900, ["f"])


def test_a_directory_inside_an_image_is_a_source(keel, work):
    tree = build(work / "src", {"usr/lib/a": "a", "usr/lib/b/c": "c", "lib": Symlink("/usr/lib")})
    keel("sync", f"{packed(tree, 'gzip')}:/lib", "dest")
    assert_same(work / "dest", tree / "usr/lib")


def test_a_wide_directory_keeps_its_subdirectories_while_its_listing_shrinks(keel, work):
    paths = [f"{i}/inner" if i % 50 == 0 else f"{i}" for i in range(5000)]
    build(work / "source", dict.fromkeys(paths, ""))
    listed = keel.json("sync", "--dry-run", "source", "dest")["changes"]
    assert [change["path"] for change in listed] == sorted(
        {*paths, *(path.split("/")[0] for path in paths)}, key=lambda path: path.split("/"))


@pytest.fixture(scope="module")
def debian(rootfs):
    return rootfs, snapshot(rootfs)


@pytest.mark.long
@pytest.mark.parametrize("form", ["directory", *COMPRESSORS])
def test_a_debian_root_filesystem_is_installed_exactly(keel, work, debian, form):
    tree, wanted = debian
    source = tree if form == "directory" else tree.with_name(f"{tree.name}.{form}.sqfs")
    if not source.exists():
        source = mksquashfs(tree, work / "rootfs.sqfs", "-comp", form)
    keel("sync", source, "dest")
    # SquashFS keeps whole seconds.
    grain = 1 if form == "directory" else 10**9
    assert_same(work / "dest", {path: replace(entry, mtime=entry.mtime // grain * grain)
                                for path, entry in wanted.items()})
    assert keel.json("sync", "--delete", source, "dest")["unchanged"] == len(wanted)
