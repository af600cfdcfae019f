"""cp from standard input, and cp --append."""

import fcntl
import hashlib
import itertools
import os
import shutil
import signal
import subprocess

import pytest

from e2fsprogs import ext, fsck, listing
from editing import kill_at_calls
from fat_tools import fat
from fat_tools import fsck as fsck_fat
from harness import HANG_SECONDS, LONG, finish, killed_at
from piping import piped
from trees import File, HardLink, Special, Symlink, assert_same, build, noise, snapshot


@pytest.fixture(params=["host", "ext", "fat"])
def root(request, work):
    """The start of a location whose directory is empty."""
    if request.param == "host":
        yield f"{build(work / 'root', {})}/"
        return
    make, check = (ext, fsck) if request.param == "ext" else (fat, fsck_fat)
    yield f"{make(work / 'image')}:/"
    check(work / "image")


def test_writing_and_appending_are_as_in_the_shell(keel, work, root):
    big, holes = noise(300_001), File({70_000: b"middle"}, size=2_200_000)
    build(work, {"holes": holes, "empty": ""})
    piped(keel, b"", "cp", "-", root + "f")
    assert keel("cat", root + "f").data == b""
    piped(keel, big, "cp", "-", root + "f")
    piped(keel, b"no", "cp", "--no-clobber", "-", root + "f")
    piped(keel, b"no", "cp", "-n", "--append", "-", root + "f")
    keel("cp", "--append", "holes", root + "f")
    keel("cp", "--append", "empty", root + "f")
    piped(keel, b"new", "cp", "--append", "/dev/stdin", root + "g")
    keel("cp", "--append", root + "g", root + "f")
    with open(work / "holes", "rb", buffering=0) as file:
        file.seek(70_003)
        keel("cp", "--append", "-", root + "g", stdin=file)
    sparse = (work / "holes").read_bytes()
    assert keel("cat", root + "f").data == big + sparse + b"new"
    assert keel("cat", root + "g").data == b"new" + sparse[70_003:]


@pytest.mark.parametrize("root", ["ext"] + ["host", "fat"] * LONG, indirect=True)
def test_a_pipeline_may_read_the_file_that_it_replaces(keel, work, root):
    lines = b"old line\n" * 100_000
    piped(keel, lines, "cp", "-", root + "a")
    subprocess.run(["sh", "-c", '{ sleep 0.1; "$0" cat "$1"; } | sed s/old/new/ | "$0" cp - "$1"',
                    keel.program, root + "a"], check=True, timeout=HANG_SECONDS)
    assert keel("cat", root + "a").data == lines.replace(b"old", b"new")


def test_input_past_the_spool_is_streamed_but_waits_for_no_lock(keel, work):
    image, data = ext(work / "image"), noise(200_000)
    piped(keel, data, "cp", "--max-spool", "5000", "-", "image:/f")
    assert keel("cat", "image:/f").data == data
    with open(image, "rb") as reader:
        fcntl.flock(reader, fcntl.LOCK_SH)
        report = piped(keel, data, "cp", "--json", "--max-spool", "5000", "-", "image:/f", code=1)
    assert report.json["kind"] == "busy"


@pytest.mark.parametrize("flags", [pytest.param([], marks=pytest.mark.long), ["--append"]])
def test_an_old_file_keeps_its_attributes_and_links_are_as_for_any_copy(keel, work, flags):
    old = File("old", mode=0o4750, xattrs={"user.note": b"kept"})
    tree = build(work / "tree", {"f": old, "twin": HardLink("f"), "link": Symlink("/f"),
                                 "nowhere": Symlink("void"), "pipe": Special("fifo")})
    ext(work / "image", tree)
    keel("chown", "7:8", "image:/f")
    keel("chmod", "4750", "image:/f")
    assert "image:/f: is parted" in piped(keel, b"new", "cp", *flags, "-", "image:/link").err
    assert keel("cat", "image:/f", "image:/twin").data == b"old" * len(flags) + b"newold"
    found = listing(keel, "image")["f"]
    assert (found["mode"], found["uid"], found["gid"]) == ("4750", 7, 8)
    assert "user.note" in keel("stat", "image:/f").out
    for name in "nowhere", "pipe":
        command = ["cp", *flags, "-", f"image:/{name}"]
        assert "--remove-destination" in piped(keel, b"x", *command, code=1).err
        piped(keel, b"x", *command, "--remove-destination", "--mode", "600")
        assert listing(keel, "image")[name]["mode"] == "600"


def test_appending_keeps_holes_and_takes_a_digest(keel, work):
    build(work, {"log": File({1 << 30: b"a"})})
    command = ["cp", "--append", "--sha256", hashlib.sha256(b"b").hexdigest(), "-", "log"]
    piped(keel, b"c", *command, code=2)
    piped(keel, b"b", *command)
    with open(work / "log", "rb") as log:
        assert os.fstat(log.fileno()).st_blocks < 1000
        assert os.pread(log.fileno(), 9, 1 << 30) == b"ab"


def test_refusals_change_nothing(keel, work):
    ext(work / "image", build(work / "root", {"f": "old", "d/g": ""}), size="2M")
    before = snapshot(work / "root")
    for line, message in {"- root/d": "has no name", "- root/f root/d": "has no name",
                          "-T - root/d": "is a directory", "- root/no/such": "does not exist",
                          "--append root/f root/f": "same file",
                          "--append -r root/d root/f": "only a file",
                          "--append -p root/d/g root/f": "its own attributes",
                          "--strip-components 1 - root/f": "no components"}.items():
        result = piped(keel, b"x", "cp", *line.split(), code=None)
        assert result.code and message in result.err, line
    keel("cp", "-", "root/f", preexec_fn=lambda: os.close(0), code=1)
    assert_same(work / "root", before)
    with open(work / "image", "rb") as image:
        assert "image that is written" in keel("cp", "-", "image:/f", stdin=image, code=1).err
    full = piped(keel, noise(3 << 20), "cp", "--json", "--append", "-", "image:/f", code=1)
    assert full.json["kind"] == "no_space" and keel("cat", "image:/f").out == "old"


def test_a_signal_ends_the_wait_for_input(keel, work):
    with keel.start("cp", "-", "new", stdin=subprocess.PIPE) as process:
        process.stdin.write(bytes(200_000))  # more than a pipe holds, so keel is reading by now
        process.send_signal(signal.SIGINT)
        assert process.wait(HANG_SECONDS) == 1
    assert not os.listdir(work)


@pytest.mark.parametrize("line", ["cp --append tail root/f"] + ["ln -sf /a/f /a/g root"] * LONG)
def test_a_kill_leaves_the_host_old_or_new(keel, work, line):
    def fresh():
        shutil.rmtree(work / "root", ignore_errors=True)
        return build(work / "root", {"f": "old"})

    build(work, {"tail": "new"})
    seen = kill_at_calls(keel, fresh, line.split(), ["renameat2"] + ["unlinkat"] * LONG)
    assert seen["old"] and (seen["new"] or not LONG), seen


@pytest.mark.long
@pytest.mark.parametrize("line", [
    "cp --append tail image:/d/f", "cp - image:/d/f", "chown -R 7:8 image:/d",
    "chmod -R go= image:/d", "ln -sf /a/f /a/g image:/d", "touch -d @9 image:/d/f image:/d/new"])
def test_a_kill_leaves_an_image_old_or_new(keel, work, line):
    def state():
        entries = listing(keel, "image")
        return {path: [entry.get(field) for field in ("type", "mode", "uid", "size")]
                + [entry.get("mtime") == 9] for path, entry in entries.items()}

    build(work, {"tail": noise(50_000), "tree/d/f": "old"})
    start = ext(work / "start", work / "tree", size="2M")
    shutil.copy(start, work / "image")
    old, seen = state(), []
    for nth in itertools.count(1):
        shutil.copy(start, work / "image")
        code = finish(keel.start(*line.split(), under=killed_at("fdatasync", nth)), None).code
        keel("recover", "image")
        fsck(work / "image")
        seen.append(state())
        if code == 0:
            break
    assert seen[0] == old != seen[-1] and all(found in (old, seen[-1]) for found in seen)
