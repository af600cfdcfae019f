"""What scripts and programs may rely on. Run this file to record it anew, in compat/records."""

import ctypes
import os
import re
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any

from abi import declarations
from e2fsprogs import ext
from harness import BUILD, CHECKOUT, Keel, mksquashfs, open_tmpdir
from trees import File, Special, Symlink, build

RECORDS = CHECKOUT / "tests/e2e/compat/records"
LIBRARY = BUILD / "libkeel.so"

INPUTS = {
    "set.json": '{"ops": [{"op": "rename", "from": "file", "to": "moved"}]}',
    "unmet.json": '{"expect": {"file": {"exists": false}}, "ops": []}',
    "malformed.json": "{",
    "fits.diff": "--- a/file\n+++ b/file\n@@ -1,2 +1,2 @@\n-one\n+1\n two\n",
    "misfit.diff": "--- a/file\n+++ b/file\n@@ -1,2 +1,2 @@\n-three\n+3\n two\n",
    "stuck/.keel/stranger": "",
}

# Run in order. Between them they give every exit code.
RUNS = """
--version
sync -v image dest
sync -n --delete stuck dest
sync missing dest
sync src
sync src image:/
apply -n -C dest set.json
apply -C dest unmet.json
apply -C dest malformed.json
patch -n -C dest fits.diff
patch -C dest misfit.diff
cp -vR src/link volume:/link
mkdir -v volume:/folder
mv -v volume:/link volume:/folder
rm -vR volume:/folder
resize volume +8M
resize volume 1M
recover dest
recover stuck
inspect stuck
recover --force stuck
ls image
stat image:/link
cat image:/file
info image
info set.json
export image -o image.tar
""".strip().splitlines()


def commands(keel: Keel) -> list[str]:
    listed = keel("--help").out.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listed.splitlines()]


def flags(command: str, help_text: str) -> Iterator[str]:
    """A flag's letter is a fact of its own, so that it can gain one."""
    for letter, name, value in re.findall(r"^  (?:(-.),|   ) (--[\w-]+)(\[=| \S|)", help_text,
                                          re.MULTILINE):
        yield f"flag {command} {name}{' VALUE' if value.startswith(' ') else ''}"
        if value == "[=":
            yield f"flag {command} {name}=VALUE"
        if letter:
            yield f"flag {command} {letter} is {name}"


def fields(value: Any, path: str = "") -> Iterator[str]:
    """The type of each field, and the value of those that hold one of a few words."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields(item, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path} list"
        for item in value:
            yield from fields(item, f"{path}[]")
    elif path.endswith((".kind", ".action", ".type", ".container")):
        yield f"{path} = {value}"
    else:
        yield f"{path} {type(value).__name__}"


def outcomes(keel: Keel) -> Iterator[str]:
    build(keel.cwd, INPUTS)
    tree = {"file": File("one\ntwo\n"), "link": Symlink("file"), "pipe": Special("fifo")}
    mksquashfs(build(keel.cwd / "src", tree), keel.cwd / "image", "-no-xattrs")
    ext(keel.cwd / "volume")
    for run in RUNS:
        result = keel(*run.split(), "--json", code=None)
        yield f"run {run}: exit {result.code}"
        # Which warnings there are depends on the host's filesystem.
        for field in fields(result.json | {"warnings": result.json["warnings"][:0]}):
            yield f"run {run}: {field}"


def statuses() -> Iterator[str]:
    name_of = ctypes.CDLL(str(LIBRARY)).keel_status_name
    name_of.restype = ctypes.c_char_p
    for status in takewhile(lambda status: name_of(status) != name_of(1), count(0, -1)):
        yield f"status {status} {name_of(status).decode()}"


def command_line(keel: Keel) -> list[str]:
    """Facts, a line each. To lose one breaks someone's script, and to gain one does not."""
    found = [fact for name in commands(keel) for fact in flags(name, keel(name, "--help").out)]
    return list(dict.fromkeys([*found, *outcomes(keel), *statuses()]))


def recorded(name: str) -> list[str]:
    return (RECORDS / name).read_text().splitlines()


if __name__ == "__main__":
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    with open_tmpdir() as work:
        facts = command_line(Keel(BUILD / "keel", work))
    (RECORDS / "cli.txt").write_text("\n".join([*facts, ""]))
    (RECORDS / "abi.txt").write_text("\n".join([*declarations(CHECKOUT / "include"), ""]))
