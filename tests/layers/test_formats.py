"""Code outside src/servers names no filesystem format, and no directory that belongs to one.

It goes by the table in servers/formats.h, and by the traits of base/fs_traits.h. Comments may
name a format. The names are read from the table and the servers, so a new one is covered too.
"""

import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
SERVERS = CHECKOUT / "src/servers"
TOKEN = re.compile(r"""/\*.*?\*/|//[^\n]*|#\s*include\s*<[^>]*>|'(?:\\.|[^'\\])'"""
                   r"""|(?P<string>"(?:\\.|[^"\\])*")|(?P<word>\w+)""", re.DOTALL)

# These describe the filesystems of the host's kernel, for which keel has no server to ask.
HOST = {"src/linux/sys/host_traits.c", "src/linux/dirstore/crash_guarantee.c"}
# These size and format new volumes, which have no server yet.
MKFS = re.compile(r"src/jobs/create/mkfs\w*\.[ch]")
# Here a sentence for the user may name a format: help, and how to convert an unsupported file.
PROSE = re.compile(r"src/cli/cmd_\w+\.c|src/detect/unsupported\.c")
# A file name's suffix, such as ".ext4", only improves the message for a file that is missing.
SUFFIXES = "src/location/parse.c"
# These flags of an inode are named in the public API, which cannot change. Any server may set them.
PUBLIC_FLAGS = "KEEL_STAT_EXT_"
# The error "read-only file system" is spelled like a format.
READ_ONLY_ERROR = {"EROFS", "KEEL_EROFS", '"EROFS"', '"KEEL_EROFS"'}


def format_names():
    return re.findall(r'^\t\{ "(\w+)",', (SERVERS / "formats.c").read_text(), re.MULTILINE)


def own_directories():
    return [name for path in SERVERS.rglob("*.c")
            for name in re.findall(r'own_dir = "([^"]+)"', path.read_text())]


def leaks(path, text):
    """The identifiers and string literals of `text` that name a format or its directory."""
    names = [rf"(?<![a-z0-9]){name}\d*(?![a-z])" for name in format_names()]
    names += [r"[\W_]*(?:and_)?".join(re.findall(r"\w+", name)) for name in own_directories()]
    pattern = re.compile("|".join(names), re.IGNORECASE)

    def is_allowed(token):
        return (token.startswith(PUBLIC_FLAGS) or token in READ_ONLY_ERROR
                or (PROSE.fullmatch(path) and " " in token)
                or (path == SUFFIXES and token.startswith('".')))

    tokens = (match["string"] or match["word"] or "" for match in TOKEN.finditer(text))
    return [token for token in tokens if pattern.search(token) and not is_allowed(token)]


def test_the_names_are_found():
    assert {"squashfs", "ext"} <= set(format_names()) and "lost+found" in own_directories()


@pytest.mark.parametrize("code, is_leak", [
    ('strcmp(type, "ext")', True), ('"the SquashFS server"', True), ("squashfs_mount(rt)", True),
    ('#include "servers/ext/ext.h"', True), ("EXT4_MAGIC", True), ('"/lost+found"', True),
    ("is_lost_and_found(name)", True), ("/* as on ext4 */", False), ("next_extent(text)", False),
    ("erofs_mount(rt)", True), ("rc == KEEL_EROFS", False)])
def test_a_leak_is_recognized(code, is_leak):
    assert bool(leaks("src/jobs/job.c", code)) == is_leak


def test_no_code_outside_the_servers_names_a_format():
    paths = [str(path.relative_to(CHECKOUT)) for top in ("src", "os", "include")
             for path in (CHECKOUT / top).rglob("*.[chS]") if SERVERS not in path.parents]
    assert HOST | {SUFFIXES} <= set(paths)
    assert not [(path, token) for path in paths if path not in HOST and not MKFS.fullmatch(path)
                for token in leaks(path, (CHECKOUT / path).read_text())]
