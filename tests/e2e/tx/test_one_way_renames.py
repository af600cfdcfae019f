"""Rollback where Linux allows a rename but refuses its reverse: project IDs, fscrypt, Landlock and
link limits.
"""

import ctypes
import errno
import fcntl
import itertools
import os
import random
import stat
import struct
from collections import Counter

import pytest

from confinement import LIBC, confined, number_of
from e2fsprogs import debugfs, ext
from editing import change_set, kill_at_calls
from harness import LONG, NOBODY, finish, killed_at, tool
from syncing import inodes
from trees import (Dir, File, HardLink, Special, Symlink, assert_same, build, differences, noise,
                   snapshot)

pytestmark = pytest.mark.root

SYNC = ["sync", "--delete", "new/"]
ADD_KEY, REMOVE_KEY, SET_POLICY = 0xC0506617, 0xC0406618, 0x800C6613
GET_POLICY = 0xC0096616
NO_FILE_GETATTR = {"calls": ["file_getattr", "file_setattr"], "answer": errno.ENOSYS, "bare": False}


def release(name, inner="data"):
    """Each kind of entry is replaced, removed and added."""
    return {
        "top": name,
        f"{inner}/same": "same", f"{inner}/file": name, f"{inner}/current": Symlink(name),
        f"{inner}/large": File(noise(3 << 20, len(name) + ord(name[0]))),
        f"{inner}/{name}-file": name, f"{inner}/{name}-link": Symlink("file"),
        f"{inner}/{name}-twin": HardLink(f"{inner}/{name}-file"),
        f"{inner}/{name}-pipe": Special("fifo"),
        f"{inner}/{name}-dir/deep/file": name, f"{inner}/{name}-dir/link": Symlink("deep"),
    }


def assert_refused(keel, root, command, path, words, flags=(["-n"], []), **options):
    before = snapshot(root)
    for more in flags:
        report = keel.json(*command, *more, code=1, **options)
        assert report["path"].endswith(path) and words in report["error"], report
        assert_same(root, before, ["mtime"])
        assert inodes(root) == inodes(before)


def project_of(path):
    """The project ID, and whether a directory passes it on."""
    attr = ctypes.create_string_buffer(24)
    if LIBC.syscall(number_of("file_getattr"), -100, os.fsencode(path), attr,
                    ctypes.c_size_t(24), 0x100) < 0:
        pytest.skip("optional: needs file_getattr(), of Linux 6.17")
    flags, _, _, project, _ = struct.unpack("QIIII", attr.raw)
    return project, bool(flags & 0x200)


def projects(root):
    return {path: project_of(root / path) for path in snapshot(root)}


def set_project(directory, project):
    """As `xfs_quota -c 'project -s'` does, which passes over what it cannot open."""
    for path in [directory, *directory.rglob("*")]:
        if stat.S_IFMT(path.lstat().st_mode) in (stat.S_IFDIR, stat.S_IFREG):
            tool("chattr", "-p", project, *["+P"] * path.is_dir(), path)


@pytest.fixture
def xfs(mounts, work):
    build(work / "new", release("new"))
    return mounts.fresh("xfs", "320M")


def plant(xfs, of_root=None, of_data=42):
    root = xfs / "app"
    tool("rm", "-rf", root)
    build(root, release("old"))
    for directory, project in ((root, of_root), (root / "data", of_data)):
        if project:
            set_project(directory, project)
    return root


def assert_new_entries_are_in(root, before, of_root, of_data):
    old_inodes = {entry.inode for entry in before.values()}
    new = {path: entry for path, entry in snapshot(root).items() if entry.inode not in old_inodes}
    assert len(new) == 12
    for path, entry in new.items():
        project = of_data if path.startswith("data/") else of_root
        assert project_of(root / path) == (project, entry.kind == "directory"), path


LAYOUTS = {"below the root": (None, 42), "the root's": (7, None), "nested": (7, 42)}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("who", ["keel", "user"])
def test_an_update_leaves_new_entries_in_their_directorys_project(request, work, xfs, layout, who):
    runner = request.getfixturevalue(who)
    of_root, of_data = LAYOUTS[layout]
    root = plant(xfs, of_root, of_data)
    runner.own(root, work / "new")
    before = snapshot(root)
    runner(*SYNC, root, "-n")
    runner(*SYNC, root)
    assert_same(root, work / "new")
    assert_new_entries_are_in(root, before, of_root or 0, of_data or of_root)


@pytest.mark.parametrize("layout", LAYOUTS if LONG else ["nested"])
def test_a_rollback_brings_back_entries_of_another_project_unchanged(keel, xfs, layout):
    root = plant(xfs, *LAYOUTS[layout])
    before, had = snapshot(root), projects(root)
    assert had["data/old-link"] == (0, False)
    command = [*SYNC, "-j1", root]
    for nth in itertools.count(1, 1 if LONG else 3):
        finish(keel.start(*command, under=killed_at("renameat2", nth)), None)
        mixed = differences(snapshot(root, [".keel"]), before, ["mtime"])
        keel("recover", root)
        if differences(root, before, ["mtime"]):
            break
        last_mixed = mixed
        assert projects(root) == had and inodes(root) == inodes(before)
    assert "'data/old-link': missing" in last_mixed
    assert_same(root, keel.cwd / "new")


def test_a_nested_project_is_removed_or_comes_back(keel, xfs):
    def fresh():
        return plant(xfs, 7, 42)

    seen = kill_at_calls(keel, fresh, ["rm", "-r", xfs / "app/data", xfs / "app/top"],
                         ["renameat2"])
    assert seen["old"] > 2


def test_a_forced_recovery_brings_them_back_too(keel, xfs):
    root = plant(xfs, 7, 42)
    before = snapshot(root)
    for nth in itertools.count(1, 4):
        keel(*SYNC, "-j1", root, under=killed_at("renameat2", nth), code=-9)
        if not (root / "data/old-link").is_symlink():
            break
        keel("recover", root)
    (root / "data/old-link").write_text("a stranger's")
    keel("recover", root, code=3)
    keel("recover", "--force", root, code=None)
    after = snapshot(root)
    assert_same({path: after[path] for path in before}, before, ["mtime"])
    keel(*SYNC, root)


def test_every_command_gives_new_entries_the_project(keel, work, xfs):
    root = plant(xfs)
    build(work, {"diff": "--- /dev/null\n+++ b/data/patched/file\n@@ -0,0 +1 @@\n+new\n"})
    keel("patch", "-C", root, "diff")
    keel("mkdir", "-p", root / "data/made/deep", root / "plain")
    keel("apply", "-C", root, change_set(
        work, {"op": "write", "path": "data/draft", "content": "x"},
        {"op": "rename", "from": "data/draft", "to": "data/made/written"},
        {"op": "rename", "from": "data/current", "to": "data/made/current"},
        {"op": "rename", "from": "data/file", "to": "plain/file"}))
    for path in ("patched", "patched/file", "made", "made/deep", "made/written"):
        assert project_of(root / "data" / path)[0] == 42, path
    assert project_of(root / "plain") == (0, False)
    assert os.readlink(root / "data/made/current") == "old"


def test_a_move_or_link_into_another_project_is_refused(keel, work, xfs):
    root = plant(xfs)
    build(root, {"plain/file": "x"})
    for source in ("top", "plain"):
        assert_refused(keel, root, ["mv", root / source, root / "data/moved"], "data/moved",
                       "project ID 42")
    written = {"op": "write", "path": "fresh", "content": "x"}
    for ops in ([written, {"op": "rename", "from": "fresh", "to": "data/moved"}],
                [{"op": "mkdir", "path": "data/dir"},
                 {"op": "rename", "from": "top", "to": "data/dir/moved"}]):
        assert_refused(keel, root, ["apply", "-C", root, change_set(work, *ops)], "moved",
                       "project ID 42")
    build(work / "linked", {"a": "x", "data/b": HardLink("a")})
    assert_refused(keel, root, ["sync", "linked/", root], "data/b", "project ID 42")


def test_anothers_entry_of_another_project_is_refused(user, work, xfs):
    root = plant(xfs)
    user.own(root, work / "new")
    os.lchown(root / "data/old-link", NOBODY - 1, NOBODY)
    assert_refused(user, root, [*SYNC, root], "data/old-link", "project ID 42")


def test_in_a_user_namespace_only_the_roots_project_can_be_updated(keel, work, xfs):
    inside = {"under": ["unshare", "--map-root-user"]}
    root = plant(xfs)
    assert_refused(keel, root, [*SYNC, root], "", "user namespace", **inside)
    assert_refused(keel, root, ["rm", root / "top", root / "data/old-link"], "data/old-link",
                   "project ID 42", **inside)
    assert_refused(keel, root, ["rm", root / "data/old-link"], "data/old-link", "project ID 42",
                   **inside)
    for name in ("current", "old-link", "old-pipe"):
        (root / "data" / name).unlink()
    keel("sync", "--delete", "new/data/", root / "data", **inside)
    assert_same(root / "data", work / "new/data")
    assert project_of(root / "data/new-link")[0] == 42


def test_where_a_symlinks_project_cannot_be_read_its_way_back_is_tried(keel, work, xfs):
    old_kernel = confined(keel, **NO_FILE_GETATTR)
    root = plant(xfs)
    (root / "data/old-pipe").unlink()
    assert_refused(old_kernel, root, [*SYNC, root], "data/old-link", "project ID 42", [[]])
    (root / "data/old-link").unlink()
    (root / "data/old-link").symlink_to("file")
    before = snapshot(root)
    old_kernel(*SYNC, root)
    assert_same(root, work / "new")
    assert_new_entries_are_in(root, before, 0, 42)


def test_an_overlay_goes_by_the_projects_of_its_upper_layer(keel, work, mounts, xfs):
    layers = build(xfs, {"upper": Dir(), "work": Dir()})
    set_project(build(xfs / "lower", release("old")), 5)
    for directory in ("upper", "work"):
        set_project(layers / directory, 6)
    root = mounts.mount("merged", "-t", "overlay", "-o",
                        f"lowerdir={xfs}/lower,upperdir={xfs}/upper,workdir={xfs}/work", "overlay")
    keel(*SYNC, root, "-n")
    keel(*SYNC, root)
    assert_same(root, work / "new")
    assert {project_of(xfs / "upper/data" / name)[0] for name in ("file", "new-link")} == {6}


class EncryptedFs:
    """An ext4 filesystem with encryption."""

    def __init__(self, point):
        self.point = point

    def ioctl(self, path, request, argument):
        handle = os.open(path, os.O_RDONLY)
        try:
            return fcntl.ioctl(handle, request, argument)
        finally:
            os.close(handle)

    def unlock(self, key, version=2):
        """Returns the key's specifier. Version 1 names a key by 8 bytes of our choice."""
        raw = noise(64, key)
        spec = struct.pack("II32s", version, 0, raw[:8] if version == 1 else b"")
        return self.ioctl(self.point, ADD_KEY, spec + struct.pack("I36x", 64) + raw)[:40]

    def lock(self, key):
        self.ioctl(self.point, REMOVE_KEY, self.unlock(key) + bytes(24))

    def encrypt(self, directory, key, version=2):
        name = self.unlock(key, version)[8:]
        directory.mkdir(parents=True)
        self.ioctl(directory, SET_POLICY, bytes([0, 1, 4, 0]) + name[:8] if version == 1
                   else bytes([2, 1, 4, 0, 0, 0, 0, 0]) + name[:16])

    def policy(self, path):
        try:
            return self.ioctl(path, GET_POLICY, struct.pack("Q24x", 24))
        except OSError as error:
            assert error.errno == errno.ENODATA
            return None

    def plant(self, version=2):
        root = self.point / "app"
        tool("rm", "-rf", root)
        self.encrypt(root / "data", 1, version)
        self.encrypt(root / "other", 2)
        return build(root, release("old"))


@pytest.fixture
def fscrypt(mounts, work):
    if not os.path.exists("/sys/fs/ext4/features/encryption"):
        pytest.skip("optional: needs a kernel with fscrypt")
    build(work / "new", release("new") | {"other/file": "new"})
    return EncryptedFs(mounts.fresh("ext4", "64M", "-O", "encrypt", "-b", "4096"))


@pytest.mark.parametrize("version", [1, 2])
def test_an_update_encrypts_new_entries_as_their_directory_does(keel, work, fscrypt, version):
    root = fscrypt.plant(version)
    keel(*SYNC, root, "-n")
    keel(*SYNC, root)
    assert_same(root, work / "new")
    for path in ("file", "large", "new-file", "new-dir", "new-dir/deep/file"):
        assert fscrypt.policy(root / "data" / path) == fscrypt.policy(root / "data")
    assert fscrypt.policy(root / "other/file") == fscrypt.policy(root / "other")
    assert len({fscrypt.policy(root / path) for path in ("top", "data", "other")}) == 3


def test_an_encrypted_directory_is_recovered_after_a_kill(keel, fscrypt):
    seen = kill_at_calls(keel, fscrypt.plant, [*SYNC, "-j1", fscrypt.point / "app"], ["renameat2"],
                         1 if LONG else 5)
    assert seen["old"] > 4


def test_no_encrypted_name_or_content_reaches_the_disk_in_the_clear(keel, work, fscrypt):
    root = fscrypt.plant()
    build(work / "secrets", {"data/secret-name": "secret-text", "data/link": Symlink("secret-aim"),
                             "public-name": "public-text"})
    keel("sync", "secrets/", root)
    tool("sync", "-f", root)
    disk = fscrypt.point.with_suffix(".img").read_bytes()
    assert b"public-text" in disk and b"secret-" not in disk


def test_recovery_waits_for_the_key(keel, fscrypt):
    root = fscrypt.plant()
    before = snapshot(root)
    for nth in itertools.count(1):
        finish(keel.start("rm", root / "data/file", root / "data/same", root / "top",
                          under=killed_at("renameat2", nth)), -9)
        if not (root / "data/file").exists():
            break
        keel("recover", root)
    fscrypt.lock(1)
    refusal = keel("recover", root, code=None)
    assert refusal.code and "unlock" in refusal.err
    fscrypt.unlock(1)
    keel("recover", root)
    assert_same(root, before, ["mtime"])


def test_a_move_across_encryption_policies_is_refused(keel, fscrypt):
    root = fscrypt.plant()
    for source, target in (("top", "data/moved"), ("data/current", "other/moved")):
        assert_refused(keel, root, ["mv", root / source, root / target], target,
                       "encryption policy")
    keel("mv", root / "data/file", root / "data/old-pipe", root / "data/old-dir")
    keel("mv", root / "data/old-dir/old-pipe", root / "other")
    keel("mv", root / "data/same", root)
    assert (root / "same").read_text() == "same"


def test_a_locked_directory_is_named_and_can_be_removed_whole(keel, work, fscrypt):
    root = fscrypt.plant()
    fscrypt.lock(1)
    names = sorted(os.listdir(root / "data"))
    for flags in (["-n"], []):
        report = keel.json("mkdir", *flags, root / "data/made", root / "made", code=1)
        assert report["path"].endswith("data") and "unlock" in report["error"]
    assert sorted(os.listdir(root / "data")) == names
    keel("rm", "-r", root / "data")
    assert sorted(os.listdir(root)) == ["other", "top"]


def test_a_key_that_another_user_loaded_serves_only_inside_its_directory(user, work, fscrypt):
    root = fscrypt.plant()
    user.own(root, work / "new")
    assert_refused(user, root, [*SYNC, root], "", "only another user")
    user("sync", "--delete", "new/data/", root / "data")
    assert_same(root / "data", work / "new/data")


def test_a_rollback_stays_within_a_directorys_limit_of_links(keel, work, mounts):
    """Threads can take a directory out before they put another in, against the plan's order."""
    image = ext(work / "disk.img", build(work / "tree", {"full/old": Dir()}), "ext3")
    debugfs(image, "set_inode_field /full links_count 65000")
    root = mounts.image(image, options="rw")
    before = snapshot(root)
    command = ["apply", "-C", root, change_set(work, {"op": "mkdir", "path": "full/new"},
                                               {"op": "remove", "path": "full/old"})]
    assert "too many links" in keel(*command, code=1).err
    assert_same(root, before, ["mtime"])

    for nth in itertools.count(1):
        keel(*command, under=killed_at("renameat2", nth), code=-9)
        if journals := list(root.glob(".keel/tx-*/journal")):
            break
        keel("recover", root)
    workspace = journals[0].parent
    (root / "full/old").rename(workspace / "backup/5")
    (workspace / "staged/0").rename(root / "full/new")
    keel("recover", root)
    assert_same(root, before, ["mtime"])


def test_root_of_a_user_namespace_moves_no_unmapped_entry_into_a_sticky_directory(keel, work):
    root = build(work / "root", {"theirs": File("x", owner=(4343, 4343)), "ours": "x",
                                 "tmp": Dir(mode=0o1777, owner=(4242, 4242))})
    inside = {"under": ["unshare", "--map-root-user"]}
    assert_refused(keel, root, ["mv", "root/theirs", "root/tmp"], "theirs", "sticky", **inside)
    keel("mv", "root/ours", "root/tmp", **inside)


def sandbox(*executable):
    """What confines a process with Landlock: it may move entries anywhere, and run only these."""
    execute, refer = 1, 1 << 13
    create, add, restrict = (number_of("openat2") + offset for offset in (7, 8, 9))
    if LIBC.syscall(create, None, ctypes.c_size_t(0), 1) < 2:
        pytest.skip("optional: needs Landlock, of Linux 5.19")

    def enter():
        rules = LIBC.syscall(create, struct.pack("Q", execute | refer), ctypes.c_size_t(8), 0)
        for path, rights in [("/", refer), *((path, execute) for path in executable)]:
            rule = struct.pack("=Qi", rights, os.open(path, os.O_PATH))
            assert LIBC.syscall(add, rules, 1, rule, 0) == 0
        assert LIBC.syscall(restrict, rules, 0) == 0

    return enter


def test_a_sandbox_that_would_stop_the_rollback_stops_the_commit(keel, work):
    root = build(work / "root", {"bin/old": "x", "lib/old": "x", "top": "x"})
    confine = sandbox("/usr", keel.program.parent, root / "bin")
    assert_refused(keel, root, ["rm", "root/bin/old", "root/top"], "bin", "Landlock", [[]],
                   preexec_fn=confine)
    keel("rm", "root/lib/old", "root/top", preexec_fn=confine)
    keel("rm", "root/bin/old", preexec_fn=confine)
    assert snapshot(root).keys() == {"bin", "lib"}


def test_ext4_without_projects_has_only_the_flag(keel, work, mounts):
    root = build(mounts.fresh() / "app", release("old"))
    tool("chattr", "+P", root / "data")
    keel(*SYNC[:2], f"{build(work / 'new', release('new'))}/", root)
    assert_same(root, work / "new")
    assert "P" in tool("lsattr", "-d", root / "data/new-dir/deep").split()[0]


def random_ops(rng, root):
    """A few operations on paths that exist, or that earlier ones have made."""
    found = snapshot(root)
    paths = sorted(found)
    dirs = ["."] + [path for path in paths if found[path].kind == "directory"]
    for serial in range(rng.randint(1, 4)):
        old, new = rng.choice(paths), f"{rng.choice(dirs)}/made{serial}"
        op = rng.choice([
            {"op": "write", "path": new, "content": "x"}, {"op": "mkdir", "path": new},
            {"op": "symlink", "path": new, "target": "x"}, {"op": "remove_all", "path": old},
            {"op": "rename", "from": old, "to": new},
            {"op": "rename", "from": old, "to": f"{old}{serial}"},
            {"op": "link", "path": new, "target": old}])
        paths += [new] * (new in op.values())
        dirs += [new] * (op["op"] == "mkdir")
        yield op


@pytest.mark.parametrize("kind", ["xfs", "fscrypt"])
def test_random_changes_are_foreseen_by_a_dry_run_and_can_be_rolled_back(request, keel, work, kind):
    fs = request.getfixturevalue(kind)
    outcomes = Counter()
    for seed in range(600 if LONG else 12):
        rng = random.Random(seed)
        root = fs.plant() if kind == "fscrypt" else plant(fs, rng.choice([None, 7]))
        before = snapshot(root)
        command = ["apply", "-j1", "-C", root, change_set(work, *random_ops(rng, root))]
        foreseen = keel(*command, "-n", code=None)
        # The first rename in .keel itself is the commit point: by then every step is taken.
        failed = keel(*command, code=None, under=[
            "strace", "-o", os.devnull, "-P", root / ".keel", "-e",
            "inject=renameat2:error=ENOSPC:when=1"])
        assert failed.code != 3, (seed, failed.err)
        assert_same(root, before, ["mtime"])
        real = keel(*command, code=None)
        assert (real.code, real.err) == (foreseen.code, foreseen.err), seed
        outcomes["rolled back" if "no space" in failed.err else "refused"] += 1
    assert outcomes["rolled back"] > 3 and outcomes["refused"], outcomes
