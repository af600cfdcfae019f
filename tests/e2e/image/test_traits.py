"""Each trait has the effect that docs/protocol.md gives it, when the fake server reports it."""

import json
import os
import struct

import pytest

from e2fsprogs import ext, fsck, listing
from fake_server import FakeServer, How, Lie
from harness import Keel, mksquashfs
from trees import File, HardLink, Symlink, assert_same, build, noise

WRITABLE, OWNERS, MODES, HARD_LINKS, SYMLINKS, XATTRS, ACLS, IGNORES_CASE, SEQUENTIAL = (
    1 << bit for bit in range(9))

# user::rw- user:7:r-- group::r-- mask::r-- other::r--
ACL = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 7, 4, 4, -1, 16, 4, -1, 32, 4, -1)


@pytest.fixture
def server(work):
    return FakeServer(work / "bin")


def keel_with(server, work, field, how, value):
    """The command, with a server that alters this field wherever it sends its traits."""
    server.set_script([Lie(f"{op}.{field}", how, value) for op in ("mount", "describe")])
    return Keel(server.program, work)


def keel_adding(server, work, trait):
    return keel_with(server, work, "traits", How.ADD, trait)


def keel_lacking(server, work, trait):
    return keel_with(server, work, "traits", How.ADD, -trait)


def test_a_file_of_a_sequential_image_is_read_in_order(server, work):
    source = build(work / "source", {"large": noise(1 << 20) * 24})
    image = mksquashfs(source, work / "image", "-comp", "lz4")
    keel_adding(server, work, SEQUENTIAL)("sync", "-j4", "--audit", "log", image, "dest")
    assert_same(work / "dest", source)
    requests = map(json.loads, (work / "log").read_text().splitlines())
    offsets = [request["offset"] for request in requests if request["operation"] == "read"]
    assert len(offsets) > 1 and offsets == sorted(offsets)


@pytest.mark.parametrize("flags", [[], ["-n"]])
@pytest.mark.parametrize("names", [["OLD"], ["new", "NEW"], ["dir/new", "dir/NEW"]])
def test_names_that_differ_only_in_case_are_refused(server, work, names, flags):
    image = ext(work / "image", build(work / "tree", {"old": "old"}))
    source = build(work / "source", dict.fromkeys(names, "new"))
    keel = keel_adding(server, work, IGNORES_CASE)
    assert "ignores case" in keel.json("sync", *flags, source, f"{image}:/", code=1)["error"]
    assert set(listing(keel, image)) == {"lost+found", "old"}
    keel("sync", build(work / "exact", {"old": "new", "other": "new"}), f"{image}:/")
    keel_adding(server, work, 0)("sync", source, f"{image}:/")
    fsck(image)


def test_a_symlink_is_refused_where_there_are_none(server, work):
    image = ext(work / "image")
    source = build(work / "source", {"file": "text", "link": Symlink("x")})
    keel = keel_lacking(server, work, SYMLINKS)
    assert keel.json("sync", source, f"{image}:/", code=1)["path"].endswith("link")
    assert set(listing(keel, image)) == {"lost+found"}


def test_without_hard_links_a_sync_copies_and_a_link_is_refused(server, work):
    image = ext(work / "image")
    source = build(work / "source", {"file": "text", "link": HardLink("file")})
    keel = keel_lacking(server, work, HARD_LINKS)
    keel("sync", source, f"{image}:/")
    keel("sync", image, "copy")
    assert (work / "copy/link").read_text() == "text" and (work / "copy/link").stat().st_nlink == 1
    (work / "set.json").write_text('{"ops": [{"op": "link", "path": "third", "target": "file"}]}')
    assert "no hard links" in keel.json("apply", "-C", f"{image}:/", "set.json", code=1)["error"]


@pytest.mark.parametrize("trait, xattrs", [(XATTRS, {"user.key": b"value"}),
                                           (ACLS, {"system.posix_acl_access": ACL})])
def test_an_xattr_that_cannot_be_held_is_skipped_or_refused(server, work, trait, xattrs):
    image = ext(work / "image")
    source = build(work / "source", {"file": File("text", xattrs=xattrs)})
    keel = keel_lacking(server, work, trait)
    keel("sync", "--strict", source, f"{image}:/", code=1)
    assert keel.json("sync", source, f"{image}:/")["skipped"]["xattrs"] == 1


def test_an_owner_that_cannot_be_held_is_skipped_or_refused(server, work):
    image, source = ext(work / "image"), build(work / "source", {"file": "text"})
    if os.getuid() == 0:
        os.chown(source / "file", 7, 7)
    keel = keel_lacking(server, work, OWNERS)
    keel("sync", "--strict", source, f"{image}:/", code=1)
    assert keel.json("sync", source, f"{image}:/")["skipped"]["owners"] == 1


def test_times_are_rounded_to_the_step_and_then_count_as_equal(server, work):
    image, source = ext(work / "image"), build(work / "source", {"file": "text"})
    os.utime(source / "file", (1000000001, 1000000001))
    keel = keel_with(server, work, "step_ns", How.SET, 2 * 10**9)
    keel("sync", source, f"{image}:/")
    assert keel.json("sync", source, f"{image}:/")["unchanged"] == 1
    keel("sync", image, "copy")
    assert (work / "copy/file").stat().st_mtime == 1000000000


def test_only_the_own_directory_that_the_server_names_is_spared(server, work):
    image = ext(work / "image", build(work / "tree", {"own/file": "kept", "other": "gone"}))
    keel = keel_with(server, work, "own_dir", How.SET, b"own")
    keel("sync", "--delete", build(work / "source", {"new": "new"}), f"{image}:/")
    assert set(listing(keel, image)) == {"new", "own", "own/file"}
