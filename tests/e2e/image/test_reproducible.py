"""Under SOURCE_DATE_EPOCH, two builders who share nothing but their input get the same bytes."""

import fcntl
import hashlib
import io
import itertools
import json
import os
import random
import re
import shutil
import signal
import socket
import tarfile
import time
import zipfile
from dataclasses import dataclass, replace

import pytest

import fat_tools
from disk_files import to_qcow2, write_at
from e2fsprogs import ext, fsck, listing
from harness import (IS_ROOT, LONG, NOBODY, Keel, code_block, finish, killed_at, mksquashfs,
                     mounted, tool)
from piping import fifo_of
from syncing import changes, children_of
from trees import Dir, File, HardLink, Special, Symlink, build, noise

EPOCH = 1_700_000_001  # odd, so that FAT has to round it
PAST = 1_500_000_000
KIB, MIB = 1 << 10, 1 << 20
PINNED = os.environ | {"SOURCE_DATE_EPOCH": str(EPOCH)}
VOLUMES = ["ext4", "ext4 without a journal", "ext2", "fat", "partition", "qcow2"]
WRITING = {"create", "write", "truncate", "set_attrs", "link", "rename", "unlink", "rmdir", "fsync"}


@pytest.fixture
def work(memory):
    """tmpfs lists a directory in an order that follows from that of its creation."""
    return memory


def volumes(quick):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.long) for name in VOLUMES]


def sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def blank(work, volume):
    """An empty image, and what follows its name in a location."""
    image = work / "blank"
    if volume == "fat":
        return fat_tools.fat(image, kib=12 << 10), ":"
    options = ["-O", "^has_journal"] if "without" in volume else []
    ext(image, None, "ext2" if volume == "ext2" else "ext4", "12M", *options)
    if volume == "qcow2":
        return to_qcow2(image, work / "blank.qcow2"), ":"
    if volume != "partition":
        return image, ":"
    disk = work / "blank.disk"
    tool("truncate", "-s", "14M", disk)
    tool("sfdisk", "-q", "--no-reread", "--no-tell-kernel", disk, input=b"label: gpt\n1M,12M")
    write_at(disk, MIB, image.read_bytes())
    return disk, "@p1:"


def release(number, *, posix=True, few_holes=False, backwards=False, late=EPOCH + 10):
    """The last three arguments change how the tree is stored, but not what an image gets."""
    def sparse(pieces, size):
        dense = bytearray(size)
        for offset, piece in pieces.items():
            dense[offset:offset + len(piece)] = piece
        stored = {0: bytes(dense[:(size - 1) // 4096 * 4096])} if few_holes else pieces
        return File(stored, size=size, mtime=PAST)

    step = -1 if backwards else 1
    spec = {f"lib/{index % 3}/A long name {index}": File(
        noise(index * 37, index + number * (index % 2)), mtime=[PAST, late][index % 5 == 0])
        for index in range(number * 10, 280 if LONG else 70)}
    spec |= {
        "lib": Dir(mtime=late),
        "big": File(noise(2 * MIB + 5, number), mtime=late),
        "etc/conf": File("old\n", mtime=PAST,
                         xattrs=dict([("user.a", b"1"), ("user.b", b"2")][::step])),
        "var/islands": sparse({5000: b"x", 600 * KIB: noise(9000), MIB - 1: b"yz"}, MIB + 70 * KIB),
        "var/small": sparse({20 * KIB: b"x"}, 40 * KIB + number),
        "var/zeros": sparse({}, 5000),
        f"var/only{number}/deep/file": "x",
    }
    spec = dict(list(spec.items())[::step])
    if posix:
        first, second = ["bin/a", "var/z"][::step]
        spec |= {first: File(noise(7000), mtime=PAST), second: HardLink(first),
                 "bin/link": Symlink("a" * 100, mtime=late), "bin/pipe": Special("fifo")}
    return spec


def pack_tar(tree, archive, seed, directories=True):
    paths = [path for path in [tree, *sorted(tree.rglob("*"))] if directories or not path.is_dir()]
    random.Random(seed).shuffle(paths)
    names = b"".join(b"./" + bytes(path.relative_to(tree)) + b"\0" for path in paths)
    tool("tar", "-cf", archive, "-C", tree, "--xattrs", "--sparse", "--no-recursion", "--null",
         "-T", "-", input=names)
    return archive


def pack_zip(archive, seed):
    """It has DOS times only, and no directories."""
    members = [(f"z/{index % 4}/{index}", (2001 + index, 2, 3, 4, 5, 6)) for index in range(30)]
    random.Random(seed).shuffle(members)
    with zipfile.ZipFile(archive, "w") as out:
        for name, when in members:
            out.writestr(zipfile.ZipInfo(name, when), name * 100, zipfile.ZIP_DEFLATED)


OPS = [{"op": "write", "path": "etc/new", "content": "new"}, {"op": "mkdir", "path": "etc/d"},
       {"op": "rename", "from": "var/small", "to": "etc/d/small"},
       {"op": "remove_all", "path": "lib/2"}]
DIFF = ("--- a/etc/conf\n+++ b/etc/conf\n@@ -1 +1 @@\n-old\n+new\n"
        "--- /dev/null\n+++ b/born/here\n@@ -0,0 +1 @@\n+new\n")

# "@" stands for the image.
STEPS = [
    "sync v0 @/app",
    "sync --delete v1 @/app",
    "sync v0.tar @/app",
    "cp -r v1/etc v1/var @/",
    "cp -a @/app/lib @/copy",
    "sync files.zip @/zip",
    "mv @/app/big @/copy/0 @/zip",
    "mkdir -p @/a/b/c",
    "touch @/a/b/born @/a @/app/etc/conf @/",
    "touch -d 2001-02-03T04:05:06 @/a/dated",
    "touch -t 01020304 @/a/stamped",
    "cp --append diff @/a/b/born",
    "cp --append v0/var/islands @/a/b/born",
    "cp - @/a/piped",
    "cp --append - @/a/piped",
    "apply -C @/app set.json",
    "patch -C @/app diff",
    "rm -r @/copy @/zip/big",
    "recover @",
]
POSIX_STEPS = [
    "chmod -R +w,o-r @/app/lib",
    "chown -R 12:34 @/app/var",
    "ln -s /app/etc/conf @/a/b/",
    "ln @/a/piped @/a/twin",
]
PIPED = noise(20_000) + bytes(20_000) + noise(20_000, 1)


@dataclass
class Builder:
    keel: Keel
    options: dict
    flags: list
    piece_bytes: int = len(PIPED)  # what one read of standard input gives

    def run(self, step, suffix=":"):
        """Run a step on the builder's own `disk`, and return that file's digest."""
        image = f"disk{suffix}" if "@/" in step else f"disk{suffix}".rstrip(":")
        theirs, ours = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, ours:
            for offset in range(0, len(PIPED), self.piece_bytes):
                ours.send(PIPED[offset:offset + self.piece_bytes])
            ours.shutdown(socket.SHUT_WR)
            self.keel(*step.replace("@", image).split(), *self.flags, stdin=theirs, **self.options)
        return sha256(self.keel.cwd / "disk")


def builder(keel, number, image, posix=True):
    """The two differ in all that must not matter, down to how their input is stored."""
    home = keel.cwd / f"builder{number}"
    for version in range(2):
        build(home / f"v{version}", release(version, posix=posix, few_holes=bool(number),
                                            backwards=bool(number), late=EPOCH + 1 + 999 * number))
    pack_tar(home / "v0", home / "v0.tar", number, directories=False)
    pack_zip(home / "files.zip", number)
    build(home, {"set.json": json.dumps({"ops": OPS}), "diff": DIFF})
    tool("cp", f"--sparse={'never' if number else 'always'}", image, home / "disk")
    keel = replace(keel, cwd=home, uid=NOBODY if number and IS_ROOT else None)
    keel.own(home / "disk")  # but not its directory, so no file can be made beside it
    if not number:
        return Builder(keel, {"env": PINNED | {"TZ": "UTC", "LC_ALL": "C"}}, ["-j1"])
    return Builder(keel, {"env": PINNED | {"TZ": "<+1245>-12:45", "LC_ALL": "C.UTF-8"},
                          "umask": 0o077, "under": ["prlimit", "--nofile=128"]}, ["-j5"],
                   piece_bytes=7001)


def let_the_clock_move():
    """FAT's counts in steps of two seconds."""
    time.sleep(2.05 - time.time() % 2)


@pytest.mark.parametrize("volume", volumes(quick=["ext4", "fat"]))
def test_every_command_gives_the_same_bytes(keel, work, volume):
    image, suffix = blank(work, volume)
    first, second = (builder(keel, number, image, volume != "fat") for number in range(2))
    steps = STEPS + POSIX_STEPS * (volume != "fat")
    wanted = [first.run(step, suffix) for step in steps]
    assert len(set(wanted)) == len(steps) - 1, "each step but the recovery changes something"
    let_the_clock_move()
    for step, digest in zip(steps, wanted, strict=True):
        assert second.run(step, suffix) == digest, step
    if volume == "fat":
        fat_tools.fsck(second.keel.cwd / "disk")
    elif volume.startswith("ext"):
        fsck(second.keel.cwd / "disk")


@pytest.mark.parametrize("volume", [
    volume for volume in volumes(quick=[]) if volume.values != ("fat",)])
def test_growing_gives_the_same_bytes(keel, work, volume):
    image, suffix = blank(work, volume)
    builders = [builder(keel, number, image) for number in range(2)]
    for number, each in enumerate(builders):
        data = noise(12 * MIB)
        build(each.keel.cwd / "v1", {"large": File({0: data + bytes(8 * MIB) * number},
                                                   size=21 * MIB), "whole": data[:11 * MIB]})
    steps = ["sync --grow v1 @/app", "resize @ +3M", "sync v0 @/app"]
    wanted = [builders[0].run(step, suffix) for step in steps]
    let_the_clock_move()
    for step, digest in zip(steps, wanted, strict=True):
        assert builders[1].run(step, suffix) == digest, step


@pytest.mark.parametrize("operands", ["- disk:/f", "--append - disk:/f", "--append input disk:/f"])
def test_where_a_single_file_has_holes_does_not_matter(keel, work, operands):
    image = ext(work / "blank", build(work / "old", {"f": "odd"}), "ext2", "2M")
    pieces, size = {700 * KIB: noise(300 * KIB), 2 * MIB - 1: b"xy"}, 5 * MIB + 1
    contents = (build(work, {"input": File(pieces, size=size)}) / "input").read_bytes()
    digests = set()
    for _ in ["many holes", "one at its end"]:
        shutil.copyfile(image, work / "disk")
        with (work / "input").open("rb") as stdin:
            keel("cp", *operands.split(), stdin=stdin, env=PINNED)
        assert keel("cat", "disk:/f").data == b"odd" * ("--append" in operands) + contents
        digests.add(sha256(work / "disk"))
        (work / "input").write_bytes(contents[:4 * MIB])
        os.truncate(work / "input", size)
    assert len(digests) == 1


def allocated_bytes(image, path):
    inode = tool("debugfs", "-R", f"stat {path}", image)
    return 512 * int(re.search(r"Blockcount: (\d+)", inode)[1])


@pytest.mark.parametrize("env", [PINNED, None], ids=["epoch", "no epoch"])
def test_a_file_without_holes_gets_none(keel, work, env):
    """Linux refuses a swap file with holes. The image's own file stays sparse."""
    tree = build(work / "tree", {"written": bytes(2 * MIB), "reserved": ""})
    tool("fallocate", "-l", 2 * MIB, tree / "reserved")
    build(work, {"set.json": json.dumps({"ops": [
        {"op": "write", "path": "applied", "from_file": "tree/reserved"}]})})
    keel("create", "first", "--type", "ext2", "--from", "tree", env=env)
    keel("create", "disk", "--from", "first:/", "--free", "9M", env=env)
    keel("cp", "--append", "tree/reserved", "disk:/appended", env=env)
    keel("cp", "--append", "first:/written", "disk:/appended", env=env)
    keel("apply", "-C", "disk:/", "set.json", env=env)
    with fifo_of(work / "fifo", bytes(2 * MIB)) as fifo, fifo.open("rb") as stdin:
        keel("cp", "-", "disk:/piped", stdin=stdin, env=env)
    for name in ["written", "reserved", "appended", "applied", "piped"]:
        assert allocated_bytes(work / "disk", name) == (4 if name == "appended" else 2) * MIB, name
    assert (work / "disk").stat().st_blocks * 512 < MIB
    fsck(work / "disk")


@pytest.mark.root
def test_a_file_that_the_host_compresses_has_no_holes(keel, work, mounts):
    """It has fewer blocks than its size, as on ZFS."""
    tree = build(work / "tree", {"file": b"x" + bytes(MIB) + b"x"})
    tool("mkfs.erofs", "-zlz4", work / "tree.erofs", tree)
    file = mounts.mount("mnt", "-o", "loop,ro", work / "tree.erofs", may_refuse=True) / "file"
    assert file.stat().st_blocks * 512 < MIB
    keel("create", "disk", "--from", file.parent, env=PINNED)
    assert allocated_bytes(work / "disk", "file") > MIB


def test_the_example_in_the_manual(keel, work):
    pack_tar(build(work / "tree", release(0)), work / "rootfs.tar", 0)
    build(work / "app", {"run": "x"})
    tool("sh", "-ec", code_block("docs/reproducible.md", "Reproducible images"), cwd=work,
         env=os.environ | {"PATH": f"{keel.program.parent}:{os.environ['PATH']}"})
    assert keel("cat", "b.ext4:/run-app").out == "x"


@pytest.mark.parametrize("command", [
    pytest.param("create disk --from v0", marks=pytest.mark.long),
    pytest.param("create disk --from v0.tar --type ext2 --label root", marks=pytest.mark.long),
    "create disk --table gpt --part fat:auto:files.zip --part ext4:auto:v1 --part ext3:4M",
    pytest.param("create disk --table mbr --part fat,label=A:2M:files.zip --part ext4:16M:v0.tar",
                 marks=pytest.mark.long),
])
def test_create_gives_the_same_bytes(keel, work, command):
    """The size must not depend on how much of a file the source keeps as holes."""
    builders = [builder(keel, number, os.devnull) for number in range(2)]
    for number, each in enumerate(builders):
        each.keel.cwd.chmod(0o777)
        (each.keel.cwd / "disk").unlink()
        data = {MIB: bytes(8 * MIB) + b"x"} if number else {9 * MIB: b"x"}
        for version in ["v0", "v1"]:
            build(each.keel.cwd / version, {"mostly zeros": File(data)})
    digest = builders[0].run(command)
    let_the_clock_move()
    assert builders[1].run(command) == digest


@pytest.mark.parametrize("volume", ["ext4", "fat"])
def test_the_comparison_can_fail(keel, work, volume):
    """Without the variable, with an empty one, or with another epoch."""
    image, _ = blank(work, volume)
    build(work / "tree", {"file": File("x", mtime=PAST)})
    digests = []
    for value in [str(EPOCH), str(EPOCH), str(EPOCH + 86400), ""]:
        shutil.copyfile(image, work / "disk")
        keel("sync", "tree", "disk:/a/b", env=PINNED | {"SOURCE_DATE_EPOCH": value})
        digests.append(sha256(work / "disk"))
    assert digests[0] == digests[1] and len(set(digests)) == 3


def filled(keel, image, source, *flags):
    """The digest after a sync into a copy of the image, and the requests that wrote."""
    shutil.copyfile(image, keel.cwd / "disk")
    (keel.cwd / "audit").unlink(missing_ok=True)
    keel("sync", "--audit=audit", *flags, source, "disk:/app", env=PINNED)
    records = [json.loads(line) for line in (keel.cwd / "audit").read_text().splitlines()]
    return sha256(keel.cwd / "disk"), [
        (record["operation"], record["offset"], record["bytes"])
        for record in records if record["operation"] in WRITING]


@pytest.mark.parametrize("volume", ["ext4", pytest.param("fat", marks=pytest.mark.long)])
def test_the_form_of_the_source_does_not_matter(keel, work, volume):
    image, _ = blank(work, volume)
    tree = build(work / "tree", release(0, posix=volume != "fat"))
    tool("find", tree, "-exec", "touch", "-h", "-d", f"@{PAST}", "{}", "+")
    pack_tar(tree, work / "tree.tar", 1)
    tool("zstd", "-q", "-1", pack_tar(tree, work / "other.tar", 2))
    mksquashfs(tree, work / "tree.sqfs", "-comp", "lz4", "-b", "4K")
    ext(work / "tree.ext4", None, "ext4", "8M", "-b", 1024)
    keel("sync", "tree", "tree.ext4:/inside")
    digest, requests = filled(keel, image, "tree", "-j1")
    assert {"create", "write", "rename"} <= {request[0] for request in requests}
    for source in ["tree", "tree.tar", "other.tar.zst", "tree.sqfs", "tree.ext4:/inside"]:
        got = filled(keel, image, source, "-j3")
        assert got[1] == requests, source
        assert got[0] == digest, source


def test_a_squashfs_image_in_another_order_gives_the_same_bytes(keel, work):
    """Its files are scattered over its blocks, so they go through the spool if that has room."""
    numbers = list(range(2500))
    random.Random(1).shuffle(numbers)
    with tarfile.open(work / "tree.tar", "w") as out:
        for number in [None, *numbers]:
            member = tarfile.TarInfo("d" if number is None else f"d/{number:04}")
            member.type = tarfile.DIRTYPE if number is None else tarfile.REGTYPE
            member.mode, member.size = 0o755, (number or 0) % 300
            out.addfile(member, io.BytesIO(noise(member.size, number or 0)))
    tool("sqfstar", "-quiet", "-no-progress", "-comp", "lz4", work / "tree.sqfs",
         input=(work / "tree.tar").read_bytes())
    image = ext(work / "blank", None, "ext4", "12M", "-N", 3000)
    digest, _ = filled(keel, image, "tree.tar:/d")
    assert filled(keel, image, "tree.sqfs:/d", "-j3")[0] == digest
    assert filled(keel, image, "tree.sqfs:/d", "--max-spool=100K")[0] == digest


@pytest.mark.long
@pytest.mark.parametrize("kind", [["ext4"], ["ext4", "-O", "^has_journal"], ["ext2"]], ids=str)
def test_a_debian_root_gives_the_same_bytes(keel, work, rootfs, kind):
    """The server's cache and journal overflow, and reads of the volume race with the writes."""
    image = ext(work / "blank", None, kind[0], "900M", *kind[1:])
    steps = [f"sync {rootfs} @/", "cp -a @/usr/share @/copy", "sync --delete @/var @/copy",
             f"sync --delete {rootfs} @/"]
    digests = []
    for jobs in [1, 7]:
        tool("cp", "--sparse=always", image, work / "disk")
        digests.append([Builder(keel, {"env": PINNED}, [f"-j{jobs}"]).run(step) for step in steps])
    assert digests[0] == digests[1]
    fsck(work / "disk")


def mtimes(keel, location):
    return {entry["path"]: (entry["mtime"], entry["mtime_nsec"])
            for entry in keel.json("ls", "-R", location, env=os.environ | {"TZ": "UTC"})["entries"]}


def test_later_times_are_clamped_and_earlier_ones_kept(keel, work):
    image = ext(work / "disk", build(work / "old", {"untouched": File("x", mtime=EPOCH + 7)}))
    times = {"before": (EPOCH - 1, 999_999_999), "at": (EPOCH, 0), "just after": (EPOCH, 1),
             "future": (EPOCH * 2, 5), "negative": (-5, 7)}
    tree = build(work / "tree", dict.fromkeys(times, "x"))
    for name, (seconds, nanoseconds) in times.items():
        os.utime(tree / name, ns=(0, seconds * 10**9 + nanoseconds))
    keel("sync", "tree", "disk:/", env=PINNED)
    found = mtimes(keel, "disk:/")
    assert {name: found[name] for name in times} \
        == {name: min(when, (EPOCH, 0)) for name, when in times.items()}
    assert found["untouched"] == (EPOCH + 7, 0)
    fsck(image)

    keel("sync", "tree", "host", env=PINNED)
    assert mtimes(keel, "host") == times, "a directory of the host is not an image"


def test_a_later_time_that_both_sides_have_is_clamped(keel, work):
    ext(work / "disk", build(work / "tree", {"file": File("x", mtime=EPOCH + 7)}))
    assert changes(keel.json("sync", "-v", "tree", "disk:/", env=PINNED)) == {"file": "attrs"}
    assert mtimes(keel, "disk:/")["file"] == (EPOCH, 0)


@pytest.mark.parametrize("volume", ["ext4", "ext2", "fat"])
def test_a_second_sync_changes_nothing(keel, work, volume):
    image, _ = blank(work, volume)
    build(work / "tree", {"d": Dir(mtime=EPOCH + 5), "d/late": File("x", mtime=EPOCH + 9),
                          "d/early": File("y", mtime=PAST + 1), "zeros": bytes(9000)})
    keel("sync", "tree", f"{image}:/app", env=PINNED | {"TZ": "EST5EDT"})
    before = sha256(image)
    for flags in [[], ["--quick"], ["-n"]]:
        assert not changes(keel.json("sync", "-v", *flags, "tree", f"{image}:/app",
                                     env=PINNED | {"TZ": "JST-9"}))
        assert sha256(image) == before, flags


@pytest.mark.parametrize("volume", ["ext4", "fat"])
@pytest.mark.parametrize("mtime", [EPOCH + 9, EPOCH, EPOCH - 1])
def test_quick_does_not_trust_a_clamped_time(keel, work, volume, mtime):
    image, _ = blank(work, volume)
    build(work / "old", {"file": File("old", mtime=EPOCH + 9)})
    build(work / "new", {"file": File("new", mtime=mtime)})
    for tree in ["old", "new"]:
        keel("sync", "--quick", tree, f"{image}:/", env=PINNED)
        assert keel("cat", f"{image}:/file").out == tree


def test_quick_still_trusts_an_earlier_time(keel, work):
    ext(work / "disk", build(work / "old", {"file": File("old", mtime=PAST)}))
    build(work / "new", {"file": File("new", mtime=PAST)})
    assert not changes(keel.json("sync", "-v", "--quick", "new", "disk:/", env=PINNED))


@pytest.mark.parametrize("mtime, wanted", [(EPOCH, "new"), (EPOCH + 9, "old")])
def test_on_the_host_quick_distrusts_only_the_epoch(keel, work, mtime, wanted):
    for tree in ["old", "new"]:
        build(work / tree, {"file": File(tree, mtime=mtime)})
    keel("sync", "--quick", "new", "old", env=PINNED)
    assert (work / "old/file").read_text() == wanted


def test_the_times_of_a_fat_source_are_utc(keel, work):
    fat_tools.fat(work / "source")
    build(work / "tree", {"file": File("x", mtime=PAST)})
    keel("sync", "tree", "source:/", env=os.environ | {"TZ": "UTC"})
    ext(work / "disk")
    keel("sync", "source:/", "disk:/app", env=PINNED | {"TZ": "JST-9"})
    assert mtimes(keel, "disk:/")["app/file"] == (PAST, 0)
    assert mtimes(keel, "disk:/")["app"] == (EPOCH, 0), "FAT's root has no time"

    keel("sync", "source:/", "host", env=PINNED | {"TZ": "JST-9"})
    keel("cp", "-a", "source:/file", "copy", env=PINNED | {"TZ": "JST-9"})
    for path in ["host/file", "copy"]:
        assert (work / path).stat().st_mtime == PAST - 9 * 3600, "the variable is for images"


@pytest.mark.parametrize("value", ["x", "1.5", "-1", " 1", "0x10", "9" * 20])
def test_a_malformed_value_is_refused(keel, work, value):
    before = sha256(ext(work / "disk"))
    result = keel("mkdir", "disk:/a", code=2, env=PINNED | {"SOURCE_DATE_EPOCH": value})
    assert "SOURCE_DATE_EPOCH" in result.err and sha256(work / "disk") == before


@pytest.mark.parametrize("command", [
    "sync tree @/app", "cp -t @/ diff", "mkdir @/a", "rm -f @/a", "apply -C @/ set.json",
    "patch -C @/ diff", "recover @/"])
def test_a_malformed_value_matters_only_to_an_image(keel, work, command):
    ext(work / "disk", build(work / "tree", {"etc/conf": "old\n"}))
    build(work, {"host/etc/conf": "old\n", "diff": DIFF, "set.json": json.dumps({"ops": OPS[:1]})})
    junk = PINNED | {"SOURCE_DATE_EPOCH": "2024-01-01"}
    keel(*command.replace("@", "host").split(), env=junk)
    for refused in [command.replace("@", "disk:"), "recover disk", "resize disk", "create new"]:
        assert "SOURCE_DATE_EPOCH" in keel(*refused.split(), code=2, env=junk).err


@pytest.mark.parametrize("volume", ["ext4", "fat"])
@pytest.mark.parametrize("value", [0, 1, 2**31, 2**63 - 1] if LONG else [0, 2**63 - 1])
def test_an_epoch_that_the_volume_cannot_hold(keel, work, volume, value):
    image, _ = blank(work, volume)
    build(work / "tree", {"d/file": "x"})
    digests = set()
    for _ in range(2):
        shutil.copyfile(image, work / "disk")
        keel("sync", "tree", "disk:/a/b", env=PINNED | {"SOURCE_DATE_EPOCH": str(value)})
        digests.add(sha256(work / "disk"))
    assert len(digests) == 1 and keel("cat", "disk:/a/b/d/file").out == "x"
    if volume == "fat":
        fat_tools.fsck(work / "disk")
    else:
        tool("e2fsck", "-fn", work / "disk")  # which remarks on a time in the future


class Stepped:
    """A sync whose audit log goes to a small pipe, so that it runs only as fast as that is read."""

    def __init__(self, keel, *operands):
        reader, writer = os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        self.process = keel.start("sync", "--delete", f"--audit=/dev/fd/{writer}", *operands,
                                  pass_fds=[writer], env=PINNED)
        os.close(writer)
        self.log = open(reader, "rb", buffering=512)  # noqa: SIM115

    def run_to(self, operation, count):
        while count:
            count -= json.loads(self.log.readline())["operation"] == operation

    def signal_servers(self, number):
        for pid in children_of(self.process.pid):
            os.kill(pid, number)

    def finish(self, code=0):
        with self.log:
            self.log.read()
        finish(self.process, code)


def updatable(keel, work, volume):
    """An image that holds v0, its location's suffix, and its digest after an update to v1."""
    for version in range(2):
        build(work / f"v{version}", release(version, posix=volume != "fat"))
    image, suffix = blank(work, volume)
    keel("sync", "v0", f"{image}{suffix}/app", env=PINNED)
    shutil.copyfile(image, work / "disk")
    keel("sync", "--delete", "v1", f"disk{suffix}/app", env=PINNED)
    return image, suffix, sha256(work / "disk")


def test_a_slow_run_gives_the_same_bytes(keel, work):
    """A server commits after five seconds. Some are stopped that long, and some left idle."""
    runs = []
    for volume in VOLUMES if LONG else ["ext4"]:
        home = replace(keel, cwd=build(work / volume, {}))
        image, suffix, digest = updatable(home, home.cwd, volume)
        for name, stops in [("stopped", True), ("idle", False)]:
            shutil.copyfile(image, home.cwd / name)
            runs.append((home, name, suffix, stops, digest))
    syncs = [Stepped(home, "v1", f"{name}{suffix}/app") for home, name, suffix, _, _ in runs]
    stopped = [sync for sync, run in zip(syncs, runs, strict=True) if run[3]]
    for sync in syncs:
        sync.run_to("create", 12)
    try:
        for sync in stopped:
            sync.signal_servers(signal.SIGSTOP)
        time.sleep(6.5)
    finally:
        for sync in stopped:
            sync.signal_servers(signal.SIGCONT)
    for sync, (home, name, _, _, digest) in zip(syncs, runs, strict=True):
        sync.finish()
        assert sha256(home.cwd / name) == digest, (home.cwd.name, name)


def kill_in_commit(keel, image):
    """Leave `disk` a copy of the image with a pending transaction, and return that one's name."""
    shutil.copyfile(image, keel.cwd / "disk")
    sync = Stepped(keel, "v1", "disk:/app")
    sync.run_to("fsync", 1)
    sync.process.kill()
    sync.finish(None)
    with (keel.cwd / "disk").open() as file:  # until the server has gone too
        fcntl.flock(file, fcntl.LOCK_EX)
    return re.findall(r"tx-[0-9a-f]{16}", keel("recover", "-n", "disk", code=None).out)[0]


def test_transaction_ids_are_still_never_reused(keel, work):
    image, _, _ = updatable(keel, work, "ext4")
    assert len({kill_in_commit(keel, image) for _ in range(3)}) == 3


@pytest.mark.root
def test_recovery_notices_a_write_to_a_new_file(keel, work):
    """The journal and the new files all have the epoch as their time."""
    image = ext(work / "blank", build(work / "old", {"app/z": "old"}), "ext4", "4M")
    build(work / "new", {"a/file": "new", "z": "new"})
    for nth in itertools.count(1):
        shutil.copyfile(image, work / "disk")
        assert keel("sync", "new", "disk:/app", under=killed_at("fdatasync", nth), env=PINNED,
                    code=None).code != 0
        if keel("cat", "disk:/app/a/file", code=None).out == "new":
            break
    shutil.copyfile(work / "disk", work / "untouched")
    keel("recover", "untouched", env=PINNED)
    assert keel("ls", "untouched:/app").out.split() == ["z"]
    with mounted(work / "mnt", "-o", "loop,rw", work / "disk") as point:
        (point / "app/a/file").write_text("NEW")
    assert "someone else has written" in keel("recover", "disk", env=PINNED, code=None).err
    assert keel("cat", "disk:/app/a/file").out == "NEW"


def test_recovery_is_reproducible_and_a_rerun_gives_the_same_tree(keel, work):
    image, _, _ = updatable(keel, work, "ext4")
    wanted = listing(keel, "disk:/app")
    kill_in_commit(keel, image)
    shutil.copyfile(work / "disk", work / "twin")
    keel("recover", "disk", env=PINNED)
    let_the_clock_move()
    keel("recover", "twin", env=PINNED | {"TZ": "JST-9"})
    assert sha256(work / "twin") == sha256(work / "disk")
    keel("sync", "--delete", "v1", "disk:/app", env=PINNED)
    assert listing(keel, "disk:/app") == wanted
    fsck(work / "disk")
