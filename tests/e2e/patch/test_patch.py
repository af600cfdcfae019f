"""keel patch: what it takes, where hunks go, and what it refuses."""

import os
import re
import shutil

import pytest

from e2fsprogs import fsck
from editing import contents, kill_at_every_rename
from harness import CHECKOUT, finish, mkfs, tool
from trees import File, Symlink, assert_same, build, snapshot

ABC = "a\nb\nc\n"
HUNK = "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n"


def diff(hunks=HUNK, name="f"):
    return f"--- a/{name}\n+++ b/{name}\n{hunks}"


def create(name):
    return f"--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n"


def move(old, new, how="rename"):
    return f"diff --git a/{old} b/{new}\n{how} from {old}\n{how} to {new}\n"


def patch(keel, tree, text, *flags, code=0):
    """Give the report and the files. A failure must change nothing."""
    root = build(keel.cwd / "root", tree)
    before = snapshot(root)
    (keel.cwd / "diff").write_bytes(text if isinstance(text, bytes) else text.encode())
    with open(keel.cwd / "diff", "rb") as stdin:
        report = keel.json("patch", "-C", root, *flags, code=code, stdin=stdin)
    if code or report["dry_run"]:
        assert_same(root, before)
    return report, contents(root)


@pytest.mark.parametrize("old, text, flags, new", [
    (ABC, f"Try:\n```diff\n{diff()}```\n- a remark\n", [], "a\nB\nc\n"),
    (ABC, "\ufeff" + diff().replace("\n", "\r\n") + "\r\n\r\n", [], "a\nB\nc\n"),
    (ABC, f"Here is a patch: try it\ndiff -ru a/f b/f\n{diff()}", [], "a\nB\nc\n"),
    (ABC, f"Plan b: this\ndiff -ruN a/f b/f\n{diff()}", [], "a\nB\nc\n"),
    (ABC, diff() + "\n--------------2.39.5--\n\n", [], "a\nB\nc\n"),
    (ABC, diff()[:-1], [], "a\nB\nc\n"),
    (ABC, diff() + "-- \n2.39.5\n\n", [], "a\nB\nc\n"),
    ("\ufeffa\r\nb\r\nc\r\nd\ne", diff(), [], "\ufeffa\r\nB\r\nc\r\nd\ne"),
    ("a\r\nb\r\nc\r\n", diff().replace("\n", "\r\n"), [], "a\r\nB\r\nc\r\n"),
    ("a\r\n", diff("@@ -1,0 +2 @@\n+b\n"), [], "a\r\nb\r\n"),
    ("a\r\n", diff("@@ -1 +1 @@\n-a\r\n+a\n"), [], "a\n"),
    ("\nb\n\n", diff("@@ -1,3 +1,2 @@\n\n-b\n\n"), [], "\n\n"),
    (ABC, diff("@@ -1,1 +1,9 @@\n a\n-b\n+B\n c\n\n"), ["--recount"], "a\nB\nc\n"),
    ("A\nb\nc\n", diff(), ["--fuzz=1"], "A\nB\nc\n"),
    (ABC, f"--- f.orig\n+++ f\n{HUNK}", ["-p0"], "a\nB\nc\n"),
    (ABC, diff() + diff("@@ -2 +2 @@\n-B\n+C\n"), [], "a\nC\nc\n"),
    ("a\nB\nc\n", diff(), ["-R"], ABC),
    (ABC, diff(), ["--check"], ABC),
    *((ABC, f"{above}{diff()}{below}", [], "a\nB\nc\n") for above, below in (
        ("Changes:\n- one\n  more\n-   two\n-Wall is quiet\n\n+1\n---\n f | 2 +-\n\n", ""),
        ("", "\n1) one\n   more\n- two\n"),
        ("Good:\n+ short\n+ clear\n\n", "\n\u2022 one\n  more\n- two\n"),
        ("", "\nThat does:\n- one\n- two\n\n+---+\n| a |\n+---+\n--check tries it\n"),
        ("", "\nSo:\n1. one\n   more\n- two\n  more\n- three\n"),
        ("~~~patch\n", "~~~\n- a remark\n```yaml\n- name: x\n```\n"),
        ("Subject: x\n\n-old\n+new\n", "-- \nMe\n+44 20\n"),
        (f"Index: p/f\n{'=' * 67}\n", ""))),
    ("a\nb\n\n\nz\n", diff("@@ -1,4 +1,4 @@\n a\n-b\n+B\n"), [], "a\nB\n\n\nz\n"),
    ("a\nb\n\nz\n", diff("@@ -1,3 +1,3 @@\n a\n-b\n+B\n-- \n2.39\n"), ["--recount"],
     "a\nB\n\nz\n"),
    ("\n\nz\n", diff("@@ -1,2 +1,3 @@\n+x\n"), [], "x\n\n\nz\n"),
    ("a\n\nz\n", diff("@@ -1,2 +1,2 @@\n-a\n+A\n@@ -3 +3 @@\n-z\n+Z\n"), [], "A\n\nZ\n"),
    ("a\nb\n\n", diff("@@ -1,3 +1,3 @@\n a\n-b\n+B\n") + diff("@@ -1 +1 @@\n-a\n+A\n"), [],
     "A\nB\n\n"),
    ("\ta\nb\n\tc\n", diff("@@ -1,3 +1,3 @@\n\ta\n-b\n+B\n\tc\n"), [], "\ta\nB\n\tc\n"),
    ("\ta\nb\n\tc\n", diff("@@ -1 +1 @@\n\ta\n-b\n+B\n\tc\n"), ["--recount"], "\ta\nB\n\tc\n"),
    (ABC + "d\ne\n", diff(HUNK + "@@ -3,3 +3,3 @@\n c\n-d\n+D\n e\n"), [], "a\nB\nc\nD\ne\n"),
    ("x\n" + ABC, diff(HUNK + "@@ -9 +9 @@\n-x\n+X\n"), [], "X\na\nB\nc\n"),
    ("a\n", diff("@@ -0,0 +1 @@\n+x\n"), ["-F1"], "x\na\n"),
    ("a\n", "diff -U0 a/f b/f\n" + diff("@@ -0,0 +1 @@\n+x\n"), [], "x\na\n"),
    ("k\nb\nc\n" + ABC + "z\n", diff("@@ -1,2 +1,2 @@\n a\n-b\n+B\n"), ["-F2"],
     "k\nb\nc\na\nB\nc\nz\n"),
    (ABC + "x\nk\nb\nc\n", diff("@@ -4 +4 @@\n-x\n+X\n" + HUNK.replace("1,3", "5,3")), ["-F1"],
     "a\nB\nc\nX\nk\nb\nc\n"),
    (ABC, "diff --git x/f x/f\n--- x/f\n+++ x/f\n" + HUNK, ["-p1"], "a\nB\nc\n"),
])
def test_patches_as_people_save_them(keel, old, text, flags, new):
    assert patch(keel, {"f": old}, text, *flags)[1] == {"f": new.encode()}


def test_the_manuals_example(user, work):
    [text] = re.findall(r"```diff\n(.*?)```", (CHECKOUT / "docs/patches.md").read_text(), re.S)
    user.own(build(work / "root", {"app.conf": "port=80\ndebug=1\nlog=on\n"}))
    assert patch(user, {}, text)[1] == {"app.conf": b"port=80\ndebug=0\nlog=on\n"}


@pytest.mark.parametrize("zone", ["UTC", "EST5", "IST-5:30"])
def test_what_gnu_diff_writes(keel, work, zone):
    old = {"gone/file": "x\n", "two words": ABC, "é": "no newline", "emptied": "x\n"}
    new = build(work / "b", {"made/file": "y", "two words": "b\n", "é": "\n", "emptied": ""})
    build(work / "a", old)
    text = tool("sh", "-c", "diff -ruN a b; test $? = 1", cwd=work, env=os.environ | {"TZ": zone})
    assert patch(keel, old, text)[1] == contents(new) and not (work / "root/gone").exists()
    assert patch(keel, {}, text, "-R")[1] == contents(work / "a")


def test_a_swap_moves_the_files_themselves(keel, work):
    before = snapshot(build(work / "root", {"f": File("1", mode=0o600), "g": "2"}))
    assert patch(keel, {}, move("f", "g") + move("g", "f"))[1] == {"f": b"2", "g": b"1"}
    assert (work / "root/g").stat().st_ino == before["f"].inode


def test_joined_patches_see_one_another(keel):
    text = move("f", "g") + move("g", "d/h") + diff(name="d/h") + create("b/f")
    report, files = patch(keel, {"f": ABC}, text, "-v")
    assert files == {"d/h": b"a\nB\nc\n", "f": b"x\n"}
    assert report["changes"][1] == {"action": "rename", "path": "d/h", "from": "g"}
    assert patch(keel, {}, text, "-R")[1] == {"f": ABC.encode()}


@pytest.mark.parametrize("source_id, copied", [("1111111", "b"), ("2222222", "B")])
def test_a_copy_reads_the_version_that_its_index_line_names(keel, source_id, copied):
    old = {"f": ABC + "d\ne\n"}
    text = ("diff --git a/f b/f\nindex 1111111..2222222 100644\n" + diff() + move("f", "g", "copy")
            + f"index {source_id}..3333333 100644\n--- a/f\n+++ b/g\n@@ -4,2 +4,2 @@\n d\n-e\n+E\n")
    assert patch(keel, old, text)[1] == {"f": b"a\nB\nc\nd\ne\n",
                                         "g": f"a\n{copied}\nc\nd\nE\n".encode()}
    assert patch(keel, {}, text, "-R")[1] == {"f": old["f"].encode()}


def test_the_nearest_match_wins_and_is_reported(keel):
    report, files = patch(keel, {"f": "0\n" + ABC + ABC}, diff())
    assert files["f"] == b"0\na\nB\nc\na\nb\nc\n"
    assert report["offsets"] == [{"path": "f", "hunk": 1, "line": 2, "offset": 1, "fuzz": 0}]


RECURRING = "@@ -%d,3 +%d,3 @@\n k\n-old\n+new\n k\n"


def test_a_patch_applied_at_an_offset_is_not_applied_again_further_on(keel):
    text = diff(RECURRING % (1, 1))
    assert patch(keel, {"f": "x\nk\nold\nk\nz\nz\nz\nk\nold\nk\n"}, text)[0]["offsets"]
    assert patch(keel, {}, text, code=1)[0]["kind"] == "already_applied"


def test_its_result_further_on_does_not_hide_a_conflict_at_a_hunks_own_place(keel):
    report, _ = patch(keel, {"f": "x\nk\ntheirs\nk\nz\nk\nnew\nk\n"}, diff(RECURRING % (2, 2)),
                      code=1)
    assert (report["kind"], report["failures"][0]["actual"]) == ("mismatch", "theirs\n")


@pytest.mark.parametrize("mode", ["100644", "120000"])
def test_a_directory_that_the_patch_has_replaced_does_not_block_it(keel, mode):
    text = (f"diff --git a/d b/d\nnew file mode {mode}\n--- /dev/null\n+++ b/d\n@@ -0,0 +1 @@\n+x\n"
            "\\ No newline at end of file\n--- a/d/z\n+++ /dev/null\n@@ -1 +0,0 @@\n-z\n")
    assert list(patch(keel, {"d/z": "z\n"}, text)[1]) == ["d"]
    assert patch(keel, {}, text, code=1)[0]["kind"] == "already_applied"


@pytest.mark.parametrize("margin", ["  ", "\t"])
@pytest.mark.parametrize("second", [create("b/g"), move("f", "g")])
def test_an_indented_diff_is_refused_unless_a_commit_quotes_it(keel, margin, second):
    quoted = "".join(margin + line for line in second.splitlines(keepends=True))
    report, _ = patch(keel, {"f": ABC}, diff() + "Second:\n\n" + quoted, code=2)
    assert report["line"] == 10 and "indented" in report["error"]
    assert list(patch(keel, {}, "commit 0123abc\n\n" + quoted + "\n" + diff())[1]) == ["f"]


@pytest.mark.parametrize("descriptors, jobs", [(4096, ["-j1"]), (56, [])])
def test_jobs_and_descriptors_bound_the_threads(keel, work, descriptors, jobs):
    names = [f"{number}/f" for number in range(200)]
    root = build(work / "root", dict.fromkeys(names, ABC))
    (work / "diff").write_text("".join(diff(name=name) for name in names))
    under = ["prlimit", f"--nofile={descriptors}", "strace", "-fo", "log", "-e", "trace=renameat2"]
    assert finish(keel.start("patch", "-C", root, *jobs, "diff", under=under), None).code == 0
    assert contents(root) == dict.fromkeys(names, b"a\nB\nc\n")
    calls = [line for line in (work / "log").read_text().splitlines() if "renameat2" in line]
    assert len({line.split()[0] for line in calls}) == 1


def test_every_mismatch_is_listed(keel):
    text = diff(HUNK + "@@ -4 +4 @@\n-d\n+D\n") + diff(name="fits") + diff(name="missing")
    report, _ = patch(keel, {"f": "a\nX\nc\n", "fits": ABC}, text, code=1)
    assert (report["kind"], report["path"], report["hunk"]) == ("mismatch", "f", 1)
    assert [tuple(map(failure.get, ("path", "line", "expected", "actual")))
            for failure in report["failures"]] == [
        ("f", 2, "b\n", "X\n"), ("f", 4, "d\n", ""), ("missing", None, None, None)]
    assert "expected: b\\n\n  actual:   X\\n\n" in keel("patch", "-C", "root", "diff", code=1).err


@pytest.mark.parametrize("old, text", [
    (ABC, diff()), (ABC, create("b/new")), (ABC, move("f", "g")), (ABC + ABC, diff()),
    (ABC, diff("@@ -3 +3,2 @@\n c\n+d\n")), (ABC, diff("@@ -1,2 +1,2 @@\n-a\n+\ufeffa\n b\n")),
    (ABC, "diff --git a/f b/f\nold mode 100644\nnew mode 100755\n"),
])
def test_already_applied_is_its_own_result(keel, old, text):
    patch(keel, {"f": old}, text)
    report, _ = patch(keel, {}, text, code=1)
    assert report["kind"] == "already_applied" and not report["failures"]


@pytest.mark.parametrize("text, flags, code, words", [
    (diff("@@ -1,2 +1,2 @@\n a\n-b\n+B\n+C\n c\n"), [], 2, "--recount"),
    (diff("@@ -1,4 +1,4 @@\n a\n-b\n+B\n c\n"), [], 2, "--recount"),
    ("--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+1\n+2\n", [], 2, "line 3"),
    (diff("@@ -1,3 +1,3 @@\n-a\nb\n+x\n"), ["--recount"], 2, "must start with"),
    (diff() + "prose\n" + HUNK, [], 2, "follows neither"),
    ("prose\n", [], 2, "no unified or git diff"), ("", [], 2, "no unified or git diff"),
    ('{"ops": []}', [], 2, "keel apply"), (diff().encode("utf-16"), [], 2, "UTF-16"),
    (diff() + "Binary files a/x and b/x differ\n", [], 2, "--binary"),
    ("Binärdateien a/x und b/x sind verschieden.\ndiff -ruN a/f b/f\n" + diff(), [], 2, "lacks"),
    (diff().replace("\n", "\r"), [], 2, "CR alone"), ("\033[1m" + diff(), [], 2, "colour"),
    *((f"{diff()}diff -r a/g b/g\n{rest}", [], 2, "no unified diff follows")
      for rest in ("", "--- a/g\n", "1c1\n< a\n---\n> b\n")),
    ("Only in b: x\n" + diff(), [], 2, "-ruN"),
    *((f"diff -ru a/f b/f\n{diff()}{line}\n", [], 2, "-ruN")
      for line in ("Nur in b: x.", "Seulement dans a/d: x", "b のみに存在: x", "只在 b 存在：x")),
    *((f"{diff()}{line}\n", [], 2, "lacks") for line in (
        "* Unmerged path x", "Binary file x has changed",
        "Cannot display: file marked as a binary type.")),
    ("diff --git a/n b/n\nnew file mode 100644\nindex 0000000..587be6b\n", [], 2, "cut short"),
    ("diff --git a/s b/s\nindex 1..2 160000\n", [], 2, "submodule"),
    (create("/tmp/x"), [], 2, "absolute"), (create("b/../x"), [], 2, "'..'"),
    (create("b/.keel/x"), [], 2, ".keel"), (create("b/d/.GIT/x"), [], 2, ".git"),
    (create("x"), [], 2, "-p0"),
    (create("b/link/x"), [], 1, "symlink"), (diff(name="link/f"), [], 1, "symlink"),
    (diff(name="link"), [], 1, "symlink"), (create("b/f"), [], 1, "already exists"),
    (create("b/d"), [], 1, "not empty"),
    (diff("@@ -3,3 +3,3 @@\n a\n-b\n+B\n c\n", "twice"), [], 1, "equally near"),
    (diff("@@ -1,3 +1,3 @@\n A\n-b\n+B\n c\n"), [], 1, "a line differs"),
    ("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", [], 1, "holds more"),
    (move("f", "twice", "copy"), ["-R"], 1, "no longer a copy"),
    (diff(), ["--max-input=20"], 1, "--max-input"),
    *((diff() + loose, [], 2, "looks like an edit") for loose in (
        "...\n x\n-y\n+Y\n", "\n[\u2026]\n\n- y\n", "c\n+ y\n", "\nAlso:\n+y\n", "\tx\n-y\n",
        "```\nAnd:\n```diff\n- y\n```\n", "```\n```\n-y\n```\n", "\nThen\n  - y\n  + Y\n",
        "-- \n2.39\n\n-y\n+Y\n", "Then\n@@ def f():\n", "Then\nrename from f\nrename to g\n",
        "\nLater\n\n x\n- y\n z\n", "-- \n2.39\n\n+y\n", "```\n```\n x\n+ y\n```\n",
        "\n2c2\n< y\n---\n> Y\n", "\n*** Delete File: g\n", "\nAnd\n--- a/g\n")),
    (diff() + "\033[1m--- a/g\033[m\n", [], 2, "colour"),
    (diff(HUNK.replace("-b", "-b ")), [], 1, "white space at its end"),
    (diff(HUNK.replace("-b", "-b\r")), [], 1, "in its ending"),
    (diff(HUNK.replace(" a", "\u00a0a")), [], 2, "no-break"),
    ("-y\n+Y\n" + diff(), [], 2, "looks like an edit"),
    *((loose + diff(), [], 2, "looks like an edit") for loose in (
        " x\n+y\n", "+y\n\n", "-y\n\n+Y\n\n", "```\n-y\n```\n", "```py\n+ y\n```\n")),
    *((diff() + loose, [], 2, "looks like an edit") for loose in (
        "\nLater\n\n+ y\n", "\nLater\n\n x\n--i;\n", "\nLater\n\n x\n--- remark\n",
        "...\n  x\n +y\n", "\n1. Then\n   ```diff\n    x\n   +y\n   ```\n")),
    ("=== renamed file 'g' => 'h'\n" + diff(), [], 2, "lacks this rename"),
    (move("f", "g") + "-y\n", [], 2, "looks like an edit"),
    (diff("@@ -1,5 +1,5 @@\n a\n-b\n+B\n...\n-c\n+C\n"), [], 2, "must start with"),
    (diff("@@ -1,3 +1,3 @@\n a\n-b\n+B\n"), ["-F3"], 2, "--recount"),
    (diff(HUNK + HUNK), [], 1, "another hunk changes"),
    (diff("@@ -0,0 +1 @@\n+x\n"), [], 1, "not empty"),
    ("diff --git a/f b/f\nindex 587be6b..473a0f4\n" + diff("@@ -1 +0,0 @@\n-x\n"), ["-R", "-F1"], 1,
     "not empty"),
    ("diff --git a/g b/g\n" + diff(), [], 2, "not the one in the header"),
    ("diff --git a/g b/h\n" + diff(), [], 2, "not the one in the header"),
    ("diff --git a/g b/g\nnew file mode 100644\n" + create("b/h"), [], 2, "not the one"),
    ("diff --git a/f b/g\nrename from f\nrename to h\n", [], 2, "not the one"),
    (create("b/n/"), [], 2, "ends in a slash"), (diff(name="f/."), [], 2, "ends in a slash"),
    (create("b/git~1/x"), [], 2, ".git"),
    ("Content-Transfer-Encoding: quoted-printable\n\n" + diff(), [], 2, "encoded"),
])
def test_refusals(keel, text, flags, code, words):
    tree = {"f": ABC, "d/f": ABC, "link": Symlink("d"), "twice": ABC + "\n" + ABC}
    assert words in patch(keel, tree, text, *flags, code=code)[0]["error"]


MAIL = f"From {'0' * 40} Mon Sep 17 00:00:00 2001\nSubject: [PATCH] x\n\n"


def test_a_mail_without_a_diffstat_loses_no_file(keel):
    """`git format-patch -p` writes no "---" line, but a hunk that removes "--" does."""
    text = MAIL + diff() + diff("@@ -1,2 +1 @@\n---\n y\n", "g") + diff(name="h")
    assert patch(keel, {"f": ABC, "g": "--\ny\n", "h": ABC}, text)[1] == {
        "f": b"a\nB\nc\n", "g": b"y\n", "h": b"a\nB\nc\n"}


@pytest.mark.parametrize("notes", ["", "\nNotes:\n    a note\n\n"])
def test_a_diff_in_a_commit_message_is_not_applied(keel, notes):
    text = (f"{MAIL}{create('b/quoted')}---\n{notes} f | 2 +-\n 1 file changed, 1 insertion(+)\n\n"
            f"diff --git a/f b/f\n{diff()}")
    assert patch(keel, {"f": ABC}, text)[1] == {"f": b"a\nB\nc\n"}


def test_a_patch_whose_mode_is_missing_is_not_already_applied(keel):
    text = "diff --git a/f b/f\nold mode 100644\nnew mode 100755\n" + diff()
    assert patch(keel, {"f": "a\nB\nc\n"}, text, code=1)[0]["kind"] == "mismatch"


def test_recount_stops_at_the_next_file(keel):
    text = diff(HUNK.replace("-1,3 +1,3", "-1,4 +1,4")) + create("b/g")
    assert patch(keel, {"f": ABC}, text, "--recount")[1] == {"f": b"a\nB\nc\n", "g": b"x\n"}


@pytest.mark.parametrize("packer", ["gzip", "bzip2", "xz", "lzma", "zstd", "lz4"])
def test_a_compressed_patch_is_named(keel, work, packer):
    (work / "plain").write_text(diff())
    program = shutil.which(packer) or pytest.skip(f"optional: needs {packer}")
    tool("sh", "-c", '"$0" -c <plain >packed', program, cwd=work)
    assert f"compressed; unpack it with '{packer} " in keel("patch", "packed", code=2).err


@pytest.mark.parametrize("end", ["\n", "  \n", "\r\n"])
def test_a_name_without_a_prefix_is_taken_whole(keel, end):
    text = ("diff --git d/n d/n\nnew file mode 100644\n" + create("d/n")).replace("\n", end)
    assert list(patch(keel, {}, text)[1]) == ["d/n"]


def test_an_empty_file_with_names_and_no_hunk(keel):
    text = "diff --git a/e b/e\nnew file mode 100644\n--- /dev/null\n+++ b/e\n" + diff()
    assert patch(keel, {"f": ABC}, text)[1] == {"e": b"", "f": b"a\nB\nc\n"}
    assert patch(keel, {}, text, "-R")[1] == {"f": ABC.encode()}


def test_parting_a_hard_link_is_reported(keel, work):
    root = build(work / "root", {"f": ABC, "g": ""})
    for name in "fg":
        os.link(root / name, work / name)
    warnings = patch(keel, {}, diff() + move("g", "h"))[0]["warnings"]
    assert [item["path"] for item in warnings if "hard links" in item["error"]] == [f"{root}/f"]
    assert (work / "f").read_text() == ABC


def test_a_missing_file_gets_advice(keel, work):
    (work / "diff").write_text(diff())
    assert "Try -C" in keel("patch", "diff", code=1).err
    (work / "f").write_text("other\n")
    assert "Try -C" not in keel("patch", "diff", code=1).err


def test_many_mismatches_in_a_repetitive_file(keel):
    """To try every place for each of these hunks would take billions of comparisons."""
    text = diff("".join(f"@@ -{at},3 +{at},3 @@\n 0\n-1\n+2\n 0\n" for at in range(1, 400000, 40)))
    assert len(patch(keel, {"f": "0\n" * 400000}, text, code=1)[0]["failures"]) == 10000


def test_a_failure_in_the_last_of_500_files_changes_nothing(keel):
    tree = {f"f{number}": ABC for number in range(500)} | {"f499": "other\n"}
    assert patch(keel, tree, "".join(diff(name=name) for name in tree), code=1)[0]["path"] == "f499"


def test_a_kill_leaves_the_old_tree_or_the_new(keel, work):
    (work / "diff").write_text(diff() + move("g", "h") + move("h", "g") + create("b/d/new"))
    root = build(work / "root", {"f": ABC, "g": "1", "h": "2"})
    kill_at_every_rename(keel, root, "patch", "diff")


def test_inside_an_image(keel, work):
    image = mkfs(work / "disk.img", "ext4", "16M", "-d",
                 build(work / "tree", {"etc/f": ABC, "etc/d/g": "1"}))
    (work / "diff").write_text(diff() + move("d/g", "e/g") + create("b/new"))
    keel("patch", "-C", f"{image}:/etc", "diff")
    fsck(image)
    tool("debugfs", "-R", "rdump /etc .", image, cwd=work)
    assert contents(work / "etc") == {"f": b"a\nB\nc\n", "e/g": b"1", "new": b"x\n"}
