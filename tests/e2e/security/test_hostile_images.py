"""Images crafted to escape the destination or exhaust resources, given to every command that reads
a whole tree.
"""

import errno
import io
import re
import stat
import struct
import tarfile
import zlib
from pathlib import Path

import pytest

from disk_files import volume
from e2fsprogs import debugfs, ext
from erofs_writer import ROOT, Erofs, Extent, xattr, xattr_area
from harness import LONG, Keel, mksquashfs
from hostile import MIB, Sandbox
from mounting import need_fuse
from trees import Symlink, build

DIRECTORY, FILE, SYMLINK = 1, 2, 3
NONE = 0xffffffff
RUNGS = 60


class Squashfs:
    """A writer that checks nothing. Inodes are (type, place), and are made before their parents."""

    def __init__(self):
        self.data, self.inodes, self.listings, self.xattrs = b"", bytearray(), bytearray(), b""
        self.xattr_count = 0

    @staticmethod
    def block_of(place):
        return place // 8192 * 8194

    def inode(self, kind, form, *fields, body=b""):
        place = len(self.inodes)
        self.inodes += struct.pack("<4H2I" + form, kind, 0o755, 0, 0, 0, 1, *fields) + body
        return (kind - 1) % 7 + 1, place

    def file(self, size=0, sizes=b"", holes=0, links=1, xattrs=NONE):
        return self.inode(FILE + 7, "3Q4I", 96, size, holes, links, NONE, 0, xattrs, body=sizes)

    def symlink(self, target):
        return self.inode(SYMLINK, "2I", 1, len(bytes(target)), body=bytes(target))

    def directory(self, *entries):
        start = len(self.listings)
        for name, (kind, place) in entries:
            self.listings += struct.pack("<3IHhHH", 0, self.block_of(place), 1, place % 8192, 0,
                                         kind, len(name) - 1) + name
        return self.inode(DIRECTORY + 7, "4I2HI", 2, len(self.listings) - start + 3,
                          self.block_of(start), 1, 0, start % 8192, NONE)

    def blocks(self, count, unpacked=MIB):
        """`count` copies of one small block, which every file shares. Returns their sizes."""
        block = zlib.compress(b"x" * unpacked, 9)
        self.data = block * count
        return struct.pack("<I", len(block)) * count

    def write(self, path, root):
        def table(raw):
            pieces = [raw[at:at + 8192] for at in range(0, len(raw), 8192)]
            return b"".join(struct.pack("<H", 0x8000 | len(piece)) + piece for piece in pieces)

        image = bytearray(96) + self.data

        def add(raw):
            image.extend(raw)
            return len(image) - len(raw)

        inodes, listings = add(table(self.inodes)), add(table(self.listings))
        ids, xattrs = add(struct.pack("<Q", add(table(bytes(4))))), 2**64 - 1
        if self.xattrs:
            pairs = add(table(self.xattrs))
            sets = add(table(struct.pack("<Q2I", 0, self.xattr_count, 0)))
            xattrs = add(struct.pack("<Q2IQ", pairs, 1, 0, sets))
        struct.pack_into("<4s4I6H8Q", image, 0, b"hsqs", 1, 0, MIB, 0, 1, 20, 0, 1, 4, 0,
                         self.block_of(root[1]) << 16 | root[1] % 8192, len(image), ids, xattrs,
                         inodes, listings, ids, 2**64 - 1)
        path.write_bytes(image)
        return path


def named(name):
    return lambda s, out: s.directory((name, s.directory((b"file", s.file()))))


def symlink_then_directory(s, out):
    return s.directory((b"x", s.symlink(out)), (b"x", s.directory((b"file", s.file()))))


def cycle(s, out):
    return s.directory((b"loop", (DIRECTORY, len(s.inodes))))


def ladder(s, out):
    rung = s.directory()
    for _ in range(RUNGS):
        rung = s.directory((b"left", rung), (b"right", rung))
    return rung


def chain(s, out):
    link = s.directory()
    for _ in range(3000):
        link = s.directory((b"d", link))
    return link


def many(s, inode, count):
    return s.directory(*[(b"%05d" % n, inode) for n in range(count)])


def shared_xattrs(s, out):
    """4 GB of them."""
    s.xattrs = b"".join(struct.pack("<2H1sI", 1, 1, name, 65536) + bytes(65536)
                        for name in (b"a", b"b", b"c"))
    s.xattr_count = 3
    return many(s, s.file(xattrs=0), 20_000)


def shared_blocks(s, out):
    """8 GiB, in files that would each fit."""
    return many(s, s.file(8 * MIB, s.blocks(8)), 1024)


SQUASHFS = {
    "dot-dot": (named(b".."), "illegal name"),
    "dot": (named(b"."), "illegal name"),
    "slash": (named(b"../../outside"), "illegal name"),
    "nul": (named(b"..\0"), "illegal name"),
    "symlink then directory": (symlink_then_directory, "twice"),
    "cycle": (cycle, "cycle"),
    "ladder": (ladder, "second name"),
    "chain": (chain, "--max-depth"),
    "impossible size": (lambda s, out: s.directory((b"f", s.file(2**62))), "impossible size"),
    "shared xattrs": (shared_xattrs, "bytes of xattrs"),
    "shared blocks": (shared_blocks, "not enough space"),
    "long file": (lambda s, out: s.directory((b"f", s.file(1024 * MIB, s.blocks(1024)))),
                  "not enough space"),
    "false holes": (lambda s, out: s.directory((b"f", s.file(1024 * MIB, s.blocks(1024), 2**40))),
                    "--no-space-check|not enough space"),
    "long block": (lambda s, out: s.directory((b"f", s.file(MIB, s.blocks(1, 16 * MIB)))),
                   "data block"),
}


def ext_with(work, out, *commands, kind="ext4", renames=()):
    tree = build(work / "tree", {"first": Symlink(str(out)), "other/file": "x", "f": "x"})
    image = ext(work / "image", tree, kind, "4M", "-b", 4096, "-O", "^metadata_csum,^has_journal")
    debugfs(image, *commands)
    data = image.read_bytes()
    for name in renames:
        assert data.count(b"\5\2other") == 1
        data = data.replace(b"\5\2other", bytes([len(name), 2]) + name.ljust(5, b"\0"))
    image.write_bytes(data)
    return image


def ext_ladder(work, out):
    rung = ["mkdir left", "link left right", "cd left"]
    return ext_with(work, out, *rung * RUNGS)


def ext_shared_tables(work, out):
    """4 TiB, from an indirect block that names itself at every level."""
    image = ext_with(work, out, "sif f block[TIND] 1000", "sif f size 0x40000000000", kind="ext2")
    with image.open("r+b") as file:
        file.seek(1000 * 4096)
        file.write(struct.pack("<I", 1000) * 1024)
    return image


EXT = {
    "dot-dot": (lambda *at: ext_with(*at, renames=[b".."]), 'a second ".."'),
    "slash": (lambda *at: ext_with(*at, renames=[b"../.."]), "slash"),
    "nul": (lambda *at: ext_with(*at, renames=[b"..\0"]), "NUL"),
    "symlink then directory": (lambda *at: ext_with(*at, renames=[b"first"]), "twice"),
    "cycle": (lambda *at: ext_with(*at, "link / other/loop"), "cycle"),
    "ladder": (ext_ladder, "second name"),
    "impossible size": (lambda *at: ext_with(*at, f"sif f size {2**62}"), "impossible size"),
    "vast directory": (lambda *at: ext_with(*at, "sif other size 0xfffff000"), "directory"),
    "shared tables": (ext_shared_tables, "--no-space-check|not enough space"),
}


def erofs_named(name):
    return lambda e, out: e.directory((name, e.directory((b"file", e.file()))))


def erofs_shared_xattrs(e, out):
    """4 GB of them."""
    shared = [e.add(xattr(4, name, bytes(65535)), 4) for name in (b"a", b"b", b"c")]
    return many(e, e.file(xattrs=xattr_area(shared=shared)), 20_000)


def erofs_repeated(e, count, size=MIB):
    """A file of `count` extents, which all name one cluster that holds a MiB."""
    cluster = e.cluster(b"x" * MIB)
    return e.compressed([Extent(size, cluster.block, cluster.blocks)] * count)


def erofs_shared_fragments(e, out):
    """8 GiB, in files that would each fit."""
    e.packed = erofs_repeated(e, 8)
    return many(e, e.whole_fragment(8 * MIB, 0), 1024)


def erofs_fragment_loop(e, out):
    e.packed = e.whole_fragment(100, 0)
    return e.directory((b"f", e.packed))


EROFS = {
    "slash": (erofs_named(b"../../outside"), "illegal name"),
    "nul": (lambda e, out: e.directory((b"..\0", e.file()), (b"f", e.file())), "illegal name"),
    "symlink then directory": (
        lambda e, out: e.directory((b"x", e.symlink(bytes(out))), (b"x", e.directory())), "twice"),
    "cycle": (lambda e, out: e.directory((b"loop", ROOT)), "cycle"),
    "ladder": (ladder, "second name"),
    "chain": (chain, "--max-depth"),
    "impossible size": (lambda e, out: e.directory((b"f", e.inode(stat.S_IFREG, size=2**63))),
                        "impossible size"),
    "vast directory": (lambda e, out: e.directory((b"d", e.inode(stat.S_IFDIR, size=2**62,
                                                                 data=NONE))), "directory"),
    "shared xattrs": (erofs_shared_xattrs, "bytes of xattrs"),
    "shared blocks": (erofs_shared_fragments, "not enough space"),
    "long file": (lambda e, out: e.directory((b"f", erofs_repeated(e, 256))), "not enough space"),
    "long block": (lambda e, out: e.directory((b"f", erofs_repeated(e, 1, MIB // 2))),
                   "does not decompress"),
    "fragment loop": (erofs_fragment_loop, "fragment of its own"),
}


class Fat:
    """A writer of FAT16 that checks nothing. An entry is (attributes, first cluster, size)."""

    CLUSTER = 4096

    def __init__(self):
        self.table, self.data = [0xfff8, 0xffff], bytearray()

    def chain(self, data, then=0xffff):
        first, count = len(self.table), max(1, -(-len(data) // self.CLUSTER))
        self.table += [*range(first + 1, first + count), then]
        self.data += data.ljust(count * self.CLUSTER, b"\0")
        return first

    def file(self, size=0):
        return 0, self.chain(bytes(size)) if size else 0, size

    @staticmethod
    def slots(entries):
        return b"".join(struct.pack("<11sB14xHI", name.ljust(11), *entry)
                        for name, entry in entries)

    def directory(self, *entries):
        return 0x10, self.chain(self.slots(entries)), 0

    def write(self, path, top):
        boot = struct.pack("<3s8xHBHBHHBH8xI", b"\xeb\x3c\x90", 512, 8, 1, 1, 16, 0, 0xf8, 64,
                           66 + 8 * 8000)
        table = struct.pack(f"<{len(self.table)}H", *self.table)
        with path.open("wb") as file:
            file.write(boot.ljust(512, b"\0") + table.ljust(64 * 512, b"\0")
                       + self.slots([(b"TOP", top)]).ljust(512, b"\0") + self.data)
            file.truncate(66 * 512 + 8000 * self.CLUSTER)
        return path


def fat_endless(f, out):
    return 0x10, f.chain(b"\xe5" * f.CLUSTER, then=len(f.table)), 0


def fat_shared_tail(f, out):
    """2,000 directories, each of which goes on into the same 4 MiB of free slots."""
    tail = f.chain(b"\xe5" * 4 * MIB)
    return f.directory(*[(b"%d" % n, (0x10, f.chain(b"\xe5" * f.CLUSTER, then=tail), 0))
                         for n in range(2000)])


FAT = {
    "slash": (named(b"../../x"), "invalid name"),
    "cycle": (lambda f, out: f.directory((b"LOOP", (0x10, len(f.table), 0))), "cycle"),
    "back to the root": (lambda f, out: f.directory((b"UP", (0x10, 0, 0))), "back to the root"),
    "ladder": (ladder, "second name"),
    "chain": (chain, "--max-depth"),
    "endless directory": (fat_endless, "loop"),
    "shared tail": (fat_shared_tail, "share their clusters"),
    "shared blocks": (lambda f, out: many(f, f.file(8 * MIB), 1024), "not enough space"),
}
CASES = ([("squashfs", name) for name in SQUASHFS] + [("ext", name) for name in EXT]
         + [("erofs", name) for name in EROFS] + [("fat", name) for name in FAT])

ONLY_LARGE = {"shared xattrs", "shared blocks", "long file", "false holes", "shared tables"}


@pytest.fixture
def sandbox(keel, mounts):
    return Sandbox(keel, mounts.tmpfs("sandbox", "size=64m,nodev,nosuid"))


def forge(work, sandbox, kind, name):
    if kind == "ext":
        return EXT[name][0](work, sandbox.outside), EXT[name][1]
    writer, cases = {"erofs": (Erofs(12 if name == "long file" else 9), EROFS),
                     "fat": (Fat(), FAT), "squashfs": (Squashfs(), SQUASHFS)}[kind]
    root = cases[name][0](writer, sandbox.outside)
    return writer.write(work / "image", root), cases[name][1]


def jobs(image, dest):
    return {"sync": ["sync", "--delete", image, dest], "cp": ["cp", "-a", f"{image}:/", dest],
            "export": ["export", image, "-o", dest / "out.tar"], "ls": ["ls", "-R", image],
            **({"create": ["create", dest / "new.img", "--from", image]} if LONG else {})}


@pytest.mark.parametrize("kind, name", CASES)
def test_every_job_refuses_it(work, sandbox, kind, name):
    if (kind, name) == ("erofs", "shared xattrs") and not LONG:
        pytest.skip("optional: runs under `make test-long`")
    image, words = forge(work, sandbox, kind, name)
    for job, arguments in jobs(image, sandbox.dest).items():
        result = sandbox.run(*arguments)
        if job == "ls" and name in ONLY_LARGE | {"long block", "fragment loop"}:
            assert result.code == 0, "a listing reads neither data nor xattrs"
        else:
            assert result.code in (1, 2) and re.search(words, result.err), result.err


@pytest.mark.parametrize("name", [name if name == "cycle" else pytest.param(
    name, marks=pytest.mark.long) for name in EXT])
def test_a_recursive_edit_ends_and_stays_inside_it(work, sandbox, name):
    image, words = forge(work, sandbox, "ext", name)
    result = sandbox.run("chown", "-R", "7:8", f"{image}:/")
    assert name != "cycle" or re.search(words, result.err), result.err


MOUNTS = {"plain": ["--max-depth", 99], "overlay": ["--overlay=1M"], "writable": ["--rw"]}

# A mount holds no data, so size does not trouble it. These others it passes on, as Linux does.
SHOWN = {("ext", "symlink then directory", "plain"), ("ext", "symlink then directory", "writable"),
         ("squashfs", "chain", "overlay"), ("erofs", "chain", "overlay"),
         ("fat", "chain", "overlay")}


@pytest.mark.parametrize("kind, name, how", [(*case, how) for case in CASES for how in MOUNTS
                                             if how != "writable" or case[0] == "ext"])
def test_a_mount_refuses_the_part_concerned(work, sandbox, kind, name, how):
    if name == "shared xattrs" and not LONG:
        pytest.skip("optional: runs under `make test-long`")
    need_fuse()
    image, words = forge(work, sandbox, kind, name)
    with sandbox.mounted(*MOUNTS[how], image) as seen:
        seen.walk()
    assert seen.result.code == 0, seen.result.err
    if (name, how) == ("shared xattrs", "overlay"):
        assert seen.errors == {errno.ENOSPC}
    elif name in ONLY_LARGE or (kind, name, how) in SHOWN:
        assert seen.paths and not seen.errors
    else:
        assert seen.errors == {errno.EIO} and re.search(words, seen.result.err)


@pytest.mark.parametrize("kind", ["squashfs", "ext"])
def test_a_planted_private_directory_goes_nowhere(work, sandbox, kind):
    tree = build(work / "tree", {".keel": Symlink(str(sandbox.outside)),
                                 "a/.keel/tx-1/journal": "x",
                                 "a/.KEEL/tx-1/journal": "x", "a/file": "new"})
    image = (mksquashfs(tree, work / "image") if kind == "squashfs" else ext(work / "image", tree))
    for job in ("sync", "cp"):
        result = sandbox.run(*jobs(image, sandbox.dest)[job])
        assert result.code == 0 and result.err.count("is reserved for keel") == 2
    with tarfile.open(fileobj=io.BytesIO(sandbox.run("export", image).data)) as archive:
        assert set(archive.getnames()) - {"lost+found"} == {".", "a", "a/file"}
    if kind == "ext":
        assert ".keel" in sandbox.run("sync", sandbox.dest, f"{image}:/").err


def test_holes_and_further_names_are_not_held_against_an_archive(work, sandbox):
    writer = Squashfs()
    linked = writer.file(MIB, writer.blocks(1), links=100)
    hollow = writer.file(1024 * MIB, bytes(4 * 1024), holes=1024 * MIB)
    root = writer.directory((b"hollow", hollow), (b"names", many(writer, linked, 100)))
    image = writer.write(work / "image", root)
    assert sandbox.run("export", image, "-o", sandbox.dest / "out.tar").code == 0


@pytest.mark.parametrize("magic", [b"hsqs", b"\x53\xef", b"\x55\xaa", b"\x85\x19", b"XFSB"])
def test_a_search_passes_over_a_flood_of_magic_numbers(work, sandbox, magic):
    flood = magic * ((32 * MIB if LONG else MIB // 4) // len(magic))
    (work / "image").write_bytes(flood + volume(work, "squashfs", "x"))
    found = sandbox.run("info", "--scan", "--json", work / "image").json["volumes"]
    assert [each["offset"] for each in found] == [len(flood)]


def test_a_search_is_bounded_in_a_flood_of_superblocks(work, sandbox):
    image = volume(work, "squashfs", "x")
    (work / "image").write_bytes(image * 1030)
    report = sandbox.run("info", "--scan", "--json", work / "image").json
    assert report["kind"] == "limit" and len(report["volumes"]) == 1024

    # Inside a filesystem, those that do not mount are not listed, and so meet another limit.
    image = ext(work / "volume", build(work / "tree", {"file": image[:96] * 5000}))
    report = sandbox.run("info", "--scan", "--json", image).json
    assert "too many superblocks" in report["error"] and len(report["volumes"]) == 1


@pytest.mark.parametrize("misdeed", [
    "kill -SEGV $$", "kill -XCPU $$", "exit 1", "echo out of memory >&2", r"printf '\033' >&2",
    "echo x > sandbox/outside/file", "mkdir sandbox/in/new", "chmod 0 sandbox/outside",
    "tar -cPf sandbox/in/dest/out.tar sandbox/in/../in/file",
    "mkdir sandbox/in/dest/a/.keel", "rm -v sandbox/in/dest/extra; exit 1"])
def test_the_checks_can_fail(work, mounts, misdeed):
    sandbox = Sandbox(Keel(Path("/bin/sh"), work), mounts.tmpfs("sandbox"))
    sandbox.run("-c", "true")
    with pytest.raises(AssertionError):
        sandbox.run("-c", misdeed)
