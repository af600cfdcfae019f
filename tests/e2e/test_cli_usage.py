"""Flags, help, the manual and the demonstration."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, CHECKOUT, mksquashfs, tool
from surface import commands
from trees import assert_same, build, sample


def test_every_command_and_flag_is_in_the_help_and_both_manuals(keel):
    manuals = [(CHECKOUT / name).read_text() for name in ("docs/cli.md", "man/keel.1.scd")]
    assert {"sync", "recover", "inspect", "ls", "cat", "stat", "info"} <= set(commands(keel))
    for command in commands(keel):
        text = keel(command, "--help").out
        assert text.startswith(f"Usage: keel {command} ")
        assert text == keel("help", command).out
        assert max(map(len, text.splitlines())) <= 80
        for word in [command, *re.findall(r"--[a-z-]+", text)]:
            assert all(re.search(rf"{word}\b(?!-)", manual) for manual in manuals), word


def test_the_version_is_the_projects(keel):
    version = re.search(r"project\(keel VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text())
    assert keel("--version").out == keel("sync", "--version").out == f"keel {version[1]}\n"
    assert keel.json("--version")["version"] == version[1]


@pytest.mark.parametrize("args, message", [
    ([], "no command given"),
    (["snyc"], "unknown command 'snyc'"),
    (["sync", "src"], "sync needs SRC DEST"),
    (["sync", "src", "dest", "more"], "unexpected operand 'more'"),
    (["sync", "src", ""], "an operand is empty"),
    (["sync", "--del", "src", "dest"], "unknown flag '--del'"),
    (["sync", "-vZq", "src", "dest"], "unknown flag '-Z'"),
    (["sync", "-:", "src", "dest"], "unknown flag '-:'"),
    (["sync", "--delete=no", "src", "dest"], "--delete takes no value"),
    (["sync", "-j0", "src", "dest"], "--jobs takes a whole number"),
    (["sync", "-j", "-1", "src", "dest"], "not '-1'"),
    (["sync", "--max-depth=4294967296", "src", "dest"], "--max-depth takes"),
    (["sync", "--max-entries=18446744073709551616", "src", "dest"], "--max-entries takes"),
    (["sync", "--lock-timeout=nan", "src", "dest"], "a number of seconds"),
    (["sync", "--lock-timeout=5s", "src", "dest"], "a number of seconds"),
    (["sync", "--owner=root", "src", "dest"], "--owner takes UID:GID"),
    (["sync", "--owner=1:", "src", "dest"], "--owner takes UID:GID"),
    (["sync", "--owner=4294967295:0", "src", "dest"], "--owner takes UID:GID"),
    (["ls", "--delete", "src"], "unknown flag '--delete'"),
    (["cat"], "cat needs LOCATION"),
])
def test_bad_usage_is_exit_2_and_does_nothing(keel, work, args, message):
    build(work / "src", {"file": "x"})
    result = keel(*args, code=2)
    assert message in result.err and "--help" in result.err and not result.out
    report = keel.json(*args, code=2)
    assert report["kind"] == "usage" and message in report["error"]
    assert os.listdir(work) == ["src"]


def test_a_flag_needs_its_value(keel):
    assert "--exclude takes a value" in keel("sync", "a", "b", "--exclude", code=2).err


def test_flags_go_anywhere_until_two_dashes(keel, work):
    build(work / "-n", {"file": "x"})
    assert keel("--json", "sync", "./-n", "-v", "--", "--json").json["created"] == 1
    assert_same(work / "--json", work / "-n")


def test_the_demo_recovers_a_killed_update():
    out = tool(CHECKOUT / "scripts/demo.sh")
    assert re.search(r"Killed with \d+ of \d+", out) and "restored the old tree" in out
    assert out.count(": identical") == 3


def test_make_hands_the_demo_its_paths_untouched(work):
    odd = "-a b;$(shell touch made)`touch made`$HOME'\"#*\n\\"
    mksquashfs(build(work / "src", sample()), work / f"{odd}.image")
    (work / "scripts").symlink_to(CHECKOUT / "scripts")
    shutil.copy(CHECKOUT / "Makefile", work)
    tool("make", "--old-file=all", "demo", f"IMAGE={odd}.image", f"DEST={odd}", cwd=work,
         env=os.environ | {"KEEL_BUILD": str(BUILD)}, stdin=subprocess.DEVNULL)
    assert_same(work / odd, work / "src")
    assert not (work / "made").exists()
