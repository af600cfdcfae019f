"""A dry run by a user who may not write lists every change, and then fails as a real run would."""

import pytest

from e2fsprogs import ext
from editing import change_set
from harness import killed_at
from trees import assert_same, build, snapshot
from write_commands import WRITERS, plant, prepare

pytestmark = pytest.mark.root


def assert_listed_and_refused(keel, user, command, words, skipped=None):
    """The changes are those that root is shown, less the action that this user would skip."""
    wanted = [item for item in keel.json(*command, "--dry-run")["changes"]
              if not skipped or item["action"] != skipped]
    dry, real = (user.json(*command, *flags, code=1) for flags in (["--dry-run"], []))
    assert wanted and dry["changes"] == wanted
    assert (dry.get("path"), dry["error"]) == (real.get("path"), real["error"])
    assert words in dry["error"]
    text = user(*command, "--dry-run", code=1)
    assert len(text.out.splitlines()) == len(wanted) and words in text.err
    assert not skipped or "skipped" in text.err


@pytest.fixture
def root(keel, user, work):
    """Root's tree, which anyone may read."""
    prepare(keel)
    tree = plant(keel)
    for path in (tree, work / "new"):
        for name in ("ro/sub", "ro/sub/same"):
            (path / name).chmod(0o555)
        (path / "shared/pipe").chmod(0o666)
    return tree


@pytest.mark.parametrize("writer", [name for name in WRITERS if name != "unpack"])
def test_on_the_host(keel, user, root, writer):
    before = snapshot(root)
    words = {"apply": "takes privilege", "chmod": "another user", "touch": "another user"}.get(
        writer, "permission denied")
    assert_listed_and_refused(keel, user, WRITERS[writer], words,
                              "attrs" if writer == "sync" else None)
    assert_same(root, before)


def test_a_change_of_attributes_alone(keel, user, work, root):
    ops = [{"op": "chmod", "path": path, "mode": "600"} for path in ("ro/text", "ro/old/file")]
    assert_listed_and_refused(keel, user, ["apply", "-C", "root", change_set(work, *ops)],
                              "another user")


def test_a_destination_that_cannot_be_created(keel, user, root):
    assert_listed_and_refused(keel, user, ["sync", "new/", "root/made/here"], "cannot be created")


def test_anothers_tree_in_our_own_directory(keel, user, root):
    assert_listed_and_refused(keel, user, ["rm", "-r", "root"], "cannot be removed")


@pytest.mark.parametrize("writer", [name for name in WRITERS if name != "unpack"])
def test_in_an_image(keel, user, work, root, writer):
    image = ext(work / "disk.img", root)
    before = image.read_bytes()
    command = [word.replace("root", "disk.img:/").replace("//", "/") for word in WRITERS[writer]]
    assert_listed_and_refused(keel, user, command, "permission denied")
    assert image.read_bytes() == before


def test_recovery_of_an_image(user, work, root):
    ext(work / "disk.img", root)
    dry, real = (user.json("recover", "disk.img", *flags, code=1) for flags in (["-n"], []))
    assert dry["error"] == real["error"]


def test_recovery_on_a_read_only_mount(keel, mounts, root):
    keel(*WRITERS["sync"], under=killed_at("renameat2", 8), code=-9)
    mounts.mount("root", "-o", "bind,ro", root)
    dry, real = (keel.json("recover", "root", *flags, code=3) for flags in (["-n"], []))
    assert [item["action"] for item in dry["pending"]] == ["roll_back"]
    assert "read-only" in dry["error"] and "read-only" in real["error"]


def test_an_export_to_a_file_that_cannot_be_created(user, work):
    build(work, {"src/file": "x", "closed/old": "x"})
    for name in ("closed/old", "closed/new", "missing/new"):
        dry, real = (user.json("export", "src", "-o", name, *flags, code=1)
                     for flags in (["-n"], []))
        assert (dry["path"], dry["error"]) == (real["path"], real["error"])
    assert user.json("export", "-n", "src", "-o", "out")["entries"]
    assert not (work / "out").exists()
