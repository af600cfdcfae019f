"""What `sync` and `cp` leave of the destination's own attributes, on the host and in an image."""

import os
import stat
import struct

import pytest

from e2fsprogs import ext, fsck
from harness import IS_ROOT, killed_at, tool
from syncing import ACL_ACCESS, ACL_DEFAULT, CAP_NET_RAW, changes, packed, pair, refused
from trees import MTIME, Dir, File, HardLink, Special, Symlink, build, describe, snapshot

CAPABILITY, LABEL = "security.capability", "security.selinux"
COMMANDS = {"sync": ["sync"], "cp": ["cp", "-aT"]}


class Dest:
    """A destination that starts as `spec`: a directory, or the root of an ext4 image."""

    def __init__(self, work, mounts, place, spec, **root_xattrs):
        self.mounts, self.tree, self.image = mounts, build(work / "dest", spec), None
        self.location = "dest"
        for name, value in root_xattrs.items():
            os.setxattr(self.tree, name, value)
        if place == "image":
            self.image, self.location = ext(work / "dest.img", self.tree), "dest.img:/"

    def state(self):
        """Something that any write would change."""
        if self.image:
            return self.image.read_bytes()
        return snapshot(self.tree), self.tree.stat().st_ctime_ns

    def root(self):
        """The result, through Linux's own driver."""
        if not self.image:
            return self.tree
        fsck(self.image)
        return self.mounts.image(self.image)


@pytest.fixture(params=["host", "image"])
def dest_of(request, work, mounts):
    return lambda spec, **root_xattrs: Dest(work, mounts, request.param, spec, **root_xattrs)


def acl(text):
    """An ACL in Linux's form, from entries such as "u::7 u:33:5 g::5 m::5 o::0"."""
    tags = {"u": 1, "g": 4, "m": 16, "o": 32}
    entries = [entry.split(":") for entry in text.split()]
    return struct.pack("<I", 2) + b"".join(
        struct.pack("<HHI", tags[tag] << bool(who), int(bits), int(who or 0xFFFFFFFF))
        for tag, who, bits in entries)


def with_acl(mode, text):
    return Dir(mode=mode, xattrs={ACL_ACCESS: acl(text)})


def access(entry):
    return entry.mode, entry.owner, entry.xattrs


OPENINGS = {
    "others": (Dir(mode=0o700), Dir(mode=0o755), "700 to 755"),
    "one bit for another": (Dir(mode=0o750), Dir(mode=0o705), "750 to 705"),
    "sticky": (Dir(mode=0o1777), Dir(mode=0o755), "sticky"),
    "setgid lost": (Dir(mode=0o2775), Dir(mode=0o775), "setgid"),
    "setgid gained": (Dir(mode=0o775), Dir(mode=0o2775), "775 to 2775"),
    "owner": (Dir(owner=(1000, 1000)), Dir(), "1000:1000 to 0:0"),
    "group": (Dir(owner=(0, 8)), Dir(), "0:8 to 0:0"),
    "named user": (Dir(mode=0o750), with_acl(0o750, "u::7 u:33:5 g::5 m::5 o::0"), "ACL"),
    "denial dropped": (with_acl(0o755, "u::7 u:33:0 g::5 m::5 o::5"),
                       with_acl(0o755, "u::7 u:34:5 g::5 m::5 o::5"), "ACL"),
    "group under the mask": (with_acl(0o770, "u::7 u:33:7 g::0 m::7 o::0"),
                             with_acl(0o770, "u::7 u:33:7 g::7 m::7 o::0"), "ACL"),
    "default": (Dir(), Dir(xattrs={ACL_DEFAULT: acl("u::7 g::7 o::7")}), "default ACL"),
}


@pytest.mark.root
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("case", OPENINGS)
def test_a_merge_does_not_open_up_or_give_away_a_directory(keel, work, dest_of, command, case):
    old, new, words = OPENINGS[case]
    build(work / "src", {"a/d": new, "a/d/file": "x"})
    dest = dest_of({"a/d": old})
    before = dest.state()
    for flags in ([], ["-n"]):
        report = keel.json(*COMMANDS[command], *flags, "src", dest.location, code=1)
        assert report["kind"] == "refused" and report["path"].endswith("/a/d")
        assert all(word in report["error"] for word in (words, "--keep-dirs", "--force"))
    assert dest.state() == before


@pytest.mark.root
@pytest.mark.parametrize("command, flag", [
    ("sync", "--keep-dirs"), ("sync", "--force"), ("sync", "--delete"),
    ("cp", "--keep-dirs"), ("cp", "--force")])
def test_a_flag_says_whose_directories_win(keel, work, dest_of, command, flag):
    old, new = ({name: case[side] for name, case in OPENINGS.items()} for side in (0, 1))
    files = {f"{name}/file": "x" for name in new}
    source = build(work / "src", new | files | {"fresh": Dir(mode=0o751, owner=(5, 6))})
    dest = dest_of(old)
    wanted = snapshot(source) | (snapshot(dest.tree) if flag == "--keep-dirs" else {})
    keel(*COMMANDS[command], flag, "src", dest.location)
    found = snapshot(dest.root(), skip=["lost+found"])
    assert {path: access(entry) for path, entry in found.items()} == \
        {path: access(entry) for path, entry in wanted.items()}


@pytest.mark.root
def test_a_merge_may_close_a_directory(keel, work, dest_of):
    source = build(work / "src", {
        "mode": Dir(mode=0o700), "sticky": Dir(mode=0o1777), "note": Dir(xattrs={"user.a": b"1"}),
        "acl": with_acl(0o750, "u::7 u:33:5 g::0 m::5 o::0"),
        "masked": with_acl(0o755, "u::7 u:33:7 g::5 m::5 o::5")})
    dest = dest_of({"mode": Dir(), "sticky": Dir(mode=0o777), "note": Dir(), "masked": Dir(),
                    "acl": with_acl(0o770, "u::7 u:33:7 u:34:7 g::5 m::7 o::0")})
    keel("sync", source, dest.location)
    assert snapshot(dest.root(), skip=["lost+found"]) == snapshot(source)


@pytest.mark.root
@pytest.mark.parametrize("flags", [["-p"], ["--owner", "7:7"]])
def test_cp_is_refused_whichever_flag_would_change_the_directory(keel, work, flags):
    build(work, {"src/home/a": "x", "dest/home": Dir(mode=0o700, owner=(1000, 1000))})
    assert "--keep-dirs" in keel("cp", "-r", *flags, "src/home", "dest", code=1).err
    assert "--force" in keel("cp", "-rf", *flags, "src/home", "dest", code=1).err
    keel("cp", "-rf", "src/home", "dest")
    assert access(snapshot(work / "dest")["home"]) == (0o700, (1000, 1000), ())


@pytest.mark.root
def test_a_change_that_the_caller_could_not_make_is_no_reason_to_refuse(user, work):
    source, dest = pair(work, {"mine/a": "x", "tmp/a": "x"}, {"mine": Dir()})
    user.own(dest)
    build(dest, {"tmp": Dir(mode=0o1777)})
    assert user.json("sync", source, dest)["skipped"]["owners"] == 4
    assert snapshot(dest)["tmp"].mode == 0o1777 and (dest / "tmp/a").exists()


def test_an_ordinary_user_is_refused_too(user, work):
    source, dest = pair(work, {".ssh/config": "x"}, {".ssh": Dir(mode=0o700)})
    user.own(source, dest)
    assert "700 to 755" in refused(user, dest, source, dest)["error"]


EXTRAS = {CAPABILITY: CAP_NET_RAW, "user.theirs": b"t",
          ACL_ACCESS: acl("u::6 u:33:6 g::4 m::6 o::4")}


@pytest.mark.root
@pytest.mark.parametrize("command", COMMANDS)
def test_an_equal_entry_keeps_the_xattrs_that_only_it_has(keel, work, dest_of, command):
    inherited = {ACL_DEFAULT: acl("u::7 u:33:7 g::5 m::7 o::5")}
    source = build(work / "src", {
        "same": "x", "dir": Dir(), "touched": File("x", mtime=MTIME + 1), "edited": "y",
        "shared": File("x", mtime=MTIME + 1), "given": File("x", owner=(7, 7)),
        "both": File("x", xattrs={"user.a": b"new", "user.z": b"z"}),
        "closed": File("x", mode=0o600)})
    armed = File("x", mode=0o664, xattrs=EXTRAS)
    dest = dest_of(dict.fromkeys(["same", "touched", "edited", "shared", "given", "closed"], armed)
                   | {"dir": Dir(xattrs=inherited), "snapshot": HardLink("shared"),
                      "both": File("x", xattrs={"user.a": b"old", "user.m": b"m"})})
    keel(*COMMANDS[command], source, dest.location)
    assert keel.json("sync", "-v", source, dest.location)["changes"] == []

    found = snapshot(dest.root())
    for name in ("same", "touched", "shared", "snapshot"):
        assert (found[name].mode, dict(found[name].xattrs)) == (0o664, EXTRAS), name
    assert [found[name].mtime // 10**9 - MTIME for name in ("touched", "shared", "snapshot")] == \
        [1, 1, 0]
    assert dict(found["dir"].xattrs) == inherited
    assert dict(found["both"].xattrs) == {"user.a": b"new", "user.m": b"m", "user.z": b"z"}
    assert (found["edited"].mode, found["edited"].xattrs) == (0o644, ())
    assert dict(found["given"].xattrs).keys() == EXTRAS.keys() - {CAPABILITY}
    assert dict(found["closed"].xattrs)[ACL_ACCESS] == acl("u::6 u:33:6 g::4 m::0 o::0")


@pytest.mark.root
def test_a_delete_removes_the_xattrs_that_only_the_destination_has(keel, work, dest_of):
    source = build(work / "src", {"same": "x"})
    dest = dest_of({"same": File("x", mode=0o664, xattrs=EXTRAS)})
    assert changes(keel.json("sync", "-v", "--delete", source, dest.location)) == {"same": "attrs"}
    assert snapshot(dest.root())["same"] == snapshot(source)["same"]


def label(kind):
    return {LABEL: f"system_u:object_r:{kind}:s0\0".encode()}


def labels(root):
    found = snapshot(root, skip=["lost+found"])
    return {path: dict(entry.xattrs).get(LABEL, b"::").split(b":")[2].decode()
            for path, entry in found.items()}


def labelled_system(dest_of):
    return dest_of({
        "etc": Dir(xattrs=label("etc_t")), "etc/shadow": File("old", xattrs=label("shadow_t")),
        "etc/hosts": File("same", xattrs=label("net_t")), "etc/bare": "old",
        "etc/localtime": Symlink("old", xattrs=label("locale_t")),
        "etc/resolv": Symlink("old", xattrs=label("dns_t")),
        "etc/pipe": Special("fifo", xattrs=label("pipe_t"))}, **label("root_t"))


def labelled_source(work):
    home = {"xattrs": label("home_t")}
    return build(work / "src", {
        "etc": Dir(**home), "etc/shadow": File("newer", **home), "etc/hosts": File("same", **home),
        "etc/bare": File("newer", **home), "etc/localtime": Symlink("new", **home),
        "etc/resolv": File("new", **home), "etc/pipe": Special("char", 1, 3, **home),
        "etc/new": Dir(**home), "etc/new/file": File("x", **home), "top": File("x", **home)})


@pytest.mark.root
@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_hosts_labels_stay_out_of_a_labelled_tree(keel, work, dest_of, command):
    dest = labelled_system(dest_of)
    keel(*command, labelled_source(work), dest.location)
    assert keel.json("sync", "-v", "--delete", "src", dest.location)["changes"] == []
    assert labels(dest.root()) == {
        "etc": "etc_t", "etc/shadow": "shadow_t", "etc/hosts": "net_t", "etc/bare": "",
        "etc/localtime": "locale_t", "etc/resolv": "dns_t", "etc/pipe": "pipe_t",
        "etc/new": "etc_t", "etc/new/file": "etc_t", "top": "root_t"}


@pytest.mark.root
def test_the_labels_of_one_file_and_of_a_new_root_stay_out_too(keel, work, dest_of):
    dest = labelled_system(dest_of)
    labelled_source(work)
    keel("cp", "-a", "src/top", f"{dest.location}/etc/one")
    keel("sync", "src/etc/new", f"{dest.location}/etc/two")
    found = labels(dest.root())
    assert {found[path] for path in ("etc/one", "etc/two", "etc/two/file")} == {"etc_t"}


@pytest.mark.root
@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
@pytest.mark.parametrize("reason", ["flag", "from an image", "no labels yet"])
def test_labels_are_copied_where_they_are_data(keel, work, dest_of, command, reason):
    source = labelled_source(work)
    dest = dest_of({}) if reason == "no labels yet" else labelled_system(dest_of)
    given = f"{packed(source, 'gzip')}:/" if reason == "from an image" else source
    keel(*command, *["--copy-labels"] * (reason == "flag"), given, dest.location)
    assert labels(dest.root()) == labels(source)


@pytest.mark.root
def test_the_other_commands_keep_and_pass_on_labels(keel, work, dest_of):
    dest = labelled_system(dest_of)
    build(work, {"plain": "x", "set.json": """{"ops": [
        {"op": "write", "path": "etc/shadow", "content": "x"},
        {"op": "write", "path": "etc/written", "content": "x"},
        {"op": "remove", "path": "etc/localtime"},
        {"op": "symlink", "path": "etc/localtime", "target": "new"},
        {"op": "rename", "from": "etc/hosts", "to": "etc/hosts.old"},
        {"op": "write", "path": "etc/hosts", "content": "x"}]}"""})
    (work / "fix.diff").write_text(
        "diff --git a/etc/resolv b/etc/resolv\nindex 1234567..89abcde 120000\n"
        "--- a/etc/resolv\n+++ b/etc/resolv\n@@ -1 +1 @@\n-old\n\\ No newline at end of file\n"
        "+new\n\\ No newline at end of file\n"
        "--- /dev/null\n+++ b/etc/sub/patched\n@@ -0,0 +1 @@\n+x\n")
    keel("apply", "-C", dest.location, "set.json")
    keel("patch", "-C", dest.location, "fix.diff")
    keel("mkdir", f"{dest.location}/etc/made")
    keel("cp", "--remove-destination", "plain", f"{dest.location}/etc/pipe")
    assert labels(dest.root()) == {
        "etc": "etc_t", "etc/shadow": "shadow_t", "etc/written": "etc_t", "etc/bare": "",
        "etc/localtime": "locale_t", "etc/hosts": "net_t", "etc/hosts.old": "net_t",
        "etc/resolv": "dns_t", "etc/sub": "etc_t", "etc/sub/patched": "etc_t",
        "etc/made": "etc_t", "etc/pipe": "pipe_t"}


def source_root(work, mode, **attributes):
    return build(work, {"src": Dir(mode=mode, **attributes), "src/key": "secret"}) / "src"


@pytest.mark.root
@pytest.mark.parametrize("form", ["directory", "gzip"])
@pytest.mark.parametrize("mode, flags, wanted", [
    (0o700, [], (0o700, (12, 34))), (0o3777, ["--keep-dirs"], (0o3755, (12, 34))),
    (0o550, ["--owner", "5:6"], (0o550, (5, 6))), (0o2750, ["--unprivileged"], (0o750, (0, 0)))])
def test_a_new_destination_is_like_the_sources_root(keel, work, dest_of, form, mode, flags, wanted):
    source = packed(source_root(work, mode, owner=(12, 34), xattrs={"user.a": b"1"}), form)
    dest = dest_of({})
    keel("sync", "-n", *flags, source, f"{dest.location}/above/new")
    keel("sync", *flags, source, f"{dest.location}/above/new")
    found = snapshot(dest.root())
    assert access(found["above/new"]) == (*wanted, (("user.a", b"1"),))
    assert access(found["above"]) == (0o755, (0, 0), ())


@pytest.mark.parametrize("mode, umask, wanted", [
    (0o700, 0o022, 0o700), (0o755, 0o027, 0o750), (0o775, 0o002, 0o775), (0o500, 0o022, 0o700)])
def test_an_ordinary_users_new_destination_obeys_the_umask_and_stays_writable(user, work, mode,
                                                                              umask, wanted):
    user.own(source_root(work, mode))
    assert user.json("sync", "src", "new", umask=umask)["skipped"]["owners"] == 0
    assert stat.S_IMODE((work / "new").stat().st_mode) == wanted


def test_a_new_destination_inherits_no_acl_that_the_source_lacks(keel, work):
    source = source_root(work, 0o700)
    build(work, {"shared": Dir(xattrs={ACL_DEFAULT: acl("u::7 u:33:7 g::0 m::7 o::0")})})
    keel("sync", source, "shared/new")
    assert access(describe(str(work / "shared/new"))) == access(describe(str(source)))


@pytest.mark.parametrize("call, nth", [("mkdirat", 2), ("renameat2", 1), ("fsync", 1),
                                       ("fsetxattr,lsetxattr,setxattr", 1)])
@pytest.mark.parametrize("recovers", [False, True])
def test_a_new_destination_that_a_kill_leaves_behind_is_finished_later(keel, work, call, nth,
                                                                       recovers):
    source = source_root(work, 0o750, owner=(12, 34) if IS_ROOT else None, xattrs={"user.a": b"1"})
    keel("sync", source, "new", under=killed_at(call, nth), code=-9)
    assert not (work / "new").stat().st_mode & 0o027
    if recovers:
        keel("recover", "new")
    keel("sync", source, "new")
    assert access(describe(str(work / "new"))) == access(describe(str(source)))


@pytest.mark.parametrize("mode, entries", [(0o700, {}), (0o1700, {"dest/mine": "x"})])
def test_any_other_destination_keeps_its_mode(keel, work, mode, entries):
    build(work, {"dest": Dir(mode=mode)} | entries)
    keel("sync", source_root(work, 0o755), "dest")
    assert stat.S_IMODE((work / "dest").stat().st_mode) == mode


@pytest.mark.root
def test_a_new_destination_keeps_an_inherited_group_that_its_maker_is_not_in(user, work):
    user.own(source_root(work, 0o750))
    build(work, {"drop": Dir(mode=0o2777, owner=(0, 77))})
    user("sync", "src", "drop/new")
    assert stat.S_IMODE((work / "drop/new").stat().st_mode) == 0o2750


def parted(report):
    return [warning.get("path") for warning in report["warnings"] if "link" in warning["error"]]


@pytest.mark.root
def test_parting_a_hard_link_is_reported(keel, work, dest_of):
    source = build(work / "src", {
        "applet": "new", "apart1": "1", "apart2": "x", "still1": "new",
        "still2": HardLink("still1"), "alone": "new"})
    dest = dest_of({
        "applet": "x", "busybox": HardLink("applet"), "apart1": "x", "apart2": HardLink("apart1"),
        "still1": "x", "still2": HardLink("still1"), "alone": "x"})
    said = keel("sync", "-n", source, dest.location)
    assert "replace applet (parts a hard link)\n" in said.out and "applet: is parted" in said.err
    assert parted(keel.json("cp", "-n", "src/applet", f"{dest.location}/applet"))[0] \
        .endswith("/applet")
    assert keel.json("sync", "-n", "--delete", source, dest.location)["parted_links"] == 1

    report = keel.json("sync", "-v", source, dest.location)
    assert [change["path"] for change in report["changes"] if change.get("parts_link")] == \
        [os.path.basename(path) for path in parted(report)] == ["apart1", "applet"]
    assert report["parted_links"] == 2
    assert (dest.root() / "busybox").read_text() == "x"


def test_many_parted_links_are_summed_up(keel, work):
    source, dest = pair(work, {f"f{n}": "new" for n in range(30)},
                        {f"f{n}": "old" for n in range(30)})
    tool("cp", "-al", dest, work / "snapshot")
    report = keel.json("sync", source, dest)
    assert (report["parted_links"], len(parted(report))) == (30, 11)
    assert any("30 entries" in warning["error"] for warning in report["warnings"])
