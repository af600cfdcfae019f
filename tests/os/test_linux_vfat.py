"""keel's FAT against Linux's vfat driver, in both directions and around crashes.

A boot takes seconds, so each check is a generator. It yields the visits that it wants Linux to
make, and is sent what Linux saw. One boot serves all the checks that are waiting.
"""

import fcntl
import itertools
import os
import random
import shlex
import shutil
import subprocess
from contextlib import suppress

import pytest

import harness
import linux_vfat
import trees
from guest import LONG_ONLY
from harness import tool
from linux_vfat import Visit

pytestmark = LONG_ONLY

SEED = int(os.environ.get("KEEL_SEED", 1))
KIB = {12: 2000, 16: 8000, 32: 34000}
TIME = 1_600_000_000
# The same zone, as libc and as Linux's driver spell it.
ZONE, OPTIONS = "IST-5:30", "utf8,time_offset=330"
ANCHOR_BYTES = 32
DIRTY = "Volume was not properly unmounted"

NAMES = [
    "UPPER.TXT", "lower.txt", "base.EXT", "STEM.ext", "MiXed.Txt", "noext", "12345678.123",
    "123456789.txt", "a.b.c.d", ".hidden", "..dots", " leading space", "two  spaces .x",
    "plus+comma,semi;eq=[brackets]", "$%'-_@~`!(){}^#&", "exactly13char",
    "exactly twenty-six letters", "n" * 255, "é.txt", "ÜBER.TXT", "straße", "σigma.txt", "Õ.bin",
    "Ελληνικά.кириллица", "日本語" * 28, "😀", "twelve units😀 split", "combining e\u0301",
    "TILDE~1.TXT", "tilde but longer.txt",
]


class Volume:
    """A new FAT image in a directory of its own."""

    def __init__(self, work, bits):
        work.mkdir()
        self.work, self.image = work, work / "fat.img"
        self.command = harness.Keel(harness.BUILD / "keel", work)
        tool("mkfs.fat", "-C", "-F", bits, "-s", 1, "-n", "ORACLE", self.image, KIB[bits])

    def keel(self, *arguments, **options):
        return self.command(*arguments, env=os.environ | {"TZ": ZONE}, **options)

    def stage(self, tree):
        shutil.rmtree(self.work / "source", ignore_errors=True)
        trees.build(self.work / "source", {
            path: trees.File(file[0], mtime=file[1]) if file else
            trees.Dir(mtime=TIME) for path, file in tree.items()})

    def write(self, tree):
        self.stage(tree)
        self.keel("sync", "--delete", "source/", f"{self.image}:/")

    def read(self, image=None):
        out = self.work / "out"
        shutil.rmtree(out, ignore_errors=True)
        self.keel("sync", f"{image or self.image}:/", out)
        return {str(path.relative_to(out)): None if path.is_dir() else
                (path.read_bytes(), int(path.stat().st_mtime)) for path in out.rglob("*")}

    def crashes(self, tree, call, step=1):
        """Copies of the image, each after a sync to `tree` whose server was killed at a `call`."""
        self.stage(tree)
        for nth in itertools.count(1, step):
            copy = self.copy(self.image, f"{call}-{nth}")
            if not self.keel("sync", "--delete", "source/", f"{copy}:/", code=None,
                             under=harness.killed_at(call, nth)).code:
                assert nth > 1
                return
            with copy.open() as locked:
                fcntl.flock(locked, fcntl.LOCK_EX)
            yield copy

    def copy(self, image, name):
        tool("cp", "--sparse=always", image, self.work / f"{name}.img")
        return self.work / f"{name}.img"


def visit(image, script=""):
    return Visit(image, script, OPTIONS)


def assert_same(got, want, what):
    paths = [path for path in got.keys() | want.keys() if got.get(path, 0) != want.get(path, 0)]
    assert not paths, f"{what}, seed {SEED}: " + "; ".join(
        f"{path!r} is {got.get(path, 'missing')!r:.80}, not {want.get(path, 'missing')!r:.80}"
        for path in sorted(paths)[:5])


def assert_clean(seen, tree, what):
    assert (seen.output, seen.log) == ("", ""), what
    assert_same(seen.tree, tree, what)


def assert_sound(image):
    assert len(tool("fsck.fat", "-n", image).splitlines()) == 2


def random_file(choose):
    size = choose.choice([0, 1, 511, 512, 513, choose.randrange(5000)])
    return choose.randbytes(size), 2 * choose.randrange(315_600_000 // 2, 2**30)


def sample(choose):
    paths = [*NAMES, *(f"Sub Directory/deep/ER/{name}" for name in NAMES),
             *(f"big/one long prefix for all {number}.dat" for number in range(300))]
    return {**dict.fromkeys(["Sub Directory", "Sub Directory/deep", "Sub Directory/deep/ER", "big",
                             "empty", "Répertoire"]),
            **{path: random_file(choose) for path in paths},
            "large.bin": (choose.randbytes(200_001), TIME)}


def edited(tree, choose):
    """With a third of the files removed, a third changed, and new ones to fill the gaps."""
    kept = {path: choose.choice([file, random_file(choose)]) if file else None
            for path, file in tree.items() if not file or choose.randrange(3)}
    return kept | {f"big/one long prefix {'x' * choose.randrange(40)} {number}": random_file(choose)
                   for number in range(60)}


def moved(tree, old, new):
    return {new + path[len(old):] if f"{path}/".startswith(f"{old}/") else path: file
            for path, file in tree.items()}


def linux_reads_what_keel_wrote(volume, choose):
    tree = sample(choose)
    volume.write(tree)
    [seen] = yield [visit(volume.image)]
    assert_clean(seen, tree, "as first written")
    assert set(seen.directory_times.values()) == {TIME}

    for _ in range(3):
        tree = edited(tree, choose)
        volume.write(tree)
    volume.keel("mv", "fat.img:/Sub Directory/deep", "fat.img:/empty/Moved Here")
    tree = moved(tree, "Sub Directory/deep", "empty/Moved Here")
    assert_sound(volume.image)
    [seen] = yield [visit(volume.image)]
    assert_clean(seen, tree, "after edits")


def both_find_a_file_by_its_alias(volume, choose):
    tree = {f"Program Files {number}.text": (b"%d\n" % number, TIME) for number in range(12)}
    volume.write(tree)
    listing = tool("mdir", "-i", volume.image, "::").splitlines()
    aliases = {line[line.index("Program"):]: ".".join(line.split()[:2])
               for line in listing if "Program" in line}
    assert aliases.keys() == tree.keys()
    script = "".join(f"cat {shlex.quote(aliases[name].lower())}\n" for name in tree)
    [seen] = yield [visit(volume.image, script + "echo linux >'Program Files by Linux.text'")]
    assert seen.output == "".join(data.decode() for data, _ in tree.values())
    assert_sound(volume.image)
    alias = next(line for line in tool("mdir", "-i", volume.image, "::").splitlines()
                 if "by Linux" in line).split()[:2]
    assert volume.keel("cat", f"fat.img:/{'.'.join(alias)}").out == "linux\n"


def script_to_write(tree):
    """The contents are text of the same sizes, so it returns the tree that results too."""
    lines, written = [], {}
    for number, (path, file) in enumerate(tree.items()):
        name = shlex.quote(f"./{path}")
        text = file and (f"{number} " * len(file[0]))[:min(len(file[0]), 3000)]
        lines.append(f"printf %s '{text}' >{name}; touch -d @{file[1]} {name}" if file else
                     f"mkdir {name}")
        written[path] = file and (text.encode(), file[1])
    return "\n".join(lines) + "\n", written


def keel_reads_what_linux_wrote(volume, choose, shortname="mixed"):
    tree = {path: file for path, file in sample(choose).items()
            if not path.startswith("big/") or path.endswith(("0.dat", "5.dat"))}
    script, tree = script_to_write(tree)
    [seen] = yield [Visit(volume.image, script, f"{OPTIONS},shortname={shortname}")]
    assert_clean(seen, tree, "Linux's own view")
    assert_same(volume.read(), tree, "as Linux wrote it")

    [seen] = yield [visit(volume.image, """
        rm big/*5.dat lower.txt
        for n in $(seq 40); do seq $n >>one; seq 100 >>"two, in turns with one"; done
        mv 'Sub Directory/deep' 'Répertoire/A New Name'
        mv MiXed.Txt noext
        truncate -s 700 large.bin
        dd if=one of=gap bs=1000 seek=9 2>/dev/null
        rmdir empty
        """)]
    assert (seen.output, seen.log) == ("", "") and "Répertoire/A New Name/ER/😀" in seen.tree
    assert_same(volume.read(), seen.tree, "after Linux's edits")

    tree = edited(seen.tree, choose)
    volume.write(tree)
    assert_sound(volume.image)
    [seen] = yield [visit(volume.image)]
    assert_clean(seen, tree, "after keel's edits of that")


def keel_reads_lower_case_short_names(volume, choose):
    yield from keel_reads_what_linux_wrote(volume, choose, "winnt")


OLD = {"kept": None, "kept/a file.txt": (b"k" * 900, TIME), "gone": None,
       "gone/inner.txt": (b"g" * 900, TIME), "replaced.bin": (b"o" * 3000, TIME)}
NEW = {"kept": None, "kept/a file.txt": (b"k" * 900, TIME), "replaced.bin": (b"n" * 5000, TIME + 2),
       "A New Directory": None,
       **{f"A New Directory/new file {n}": (b"%d" % n * 300, TIME) for n in range(12)}}


def differ_only_by_an_anchor(a, b):
    changes = subprocess.run(["cmp", "-l", a, b], capture_output=True, check=False)
    return changes.stdout.count(b"\n") <= ANCHOR_BYTES


def a_crash_is_dirty_until_it_is_recovered(volume, choose):
    """The anchor is written before the mark is set, and erased after it is cleared."""
    volume.write(OLD)
    images = [*volume.crashes(NEW, "fdatasync"), *volume.crashes(NEW, "pwrite64", 3)]
    expected = [volume.read(image) for image in images]
    assert OLD in expected and NEW in expected and all(tree in (OLD, NEW) for tree in expected)
    dirty = []
    for image, tree in zip(images, expected):
        crashed = volume.copy(image, f"dirty-{image.stem}")
        volume.keel("recover", f"{image}:/")
        assert_sound(image)
        if not differ_only_by_an_anchor(crashed, volume.image if tree == OLD else image):
            dirty.append(crashed)
    assert len(dirty) >= 4

    seen = yield [visit(image) for image in images + dirty]
    for image, view, tree in zip(images, seen, expected):
        assert_clean(view, tree, f"{image.name}, recovered")
    for image, view in zip(dirty, seen[len(images):]):
        assert DIRTY in view.log, image.name


# Each changes a different part of the volume, from much of it to a single sector.
WORK = {
    "fill": "mkdir linux; yes | head -c 400000 >linux/large",
    "create": "echo linux >'by Linux.txt'",
    "create elsewhere": "yes | head -c 9000 >kept/new",
    "append": "echo linux >>'kept/a file.txt'",
    "empty file in a removed directory": "mkdir -p gone; : >gone/empty",
    "overwrite in a removed directory":
        "mkdir -p gone; echo linux | dd of=gone/inner.txt conv=notrunc 2>/dev/null",
    "overwrite of a replaced file": "echo linux | dd of=replaced.bin conv=notrunc 2>/dev/null",
    "remove": "rm -r kept",
}


def outcomes(left):
    """The tree that Linux left, or, if it changed nothing that the commit does, both changes."""
    changed = {path for path in left.keys() | OLD.keys() if left.get(path, 0) != OLD.get(path, 0)}
    if not all(path.startswith("kept/") and path in left for path in changed):
        return [left]
    return [left, NEW | {path: left[path] for path in changed}]


def the_log_is_never_replayed_over_linuxs_work(volume, choose):
    volume.write(OLD)
    visits = [visit(volume.copy(image, f"{image.stem}, {name}"), script)
              for image in volume.crashes(NEW, "fdatasync") for name, script in WORK.items()]
    before = yield visits
    shown = [volume.read(each.image) for each in visits]
    for each, seen, tree in zip(visits, before, shown):
        assert not seen.output and seen.tree not in (OLD, NEW), each.image.name
        assert tree in outcomes(seen.tree), each.image.name
        volume.keel("recover", f"{each.image}:/", code=None)
    after = yield [visit(each.image) for each in visits]
    for each, seen, tree in zip(visits, after, shown):
        assert_same(seen.tree, tree, f"{each.image.name}, after recovery")


CHECKS = [linux_reads_what_keel_wrote, both_find_a_file_by_its_alias, keel_reads_what_linux_wrote,
          keel_reads_lower_case_short_names, a_crash_is_dirty_until_it_is_recovered,
          the_log_is_never_replayed_over_linuxs_work]


@pytest.mark.parametrize("bits", KIB)
def test_keel_and_linux_agree(tmp_path, bits):
    harness.need_qemu()
    checks = [check(Volume(tmp_path / check.__name__, bits), random.Random(SEED))
              for check in CHECKS]
    waiting = {check: next(check) for check in checks}
    for number in itertools.count():
        visits = [*itertools.chain(*waiting.values())]
        if not visits:
            break
        seen = iter(linux_vfat.boot(tmp_path / f"boot-{number}", visits))
        for check in list(waiting):
            with suppress(StopIteration):
                waiting[check] = check.send([next(seen) for _ in waiting.pop(check)])
