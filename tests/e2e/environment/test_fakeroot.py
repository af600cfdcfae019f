"""keel under fakeroot, checked against what GNU tar and stat see under the same fakeroot."""

import json
import os
import shutil
import subprocess
import tarfile
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import pytest

from confinement import confined
from editing import contents
from harness import LONG, NOBODY, Keel, killed_at, mkfs, mksquashfs, tool
from mounting import mount_table
from syncing import ACL_ACCESS, ACL_DEFAULT, acl
from trees import Dir, File, build
from write_commands import DIFF, OPS, WRITERS

STRANGER = 4343
FLAVOURS = ["fakeroot-sysv", "fakeroot-tcp", "fakeroot-sysv -u"]

# What only root could make, with the names that WRITERS use. $1 is its directory, $2 its release.
RELEASE = """
mkdir -p $1/ro/sub $1/ro/$2 $1/shared $1/closed; cd $1
echo $2 >ro/text; echo $2 >ro/$2/file; echo same >ro/sub/same; echo $2 >shadow; echo $2 >su
echo $2 >closed/file
ln -s text ro/link; ln su twin; mkfifo shared/pipe; mknod ro/sub/null c 1 3
[ $2 = old ] && id=7 || id=9
mknod disk b 8 $id; mknod -m 600 ro/$2/tty c 5 0; ln -s nowhere dangling
chown -hR 0:0 .
chown -h $id:8 ro/text ro/sub ro/sub/same ro/sub/null ro/link dangling su shared/pipe
chown 0:$id shared disk
chmod 4755 su; chmod 0 shadow closed; chmod 2775 shared; chmod 555 . ro ro/$2; chmod 500 ro/sub
setfattr -n user.release -v $2 ro/text; setfattr -n trusted.$2 -v 1 ro/sub disk
setcap cap_net_raw=p su
find . -exec touch -hd @${id}000 {} +
"""


class Session:
    """Runs commands in the fakeroot session that `variables` name, if any."""

    def __init__(self, keel, variables):
        self.keel, self.shell = keel, replace(keel, program="sh")
        self.env = os.environ | variables

    def __call__(self, *args, **options):
        return self.keel(*args, env=self.env, **options)

    def sh(self, script, *args):
        return self.shell("-ec", script, "sh", *args, env=self.env).out

    def seen_by_tar(self, directory):
        self.sh("tar --xattrs --xattrs-include='*' --numeric-owner --sort=name -cf seen.tar "
                '-C "$1" .', directory)
        return members(self.keel.cwd / "seen.tar")


def members(archive):
    with tarfile.open(archive) as tar:
        return {os.path.normpath(entry.name):
                (entry.type, entry.mode, entry.uid, entry.gid, entry.devmajor, entry.devminor,
                 os.path.normpath(entry.linkname), entry.isreg() and tar.extractfile(entry).read(),
                 {key: value for key, value in entry.pax_headers.items()
                  if "SCHILY.xattr" in key and not entry.islnk()})
                for entry in tar}


@contextmanager
def fakeroot(keel, flavour="fakeroot-sysv"):
    name, *flags = flavour.split()
    starter = replace(keel, program=shutil.which(name) or pytest.skip(f"optional: needs {name}"))
    with starter.start(*flags, "sh", "-c", "env; echo; cat", stdin=subprocess.PIPE) as process:
        lines = [os.fsdecode(line[:-1]) for line in iter(process.stdout.readline, b"\n")]
        yield Session(keel, dict(line.split("=", 1) for line in lines
                                 if line.startswith(("FAKE", "LD_"))))


@pytest.fixture
def fake(user):
    with fakeroot(user) as session:
        yield session


def write_with(session, writer):
    build(session.keel.cwd, {"set.json": json.dumps({"ops": OPS}), "diff": DIFF})
    session.sh(RELEASE, "root", "old")
    session.sh(RELEASE, "new", "new")
    session.sh("mksquashfs new new.sqfs -quiet -no-progress -processors 1 -mem 64M")
    planned, done = (session(*WRITERS[writer], "--json", *flags).json
                     for flags in (["--dry-run"], []))
    assert planned["warnings"] == done["warnings"]
    return session.seen_by_tar("root")


@pytest.mark.root
@pytest.mark.parametrize("writer", WRITERS)
def test_each_command_leaves_what_it_would_for_root(program, memory, user, writer):
    def place(name, uid):
        (memory / name).mkdir()
        keel = Keel(program, memory / name, uid)
        keel.own(keel.cwd)
        return keel

    wanted = write_with(Session(place("real", None), {}), writer)
    for flavour, uid in [*((flavour, NOBODY) for flavour in FLAVOURS), (FLAVOURS[0], None)]:
        with fakeroot(place(f"{flavour} {uid}", uid), flavour) as session:
            assert write_with(session, writer) == wanted, (flavour, uid)
    if LONG or writer == "unpack":
        with fakeroot(user) as session:
            session.keel = confined(session.keel)
            assert write_with(session, writer) == wanted


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_a_tree_goes_through_an_image_and_an_archive_whole(user, work, flavour):
    with fakeroot(user, flavour) as session:
        session.sh(RELEASE, "src", "new")
        user.own(mkfs(work / "disk", "ext4", "8M"))
        session("sync", "--strict", "src/", "disk:/tree")
        session("sync", "disk:/tree/", "back")
        session("export", "src", "-o", "host.tar")
        wanted = session.seen_by_tar("src")
        assert wanted["disk"][:6] == (tarfile.BLKTYPE, 0o644, 0, 9, 8, 9)
        assert session.seen_by_tar("back") == wanted
        assert "18 unchanged" in session("sync", "-nv", "--delete", "src/", "back").out
        assert session("cat", "back/shadow").out == "new\n"
    user("export", "disk:/tree", "-o", "image.tar")
    wanted.pop(".")
    for archive in "host.tar", "image.tar":
        assert {name: entry for name, entry in members(work / archive).items()
                if name != "."} == wanted
    assert (work / "back/shared/pipe").is_fifo()
    assert (work / "back/su").stat().st_mode == 0o100755, "it would run as the real user"


def test_owners_that_a_user_namespace_lacks_are_recorded_too(user, fake):
    if replace(user, program="unshare")("-r", "true", code=None).code:
        pytest.skip("optional: needs user namespaces")
    fake.sh(RELEASE, "src", "new")
    fake.sh("mksquashfs src image -quiet -no-progress")
    fake("sync", "image:/", "dest", under=["env", "-u", "LD_PRELOAD", "unshare", "-r",
                                           "env", f"LD_PRELOAD={fake.env['LD_PRELOAD']}"])
    assert fake.seen_by_tar("dest") == fake.seen_by_tar("src")


def test_ls_and_stat_show_what_fakeroot_shows(fake):
    fake.sh("mkdir d; mknod -m 640 d/null c 1 3; chown 7:8 d/null")
    for command in ["stat", "d/null"], ["ls", "-l", "d"]:
        [entry] = fake(*command, "--json").json["entries"]
        assert (entry["uid"], entry["gid"], entry["mode"]) == (7, 8, "640")
    assert fake("ls", "-l", "d").out.startswith("crw-r-----")
    fake("cat", "d/null", code=1)


def test_an_xattr_that_fakeroot_cannot_hold_fails_the_job(fake, work):
    source = build(work / "src", {"file": File("x", xattrs={"user.large": b"x" * 3000})})
    mksquashfs(source, work / "image")
    assert "the room that fakeroot has" in fake("sync", "image:/", "dest", code=1).err
    assert not (work / "dest").exists()


def test_directories_that_are_really_read_only_are_updated_and_removed(user, fake, work):
    build(work, {"src/ro/file": "new", "dest/ro": Dir(mode=0o555), "dest/ro/file": "older",
                 "dest/gone": Dir(mode=0o555), "dest/gone/file": File("x", mode=0o444)})
    user.own(work)
    fake("sync", "--delete", "src/", "dest")
    assert sorted(os.listdir(work / "dest")) == ["ro"]
    assert (work / "dest/ro/file").read_text() == "new"


def test_a_real_default_acl_of_the_root_does_not_spread(user, fake, work):
    build(work, {"src/private/key": File("x", mode=0o640), "dest/private": Dir()})
    os.setxattr(work / "dest", ACL_DEFAULT, acl(9, 4))
    user.own(work)
    fake("sync", "src/", "dest")
    assert ACL_ACCESS not in os.listxattr(work / "dest/private/key")


@pytest.mark.root
def test_another_users_files_do_not_become_ours(user, fake, work):
    build(work, {"src/file": "new", "open": Dir(mode=0o1777), "open/file": "theirs"})
    user.own(work / "src")
    os.chown(work / "open/file", STRANGER, STRANGER)
    for flags in ["-n"], []:
        assert "another user" in fake("rm", "open/file", *flags, code=1).err

    (work / "open/.keel").mkdir(0o700)
    os.chown(work / "open/.keel", STRANGER, STRANGER)
    assert f"user {STRANGER}" in fake("recover", "open", code=3).err
    fake("sync", "src/", "open/below")
    assert (work / "open/below/file").read_text() == "new"


def test_a_killed_update_is_recovered_in_its_session(fake):
    fake.sh(RELEASE, "new", "new")
    outcomes = set()
    for call, nth in ("renameat2", 2), ("renameat2", 6), ("fchownat", 2), ("unlinkat", 12):
        fake.sh("rm -rf root")
        fake.sh(RELEASE, "root", "old")
        trees = [fake.seen_by_tar(name) for name in ("root", "new")]
        fake(*WRITERS["sync"], under=killed_at(call, nth), code=-9)
        fake("recover", "root")
        outcomes.add(trees.index(fake.seen_by_tar("root")))
    assert outcomes == {0, 1}


@pytest.mark.parametrize("later", [FLAVOURS[0], FLAVOURS[2], None])
def test_and_after_that_session_has_ended(user, work, later):
    """What fakeroot showed is gone by then, and must not pass for a stranger's change."""
    for call, nth in ("renameat2", 6), ("fchown", 3), ("fchownat", 2), ("unlinkat", 12):
        with fakeroot(user) as session:
            session.sh("rm -rf root new")
            session.sh(RELEASE, "root", "old")
            session.sh(RELEASE, "new", "new")
            trees = [contents(work / name) for name in ("root", "new")]
            session(*WRITERS["sync"], under=killed_at(call, nth), code=-9)
        with fakeroot(user, later) if later else nullcontext(user) as recoverer:
            recoverer("recover", "root")
        assert contents(work / "root") in trees
        assert not (work / "root/.keel").exists()


@pytest.mark.parametrize("flavour", FLAVOURS[:2])
def test_a_mount_outlives_the_session_that_made_it(user, user_fuse, work, flavour):
    user.own(mkfs(work / "disk", "ext4", "8M"))
    point = user_fuse.point()
    with fakeroot(user, flavour) as session:
        session("mount", "--rw", "-o", f"uid={point.stat().st_uid}", "disk", point)
    with fakeroot(user, flavour) as session:
        session.sh("echo kept >mnt/file")
        session("umount", point)
    assert point not in mount_table()
    assert user("cat", "disk:/file").out == "kept\n"
    tool("e2fsck", "-fn", work / "disk")
