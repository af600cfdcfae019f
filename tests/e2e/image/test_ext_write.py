"""Transactions inside ext images, with e2fsprogs and Linux as the judges."""

import fcntl
import re

import pytest

from e2fsprogs import debugfs, ext, fill, free, fsck, header, listing
from harness import finish, mkfs, mksquashfs, tool
from syncing import CAP_NET_RAW
from trees import Dir, File, Special, assert_same, build, noise, sample, snapshot

KINDS = ["ext2", "ext3", "ext4"]
MIB = 1 << 20


def through_linux(mounts, image):
    return snapshot(mounts.image(image), skip=["lost+found"])


@pytest.mark.root
@pytest.mark.parametrize("kind", KINDS)
def test_an_ordinary_user_writes_any_owner_device_and_xattr(user, work, mounts, kind):
    spec = sample(privileged=True) | {
        "bin/ping": File("ping", xattrs={"security.capability": CAP_NET_RAW, "trusted.x": b"y"})}
    mksquashfs(build(work / "tree", spec), work / "tree.sqfs")
    user.own(ext(work / "first.img", None, kind), ext(work / "disk.img", None, kind))
    user("sync", "tree.sqfs", "first.img:/opt/app")
    report = user.json("sync", "first.img:/opt/app", "disk.img:/")
    assert not any(report["skipped"].values())
    fsck(work / "disk.img")
    assert_same(through_linux(mounts, work / "disk.img"), work / "tree")


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_a_root_filesystem(keel, work, mounts, rootfs, kind):
    keel("sync", rootfs, f"{ext(work / 'disk.img', None, kind, '1G')}:/")
    fsck(work / "disk.img")
    assert_same(through_linux(mounts, work / "disk.img"), rootfs)


def test_a_volume_without_a_journal_has_the_same_guarantee(keel, work):
    build(work / "tree", {"f": "f"})
    features = header(ext(work / "disk.img", None, "ext2"), "Filesystem features")
    for command in ["sync tree disk.img:/", "cp tree/f disk.img:/g", "mv disk.img:/g disk.img:/h",
                    "rm disk.img:/h", "mkdir disk.img:/d"]:
        assert keel(*command.split()).err == ""
    keel("sync", "--strict", "tree", "disk.img:/x")
    assert keel.json("inspect", "disk.img")["guarantee"] == "power_cut"
    assert header(work / "disk.img", "Filesystem features") == features
    fsck(work / "disk.img")


def test_delete_spares_lost_and_found(keel, work):
    ext(work / "disk.img", build(work / "old", {"lost+found/#12": "x", "d/lost+found/f": "x"}))
    ext(work / "new.img", build(work / "new", {"d": Dir()}))
    for source in ["new", "new.img"]:
        keel("sync", "--delete", source, "disk.img:/")
        assert sorted(listing(keel, "disk.img")) == ["d", "lost+found", "lost+found/#12"]


@pytest.mark.parametrize("kind", ["ext2", "ext4"])
@pytest.mark.parametrize("lack", ["foreseen", "unchecked", "rounding", "inodes"])
def test_a_full_volume_rolls_back_and_gives_figures(user, work, kind, lack):
    image = ext(work / "disk.img", build(work / "old", {"0": "old"}), kind, "2M", "-N", 128)
    free_bytes, free_inodes = before = free(image)
    count, size = {"rounding": (64, free_bytes // 64), "inodes": (130, 1)}.get(lack, (2, MIB))
    build(work / "new", {str(number): noise(size, number) for number in range(count)})
    user.own(image)
    entries = listing(user, image)

    flags = ["--no-space-check"] * (lack == "unchecked")
    report = user.json("sync", *flags, "new", "disk.img:/", code=1)
    assert report["kind"] == "no_space"
    figures = [int(n) for n in re.findall(r"(\d+) (?:bytes|inodes)", report["error"])]
    if lack == "foreseen":
        assert figures == [count * size, free_bytes]
    else:
        assert figures[2:] == [free_bytes, free_inodes]
        assert figures[1] > free_inodes if lack == "inodes" else figures[0] > free_bytes
    fsck(image)
    assert (listing(user, image), free(image)) == (entries, before)


@pytest.mark.parametrize("kind, lack", [("ext4", "blocks"), ("ext4", "inodes"), ("ext2", "blocks")])
@pytest.mark.parametrize("files", [3, 1100])
def test_rm_needs_no_room(user, work, kind, lack, files):
    spec = {f"a/big/{number}": "" for number in range(files)} | {"a/f": "f", "g": "g", "d/h": "h"}
    image = fill(work, kind, lack, spec)
    user.own(image)
    before = listing(user, image)
    assert user.json("mkdir", "disk.img:/new", code=1)["kind"] == "no_space"
    report = user.json("rm", "-r", *(f"disk.img:/{path}" for path in ["d/h", "g", "a/big", "d"]))
    assert report["deleted"] == files + 4
    assert not report["warnings"] and not list(work.glob("*.keel-log"))
    fsck(image)
    assert sorted(listing(user, image)) == sorted(
        path for path in before if not re.match("a/big|g|d", path))


@pytest.mark.parametrize("flags, path, kind", [
    ("-f", "d", "is_directory"), ("-d", "d", "not_empty"), ("-r", "missing", "not_found"),
    ("-r", "d", "not_permitted"), ("-f", "d/locked", "not_permitted"), ("-r", "", "refused"),
    ("-f", "log/f", "not_permitted"), ("-r", "app", "pending"), ("-f", "app/f", "pending")])
def test_rm_without_room_refuses_what_it_would_with_room(keel, work, flags, path, kind):
    spec = {"g": "g", "d/locked": "", "log/f": "", "app/f": "", "app/.keel/tx-1": Dir()}
    image = fill(work, "ext4", "inodes", spec)
    debugfs(image, "sif d/locked flags 0x80010", "sif log flags 0x80020", "sif app/.keel uid 0")
    before = listing(keel, image)
    assert keel.json("rm", flags, "disk.img:/g", f"disk.img:/{path}", code=1)["kind"] == kind
    assert listing(keel, image) == before


@pytest.mark.parametrize("shape", ["cycle", "ladder"])
def test_a_directory_with_two_names_is_damage(keel, work, shape):
    """A ladder has no cycle, but 2 ** 40 paths."""
    image = ext(work / "disk.img", build(work / "tree", {"d" + "/a" * 40: Dir(), "kept": "x"}))
    links = ["link / d/a/up"] if shape == "cycle" else [
        f"link d{'/a' * (level + 1)} d{'/a' * level}/b" for level in range(40)]
    debugfs(image, *links)
    assert keel.json("rm", "-r", "disk.img:/d", code=2)["kind"] == "corrupt"
    build(work / "new", {"kept": "y"})
    assert keel.json("sync", "--delete", "new", "disk.img:/", code=2)["kind"] == "corrupt"

    # Here only the engine walks it, as the remains of a transaction.
    debugfs(image, "mkdir .keel", "sif .keel mode 040700", "link d .keel/undone-0000000000000001",
            "unlink d")
    assert "could not be deleted" in keel("recover", image).err
    assert keel("cat", "disk.img:/kept").out == "x"


LAYOUTS = {
    "mbr": ("dos", ["1M,3M", "4M,3M", "7M,3M"], {1: 1, 2: 4, 3: 7}),
    "extended": ("dos", ["1M,3M", "4M,8M,E", "5M,3M", "9M,3M"], {1: 1, 5: 5, 6: 9}),
    "gpt": ("gpt", ["1M,3M", "4M,3M", "7M,3M"], {1: 1, 2: 4, 3: 7}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_bytes_outside_the_partition_never_change(user, work, layout):
    label, lines, starts = LAYOUTS[layout]
    disk = work / "disk"
    disk.write_bytes(noise(13 * MIB))
    tool("sfdisk", "-q", disk, input="\n".join([f"label: {label}", *lines]).encode())
    for kind, start in zip(KINDS, starts.values()):
        with disk.open("r+b") as file:
            file.seek(start * MIB)
            file.write(mkfs(work / kind, kind, "3M").read_bytes())
    build(work, {"tree/f": noise(99_000), "tree/pipe": Special("fifo"), "huge": noise(3 * MIB)})
    user.own(disk)

    source = "tree"
    for number, start in starts.items():
        before, at = disk.read_bytes(), f"disk@p{number}:"
        user("sync", source, f"{at}/a")
        user("cp", "--no-space-check", "huge", f"{at}/", code=1)
        user("cp", "-a", f"{at}/a", f"disk@{start * MIB}:/b")
        user("rm", "-r", f"{at}/a")
        user("mv", f"{at}/b", f"disk@{start * MIB}:/c")
        user("recover", f"{at}/")
        after, source = disk.read_bytes(), f"{at}/c"
        assert after[:start * MIB] == before[:start * MIB]
        assert after[(start + 3) * MIB:] == before[(start + 3) * MIB:]
        fsck(f"{disk}?offset={start * MIB}")
    user("sync", source, "back")
    assert_same(work / "back", work / "tree", ignore={"owner"})
    assert user.json("mv", "disk@p1:/c", f"{at}/d", code=1)["kind"] == "cross_device"


def test_a_sync_within_one_volume(keel, work):
    ext(work / "disk.img", build(work / "tree", {"a/f": noise(3 * MIB), "a/sub/g": "g", "b/x": ""}),
        "ext4", "16M")
    keel("sync", "--delete", "disk.img:/a", "disk.img:/b")
    keel("sync", "disk.img:/b", "out")
    assert_same(work / "out", work / "tree/a", ignore={"owner"})
    for source, dest in [("a", "a/sub"), ("a", "a"), ("a/sub", "a")]:
        report = keel.json("sync", "--delete", f"disk.img:/{source}", f"disk.img:/{dest}", code=1)
        assert report["kind"] == "refused"
    fsck(work / "disk.img")


def test_commands_in_opposite_directions_do_not_deadlock(keel, work):
    images = [ext(work / f"{name}.img", build(work / name, {"own/f": name})) for name in "ab"]
    # Both images are being read, so each command gets as far as it can without writing.
    with images[0].open() as first, images[1].open() as second:
        fcntl.flock(first, fcntl.LOCK_SH)
        fcntl.flock(second, fcntl.LOCK_SH)
        commands = [keel.start("sync", "--lock-timeout=60", "a.img:/own", "b.img:/got"),
                    keel.start("cp", "-r", "--lock-timeout=60", "b.img:/own", "a.img:/got")]
        for command in commands:
            assert b"waiting" in command.stderr.readline()
    for command in commands:
        finish(command)
    assert keel("cat", "a.img:/got/f", "b.img:/got/f").out == "ba"
