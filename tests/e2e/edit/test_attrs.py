"""chmod, chown and touch, compared with coreutils on the host and in an image."""

import os
import random
import shutil
import struct
import time

import pytest

from coreutils import Comparison, words
from e2fsprogs import ext, fsck, listing
from editing import kill_at_calls
from fat_tools import digest, fat
from fat_tools import fsck as fsck_fat
from harness import LONG, tool
from syncing import acl
from trees import Dir, File, HardLink, Special, Symlink, assert_same, build, snapshot

ACL_ACCESS = "system.posix_acl_access"
CAPABILITY = {"security.capability": struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)}
SEEDS = range(20 if LONG else 1)
PLACES = pytest.mark.parametrize("in_image", [False, True], ids=["host", "image"])

TREE = {
    "f": File("one", mode=0o644), "x": File("two", mode=0o6755), "g": File("", mode=0o2640),
    "d": Dir(mode=0o2755), "d/twin": HardLink("f"), "d/again": HardLink("f"),
    "d/acl": File("", xattrs={ACL_ACCESS: acl(9, 4), "user.note": b"kept"}),
    "d/sub": Dir(mode=0o5700), "d/sub/pipe": Special("fifo"), "d/out": Symlink("../x"),
    "to-f": Symlink("f"), "to-d": Symlink("d"), "nowhere": Symlink("void"), "loop": Symlink("loop"),
}
OPERANDS = [*TREE, "to-d/", "d/.", "f/", "missing", "to-d/sub/.."]


def random_mode(rng):
    def action():
        letters = rng.choice("ugo") if rng.random() < 0.2 else "".join(
            rng.sample("rwxXst", rng.randrange(4)))
        return rng.choice("+-=") + letters

    def clause():
        if rng.random() < 0.1:
            return f"{rng.choice('+-=')}{rng.randrange(0o10000):o}"
        return "".join(rng.sample("ugoa", rng.randrange(3))) + "".join(
            action() for _ in range(rng.randint(1, 2)))

    if rng.random() < 0.2:
        return f"{rng.randrange(0o10000):0{rng.randint(1, 6)}o}"
    mode = ",".join(clause() for _ in range(rng.randint(1, 3)))
    at = rng.randrange(len(mode) + 1)
    return mode if rng.random() < 0.9 else mode[:at] + rng.choice("z,8u7=") + mode[at:]


@pytest.mark.root
@PLACES
@pytest.mark.parametrize("seed", SEEDS)
def test_random_modes_end_as_under_coreutils(keel, in_image, seed):
    rng, both = random.Random(seed), Comparison(keel, TREE, in_image, ignore={"mtime"})
    for _ in range(60 if LONG else 3 if in_image else 15):
        operands = rng.choice([f"@/{rng.choice(OPERANDS)}", "@/f @/d @/x @/g"])
        command = f"chmod {rng.choice(['', '-R'])} -- {random_mode(rng)} {operands}"
        both.run(command, rng.choice([0o022, 0o077, 0o002, 0]))
        both.check(command)


@pytest.mark.root
@PLACES
@pytest.mark.parametrize("seed", SEEDS)
def test_random_owners_end_as_under_coreutils(keel, in_image, seed):
    spec = TREE | {"d/ping": File("", mode=0o4755, xattrs=CAPABILITY)}
    rng, both = random.Random(seed), Comparison(keel, spec, in_image, ignore={"mtime"})
    both.run("chown 0:0 @/d/ping @/g")
    both.check()
    for _ in range(30 if LONG else 2 if in_image else 8):
        owner = rng.choice(["7", "+8:+9", ":0", "0", "7:", "4294967294:5", "4294967295", ":", "1x"])
        command = f"chown {rng.choice(['', '-R', '-h', '-hRf'])} {owner} @/{rng.choice(OPERANDS)}"
        both.run("chmod ug+s @/x @/g @/d")
        both.run(command)
        both.check(command)


@pytest.mark.parametrize("in_image", [False] + [True] * LONG)
def test_minus_modes_and_references_are_as_in_coreutils(keel, in_image):
    both = Comparison(keel, TREE, in_image, ignore={"mtime", "owner"})
    for command in ("chmod -x @/x", "chmod @/f -w -R", "chmod -fv -x -w,u+rw @/g @/to-f",
                    "chmod --reference @/to-d @/f", "chmod -c --reference @/x @/d/acl",
                    "chmod -6000 @/d", "chmod --reference @/missing @/f"):
        both.run(command)
        both.check(command)


def test_the_umask_keeping_a_bit_is_a_warning(keel, work):
    build(work, {"f": File("", mode=0o666)})
    assert "gives the mode 466, and not 444" in keel("chmod", "-w", "f", umask=0o022).err
    assert snapshot(work)["f"].mode == 0o466
    ext(work / "disk.img", build(work / "tree", {"f": File("", mode=0o666)}), size="2M")
    assert keel("chmod", "--grow", "-w", "disk.img:/f").err.count("gives the mode 466") == 1


DATES = [
    "-d @0", "-d @1700000000.123456789", "-d @-1.25", "-d @1x", "-d 2024-02-29", "-d 2023-02-29",
    "-d 2024-07-01T12:30", "-d '2024-01-01 12:30:45,5'", "-d 2024-07-01T12:30:45.25Z",
    "-d 2024-07-01T12:30:45+05:30", "-d '2024-07-01 12:30:45.000000001 -0800'", "-d 20240701",
    "-d '2024-07-01 12:30 UTC'", "-d 2024-07-01T12:30-03", "-d 2024-03-10T02:30", "-d 2024-13-01",
    "-d 'Mon, 01 Jul 2024 12:30:45 +0200'", "-d 'Mon Jul  1 12:30:45 UTC 2024'",
    "-d 2024-07-01T25:00", "-t 202407011230.45", "-t 6907011230", "-t 0107011230", "-t 07011230",
    "-t 202412312359.60", "-t 202402301200", "-t 2024070112301", "-t 07011230.5",
    "-d '1 day agog'", "-d '2 ages ago'",
]


def test_dates_are_read_as_by_coreutils(keel, work, monkeypatch):
    monkeypatch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
    both = Comparison(keel, {"f": ""}, in_image=False)
    for date in DATES:
        both.run(f"touch {date} @/f")
        both.check(date)


@pytest.mark.parametrize("date", ["yesterday", "-9 months"] + [
    "2 hours ago", "1 week ago", "90min ago", "3 years ago", "0 sec", "-1 second"] * LONG)
def test_a_relative_date_counts_from_the_present(keel, work, date):
    ext(work / "disk.img", size="2M")
    keel("touch", "-d", date, "disk.img:/f", env=os.environ | {"SOURCE_DATE_EPOCH": "1700000000"})
    wanted = tool("date", "+%s", "-ud", f"2023-11-14T22:13:20Z {date}")
    assert listing(keel, "disk.img")["f"]["mtime"] == int(wanted)


@pytest.mark.parametrize("in_image", [False] + [True] * LONG)
def test_touch_ends_as_under_coreutils(keel, in_image):
    both = Comparison(keel, TREE, in_image, ignore={"owner"})
    for second, rest in enumerate([
            "@/new @/new @/f", "-c @/missing @/no/such @/x", "-m @/to-f @/d", "-h @/to-d @/loop",
            "@/nowhere", "-h @/missing", "-hc @/missing", "@/no/such", "@/missing/", "@/f/",
            "@/loop", "-am @/d/sub/pipe @/to-d/", "@/d/born @/d"]):
        both.run(f"touch -d @{second}.5 {rest}", 0o027)
    both.run("touch -r @/to-f @/g")
    both.run("touch -h -r @/to-d @/d/out")
    both.run("touch -d @99 @/d/sub @/d")
    both.check()


def test_touch_takes_the_present_and_leaves_the_access_time(keel, work):
    build(work, {"f": ""})
    os.utime(work / "f", (5, 5))
    start = time.time()
    assert keel.json("touch", "f", "new", "-v")["created"] == 1
    assert start <= os.stat(work / "f").st_mtime == os.stat(work / "new").st_mtime <= time.time()
    assert os.stat(work / "f").st_atime == 5


def test_the_root_of_an_image_is_an_operand_like_any_other(user, work):
    image = ext(work / "disk.img", build(work / "tree", {"d/f": ""}))
    user.own(image)
    user("chown", "-R", "7:8", "disk.img:/")
    user("chmod", "-R", "a=rX", "disk.img:/")
    user("touch", "-d", "@1234", "disk.img:/")
    user("chown", "--reference", "disk.img:/d", "disk.img:/d/*")
    root = " ".join(tool("debugfs", "-R", "stat /", image).split())
    assert "Mode: 0555" in root and "User: 7 Group: 8" in root and "mtime: 0x000004d2" in root
    assert {path: (entry["mode"], entry["uid"]) for path, entry in listing(user, image).items()} \
        == {"d": ("555", 7), "d/f": ("444", 7), "lost+found": ("555", 7)}
    fsck(image)


def test_under_an_epoch_the_caller_leaves_no_trace(keel, user, work):
    build(work, {"input": "text" * 20_000})
    first = ext(work / "first", build(work / "tree", TREE), size="2M")
    second = shutil.copy(first, work / "second")
    user.own(second)
    for who, image, zone, umask in (keel, first, "UTC", 0), (user, second, "<+09>-9", 0o077):
        options = {"env": os.environ | {"SOURCE_DATE_EPOCH": "1700000000", "TZ": zone},
                   "umask": umask}
        for command in "chmod -R +wX @/d", "chown -R 7:8 @/", "ln -s a @/d", "ln @/x @/d":
            who(*words(command, f"{image}:"), **options)
        with open(work / "input", "rb") as file:
            stdin = {"stdin": file} if umask else {"under": ["sh", "-c", 'cat input | "$@"', "-"]}
            who("cp", "-", f"{image}:/new", **options, **stdin)
    assert digest(first) == digest(second)
    assert listing(keel, first)["new"]["size"] == 80_000


def test_symlinks_to_the_host_are_followed_inside_the_image(keel, work):
    outside = build(work / "outside", {"f": "host"})
    inside = f"{str(outside)[1:]}/f"
    ext(work / "disk.img", build(work / "tree", {"abs": Symlink(f"/{inside}"), inside: "image"}))
    before = snapshot(outside)
    for command in ["chmod", "600"], ["chown", "7"], ["touch", "-d@9"]:
        keel(*command, "disk.img:/abs")
    found = listing(keel, "disk.img")[inside]
    assert (found["mode"], found["uid"], found["mtime"]) == ("600", 7, 9)
    assert_same(outside, before)


@pytest.mark.root
def test_a_user_changes_a_directory_whose_parent_is_not_theirs(user, work):
    home = build(work / "homes", {"me/d/f": "", "me/theirs": ""}) / "me"
    user.own(home)
    user("chmod", "-R", "go=", home)
    user("touch", "-d", "@77", home)
    assert (home.stat().st_mode & 0o777, home.stat().st_mtime) == (0o700, 77)
    user("chmod", "-R", "a=r", home / "d")
    assert "searchable beforehand" in user("chmod", "-R", "u+X", home / "d", code=1).err
    user("chmod", "u+x", home / "d")

    os.chown(home / "theirs", 0, 0)
    before = snapshot(home)
    for command in ["chmod", "-R", "o+r", home], ["chown", "0", home / "d"], \
            ["touch", home / "new", home / "theirs"]:
        assert user.json(*command, code=1)["kind"] == "not_permitted"
    assert_same(home, before, ignore={"mtime"})


def test_a_dry_run_lists_what_would_change(keel, work):
    root = build(work / "root", {"a": File("", mode=0o600), "b": "", "l": Symlink("a")})
    before = snapshot(root)
    report = keel.json("chmod", "-nR", "go+r", "root")
    assert [(change["path"], change["attrs"]) for change in report["changes"]] \
        == [("root/a", ["mode"])]
    assert (report["attrs_changed"], report["unchanged"]) == (1, 3)
    keel("chmod", "go+r", "root/a", "root/missing", code=1)
    assert_same(root, before)


def test_h_alone_still_asks_for_help(keel):
    for command in "chmod", "chown", "touch":
        text = keel(command, "-h").out
        assert "-h, --no-dereference" in text and "-h, --help" not in text


def test_fat_takes_times_ignores_modes_and_refuses_owners(keel, work):
    image = fat(work / "image", build(work / "tree", {"Old": "x"}))
    before = digest(image)
    assert keel("chmod", "-R", "+x", "image:/old", "image:/").err.count("stores no modes") == 1
    assert keel.json("chmod", "+x", "image:/missing", code=1)["kind"] == "not_found"
    assert keel.json("chown", "-R", "root:root", "image:/")["unchanged"] == 2
    for owner in "pi", "0:7":
        assert "stores no owners" in keel("chown", owner, "image:/old", code=1).err
    assert digest(image) == before
    keel("touch", "-d", "@1700000001", "image:/ssh", "image:/SSH", "image:/old", "image:/")
    assert {path: entry["mtime"] for path, entry in listing(keel, image).items()} \
        == {"Old": 1700000000, "ssh": 1700000000}
    fsck_fat(image)


@pytest.mark.root
def test_a_killed_chown_leaves_the_old_owners_or_the_new(keel, work):
    def fresh():
        tool("rm", "-rf", work / "root")
        return build(work / "root", TREE | {"d/ping": File("", mode=0o4755, xattrs=CAPABILITY)})

    seen = kill_at_calls(keel, fresh, ["chown", "-R", "7:8", "root/d", "root/x"],
                         ["fchownat", "unlinkat"], 1 if LONG else 4)
    assert seen["old"] and seen["new"], seen
