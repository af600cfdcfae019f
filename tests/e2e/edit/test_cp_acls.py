"""`cp -p` keeps ACLs with the modes that they qualify, as coreutils does."""

import os

import pytest

from e2fsprogs import ext
from harness import tool
from syncing import ACL_ACCESS, ACL_DEFAULT, acl
from trees import Dir, File, assert_same, build

SOURCE = {
    "d": Dir(mode=0o755, xattrs={ACL_ACCESS: acl(7, 5), ACL_DEFAULT: acl(8, 7), "user.a": b"new"}),
    "shared": File("1", mode=0o755, xattrs={ACL_ACCESS: acl(7, 4), "user.a": b"new"}),
    "plain": File("2", xattrs={"user.a": b"new"}),
}


@pytest.mark.parametrize("old", [{}, {"d": Dir(xattrs={"user.a": b"old", "user.b": b"old"}),
                                      "plain": File("0", xattrs={"user.a": b"old"})}])
def test_preserve_keeps_acls_and_no_other_xattr(keel, work, old):
    source = build(work / "src", SOURCE)
    ours, theirs = build(work / "ours", old), build(work / "theirs", old)
    keel("cp", "-rpT", source, ours)
    tool("cp", "-rpT", source, theirs)
    assert_same(ours, theirs)
    assert os.getxattr(ours / "shared", ACL_ACCESS) == acl(7, 4)


def test_they_pass_through_an_image(keel, work):
    source = build(work / "src", SOURCE)
    ext(work / "disk.img")
    keel("cp", "-p", source / "shared", "disk.img:/")
    keel("cp", "-p", "disk.img:/shared", "back")
    assert os.listxattr(work / "back") == [ACL_ACCESS]
    assert os.getxattr(work / "back", ACL_ACCESS) == acl(7, 4)


@pytest.mark.parametrize("place", ["ours", "disk.img:/"])
def test_a_replaced_file_gets_the_sources_acl_and_keeps_its_other_xattrs(keel, work, place):
    source = build(work / "src", SOURCE | {"d/new": File("3", mode=0o640)})
    theirs = File("0", mode=0o755, xattrs={ACL_ACCESS: acl(9, 7), "user.b": b"old"})
    old = {"shared": theirs, "plain": theirs}
    build(work / "theirs", old)
    ext(work / "disk.img", build(work / "ours", old))
    keel("cp", "-rpT", source, place)
    tool("cp", "-rpT", source, "theirs", cwd=work)
    keel("sync", "--exclude=lost+found", place, "result")
    assert_same(work / "result", work / "theirs")
    assert os.listxattr(work / "result/plain") == ["user.b"]
    assert os.getxattr(work / "result/shared", "user.b") == b"old"
    assert os.listxattr(work / "result/d/new") == []
