"""A compromised server can make a command fail or show it a false tree, and nothing worse."""

import os
import random
import re
import shutil
import struct
import tarfile

import pytest

from e2fsprogs import ext
from fake_server import FakeTree, How, FakeServer, Lie
from harness import LONG, Keel, finish, mksquashfs
from hostile import SANITIZED, Sandbox
from mounting import need_fuse
from resizing import make
from trees import Dir, File, HardLink, Special, Symlink, build

SEED = int(os.environ.get("KEEL_SEED", 1))
STATUSES = 37
NO_SPACE = 12


class Runner:
    """Each job, on an image that has something of everything and symlinks that lead out."""

    def __init__(self, work, mounts):
        root = mounts.tmpfs("sandbox", "size=64m,nodev,nosuid")
        self.server = FakeServer(work / "bin")
        self.sandbox = Sandbox(Keel(self.server.program, work), root)
        self.source = build(work / "source", {
            "a/alias": Symlink(str(self.sandbox.outside)), "a/alias2": HardLink("a/alias"),
            "a/deep/file": "deep", "a/file": File("text", xattrs={"user.key": b"value"}),
            "a/link": Symlink("../../../outside"), "a/pipe": Special("fifo"),
            "a/same": HardLink("a/file"), "a/sparse": File({8192: b"island"}, size=20000),
            "fake": Dir()})
        self.image = mksquashfs(self.source, work / "image", "-b", "4K")
        self.pristine = ext(work / "pristine", self.source, "ext4", "2M", "-b", 1024)

    def fresh_volume(self):
        return shutil.copy(self.pristine, self.image.with_name("volume"))

    def sync(self, *flags):
        return self.sandbox.run("sync", *flags, "--delete", self.image, self.sandbox.dest)

    def cp(self, *flags):
        return self.sandbox.run("cp", *flags, "-a", f"{self.image}:/a", self.sandbox.dest)

    def export(self, *flags):
        return self.sandbox.run("export", *flags, self.image, "-o", self.sandbox.dest / "out.tar")

    def convert(self, *flags):
        return self.sandbox.run("convert", *flags, "--format=raw", "--max-spool=4k", self.pristine,
                                self.sandbox.dest / "raw")

    def ls(self, *flags):
        return self.sandbox.run("ls", *flags, "-lR", self.image)

    def stat(self, *flags):
        return self.sandbox.run("stat", *flags, f"{self.image}:/a/file")

    def info(self, *flags):
        return self.sandbox.run("info", *flags, self.image)

    def scan(self, *flags):
        return self.sandbox.run("info", "--scan", *flags, self.image)

    def sync_into(self, *flags):
        new = build(self.image.with_name("new"), {"a/file": File("next", mode=0o600),
                                                  "a/pipe/file": "x", "a/two": "2"})
        return self.sandbox.run("sync", *flags, "--delete", new, f"{self.fresh_volume()}:/")

    def grow(self, *flags):
        """The volume grows once beforehand, and then for the file with a hole as that comes."""
        new = build(self.image.with_name("large"), {"whole": b"x" * (1 << 20),
                                                    "sparse": File({8192: b"x" * (2 << 20)})})
        return self.sandbox.run("sync", *flags, "--grow", new, f"{self.fresh_volume()}:/new",
                                SOURCE_DATE_EPOCH="1700000000")

    def rm(self, *flags):
        return self.sandbox.run("rm", *flags, "-r", f"{self.fresh_volume()}:/a")

    def resize(self, *flags):
        _, location = make(self.image.parent, "gpt")
        return self.sandbox.run("resize", *flags, location, "16M")

    def visit(self, *args, edits=False):
        need_fuse()
        with self.sandbox.mounted(*args) as self.seen:
            self.seen.walk()
            if edits:
                self.seen.edit()
        return self.seen.result

    def mount(self, *flags):
        return self.visit(*flags, self.image)

    def mount_rw(self, *flags):
        return self.visit(*flags, "--rw", self.fresh_volume(), edits=True)

    def overlay(self, *flags):
        result = self.visit(*flags, "--overlay=1M", "--save-layer", self.sandbox.dest / "layer.tar",
                            self.image, edits=True)
        overlay_lies = any(lie.field.startswith(b"overlay.") for lie in self.server.script.lies)
        if not overlay_lies and "--server-timeout" not in flags:
            assert "overlay server" not in result.err, "the overlay fell with its layer"
        return result


# With how many runs of each `make test` makes do.
JOBS = {"sync": 20, "cp": 5, "export": 10, "ls": 10, "stat": 5, "info": 10, "sync_into": 10,
        "convert": 5, "scan": 5, "rm": 5, "resize": 10, "grow": 5,
        "mount": 5, "mount_rw": 5, "overlay": 10}


@pytest.fixture
def runner(work, mounts):
    return Runner(work, mounts)


def xattr(name, value):
    return struct.pack("<BI", len(name), len(value)) + name + b"\0" + value


def wrong_values(name, is_text):
    """(how, value) for a field: the edges of its type, and values that mean something in it."""
    part = name.rsplit(".", 1)[1]
    values = [(How.REPEAT, 0), (How.FLICKER, 0)]
    if part == "data":
        return values[1:]
    if part == "xattrs":
        texts = [b"\xff", xattr(b"user.b", b"") + xattr(b"user.a", b""), xattr(b"\033[2J", b"x"),
                 xattr(b"system.posix_acl_access", b"\2\0\0\0\xff"),
                 xattr(b"security.capability", b"x"), xattr(b"trusted.overlay.opaque", b"y")]
    else:
        texts = [b"", b"..", b"../../outside/x", b".keel", b"alias", b"a\0b", b"\033[2J%n\xff",
                 b"x" * 255, b"x" * 4096]
    if is_text:
        return values + [(How.SET, text) for text in texts]
    numbers = {"kind": range(1, 9), "flags": [1 << bit for bit in (*range(7), 29, 30)],
               "status": range(1, STATUSES) if LONG else [4, 23]}.get(part, [2**31, 2**63 - 1])
    values += [(How.STALL, 0), (How.EXIT, 0)] if part == "status" else []
    return values + [(How.ADD, 1), (How.ADD, -1)] + [(How.SET, n) for n in (0, -1, *numbers)]


def plan_lies(fields, chance):
    """Every wrong value for every field, at a drawn moment; then some that are told together."""
    alone = []
    for name, field in sorted(fields.items()):
        for how, value in wrong_values(name, field.is_text):
            always = how in (How.REPEAT, How.FLICKER) or chance.random() < 0.3
            nth = 0 if always else chance.randint(1, field.times_sent)
            alone.append(Lie(name, how, value, nth))
    mild = [lie for lie in alone if lie.how in (How.ADD, How.REPEAT) and
            not lie.field.endswith(("length", "status", "count", "offset", "bytes"))]
    return [[lie] for lie in alone] + [chance.sample(mild, 4) for _ in range(len(alone) // 10)]


@pytest.mark.parametrize("job", JOBS)
def test_wrong_values_in_every_field(runner, job):
    run, chance = getattr(runner, job), random.Random(SEED)
    assert run().code == 0, "it must work while the truth is told"
    plans = plan_lies(runner.server.fields_sent(), chance)
    chance.shuffle(plans)
    told = failed = 0
    for lies in plans if LONG else plans[:JOBS[job]]:
        runner.server.set_script(lies)
        stalls = any(lie.how == How.STALL for lie in lies)
        try:
            failed += run(*(["--server-timeout", "0.05"] if stalls else [])).code != 0
        except BaseException as error:
            error.add_note(f"KEEL_SEED={SEED}: {lies}")
            raise
        told += runner.server.script.lies_told != 0
    print(f"{job}: {told} runs met a lie, and {failed} ended in an error")
    assert told > JOBS[job] // 2


@pytest.mark.parametrize("field, how, value", [
    ("write.status", How.SET, NO_SPACE), ("check_grow.added_bytes", How.SET, 0),
    ("grow.more", How.SET, 1)])
def test_growth_that_never_makes_room_ends(runner, field, how, value):
    runner.server.set_script([Lie(field, how, value)])
    assert runner.grow().code != 0 and runner.server.script.lies_told
    assert runner.image.with_name("volume").stat().st_size < 64 << 20


def refused(result, words):
    assert result.code in (1, 2) and re.search(words, result.err), result.err


@pytest.mark.parametrize("job", ["sync", "export", "ls", "sync_into"])
@pytest.mark.parametrize("fake_tree", [FakeTree.WIDE, FakeTree.CYCLIC, FakeTree.DEEP])
def test_a_tree_without_end_meets_a_limit(runner, job, fake_tree):
    runner.server.set_script(fake_tree=fake_tree)
    words = {FakeTree.WIDE: "--max-entries|than the volume can hold", FakeTree.DEEP: "--max-depth",
             FakeTree.CYCLIC: "a listing that goes back"}[fake_tree]
    refused(getattr(runner, job)("--max-entries", 20_000, "--max-depth", 500), words)


@pytest.mark.parametrize("job, field, words", [("rm", "unlink.status", "took too long"),
                                               ("ls", "readdir.status", "an invalid status")])
def test_heartbeats_without_end_do_not_keep_a_server_alive(runner, job, field, words):
    runner.server.set_script([Lie(field, How.DAWDLE, 0, 0)])
    assert words in getattr(runner, job)("--server-timeout", 5).err


@pytest.mark.parametrize("job", ["ls", *(["sync", "export"] if LONG else [])])
def test_endless_xattrs_meet_a_limit(runner, job):
    runner.server.set_script(fake_tree=FakeTree.HEAVY)
    refused(getattr(runner, job)(), "bytes of xattrs")


@pytest.mark.parametrize("fake_tree", [FakeTree.WIDE, FakeTree.CYCLIC, FakeTree.HEAVY])
def test_a_listing_without_end_fails_in_a_mount(runner, fake_tree):
    runner.server.set_script(fake_tree=fake_tree)
    runner.mount("--max-entries", 6000)
    assert runner.seen.errors and "a/deep/file" in runner.seen.paths


# The first fills the overlay's index, which only the limit on memory keeps short of 1 GiB.
@pytest.mark.parametrize("fake_tree", [
    pytest.param(FakeTree.WIDE, marks=[pytest.mark.long,
                                       pytest.mark.skipif(SANITIZED,
                                                          reason="optional: needs RLIMIT_AS")]),
    pytest.param(FakeTree.HEAVY, marks=pytest.mark.long), FakeTree.CYCLIC])
def test_a_listing_without_end_fails_in_an_overlay(runner, fake_tree):
    runner.server.set_script(fake_tree=fake_tree)
    assert runner.overlay().code == 0
    assert runner.seen.errors and "a/deep/file" in runner.seen.paths


@pytest.mark.parametrize("job", ["sync", "export"])
@pytest.mark.parametrize("fake_tree", [FakeTree.NO_HOLES, FakeTree.BYTEWISE,
                                       pytest.param(FakeTree.FRAGMENTED, marks=pytest.mark.long)])
def test_data_without_end_is_refused(runner, job, fake_tree):
    runner.server.set_script(fake_tree=fake_tree)
    words = "more data than its inode says" if job == "sync" else "not enough space"
    refused(getattr(runner, job)(), words)


def test_a_hole_without_end_is_refused_even_for_a_pipe(runner):
    runner.server.set_script(fake_tree=FakeTree.DATA_AT_END)
    refused(runner.sandbox.run("export", runner.image), "past 256 TiB")


@pytest.mark.long
def test_a_map_of_holes_without_end_is_cut_short(runner):
    """The archive would be terabytes long, so the pipe is closed once the file has begun."""
    runner.server.set_script(fake_tree=FakeTree.FRAGMENTED)
    process = runner.sandbox.start("export", f"{runner.image}:/fake")
    assert b"GNUSparseFile" in process.stdout.read(1 << 20)
    process.stdout.close()
    finish(process, None)


@pytest.mark.parametrize("job", ["mount", "overlay"])
def test_the_search_for_a_hole_ends(runner, job):
    runner.server.set_script(fake_tree=FakeTree.BYTEWISE)
    assert getattr(runner, job)().code == 0
    assert "fake/0" in runner.seen.paths and not runner.seen.errors


@pytest.mark.parametrize("job", ["sync_into", "rm", "mount_rw"])
def test_removals_that_remove_nothing_are_not_repeated_for_ever(runner, job):
    runner.server.set_script(fake_tree=FakeTree.UNDELETABLE)
    getattr(runner, job)()
    assert 0 < runner.server.script.lies_told < 100


def test_a_directory_is_never_archived_as_a_link_to_a_symlink(runner):
    """Whoever unpacked that would write the directory's entries through the symlink."""
    runner.server.set_script([Lie("readdir.inode", How.SET, 7, nth) for nth in (3, 5)])
    archive = runner.image.with_name("out.tar")
    runner.sandbox.keel("export", runner.image, "-o", archive)
    with tarfile.open(archive) as tar:
        assert tar.getmember("a/alias").issym() and tar.getmember("a/deep").isdir()
