"""The patterns of `keel sync` mean what they mean to rsync, which these tests run beside it."""

import os
import random
import shutil

import pytest

from harness import LONG, mkfs, mksquashfs, tool
from syncing import pair, refused
from trees import Dir, Symlink, build

FILES = ["a", "b", "ab", "a.c", "B1", "é", "a b", "a\\b", "[a]", "*", "-", "!", "+ a", "]", "^"]
FOLDERS = ["d", "e", "da", "d.c", "d*"]
WILDCARDS = ["*", "*", "**", "**", "***", "?", "??", "[a-d]", "[!a]", "[^d]", "[]a]", "[a-]",
             "[d-a]", "[\\]-a]", "[[:upper:]]", "[[:punct:]1]", "[![:alpha:]]", "[[:a]", "\\*",
             "\\"]
FLAWS = ["[", "[[:nope:]]", "[^/]", "/"]


def paths(root):
    return {os.path.relpath(os.path.join(directory, name), root)
            for directory, directories, files in os.walk(root) for name in directories + files}


def random_paths(rng):
    """No name is a file in one tree and a directory in another."""
    return {"/".join([*rng.choices(FOLDERS, k=rng.randrange(4)), rng.choice(FILES)]): ""
            for _ in range(30)}


def random_pattern(rng, near):
    """A part of the path `near`, with wildcards in place of some of it."""
    names = near.split("/")
    start = rng.randrange(len(names))
    pattern = "/".join(names[start:rng.randint(start + 1, len(names))])
    for _ in range(rng.randrange(4)):
        at = rng.randint(0, len(pattern))
        wildcard = rng.choice(FLAWS if rng.random() < 0.03 else WILDCARDS)
        pattern = pattern[:at] + wildcard + pattern[at + rng.choice([0, 1, 1, 1, 2, 4]):]
    pattern = (rng.choice(["", "", "", "/", "/", "**/", "*/", "/**/"]) + pattern
               + rng.choice(["", "", "", "", "/", "/*", "/**", "/***", "/***/"]))
    return rng.choice(["", "", "", "", "- ", "+ "]) + (pattern if pattern.strip("/") else "a")


@pytest.mark.parametrize("seed", range(200 if LONG else 4))
def test_random_patterns_select_what_rsync_selects(keel, memory, seed):
    rng = random.Random(seed)
    new, old = random_paths(rng), random_paths(rng)
    source, start = build(memory / "source", new), build(memory / "start", old)
    for step in range(16):
        flags = [rng.choice(["--exclude=", "--exclude=", "--include="])
                 + ("!" if rng.random() < 0.03 else random_pattern(rng, rng.choice([*new, *old])))
                 for _ in range(rng.randint(1, 6))] + ["--delete", "--force"] * (step % 2)
        ours, theirs = (shutil.copytree(start, memory / f"{who}{step}") for who in "ot")
        keel("sync", *flags, source, ours)
        tool("rsync", "-a", *flags, f"{source}/", theirs)
        assert paths(ours) == paths(theirs), flags


TREE = {"a.log", "logs/b.log", "logs/old/c.log", "logs/old/d.txt", "x/logs/e.log", "x/[a]",
        "x/a\\b"}


@pytest.mark.parametrize("flags, excluded", [
    (["--exclude=logs/**.log"], {"logs/b.log", "logs/old/c.log", "x/logs/e.log"}),
    (["--exclude=/logs/**/*.log"], {"logs/old/c.log"}),
    (["--exclude=**/a.log"], {"a.log"}),
    (["--exclude=/**/a.log"], set()),
    (["--exclude=/l**t"], {"logs/old/d.txt"}),
    (["--exclude=a\\b", "--exclude=\\[a]"], {"x/a\\b", "x/[a]"}),
    (["--exclude=a\\b*"], set()),
    (["--include=b.log", "--exclude=/logs/*"], {"logs/old/c.log", "logs/old/d.txt"}),
    (["--include=/logs/***", "--exclude=*"], {"a.log", "x/logs/e.log", "x/[a]", "x/a\\b"}),
    (["--exclude=*", "--exclude=!", "--exclude=- *.txt"], {"logs/old/d.txt"}),
])
def test_a_pattern_hides_and_protects_in_images_too(keel, work, flags, excluded):
    full = build(work / "full", dict.fromkeys(TREE, "x"))
    keel("sync", *flags, mksquashfs(full, work / "full.sqfs"), "copy")
    assert paths(work / "copy") & TREE == TREE - excluded
    disk = mkfs(work / "disk.img", "ext4", "8M")
    keel("cp", "-r", full, f"{disk}:/")
    keel("sync", "--delete", "--force", *flags, build(work / "bare", {}), f"{disk}:/full")
    assert set(keel("ls", "-R", f"{disk}:/full").out.splitlines()) & TREE == excluded


@pytest.mark.parametrize("slash", ["", "/"])
def test_the_anchor_is_the_source_itself(keel, work, slash):
    build(work / "site", {"key": "", "site/key": "", "page": ""})
    keel("sync", "--exclude=/key", f"site{slash}", "www")
    assert paths(work / "www") == {"page", "site", "site/key"}


@pytest.mark.parametrize("mark, end", [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_a_file_of_patterns_is_read_as_it_is_saved(keel, work, mark, end):
    build(work / "src", dict.fromkeys(["key", "a.o", "keep.o", "#a", ";b", "c", "c "], ""))
    lines = ["key", "", "#a", ";b", "+ keep.o", "*.o", "c "]
    (work / "rules").write_bytes((mark + end.join(lines)).encode())
    keel("sync", "--exclude-from=rules", "src", "one")
    assert paths(work / "one") == {"keep.o", "#a", ";b", "c"}
    with open(work / "rules", "rb") as rules:
        keel("sync", "--exclude=a.o", "--include-from=-", "--exclude=*", "src", "two", stdin=rules)
    assert paths(work / "two") == {"key", "keep.o", "c "}


def test_a_file_of_patterns_that_cannot_be_read_stops_the_sync(keel, work):
    source, dest = pair(work, {"a": ""}, {"data": ""})
    (work / "wide").write_text("data\n", "utf-16")
    assert "UTF-16" in refused(keel, dest, "--delete", "--exclude-from=wide", source, dest,
                               code=2)["error"]
    assert refused(keel, dest, "--delete", "--exclude-from=none", source, dest)["path"] == "none"


@pytest.mark.parametrize("pattern", ["data//db", "data/db[", "*/[[:word:]]b", "db*\\", "d[^/]",
                                     "../data", "data/."])
def test_a_pattern_that_can_match_nothing_is_reported(keel, work, pattern):
    source, dest = pair(work, {"a": ""}, {"data/db": ""})
    report = refused(keel, dest, "--delete", "--exclude", pattern, source, dest)
    assert f'"{pattern}" can match nothing' in report["error"]
    assert "can match nothing" in keel("sync", "--exclude", pattern, source, dest).err


@pytest.mark.parametrize("pattern", ["+ ", "a" * 4096], ids=["empty", "endless"])
def test_an_empty_or_endless_pattern_is_bad_usage(keel, work, pattern):
    source, dest = pair(work, {"a": ""}, {})
    assert "pattern" in refused(keel, dest, "--exclude", pattern, source, dest, code=2)["error"]


def test_stars_do_not_backtrack(keel, work):
    """A matcher that did would not end."""
    path = "/".join(["a" * 200] * 12)
    build(work / "src", {path: ""})
    stars = ["b" + "*a" * 100, "*a" * 100 + "b", "b" + "**a" * 500, "**a*a" * 300 + "**b**"]
    keel("sync", *(f"--exclude={pattern}" for pattern in stars), "src", "dest")
    assert (work / "dest" / path).exists()


@pytest.mark.parametrize("pattern", ["/lib64/app/*.key", "lib64/**.key"])
def test_a_pattern_holds_through_a_kept_symlink(keel, work, pattern):
    source, dest = pair(work, {"lib64/app/new.key": "", "lib64/app/new": "", "usr/lib": Dir()},
                        {"lib64": Symlink("usr/lib"), "usr/lib/app/old.key": "",
                         "usr/lib/app/old": ""})
    keel("sync", "--delete", "--keep-dirlinks", "--exclude", pattern, source, dest)
    assert paths(dest / "usr/lib/app") == {"new", "old.key"}
