"""An xattr of the source that cannot be read is skipped with a warning, and stops nothing."""

import os
import tarfile

import pytest

from e2fsprogs import ext
from syncing import ACL_ACCESS, acl, refused
from trees import File, build

GET, LIST = "lgetxattr,getxattr", "llistxattr,listxattr"


def failing(calls, error):
    return ["strace", "-f", "-o", os.devnull, "-e", f"trace={calls}",
            "-e", f"inject={calls}:error={error}"]


@pytest.fixture
def source(work):
    return build(work / "src", {"tagged": File("1", xattrs={"user.a": b"b"}), "plain": "2"})


@pytest.mark.parametrize("error", ["EOPNOTSUPP", "EACCES", "EPERM", "E2BIG", "EOVERFLOW"])
@pytest.mark.parametrize("command", [["sync"], ["cp", "-a"]])
def test_an_unreadable_xattr_counts_as_skipped(keel, work, source, command, error):
    ext(work / "disk.img")
    for dest in "dest", "disk.img:/dest":
        for dry in ["-n"], []:
            report = keel.json(*command, *dry, source, dest, under=failing(GET, error))
            assert report["skipped"]["xattrs"] == 1
            assert "1 set of xattrs" in report["warnings"][-1]["error"]
        assert keel("cat", f"{dest}/tagged").out == "1"


def test_strict_refuses_an_unreadable_xattr(keel, work, source):
    ext(work / "disk.img")
    report = keel.json("sync", "--strict", source, "disk.img:/", under=failing(GET, "EOPNOTSUPP"),
                       code=1)
    assert report["path"] == f"{source}/tagged" and "xattrs" in report["error"]


@pytest.mark.parametrize("error", ["EOPNOTSUPP", "ENOSYS"])
def test_a_filesystem_without_xattrs_has_nothing_to_skip(keel, work, source, error):
    ext(work / "disk.img")
    report = keel.json("sync", "--strict", source, "disk.img:/", under=failing(LIST, error))
    assert (report["created"], report["skipped"]["xattrs"]) == (2, 0)


def test_a_failing_disk_is_no_reason_to_skip(keel, work, source):
    report = refused(keel, work, source, "dest", under=failing(GET, "EIO"))
    assert "user.a" in report["error"]


def test_a_file_is_not_copied_without_the_acl_that_narrows_its_group(keel, work):
    source = build(work / "src", {"f": File("1", mode=0o755, xattrs={ACL_ACCESS: acl(7, 5)})})
    assert ACL_ACCESS in refused(keel, work, source, "dest", under=failing(GET, "EACCES"))["error"]


def test_export_and_stat_say_what_they_leave_out(keel, work, source):
    for command in ["export", source, "-o", "out.tar"], ["stat", source / "tagged"], ["ls", source]:
        (warning,) = keel.json(*command, under=failing(GET, "EACCES"))["warnings"]
        assert warning["path"].endswith("tagged") and "xattrs" in warning["error"]
    with tarfile.open(work / "out.tar") as archive:
        assert archive.extractfile("tagged").read() == b"1"


@pytest.mark.root
def test_a_private_file_can_be_excluded_whatever_xattrs_it_has(user, work, source):
    (source / "tagged").chmod(0o600)
    assert user.json("sync", "--exclude=tagged", source, "dest")["skipped"]["xattrs"] == 0
    assert os.listdir(work / "dest") == ["plain"]


def test_delete_does_not_take_an_unread_xattr_from_the_copy(keel, work, source):
    ext(work / "disk.img")
    keel("sync", source, "disk.img:/")
    keel("sync", "--delete", source, "disk.img:/", under=failing(GET, "EACCES"))
    assert keel.json("stat", "disk.img:/tagged")["entries"][0]["xattrs"] == [
        {"name": "user.a", "value": "b"}]
