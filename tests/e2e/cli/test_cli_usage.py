"""Flags, help, the manual and the demonstration."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, CHECKOUT, mksquashfs, tool
from surface import commands
from trees import assert_same, build, sample, snapshot


def test_every_command_and_flag_is_in_the_help_and_both_manuals(keel):
    manuals = [(CHECKOUT / name).read_text() for name in ("docs/cli.md", "man/keel.1.scd")]
    assert {"sync", "recover", "inspect", "ls", "cat", "stat", "info"} <= set(commands(keel))
    synopsis = manuals[1].split("# DESCRIPTION")[0]
    for command in commands(keel):
        assert f"*keel {command}*" in synopsis
        text = keel(command, "--help").out
        assert text.startswith(f"Usage: keel {command} ")
        assert text == keel("help", command).out
        assert max(map(len, text.splitlines())) <= 80
        for word in [command, *re.findall(r"--[a-z][a-z0-9-]*", text)]:
            assert all(re.search(rf"{word}\b(?!-)", manual) for manual in manuals), word


def test_the_version_is_the_projects(keel):
    version = re.search(r"project\(keel VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text())
    assert keel("--version").out == keel("sync", "--version").out == f"keel {version[1]}\n"
    assert keel.json("--version")["version"] == version[1]


@pytest.mark.parametrize("args, message", [
    ([], "no command given"),
    (["snyc"], "unknown command 'snyc'"),
    (["-C", "src", "patch"], "flags go after 'keel patch'"),
    (["-j", "2", "sync", "src", "dest"], "flags go after 'keel sync'"),
    (["patch", "-p", "65536"], "from 0 to 65535"),
    (["patch", "--max-input=8388608T"], "--max-input takes a size"),
    (["boot", "--accel=tcg", *["--disk=src"] * 17], "at most 16 images"),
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
    (["export", "--owner=root", "src"], "--owner takes UID:GID"),
    (["sync", "--owner=1:", "src", "dest"], "--owner takes USER:GROUP"),
    (["sync", "--owner=4294967295:0", "src", "dest"], "--owner takes USER:GROUP"),
    (["chmod", "644"], "chmod needs MODE LOCATION"),
    (["chmod", "-w", "--reference=src", "src"], "not both"),
    (["chown", "-h", "0"], "chown needs OWNER LOCATION"),
    (["ln", "-r", "src/file", "new"], "-r needs -s"),
    (["touch", "-a", "new"], "access time"),
    (["touch", "-d", "soon", "new"], "--date takes @SECONDS"),
    (["touch", "-t", "02301200", "new"], "-t takes a date that exists"),
    (["touch", "-d", "@1", "-r", "src", "new"], "only one of"),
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


@pytest.mark.parametrize("line, code, kind, advice", [
    ("ls image/etc", 1, "not_directory", "if image is an image, write image:/etc"),
    ("cat ./image/etc/motd", 1, "not_directory", "write ./image:/etc/motd"),
    ("sync src image/etc", 1, "not_directory", "write image:/etc"),
    ("inspect image/etc", 1, "not_directory", "write image:/etc"),
    ("recover image/etc", 1, "not_directory", "write image:/etc"),
    ("rm image/etc", 1, "not_directory", "write image:/etc"),
    ("cp text image/", 1, "not_directory", "write image:/"),
    ("cp text src/etc/motd image", 1, "not_directory", "its root is image:/"),
    ("cp text new/", 1, "not_directory", "no such directory; `keel mkdir -p` makes one"),
    ("cp -t new text", 1, "not_found", "no such directory; `keel mkdir -p` makes one"),
    ("cp -r src src/etc", 1, "refused", "choose a place outside it"),
    ("cp text ./text src", 1, "refused", "give each a place of its own"),
    ("sync src src/etc", 1, "refused", "choose one outside it"),
    ("sync text new", 2, "unsupported_format", "`keel cp` copies one file"),
    ("sync image src:/etc", 1, "is_directory", "unless --literal is passed"),
    ("ls -l text", 2, "unsupported_format", "`keel stat` describes the file itself"),
    ("cat src", 1, "is_directory", "`keel ls` lists it"),
    ("rm -d src", 1, "not_empty", "-r removes it with all that it holds"),
    ("rm -r src/.", 1, "refused", "give a path that ends in a name"),
    ("mount --overlay 1G image src", 1, "not_found", "write --overlay=1G"),
])
def test_a_refusal_says_what_to_do_next(keel, work, line, code, kind, advice):
    build(work, {"src/etc/motd": "hello", "text": "no image"})
    mksquashfs(work / "src", work / "image")
    before = set(snapshot(work))
    report = keel.json(*line.split(), code=code)
    assert report["kind"] == kind and report["error"].endswith(advice), report
    assert set(snapshot(work)) == before


def test_a_bad_destination_gets_no_advice_about_the_source(keel, work):
    mksquashfs(build(work, {"src/f": "", "text": "no image"}) / "src", work / "image")
    assert "keel cp" not in keel("sync", "image", "text:/", code=2).err


@pytest.mark.parametrize("size, code", [("8", 1), ("1k", 0), ("1T", 0), ("10000000000", 0)])
def test_a_size_has_any_unit_in_either_case(keel, work, size, code):
    (work / "set").write_text('{"ops": []}')
    assert keel.json("apply", "--max-input", size, "set", code=code).get("kind") in (None, "limit")


@pytest.mark.parametrize("command", [["ls"], ["apply"], ["export", ".", "-o"]])
def test_a_long_path_in_an_error_keeps_its_end(keel, command):
    path = "gone/" * 300 + "end"
    assert keel.json(*command, path, code=1)["path"] == "..." + path[-1020:]


def test_help_on_help_is_the_overview(keel):
    assert keel("help", "help").out == keel("--help").out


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
