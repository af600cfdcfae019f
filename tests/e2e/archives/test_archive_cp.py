"""keel cp from an archive gives what it gives from the tree that GNU tar unpacks."""

import gzip

import pytest

from harness import mkfs, tool
from piping import piped
from trees import File, HardLink, Symlink, assert_same, build, noise

TREE = {
    "a/first": File(noise(600_000), mode=0o755),
    "a/small": "small",
    "lib": Symlink("usr/lib"),
    "usr/bin/far": Symlink("../../a/small"),
    "usr/lib/again": HardLink("a/first"),
    "usr/lib/and-again": HardLink("a/first"),
    "usr/lib/own": "own",
    "z/last": HardLink("usr/lib/own"),
}


@pytest.mark.parametrize("form", ["tar", "tar.gz", "pipe"])
@pytest.mark.parametrize("flags, paths", [
    ("-p", ["a/small"]),
    ("-p", ["lib/own", "usr/bin/far"]),
    ("-p", ["usr/lib/again", "z/last"]),
    ("-a", ["usr/lib"]),
    ("-a", ["usr/bin/far", "z", "lib/.", "a"]),
], ids=["one-file", "through-symlinks", "later-names", "links-to-outside", "several"])
def test_cp(keel, work, form, flags, paths):
    tool("tar", "--sort=name", "-cf", work / "a", "-C", build(work / "tree", TREE), ".")
    if form != "tar":
        (work / "a").write_bytes(gzip.compress((work / "a").read_bytes(), 1))
    (work / "got").mkdir()
    (work / "want").mkdir()
    tool("cp", flags, *(f"tree/{path}" for path in paths), "want", cwd=work)
    if form == "pipe":
        piped(keel, (work / "a").read_bytes(), "cp", flags, *(f"-:/{path}" for path in paths),
              "got")
    else:
        keel("cp", flags, *(f"a:/{path}" for path in paths), "got")
    assert_same(work / "got", work / "want")


def test_from_several_archives_into_an_image_or_not_at_all(keel, work):
    tool("tar", "-czf", work / "a.tgz", "-C", build(work / "tree", TREE), ".")
    tool("tar", "-cf", work / "b.tar", "-C", work / "tree/a", ".")
    mkfs(work / "disk", "ext4", "4M")
    keel("cp", "a.tgz:/z/last", "b.tar:/missing", "disk:/", code=1)
    assert keel("ls", "disk").out == "lost+found\n"
    keel("cp", "a.tgz:/z/last", "b.tar:/small", "disk:/")
    assert keel("cat", "disk:/last", "disk:/small").out == "ownsmall"
