"""keel apply: change sets, their schema and their manual."""

import gzip
import hashlib
import json
import os
import re
import signal
import subprocess

import jsonschema
import pytest

from e2fsprogs import fsck
from editing import change_set, contents, kill_at_every_rename
from harness import CHECKOUT, finish, mkfs, tool
from trees import File, Symlink, assert_same, build, snapshot

SCHEMA = jsonschema.Draft202012Validator(
    json.loads((CHECKOUT / "docs/change-set.schema.json").read_text()))
EXAMPLES = re.findall(r"```json\n(.*?)```", (CHECKOUT / "docs/change-sets.md").read_text(), re.S)
APP = {"etc/app.conf": File("debug=1\n", mode=0o600), "bin/app": "v1", "app.pid": "7",
       "var/cache/a/b": "x", "current": Symlink("bin")}
UPDATED = {"etc/app.conf": b"debug=0\n", "etc/app.d/port": b"8080\n", "bin/app": b"v2",
           "bin/app.old": b"v1", "bin/current": "app", "current": "bin"}


def op(name, path=None, **fields):
    return {"op": name, **({} if path is None else {"path": path}), **fields}


def rename(old, new):
    return {"op": "rename", "from": old, "to": new}


@pytest.fixture
def root(work):
    build(work / "sets", {"build/app": "v2", "example.json": EXAMPLES[0]})
    return build(work / "root", APP)


def apply(keel, ops, *flags, code=0, **top):
    """Run a change set. The schema must agree on whether it is well formed."""
    whole, before = {"ops": ops, **top}, snapshot(keel.cwd / "root")
    (keel.cwd / "sets/set.json").write_text(json.dumps(whole))
    report = keel.json("apply", "-C", "root", "sets/set.json", *flags, code=code)
    assert SCHEMA.is_valid(whole) == (code != 2)
    if code or "-n" in flags:
        assert_same(keel.cwd / "root", before)
    return report


def test_the_manuals_examples(user, work, root):
    user.own(work)
    for example in EXAMPLES:
        SCHEMA.validate(json.loads(example))
        (work / "sets/set.json").write_text(example)
        user("apply", "-C", root, "sets/set.json")
    assert contents(root) == UPDATED | {"current": "releases/42"}
    assert [(root / name).stat().st_mode & 0o777
            for name in ("etc/app.conf", "etc/app.d/port", "bin/app")] == [0o600, 0o640, 0o755]


def test_inside_an_image(keel, work, root):
    build(work / "tree/srv", APP)
    image = mkfs(work / "disk.img", "ext4", "16M", "-d", work / "tree")
    keel("apply", "-C", f"{image}:/srv", "sets/example.json")
    fsck(image)
    tool("debugfs", "-R", "rdump /srv .", image, cwd=work)
    assert contents(work / "srv") == UPDATED
    again = keel.json("apply", "-C", f"{image}:/srv", "sets/example.json", code=1)
    assert (again["kind"], again["path"]) == ("mismatch", "etc/app.conf")
    assert keel.json("apply", "-C", f"{image}:/no", "sets/example.json", code=1)["kind"] == \
        "not_found"


@pytest.mark.parametrize("flags", [[], ["-n"]])
def test_operations_see_one_another(keel, root, flags):
    report = apply(keel, [
        op("mkdir", "a/b", mode="700"), op("write", "a/b/f", content_base64="eAB4"),
        rename("a", "c"), op("link", "g", target="c/b/f"),
        op("replace", "g", find="x", replace="\0y", count=2),
        op("replace", "./g", find="\0\0y", replace=""), op("chmod", "g", mode="0604"),
        op("write", "h", from_file="build/app"), op("replace", "h", find="v2", replace=""),
    ], "-v", *flags)
    assert report["changes"][2] == {"op": "rename", "path": "a", "to": "c"}
    if not flags:
        assert contents(root).items() >= {"c/b/f": b"x\0x", "g": b"\0y", "h": b""}.items()
        assert [(root / name).stat().st_mode & 0o777 for name in ("c/b", "g")] == [0o700, 0o604]


def test_other_spellings_of_a_directory_a_number_and_base64(keel, root):
    apply(keel, [op("mkdir", "new/"), rename("new/.", "moved/"), op("chmod", ".", mode="750"),
                 op("write", "moved/f", content_base64="eHl6\r\neA==\n"),
                 op("replace", "moved/f", find="x", replace="", count=2.0),
                 op("remove_all", "var/"), op("remove_all", "absent/")])
    assert (root / "moved/f").read_text() == "yz" and not (root / "var").exists()
    assert root.stat().st_mode & 0o777 == 0o750


@pytest.mark.root
def test_a_replaced_file_keeps_its_attributes(keel, root):
    os.setxattr(root / "bin/app", "user.note", b"kept")
    tool("setfacl", "-m", "u:5:r", root / "bin/app")
    apply(keel, [op("chown", "bin/app", uid=3, gid=4)])
    before = snapshot(root)
    assert before["bin/app"].owner == (3, 4)
    apply(keel, [op("write", "bin/app", content="v3"),
                 op("replace", "bin/app", find="3", replace="1")])
    assert_same(root, before, ["mtime"])


@pytest.mark.parametrize("bad, code, words", [
    (op("write", "current", content=""), 1, "symlink to 'bin'"),
    (op("write", "current/app", content=""), 1, "symlink"),
    (op("write", "no/file", content=""), 1, "no such file"),
    (op("write", "f", from_file="../root/app.pid"), 1, "--any-source"),
    (op("write", "f", from_file="build"), 1, "not a regular file"),
    (op("replace", "etc/app.conf", find="e", replace="", count=2), 1, "1 matches, not 2"),
    (rename("bin/app", "app.pid"), 1, "already exists"),
    (op("remove", "var"), 1, "not empty"),
    (op("mkdir", "app.pid/x"), 1, "in the way"),
    (rename("app.pid", "new/"), 1, "a file, and a last slash"),
    (op("remove", "app.pid/"), 1, "a file, and a last slash"),
    (op("chmod", "app.pid/.", mode="600"), 1, "a file, and a last slash"),
    (op("remove_all", "current/"), 1, "a symlink, and a last slash"),
    (op("write", "n/", content=""), 2, "ends in a slash"),
    (op("write", "n/.", content=""), 2, "ends in a slash"),
    (op("replace", "app.pid/", find="7", replace=""), 2, "ends in a slash"),
    (op("symlink", "n/", target="t"), 2, "ends in a slash"),
    (op("link", "n", target="app.pid/"), 2, '"target" ends in a slash'),
    (op("remove_all", "./"), 2, "the root itself"),
    (rename("bin", "."), 2, '"to" names the root itself'),
    (op("write", "f", content_base64="-_-_"), 2, "base64"),
    (op("mkdir", ".KEEL"), 2, "keel's own"),
    (op("mkdir", "a/" * 2048), 2, "at most 4095"),
    (op("mkdir", "a\0b"), 2, "NUL"),
    (op("symlink", "n", target="a\0b"), 2, "NUL"),
    (op("replace", "app.pid", find="7", replace="", count=1.5), 2, "whole number"),
    (op("write", "f"), 2, "exactly one"),
    (op("write", "f", content="", from_file="x"), 2, "exactly one"),
    (op("write", "f", content="", mode=644), 2, "octal"),
    (op("remove", "f", force=True), 2, 'unknown field "force"'),
    (op("remove"), 2, '"path" is missing'),
    (op("replace", "f", find="x"), 2, '"replace" is missing'),
    (op("chown", "f", uid=-1), 2, "whole number"),
    (op("delete", "f"), 2, "unknown operation"),
    (op("remove", "/etc"), 2, "absolute"),
    (op("remove", "a/../b"), 2, "'..'"),
    (rename("app.pid", ".keel"), 2, "keel's own"),
    *((bad, 2, "git's own") for bad in (
        op("write", ".git/hooks/x", content=""), op("mkdir", "a/.GIT"), op("remove_all", "./.git/"),
        op("replace", ".git//config", find="a", replace=""), op("symlink", ".git", target="bin"),
        op("link", "n", target=".git/config"), op("link", ".git/n", target="app.pid"),
        rename("bin", ".git"), rename(".git", "n"), op("chmod", ".git. ", mode="777"),
        op("chown", "GIT~1/config", uid=1), op("remove", ".git/index"))),
    ("remove", 2, "expected an object"),
])
def test_a_bad_operation_is_named_and_changes_nothing(keel, root, bad, code, words):
    report = apply(keel, [op("write", "first", content="1"), bad], code=code)
    assert report["op"] == 1 and "ops[1]" in report["error"] and words in report["error"]


@pytest.mark.parametrize("path, wanted, code", [
    ("bin/app", {"sha256": hashlib.sha256(b"v1").hexdigest().upper()}, 0),
    ("bin/app/x", {"exists": False}, 0), ("current", {"exists": True}, 0),
    ("bin/app", {"sha256": "0" * 64}, 1), ("bin", {"sha256": "0" * 64}, 1),
    ("new", {"exists": True}, 1), ("bin", {"exists": False}, 1),
    ("bin/app", {"sha256": "00"}, 2), ("bin", {}, 2), (".git/index.lock", {"exists": False}, 0),
    ("bin/", {"exists": True}, 0), ("no/", {"exists": False}, 0), ("app.pid/", {"exists": True}, 1),
    ("current/.", {"exists": True}, 1), ("app.pid/", {"exists": False}, 1),
    ("bin/app/", {"sha256": hashlib.sha256(b"v1").hexdigest()}, 2),
])
def test_preconditions_are_about_the_tree_as_it_was(keel, root, path, wanted, code):
    report = apply(keel, [op("write", "new", content="")], expect={path: wanted}, code=code)
    assert not code or report["path"].rstrip("/") == path.rstrip("/.")


def test_git_is_written_only_as_the_root(keel, work, root):
    (root / ".git").mkdir()
    hidden = change_set(work, op("mkdir", ".g\u200cit\ufeff/hooks"))
    assert "git's own" in keel("apply", "-C", root, hidden, code=2).err
    apply(keel, [op("write", name, content="") for name in (".gitignore", "a.git", "git")])
    keel("apply", "-C", root / ".git", change_set(work, op("write", "config", content="x")))
    assert contents(root / ".git") == {"config": b"x"}


@pytest.mark.parametrize("edit, parts", [
    (op("write", "bin/app", content="v2"), True), (op("chmod", "bin/app", mode="700"), False),
    (op("replace", "bin/app", find="1", replace="2"), True), (rename("bin/app", "moved"), False),
])
def test_parting_a_hard_link_is_reported(keel, root, edit, parts):
    os.link(root / "bin/app", root / "twin")
    for flags in (["-n"], []):
        warnings = apply(keel, [edit], *flags)["warnings"]
        assert [item["path"] for item in warnings if "hard links" in item["error"]] == \
            ["root/bin/app"] * parts
    assert (root / "twin").stat().st_nlink == 2 - parts


def test_from_file_leaves_its_directory_only_when_allowed(keel, work, root):
    (work / "sets/out").symlink_to("../root/app.pid")
    assert apply(keel, [op("write", "f", from_file="out")], code=1)["kind"] == "refused"
    apply(keel, [op("write", "f", from_file="out")], "--any-source")
    assert (root / "f").read_text() == "7"


def test_a_failure_in_the_last_of_500_changes_nothing(keel, root):
    ops = [op("write", f"f{number}", content="x") for number in range(499)]
    assert apply(keel, [*ops, op("remove", "missing")], code=1)["op"] == 499


@pytest.mark.parametrize("top, first", [
    ({"expect": {"bin/app": {"sha256": hashlib.sha256(b"v1").hexdigest()}}}, []),
    ({}, [op("replace", "bin/app", find="1", replace="2")]),
])
def test_a_file_that_changes_after_it_was_read_is_a_conflict(keel, work, root, top, first):
    """keel's list of operations overfills its pipe, which holds it short of the commit."""
    ops = first + [op("remove_all", "x" * 250)] * 2000 + [op("write", "new", content="")]
    (work / "set.json").write_text(json.dumps({"ops": ops, **top}))
    process = keel.start("apply", "-v", "-C", root, "set.json", bufsize=0)
    process.stdout.read(1)
    (root / "bin/app").write_text("theirs")
    assert "changed it after it was read" in finish(process, 1).err
    assert (root / "bin/app").read_text() == "theirs" and not (root / "new").exists()


def test_a_kill_leaves_the_old_tree_or_the_new(keel, root):
    kill_at_every_rename(keel, root, "apply", "sets/example.json")


def test_as_windows_saves_it_from_standard_input(keel, work, root):
    (work / "saved").write_bytes((EXAMPLES[0] + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"))
    with open(work / "saved", "rb") as saved:
        keel("apply", "-C", root, "-", stdin=saved, cwd=work / "sets")
    assert contents(root) == UPDATED


@pytest.mark.parametrize("data, words", [
    (b'{"ops": [\n  {,}]}', "line 2, column 4"), (b"", "line 1"),
    (b'{"ops": [], "ops": []}', "duplicate"), (b"[]", "JSON object"),
    ('{"ops": []}'.encode("utf-16"), "UTF-16"), ('{"ops": []}'.encode("utf-16-be"), "UTF-16"),
    (b"--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n", "keel patch"),
    (b'{"ops": [{"op": "write", "path": "f", "content_base64": "e"}]}', "base64"),
    (b'{"ops": [],}', "trailing comma"), (b'{"ops": [{},\r\n ]}', "trailing comma"),
    (b'{"ops": [{},,{}]}', "nothing before it"), (b'{"ops": [{} {}]}', "a colon is missing"),
    (b'{"a": "say "hi""}', "lacks its backslash"), (b'{"ops": [{}}', "does not match"),
    (b'{"ops": [] // none\n}', "comments"), (b'/* x */ {"ops": []}', "comments"),
    (b"{'ops': []}", "not single"), ("{\u201cops\u201d: []}".encode(), "curly"),
    (b"{ops: []}", "need double quotes"), (b'{"a": True}', "spells it true"),
    (b'{"mode": 0644}', 'like "644"'), (b'{"a": "1\n2"}', "line break"),
    (b'{"a": "C:\\dir"}', "doubled"), (b'{"ops": [', "cut short"), (b'{"a": "\xe9"}', "UTF-8"),
    ('{"ops":\u00a0[]}'.encode(), "no-break"), (b'```json\n{"ops": []}\n```', "fence"),
    (b'{"ops": []}\n{"ops": []}', "nothing after"), (b'Here:\n{"ops": []}', "nothing before"),
    (b'{"a": "1\t2"}', "a tab"), (gzip.compress(b'{"ops": []}', mtime=0), "gzip"),
])
def test_malformed_input_says_why(keel, work, data, words):
    (work / "input").write_bytes(data)
    assert words in keel("apply", "input", code=2).err


def test_the_size_limit(keel, work, root):
    tool("truncate", "-s", "2G", work / "large")
    assert keel.json("apply", "large", code=1)["kind"] == "limit"
    assert "--max-input" in keel("apply", "--max-input=1K", "/dev/zero", code=1).err


def test_an_interrupt_ends_the_wait_for_input(keel):
    reading, writing = os.pipe()
    process = keel.start("apply", "-", stdin=reading, stdout=subprocess.DEVNULL)
    os.close(reading)
    os.write(writing, b" " * (2 << 20))  # more than a pipe holds, so keel is reading by its end
    process.send_signal(signal.SIGTERM)
    assert "canceled" in finish(process, 1).err
    os.close(writing)
