"""Users and groups by name: the host's for a host path, and an image's own for a path in it."""

import os
import pwd

import pytest

from e2fsprogs import ext, listing
from fat_tools import fat
from harness import LONG, tool
from piping import piped
from trees import Dir, File, Special, Symlink, build

PI = b"pi:x:1000:1001:Pi:/home/pi:/bin/sh"
ACCOUNTS = {"etc/passwd": PI + b"\nroot:x:5:6::/:\n42:x:43:44::/:\na.b:x:50:51::/:\n",
            "etc/group": "pi:x:1002:\nusers:x:100:pi,root\n"}


def image_with(work, spec):
    return ext(work / "disk.img", build(work / "tree", {"f": "", **spec}), size="2M")


def owner_of(keel, path, location="disk.img"):
    entry = listing(keel, location)[path]
    return entry["uid"], entry["gid"]


def test_each_spelling_of_an_owner(keel, work):
    image_with(work, ACCOUNTS)
    for owner, ids in {"pi:pi": (1000, 1002), "root": (5, 1002), "pi:": (1000, 1001),
                       ":users": (1000, 100), "42": (43, 100), "+42:7": (42, 7), "a.b": (50, 7),
                       "pi.users": (1000, 100)}.items():
        keel("chown", owner, "disk.img:/f")
        assert owner_of(keel, "f") == ids, owner
    for owner, message in {"nobody": "/etc/passwd: has no user 'nobody'",
                           "pi:root": "/etc/group: has no group 'root'"}.items():
        assert keel("chown", owner, "disk.img:/f", code=1).err == f"keel: disk.img:{message}\n"


@pytest.mark.parametrize("text", [
    PI, PI + b"\r\n", b"\xef\xbb\xbf" + PI, b"\n\n  " + PI + b"\n\n", b"pi:x:1000:1001\r\n",
    b"#pi:x:1:1::/:\n+pi:x:2:2::/:\n-pi\n+::::::\n" + PI, PI + b"\npi:x:0:0::/:\n",
    b"pie:x:1:1::/:\np:x:2:2::/:\nPI:x:3:3::/:\n" + PI, b"pi\0:x:1:1::/:\n\0\0\n" + PI,
    b"pi\npi:x::\npi:x:0x1:1::/:\npi:x:1\0:1::/:\n" + PI,
    pytest.param(b"x" * 300_000 + b"pi:x:1:1::/:\n" + PI, id="long line")])
def test_an_odd_file_gives_the_right_user(keel, work, text):
    image_with(work, {"etc/passwd": text})
    keel("chown", "pi:", "disk.img:/f")
    assert owner_of(keel, "f") == (1000, 1001)


@pytest.mark.parametrize("passwd, message", [
    (b"\npi:x:-1:1::/:\n" + PI, "line 2 gives 'pi' an ID that is not"),
    (b"pi:x:4294967295:1::/:", "an ID that is not"),
    (b"pi:x:1:18446744073709551617::/:", "an ID that is not"),
    (b"pi:x:one:1::/:", "line 1, for 'pi', does not start as"),
    (PI.decode().encode("utf-16"), "UTF-16"),
    (b"", "has no user 'pi'"),
    (File({0: PI + b"\n"}, size=1 << 26), "past the limit"),
    (Special("fifo"), "not a regular file"), (Dir(), "not a regular file"),
    pytest.param(Special("char", 1, 5), "not a regular file", marks=pytest.mark.root),
    (Symlink("/etc/passwd"), "cannot look up the user 'pi'"),
    (Symlink("missing"), "cannot look up the user 'pi'")])
def test_a_bad_file_is_named_and_numbers_still_work(keel, work, passwd, message):
    image_with(work, {"etc/passwd": passwd})
    report = keel("chown", "pi", "disk.img:/f", "--json", code=None).json
    assert report["path"] == "disk.img:/etc/passwd" and message in report["error"]
    keel("chown", "7:8", "disk.img:/f")
    assert owner_of(keel, "f") == (7, 8)


def test_the_files_are_found_through_symlinks_inside_the_image(keel, work):
    image_with(work, {"etc": Symlink("/usr/etc"), "usr/etc/passwd": Symlink("../../../../real"),
                      "real": PI})
    keel("chown", "pi:", "disk.img:/f")
    assert owner_of(keel, "f") == (1000, 1001)


def test_every_owner_flag_takes_the_destinations_names(keel, work):
    image_with(work, ACCOUNTS)
    build(work / "src", {"etc/passwd": "pi:x:9:9::/:", "s": ""})
    keel("mkdir", "--owner", "pi:pi", "disk.img:/made")
    keel("cp", "--owner", "pi:", "src/s", "disk.img:/copied")
    piped(keel, b"x", "cp", "--owner", "root:users", "-", "disk.img:/piped")
    keel("sync", "--keep-dirs", "--owner", "pi:users", "src", "disk.img:/")
    keel("mkdir", "--owner", "42:42", "disk.img:/number")
    assert [owner_of(keel, path) for path in ("made", "copied", "piped", "s", "number")] == [
        (1000, 1002), (1000, 1001), (5, 100), (1000, 100), (42, 42)]
    keel("cp", "--owner", "pi:pi", "src/s", f"{fat(work / 'fat.img')}:/")


@pytest.mark.parametrize("source", ["src.tar.gz"] + ["src"] * LONG)
def test_a_new_root_takes_its_sources_names(keel, work, source):
    tool("tar", "-czf", work / "src.tar.gz", "-C", build(work / "src", ACCOUNTS), ".")
    keel("create", "made.img", "--from", source, "--owner", "pi:users")
    ext(work / "disk.img")
    refusal = keel.json("sync", "--owner", "pi", source, "disk.img:/below", code=1)
    assert refusal["path"] == "disk.img:/etc/passwd"
    assert source in keel("sync", "--owner", "nobody", source, "disk.img:/", code=1).err
    keel("sync", "--owner", "pi:users", source, "disk.img:/")
    assert owner_of(keel, "etc") == owner_of(keel, "etc", "made.img") == (1000, 100)


def test_a_source_cannot_lend_the_hosts_names(keel, work):
    build(work, {"src/etc/passwd": Symlink("/etc/passwd")})
    refusal = keel.json("create", "made.img", "--from", "src", "--owner", "root", code=1)
    assert refusal["path"] == "src/etc/passwd" and "leads out" in refusal["error"]
    assert os.listdir(work) == ["src"]


@pytest.mark.root
def test_a_host_path_takes_the_hosts_names(keel, work):
    nobody = pwd.getpwnam("nobody")
    build(work, {"src/f": "", "g": ""})
    keel("chown", "nobody:", "g")
    keel("sync", "--owner", "nobody:", "src", "dest")
    for path in work / "g", work / "dest/f":
        assert (path.stat().st_uid, path.stat().st_gid) == (nobody.pw_uid, nobody.pw_gid)
    assert "has no user 'no one'" in keel("sync", "--owner", "no one", "src", "new", code=1).err
    assert not (work / "new").exists()
