"""--grow, and the advice of no_space, with e2fsck, sfdisk and qemu-img as the judges."""

import itertools
import os
import re
import shlex
import signal
from pathlib import Path

import pytest

from disk_files import make_disk, to_qcow2, volume
from e2fsprogs import ext, fill, free, fsck, header, listing
from editing import change_set, contents
from harness import LONG, Keel, killed_at, tool
from piping import piped
from trees import Dir, File, HardLink, Symlink, build, noise

MIB = 1 << 20
EPOCH = os.environ | {"SOURCE_DATE_EPOCH": "1700000000"}


def long(*values: object) -> object:
    return pytest.param(*values, marks=pytest.mark.long)


KINDS = pytest.mark.parametrize("kind", [long("ext2"), "ext4"])


@pytest.fixture
def work(memory: Path) -> Path:
    return memory


def assert_holds(keel: Keel, location: str, tree: Path) -> None:
    tool("rm", "-rf", keel.cwd / "back")
    keel("sync", location, "back")
    assert contents(keel.cwd / "back") == contents(tree)


def large(work: Path, mib: int = 6) -> Path:
    return build(work / "new", {"big": noise((mib - 1) * MIB),
                                **{f"d/{number}": noise(32 << 10, number) for number in range(32)}})


@KINDS
def test_an_image_grows_as_far_as_the_dry_run_says(user: Keel, work: Path, kind: str) -> None:
    image, tree = ext(work / "disk.img", None, kind, "4M"), large(work, 20 if LONG else 10)
    user.own(work)
    before = image.read_bytes()
    said = user("sync", "-n", "--grow", "new", "disk.img:/app").out.splitlines()[-1]
    assert image.read_bytes() == before

    grown = user.json("sync", "--grow", "new", "disk.img:/app")["grown"]
    assert grown == {"old_size": 4 * MIB, "new_size": image.stat().st_size}
    assert said == f"grow    the volume from {4 * MIB} to {grown['new_size']} bytes"
    assert free(image)[0] < 2 * MIB
    fsck(image)
    assert_holds(user, "disk.img:/app", tree)
    assert "grown" not in user.json("sync", "--grow", "new", "disk.img:/app")


@KINDS
def test_a_change_that_just_fits_grows_nothing(keel: Keel, work: Path, kind: str) -> None:
    """Without a journal, a commit wants some blocks to spare before it begins."""
    image = ext(work / "disk.img", None, kind, "4M")
    fresh, sizes = image.read_bytes(), range(free(image)[0], 0, -4096)
    for size in sizes:
        (work / "file").write_bytes(noise(size))
        image.write_bytes(fresh)
        if keel("cp", "file", "disk.img:/", code=None).code == 0:
            break
        keel("cp", "--grow", "file", "disk.img:/")
        assert 4 * MIB < image.stat().st_size <= 6 * MIB
        fsck(image)
    (work / "file").write_bytes(noise(size - (kind == "ext2") * 48 * 1024))
    image.write_bytes(fresh)
    keel("cp", "--grow", "file", "disk.img:/")
    assert size < sizes[0] and image.stat().st_size == 4 * MIB


@pytest.mark.parametrize("kind, block, env", [("ext4", 4096, None), ("ext2", 1024, EPOCH)])
def test_it_grows_for_inodes(keel: Keel, work: Path, kind: str, block: int,
                             env: dict[str, str] | None) -> None:
    image = ext(work / "disk.img", None, kind, "8M", "-N", 64, "-b", block)
    tree = build(work / "new", {str(number): "" for number in range(200)})
    keel("sync", "--grow", "new", "disk.img:/app", env=env)
    assert int(header(image, "Inode count")) == 256
    assert image.stat().st_size < 3.3 * block * 8 * block
    fsck(image)
    assert_holds(keel, "disk.img:/app", tree)


DIFF = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n"
CHANGES = {
    "sync": "sync tree disk.img:/made",
    "cp": "cp disk.img:/f disk.img:/made",
    "mv": "mv disk.img:/f disk.img:/made",
    "mkdir": "mkdir -p disk.img:/made/below",
    "chmod": "chmod 600 disk.img:/f",
    "chown": "chown -R 7:7 disk.img:/",
    "ln": "ln disk.img:/f disk.img:/made",
    "symlink": "ln -s f disk.img:/made",
    "touch": "touch disk.img:/made",
    "append": "cp --append diff disk.img:/f",
    "apply": "apply -C disk.img:/ set.json",
    "patch": "patch -C disk.img:/ diff",
}


@pytest.mark.parametrize("kind, lack", [long("ext4", "blocks"), long("ext4", "inodes"),
                                        ("ext2", "blocks")])
def test_every_command_works_on_a_full_volume(keel: Keel, work: Path, kind: str, lack: str) -> None:
    image = fill(work, kind, lack, {"f": "old\n"})
    full, before = image.read_bytes(), listing(keel, image)
    (work / "diff").write_text(DIFF)
    change_set(work, {"op": "write", "path": "made", "content": "new"})
    for command in CHANGES.values():
        image.write_bytes(full)
        assert "--grow" in keel(*command.split(), code=1).err
        keel(*command.split(), "--grow")
        assert listing(keel, image) != before and len(full) < image.stat().st_size <= 10 * MIB
        fsck(image)
    image.write_bytes(full)
    assert "grown" not in keel.json("rm", "--grow", "disk.img:/f")


@pytest.mark.parametrize("label, is_qcow2", [long("dos", False), ("gpt", True)])
def test_a_last_partition_grows_from_a_pipe(keel: Keel, work: Path, label: str,
                                            is_qcow2: bool) -> None:
    first = volume(work, "ext2", "first")
    last = volume(work, "ext4", "last", size="4M")
    disk = make_disk(work, label, ["1M,1M", "2M,4M"], {1: first, 2: last})
    image = to_qcow2(disk, work / "disk.qcow2") if is_qcow2 else disk
    tree = large(work, 10)
    tool("tar", "-cf", work / "new.tar", "-C", tree, ".")
    piped(keel, (work / "new.tar").read_bytes(), "sync", "--grow", "-", f"{image}@p2:/app")
    assert_holds(keel, f"{image}@p2:/app", tree)
    if is_qcow2:
        tool("qemu-img", "check", image)
        tool("qemu-img", "convert", image, disk)
    assert "No errors detected" in tool("sfdisk", "--verify", disk)
    assert disk.read_bytes()[MIB:2 * MIB] == first and disk.stat().st_size <= 18 * MIB
    fsck(f"{disk}?offset={2 * MIB}")


@pytest.mark.parametrize("how", ["file", long("spooled"), "beyond the spool"])
def test_cp_from_standard_input_grows(keel: Keel, work: Path, how: str) -> None:
    image, data = ext(work / "disk.img", None, "ext2", "4M"), noise(9 * MIB)
    command = ["cp", "-", "disk.img:/f", *["--max-spool", "1M"] * (how == "beyond the spool")]
    assert "or pass --grow" in piped(keel, data, *command, code=1).err
    if how == "file":
        (work / "in").write_bytes(b"skipped" + data)
        with (work / "in").open("rb", buffering=0) as source:
            source.seek(len("skipped"))
            keel(*command, "--grow", stdin=source)
    else:
        piped(keel, data, *command, "--grow")
    assert keel("cat", "disk.img:/f").data == data and free(image)[0] < 2 * MIB
    fsck(image)


def test_holes_take_no_room(keel: Keel, work: Path) -> None:
    image = ext(work / "disk.img", None, "ext4", "4M")
    tool("truncate", "-s", "1G", work / "hole")
    keel("cp", "--grow", "hole", "disk.img:/")
    keel("cp", "--grow", "--append", "hole", "disk.img:/hole")
    assert image.stat().st_size == 4 * MIB


@KINDS
def test_growth_is_reproducible(keel: Keel, work: Path, kind: str) -> None:
    """One source has more of its zeros as a hole than the other."""
    image, tree = ext(work / "disk.img", None, kind, "4M"), large(work, 8)
    fresh, results = image.read_bytes(), set()
    for jobs in (1, 4):
        (tree / "zeros").write_bytes(bytes(3 * MIB) if jobs == 1 else b"")
        os.truncate(tree / "zeros", 4 * MIB)
        image.write_bytes(fresh)
        keel("sync", "--grow", "-j", jobs, "new", "disk.img:/app", env=EPOCH)
        results.add(image.read_bytes())
    assert len(results) == 1 and free(image)[0] < 2 * MIB
    fsck(image)
    assert_holds(keel, "disk.img:/app", tree)


def test_a_reproducible_image_grows_in_one_step(keel: Keel, work: Path) -> None:
    ext(work / "disk.img", None, "ext4", "4M")
    build(large(work, 10), {"sparse": File({MIB: b"x"})})
    said = keel.json("sync", "-n", "--grow", "new", "disk.img:/app", env=EPOCH)["grown"]
    assert keel.json("sync", "--grow", "--audit=log", "new", "disk.img:/app",
                     env=EPOCH)["grown"] == said
    assert (work / "log").read_text().count('"grow"') == 1


def test_a_source_in_the_same_volume_is_read_across_growths(keel: Keel, work: Path) -> None:
    """A file with a hole is grown for in small steps under the epoch."""
    tree = large(work, 12)
    os.truncate(tree / "big", 12 * MIB)
    image = ext(work / "disk.img", None, "ext4", "4M")
    keel("sync", "--grow", "new", "disk.img:/a")
    keel("cp", "-r", "--grow", "disk.img:/a", "disk.img:/b", env=EPOCH)
    fsck(image)
    assert_holds(keel, "disk.img:/b", tree)


def test_renames_under_the_block_log_find_room(keel: Keel, work: Path) -> None:
    """The journal fits in what is free, but the renames of the deferred commit do not."""
    names = [f"{number:0250}" for number in range(600)]
    image = fill(work, "ext2", "blocks", {"to": Dir(), "crumb": noise(500 << 10), "f": "",
                                          **{f"from/{name}": HardLink("f") for name in names}})
    keel("rm", "disk.img:/crumb")
    keel("mv", "--grow", "disk.img:/from/*", "disk.img:/to")
    assert keel("ls", "disk.img:/to").out.split() == names
    fsck(image)


@pytest.mark.long
@KINDS
def test_too_large_a_removal_grows_a_full_volume(keel: Keel, work: Path, kind: str) -> None:
    links = {f"d/{number}": HardLink("f") for number in range(1100)}
    image = fill(work, kind, "blocks", {"f": "", **links})
    assert "or pass --grow" in keel("rm", "disk.img:/d/*", code=1).err
    assert keel.json("rm", "--grow", "disk.img:/d/*")["deleted"] == 1100
    assert keel("ls", "disk.img:/d").out == ""
    fsck(image)


def test_a_change_that_is_refused_grows_nothing(keel: Keel, work: Path) -> None:
    old = build(work / "old", {"app/d/x": "", "app/locked": ""})
    image = ext(work / "disk.img", old, "ext4", "4M")
    tool("debugfs", "-w", "-R", "sif app/locked flags 0x80010", image)
    build(large(work), {"locked": "other"})
    change_set(work, {"op": "write", "path": "big", "from_file": "new/big"},
               {"op": "remove", "path": "app/d"})
    for command, kind in [("cp new/big missing disk.img:/", "not_found"),
                          ("sync new disk.img:/app", "not_permitted"),
                          ("apply -C disk.img:/ set.json", "not_empty")]:
        report = keel.json(*command.split(), "--grow", code=1)
        assert (report["kind"], image.stat().st_size) == (kind, 4 * MIB)


def test_it_says_why_a_volume_cannot_grow(keel: Keel, work: Path) -> None:
    disk = make_disk(work, "dos", ["1M,3M", "4M,1M"], {1: volume(work, "ext4", "a", size="2M"),
                                                       4: volume(work, "ext4", "b")})
    tool("mkfs.fat", "-C", work / "fat.img", 3072)
    large(work)
    for dest, why in [("disk@p1:/", "partition"), ("fat.img:/", "FAT")]:
        assert not re.search("--grow|resize", keel("cp", "new/big", dest, code=1).err)
        for flags in [], ["--no-space-check"], ["-n"]:
            report = keel.json("cp", "--grow", *flags, "new/big", dest, code=1)
            assert report["kind"] == "no_space"
            assert re.search(f"--grow cannot make room: .*{why}", report["error"])
        keel("cp", "--grow", "new/d/0", dest)
    (work / "fits").write_bytes(noise(1700 << 10))  # only in the rest of the partition
    assert keel.json("cp", "--grow", "fits", "disk@p1:/")["grown"]["new_size"] == 3 * MIB
    assert disk.stat().st_size == 8 * MIB
    fsck(f"{disk}?offset={MIB}")


@pytest.mark.root
def test_a_full_host_disk_is_not_taken_for_a_full_volume(keel: Keel, work: Path, mounts) -> None:
    small = mounts.tmpfs("small", "size=3m")
    large(work)
    said = keel("cp", "--grow", "new/big", small, code=1).err
    assert "--grow cannot make room: this is a directory" in said
    for size in (2, 32):
        image = ext(small / "disk.img", None, "ext2", f"{size}M", "-F")
        assert not re.search("--grow|resize", keel("cp", "new/big", f"{image}:/", code=1).err)
        said = keel("cp", "--grow", "new/big", f"{image}:/", code=1).err
        assert "disk that holds the image" in said
        assert image.stat().st_size == size * MIB
        image.unlink()


@KINDS
@pytest.mark.parametrize("command", ["cp -r new/big new/d new/many disk.img:/",
                                     "sync new disk.img:/", "apply -C disk.img:/ set.json"])
def test_no_space_names_a_size_that_does(keel: Keel, work: Path, kind: str, command: str) -> None:
    image = ext(work / "disk.img", None, kind, "4M")
    build(large(work), {**{f"many/{number:0200}": Symlink("x" * 99) for number in range(400)},
                        "d/x": File("", xattrs={"user.long": b"x" * 500})})
    change_set(work, *({"op": "write", "path": name, "from_file": "new/big"} for name in "ab"))
    report = keel.json(*command.split(), code=1)
    advice = re.search(r"`keel (resize disk.img \d+M)`, or pass --grow", report["error"])
    assert report["kind"] == "no_space" and advice
    keel(*shlex.split(advice[1]))
    keel(*command.split())
    assert free(image)[0] < 3 * MIB


@KINDS
def test_a_kill_leaves_the_old_tree_or_the_new(keel: Keel, work: Path, kind: str) -> None:
    """Under the epoch, the growth for a file with a hole comes while it is staged."""
    image = ext(work / "disk.img", build(work / "old", {"app/big": "old"}), kind, "4M")
    os.truncate(large(work, 5) / "big", 5 * MIB)
    fresh, trees = image.read_bytes(), [contents(work / "old/app"), contents(work / "new")]
    seen = set()
    for call, step in [("sendto", 40), ("ftruncate", 1)] + [("fdatasync", 1)] * LONG:
        for nth in itertools.count(1, 1 if LONG else step):
            image.write_bytes(fresh)
            code = keel("sync", "--grow", "new", "disk.img:/app", under=killed_at(call, nth),
                        env=EPOCH, code=None).code
            assert code in (0, 1, 3, -signal.SIGKILL)
            keel("recover", "disk.img")
            fsck(image)
            tool("rm", "-rf", work / "back")
            keel("sync", "disk.img:/app", "back")
            seen.add((trees.index(contents(work / "back")), image.stat().st_size > len(fresh)))
            if code == 0:
                break
    assert seen == {(0, False), (0, True), (1, True)}
