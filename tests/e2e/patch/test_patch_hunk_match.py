"""keel patch: where hunks go in files that repeat themselves, and what the search costs."""

import difflib
import random
import re

import pytest

from editing import contents
from harness import LONG, finish
from trees import build


def hunk(at, before, old, new, after):
    lines = [(" ", before), ("-", old), ("+", new), (" ", after)]
    around = len(before) + len(after)
    return (f"@@ -{at + 1},{around + len(old)} +{at + 1},{around + len(new)} @@\n"
            + "".join(f"{sign}{line}\n" for sign, part in lines for line in part))


def write(work, files, hunks):
    (work / "diff").write_text("".join(f"--- a/{name}\n+++ b/{name}\n{''.join(hunks[name])}"
                                       for name in files))
    return build(work / "root", {name: "".join(f"{line}\n" for line in lines)
                                 for name, lines in files.items()})


def nearest(lines, wanted, aim):
    """By trying every place: all that match and are nearest."""
    places = [at for at in range(len(lines)) if lines[at:at + len(wanted)] == wanted]
    least = min((abs(at - aim) for at in places), default=0)
    return [at for at in places if abs(at - aim) == least]


@pytest.mark.parametrize("seed", range(30 if LONG else 1))
def test_a_hunk_goes_to_the_nearest_match_with_the_least_fuzz(keel, work, seed):
    rng, files, hunks, expected = random.Random(seed), {}, {}, {}
    for name in map(str, range(400)):
        period = rng.choices("ab", k=rng.randint(1, 40))
        lines = files[name] = (period * 150)[:rng.randint(1, 150)]
        gap = rng.randrange(len(lines))
        lines[gap:gap] = "c" * rng.choice([0, 300])
        wanted, aim = rng.choices("ab", k=7), rng.randrange(len(lines) + 10)
        hunks[name] = [hunk(aim, wanted[:3], wanted[3:4], ["new"], wanted[4:])]
        for fuzz in range(3):
            if places := nearest(lines, wanted[fuzz:7 - fuzz], aim + fuzz):
                break
        expected[name] = (places[0] - fuzz - aim, fuzz) if len(places) == 1 else None
    report = keel.json("patch", "-F2", "-C", write(work, files, hunks), "diff", code=1)
    moved = {item["path"]: (item["offset"], item["fuzz"]) for item in report["offsets"]}
    failed = {item["path"]: None for item in report["failures"]}
    assert dict.fromkeys(files, (0, 0)) | moved | failed == expected


@pytest.mark.parametrize("seed", range(30 if LONG else 1))
def test_shuffled_hunks_with_their_blank_ends_trimmed(keel, work, seed):
    rng, files, hunks, expected = random.Random(seed), {}, {}, {}
    for name in map(str, range(100)):
        files[name] = rng.choices(["", "", "\tx", "y"], k=80)
        new = list(files[name])
        for at in rng.sample(range(80), 4):
            new[at:at + rng.randrange(2)] = [f"new {at}"]
        text = "\n".join([*difflib.unified_diff(files[name], new, lineterm="")][2:]) + "\n"
        hunks[name] = [re.sub(r"(?m)^ (?=\t|$)", "", part).rstrip("\n") + "\n"
                       for part in re.split(r"(?m)^(?=@@)", text)[1:]]
        rng.shuffle(hunks[name])
        expected[name] = "".join(f"{line}\n" for line in new).encode()
    root = write(work, files, hunks)
    assert keel.json("patch", "-C", root, "diff")["offsets"] == []
    assert contents(root) == expected


COUNT = 40000 if LONG else 10000


@pytest.mark.parametrize("stated, more", [(2, []), (1, [hunk(3, ["b {"], ["y"], ["Y"], ["}"])])])
def test_a_hunk_that_only_lacks_context_does_not_go_to_the_end(keel, work, stated, more):
    lines = ["a {", "x", "}", "b {", "y", "}", "c {", "z", "}"]
    root = write(work, {"f": lines}, {"f": [hunk(stated, ["}"], [], ["new"], []), *more]})
    assert "at the file's end" in keel("patch", "-C", root, "diff", code=1).err
    keel("patch", "-F1", "-C", root, "diff")
    lines[3:5] = ["new", "b {", "Y" if more else "y"]
    assert (root / "f").read_text().splitlines() == lines


def test_a_hunk_with_full_context_follows_the_end(keel, work):
    ending = ["x", "y", "}"]
    root = write(work, {"f": ending * 2}, {"f": [hunk(0, ending, [], ["new"], [])]})
    keel("patch", "-C", root, "diff")
    assert (root / "f").read_text().splitlines() == ending * 2 + ["new"]


def common_lines_in_a_new_order():
    return [*"abcodefghi"] * COUNT, [hunk(10 * at, "abc", "o", "n", "edg") for at in range(COUNT)]


def long_prefixes_of_many_lengths():
    return ["0"] * 10 * COUNT + ["1"], [hunk(at, "0" * at, "0", "n", "010")
                                        for at in range(1, COUNT // 25)]


def endings_that_the_file_lacks():
    return ["0"] * 10 * COUNT, [hunk(10 * at, "000", ["0\r"], "n", "000") for at in range(COUNT)]


def more_hunks_than_places():
    return [*"aoc"] * COUNT, [hunk(0, "a", "o", "n", "c")] * 2 * COUNT


def matches_far_from_every_hunk():
    return [*"xo"] * 5 * COUNT + [*"aoc"] * (COUNT // 2), [hunk(10 * at, "a", "o", "n", "c")
                                                           for at in range(COUNT)]


def one_hunk_with_endless_context():
    return ["0"] * 10 * COUNT + ["1"], [hunk(0, "0" * 4 * COUNT, "11", "n", "0" * 4 * COUNT)]


@pytest.mark.parametrize("fuzz", [0, 65535])
@pytest.mark.parametrize("shape", [
    common_lines_in_a_new_order, long_prefixes_of_many_lengths, endings_that_the_file_lacks,
    more_hunks_than_places, matches_far_from_every_hunk, one_hunk_with_endless_context])
def test_mismatches_in_a_file_that_repeats(keel, work, shape, fuzz):
    """Trying each place for each hunk would take minutes. The limit only ends such a hang."""
    lines, hunks = shape()
    root = write(work, {"f": lines}, {"f": [*hunks, hunk(0, "", ["nowhere"], "", "")]})
    process = keel.start("patch", f"-F{fuzz}", "-C", root, "diff", under=["prlimit", "--cpu=20"])
    assert "nothing was changed" in finish(process, 1).err
