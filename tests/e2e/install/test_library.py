"""The symbols that the library exports and imports, and the example programs."""

import fcntl
import os
import re
import signal
from pathlib import Path

import pytest

from abi import declarations
from harness import BUILD, CHECKOUT, Keel, finish, mksquashfs, tool
from trees import assert_same, build, sample

# Functions that print, end the process, take its signals, or use state that its threads share.
RUDE = re.compile(r"""(__)?(
    std(out|err) | v?d?printf | puts | putchar | perror | psignal | v?syslog
  | v?(err|warn)x? | error(_at_line)? | (quick_|_)?[eE]xit | abort | assert_fail | raise
  | (cxa_)?atexit | on_exit | (sysv_|bsd_)?signal | sigaction | sigset | sigignore | alarm
  | setitimer | pthread_atfork | f?chdir | chroot | setlocale | (set|put|unset|clear)env
  | setrlimit | set(e|re|res)?[ug]id | system | popen | wait | strtok | strerror | strsignal
  | (local|gm|asc|c)time | s?rand(om)? | get(pw|gr)(nam|uid|gid) | getopt(_long)?
  | json_set_alloc_funcs
)(64)?(_unlocked|_chk)?""", re.VERBOSE)


def symbols(library, *options):
    return tool("nm", "--format=just-symbols", "--without-symbol-versions", *options,
                BUILD / library).split()


@pytest.mark.parametrize("library, option", [("libkeel.so", "--dynamic"),
                                             ("libkeel.a", "--extern-only")])
def test_exactly_what_the_headers_declare_is_exported(library, option):
    declared = re.findall(r"^(?!typedef)[^#{(\n]*\b(keel_\w+)\(",
                          "\n".join(declarations(CHECKOUT / "include")), re.MULTILINE)
    exported = [name for name in symbols(library, option, "--defined-only")
                if not name.startswith("KEEL_")]  # the names of versions
    assert "keel_sync" in declared and sorted(exported) == sorted(declared)


def test_the_library_never_prints_exits_or_takes_a_signal():
    needs = re.findall(r":(\S+)\.o: +U (\S+)", tool("nm", "-Au", BUILD / "libkeel-internal.a"))
    in_a_child = {("qemu.c", "_exit"), ("program.c", "_exit"), ("chdir_call.c", "fchdir")}
    assert {need for need in needs if RUDE.fullmatch(need[1])} == in_a_child
    assert {"stderr", "exit", "sigaction"} <= \
        set(filter(RUDE.fullmatch, symbols("keel", "--undefined-only")))


def test_every_public_function_has_its_comment():
    headers = "".join(path.read_text() for path in (CHECKOUT / "include/keel").iterdir())
    assert "\nKEEL_API" in headers and re.findall(r"(?<!\*/)\nKEEL_API[^;]*", headers) == []


def example(name: str, work: Path) -> Keel:
    return Keel(BUILD / "examples" / name, work)


def test_config_update_keeps_the_last_version_and_the_mode(work):
    update, app = example("config-update", work), build(work / "app", {})
    update("app", "first")
    (app / "app.conf").chmod(0o600)
    update("app", "second")
    update("app", "third")
    assert {path.name: (path.read_text(), path.stat().st_mode & 0o777) for path in app.iterdir()} \
        == {"app.conf": ("third", 0o600), "app.conf.old": ("second", 0o600)}
    assert "missing/: no such file" in update("missing", "text", code=1).err


def test_image_cat_reads_a_file_of_several_chunks(work):
    cat, data = example("image-cat", work), bytes(range(251)) * 1000
    mksquashfs(build(work / "src", {"file": data}), work / "image")
    assert cat("image:/file").data == data
    assert "no such file" in cat("image:/missing", code=1).err


def test_updater_shows_its_progress(work):
    mksquashfs(build(work / "src", sample()), work / "image")
    build(work / "app", {"stale": "x"})
    *_, copied, committing, summary = example("updater", work)("image", "app").out.splitlines()
    assert re.fullmatch(r"copied ([1-9]\d*) of \1 bytes", copied) and committing == "committing"
    assert summary.endswith("0 replaced, 1 deleted")
    assert_same(work / "app", work / "src")


def test_updater_stops_at_ctrl_c(work):
    build(work / "src", {"file": "new"})
    app = build(work / "app", {"file": "old"})
    holder = os.open(app, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    updater = example("updater", work).start("src", "app")
    waiting = updater.stderr.readline()
    updater.send_signal(signal.SIGINT)
    result = finish(updater, 1)
    os.close(holder)
    assert waiting == b"waiting for another update\n" and "updater: " in result.err
    assert (app / "file").read_text() == "old"
