"""Globs in the paths of images and archives, against what bash expands in the same tree."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from e2fsprogs import ext, fsck
from editing import change_set, contents
from harness import LONG, Keel, killed_at, mkfs, tool
from trees import build

FILES = [
    "a", "ab", "abc", "b.log", "B.LOG", ".hidden", ".h.log", "-", "]", "[", "a]", "[x", "x\\",
    "!", "^", "a b", "new\nline", "é", "éa", "日本", "7", "a-b", "d/1.log", "d/.2.log",
    "d/e/3.log", "d.x/1.log", "d-x/1.log", "c:/colon", "stars/*", "stars/?", "stars/[ab]",
    "stars/a", "stars/bb", ".dot/in",
]
LINKS = {"to-d": "d", "d/up": "..", "to-a": "a", "dangling": "none", "loop": "loop"}


def make_tree(root: Path) -> Path:
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"<{name}>")
    for name, target in LINKS.items():
        (root / name).symlink_to(target)
    return root


@pytest.fixture
def tree(work: Path) -> Path:
    return make_tree(work / "tree")


@pytest.fixture
def image(work: Path, tree: Path) -> Path:
    return ext(work / "i.img", tree)


def bash_expands(root: Path, patterns: list[str]) -> list[list[str]]:
    """Each pattern's matches. One that has none, or that exists, is itself if that exists."""
    words = [pattern.replace("\n", "'\n'") for pattern in patterns]
    script = "set +H; shopt -s nullglob\n" + "".join(f"printf '%s\\0' {word} /\n" for word in words)
    said = tool("bash", "-s", input=script.encode(), cwd=root, env={"LC_ALL": "C.UTF-8"})
    groups: list[list[str]] = [[]]
    for word in said.split("\0")[:-1]:
        if word == "/":
            groups.append([])
        elif os.path.lexists(f"{root}/{word}"):
            groups[-1].append(word)
    return [[pattern] if os.path.lexists(f"{root}/{pattern}") else group
            for pattern, group in zip(patterns, groups)]


def keel_expands(keel: Keel, image: str, pattern: str, *flags: str) -> list[str]:
    report = keel("stat", "--json", *flags, f"{image}:/{pattern}", code=None).json
    assert report["ok"] or report["kind"] in ("not_found", "not_directory", "loop"), report
    return [entry["path"].removeprefix(f"{image}:/") for entry in report["entries"]]


PATTERNS = [
    "*", ".*", "*.log", "?", "??", "a*", "*/", "*/*", "*/*/*.log", "*/1.log", "d*/",
    "d*//1.log", "d/.*", "[!a-z]", "[^a-z]*", "[]]", "[]-a]", "[a-]*", "[[:digit:]]",
    "[[:upper:]].*", "[z-a]*", "[é日]*", "[x*", "*[", "\\a*", "stars/\\*", "stars/\\[*",
    "stars/*", "stars/[ab]", "stars/[b-c]*", "[.]*", "?hidden", "\\.h*", "to-*/e",
    "d/up/d/u?/a?", "d/../a?", "./a?", "*/.", "a*/", "**/1.log", "c?/*", "*\n*", "l*", "l*/",
    "none*", "*/none", "?\\\\",
]


def test_globs_expand_as_in_bash(keel: Keel, tree: Path) -> None:
    (tree / "lost+found").mkdir()
    ext(keel.cwd / "i.img", tree)
    rng = random.Random(1)
    parts = ["*", "*", "?", "a", "b", "d", ".log", "[a-d]", "[!a]", "é", "/", "\\a", "-", "1"]
    made = ["".join(rng.choices(parts, k=rng.randint(1, 4))) for _ in range(3000 if LONG else 5)]
    patterns = PATTERNS + [text for text in made
                           if "//" not in f"/{text}" and set(text) & set("*?[")]
    for pattern, wanted in zip(patterns, bash_expands(tree, patterns)):
        assert keel_expands(keel, "i.img", pattern) == wanted, pattern


def test_rm_removes_the_matches_and_nothing_else(keel: Keel, tree: Path, image: Path) -> None:
    keel("rm", "-f", "i.img:/*.log", "i.img:/d/*.log", "i.img:/none*", "i.img:/c?/*")
    keel("rm", "i.img:/star?/\\*")  # a match is not expanded again
    assert keel.json("rm", "i.img:/none*", code=1)["path"] == "i.img:/none*"
    keel("rm", "-f", "--no-glob", "i.img:/a*")
    keel("sync", "i.img", "out")
    assert set(contents(tree)) - set(contents(keel.cwd / "out")) == {
        "b.log", "d/1.log", "c:/colon", "stars/*"}
    fsck(image)


def test_a_destination_has_at_most_one_match(keel: Keel, image: Path) -> None:
    before = keel("ls", "-R", "i.img").out
    for command in (["mv", "i.img:/a", "i.img:/d*/"], ["cp", "tree/a", "i.img:/d*/"],
                    ["sync", "tree/d", "i.img:/d*/"], ["sync", "i.img:/d*/", "out"],
                    ["export", "i.img:/d*/", "-o", "out"]):
        assert "must name one entry, but matches 3" in keel(*command, code=2).err
    assert "a new name is for one" in keel("cp", "-T", "i.img:/ab*", "out", code=2).err
    assert "no such directory" in keel("cp", "i.img:/ab*", "out", code=1).err
    assert keel("ls", "-R", "i.img").out == before and not (keel.cwd / "out").exists()

    keel("mv", "i.img:/ab*", "i.img:/?/e/")
    keel("cp", "tree/7", "i.img:/d/e/new[1]")
    keel("mkdir", "i.img:/d/e/made*")
    keel("sync", "i.img:/.d*", "i.img:/?/e")
    keel("apply", "-C", "i.img:/?/e", change_set(keel.cwd, {"op": "mkdir", "path": "applied"}))
    assert keel("ls", "i.img:/?/e").out.split() == [
        "3.log", "ab", "abc", "applied", "in", "made*", "new[1]"]
    keel("export", "i.img:/.d*", "-o", "out.tar")
    assert keel("ls", "out.tar").out == "in\n"
    keel("create", "made.img", "--from", "i.img:/.d*")
    assert keel("cat", "made.img:/in").out == "<.dot/in>"


@pytest.mark.parametrize("command, made", [
    ("cp new i.img:/[ab]", "[ab]"), ("mv i.img:/7 i.img:/[a]", "[a]"),
    ("sync --delete new.d i.img:/[cd]", "[cd]/f"), ("mkdir -p i.img:/[cd]/e", "[cd]/e")])
def test_a_new_name_with_brackets_replaces_no_other(keel: Keel, work: Path, command: str,
                                                    made: str) -> None:
    build(work, {"new": "new", "new.d/f": "new"})
    ext(work / "i.img", build(work / "t", {"a": "old", "7": "", "d/e": "old"}), size="2M")
    keel(*command.split())
    keel("stat", "--no-glob", f"i.img:/{made}")
    assert keel("cat", "i.img:/a", "i.img:/d/e").out == "oldold"


def test_a_component_with_brackets_is_itself_where_it_exists(keel: Keel, work: Path) -> None:
    names = ["a/[id]/1", "a/d/2", "b/d/3", "c/x\\x2dy/4", "c/xx2dy/5"]
    ext(work / "i.img", build(work / "t", {name: name[-1] for name in names}), size="2M")
    tool("tar", "-czf", work / "t.tgz", "-C", work / "t", ".")
    for image in "i.img", "t.tgz":
        assert keel("cat", f"{image}:/*/[id]/*").out == "13"
    assert keel("cat", "i.img:/c/x\\x2dy/*").out == "4"
    for _ in range(2):
        keel("rm", "-rf", "i.img:/a/\\[id]")
        assert keel("ls", "i.img:/a").out == "d\n"


def test_ls_names_each_match_in_full(keel: Keel, image: Path) -> None:
    assert keel("ls", "i.img:/d[.a]*").out.split() == ["i.img:/d.x/1.log", "i.img:/dangling"]


def test_symlinks_on_the_way_stay_in_the_image(keel: Keel, tree: Path) -> None:
    (tree / "x-absolute").symlink_to("/d/e")
    (tree / "x-host").symlink_to("/etc")
    (tree / "x-up").symlink_to("../../d/e")
    ext(keel.cwd / "i.img", tree)
    assert keel_expands(keel, "i.img", "x-*/*") == ["x-absolute/3.log", "x-up/3.log"]


def test_fat_matches_in_either_case(keel: Keel, work: Path) -> None:
    tool("mkfs.fat", "-C", work / "f.img", 1024)
    (work / "boot/EFI").mkdir(parents=True)
    for name in ("EFI/BOOT.CFG", "EFI/a.cfg", "EFI/Été.Cfg", "EFI/z.txt"):
        (work / "boot" / name).touch()
    keel("sync", "boot", "f.img:/")
    assert keel_expands(keel, "f.img", "e*/[a-bé]*.cFG") == [
        "EFI/BOOT.CFG", "EFI/a.cfg", "EFI/Été.Cfg"]
    keel("rm", "f.img:/efi/[!A]*")
    assert keel("ls", "f.img:/EFI").out == "a.cfg\n"


def test_a_pipe_is_read_once(keel: Keel, tree: Path) -> None:
    tool("tar", "-czf", keel.cwd / "t.tgz", "-C", tree, ".")
    (keel.cwd / "out").mkdir()

    def piped(*args: str) -> str:
        with subprocess.Popen(["cat", keel.cwd / "t.tgz"], stdout=subprocess.PIPE) as cat:
            return keel(*args, stdin=cat.stdout).out

    assert piped("cat", "-:/a*b*") == "<a b><a-b><ab><abc>"
    assert piped("ls", "-:/ab*") == "-:/ab\n-:/abc\n"
    piped("cp", "-:/ab*", "out")
    piped("sync", "-:/.d*", "out")
    assert contents(keel.cwd / "out") == {"ab": b"<ab>", "abc": b"<abc>", "in": b"<.dot/in>"}


@pytest.mark.parametrize("pattern, passes", [("d/*", 1), ("to-d/*", 2)])
def test_a_compressed_file_is_not_read_again_for_each_match(keel: Keel, work: Path, pattern: str,
                                                            passes: int) -> None:
    (work / "t/d").mkdir(parents=True)
    (work / "t/to-d").symlink_to("d")
    (work / "out").mkdir()
    for number in range(8):
        (work / f"t/d/{number}").write_text(str(number))
    tool("tar", "-czf", "t.tgz", "-C", "t", ".", cwd=work)
    trace = ["strace", "-f", "-o", "trace", "-e", "trace=execve,execveat"]
    for command in (["cat", f"t.tgz:/{pattern}"], ["cp", f"t.tgz:/{pattern}", "out"]):
        said = keel(*command, under=trace).out
        copied = "".join(path.read_text() for path in sorted((work / "out").iterdir()))
        assert (said or copied) == "01234567"
        assert (work / "trace").read_text().count('keel-archive"') // 2 <= passes


def test_a_writer_expands_after_recovery(keel: Keel, image: Path) -> None:
    fresh = image.read_bytes()
    for nth in range(1, 20):
        image.write_bytes(fresh)
        keel("mv", "i.img:/b.log", "i.img:/moved.log", under=killed_at("fdatasync", nth), code=None)
        if ".keel" in keel("ls", "i.img").out.split("\n"):
            break
    else:
        pytest.fail("no kill left a transaction pending")
    assert keel_expands(keel, "i.img", ".k*") == keel_expands(keel, "i.img", ".keel/*") == []
    keel("rm", "-r", "i.img:/*.log", "i.img:/.*")
    assert [name for name in keel("ls", "i.img").out.split("\n") if ".log" in name] == []
    fsck(image)


def test_a_hostile_tree_is_bounded(keel: Keel, work: Path) -> None:
    (work / "t").mkdir()
    for number in range(30):
        (work / f"t/{number}").symlink_to(".")
    (work / "t" / ("a" * 255)).touch()
    mkfs(work / "i.img", "ext4", "8M", "-d", work / "t")
    assert keel_expands(keel, "i.img", "*a" * 100 + "b") == []
    for command in ("stat", "rm", "mkdir"):
        said = keel(command, "--max-entries", 500, "i.img:/" + "*/" * 12 + "*", code=1).err
        assert "more than 500 entries; --max-entries" in said
    assert "--max-depth" in keel("ls", "--max-depth", 2, "i.img:/1/1/*", code=1).err
    assert "--max-entries" in keel("ls", "--max-entries", 500, "i.img:/*/", code=1).err
