"""--sha256, on every kind of source."""

import gzip
import hashlib
import os
import zipfile

import pytest

from containers import pack
from harness import mkfs, mksquashfs, tool
from piping import fifo_of, piped
from trees import File, assert_same, build, noise, snapshot

DATA = noise(700_000)
WRONG = "0" * 64


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def make(work, kind):
    """The bytes of an archive or image that holds DATA as /file."""
    source, made = build(work / "source", {"file": DATA}), work / "made"
    if kind == "zip":
        with zipfile.ZipFile(made, "w") as archive:
            archive.write(source / "file", "file")
    elif kind == "squashfs":
        mksquashfs(source, made, "-noD")
    elif kind == "ext":
        mkfs(made, "ext2", "2M", "-d", source)
    else:
        tar = pack({"file": DATA})
        made.write_bytes(gzip.compress(tar, 1) if kind == "tar.gz" else tar)
    return made.read_bytes()


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip", "squashfs", "ext"])
def test_an_archive_or_image(keel, work, kind):
    whole = make(work, kind)
    dest = build(work / "dest", {"old": "old"})
    before = snapshot(dest)
    # The last byte is one that no file needs.
    (work / "longer").write_bytes(whole + b"\0")
    for result in (keel("sync", "--delete", "--sha256", sha256(whole), "longer", dest, code=2),
                   piped(keel, whole, "sync", "--delete", "--sha256", WRONG, "-", dest, code=2),
                   keel("cat", "--sha256", WRONG, "made:/file", code=2)):
        assert "SHA-256" in result.err and not result.out
    assert snapshot(dest) == before

    keel("sync", "--delete", "--sha256", sha256(whole), "made", dest)
    assert (dest / "file").read_bytes() == DATA and not (dest / "old").exists()
    assert piped(keel, whole, "cat", "--sha256", sha256(whole), "-:/file").data == DATA


@pytest.mark.parametrize("args", [
    "ls a.tar", "stat a.tar:/file", "info a.tar", "export a.tar -o out", "cp a.tar:/file out",
    "sync a.tar new", "sync -n a.tar new", "sync a.tar disk:/", "cp a.tar disk:/",
    "stat a.tar", "cat a.tar"])
def test_every_command_checks_it(keel, work, args):
    tar = pack({"file": b"data"})
    build(work, {"a.tar": tar})
    if "disk" in args:
        mkfs(work / "disk", "ext2", "1M")
    names = os.listdir(work)
    assert not keel(*args.split(), "--sha256", WRONG, code=2).out
    assert os.listdir(work) == names
    if "disk" in args:
        assert keel("ls", "disk").out == "lost+found\n"
    keel(*args.split(), "--sha256", sha256(tar))


def test_a_plain_file_keeps_its_attributes_and_holes(keel, work):
    sparse = File({0: DATA, 5 << 20: b"more"}, size=8 << 20, mode=0o750, xattrs={"user.a": b"b"})
    digest = sha256((build(work / "source", {"file": sparse}) / "file").read_bytes())
    (work / "dest").mkdir()
    keel("cp", "-a", "--sha256", digest, "source/file", "dest")
    assert_same(work / "dest", work / "source")
    assert (work / "dest/file").stat().st_blocks * 512 < 1 << 20
    assert "--max-spool" in keel("cat", "--max-spool=1M", "--sha256", digest, "source/file",
                                 code=1).err


def test_a_plain_pipe(keel, work):
    digest = sha256(DATA)
    piped(keel, DATA[:-1], "cp", "--sha256", digest, "-", "tool", code=2)
    assert "no name" in piped(keel, DATA, "cp", "--sha256", digest, "-", ".", code=2).err
    assert not os.listdir(work)
    piped(keel, DATA, "cp", "--sha256", digest, "--mode", 755, "-", "tool")
    piped(keel, DATA, "cp", "-p", "--sha256", digest, "/dev/stdin", "plain")
    with fifo_of(work / "fifo", DATA):
        keel("cp", "--sha256", digest, "fifo", "third")
    for name, mode in ("tool", 0o755), ("plain", 0o644), ("third", 0o644):
        assert (work / name).read_bytes() == DATA and (work / name).stat().st_mode & 0o777 == mode
    assert piped(keel, DATA, "cat", "--sha256", digest, "-").data == DATA
    assert piped(keel, b"", "cat", "--sha256", sha256(b""), "-").data == b""


def test_a_write_after_the_check_is_not_read(keel, work):
    """cat stops at the full pipe, with most of the file still to come."""
    data = noise(4 << 20)
    build(work, {"file": data})
    with keel.start("cat", "--sha256", sha256(data), "file") as process:
        first = process.stdout.read(1)
        with (work / "file").open("r+b") as file:
            file.write(bytes(len(data)))
        assert first + process.stdout.read() == data
    assert process.returncode == 0


@pytest.mark.parametrize("command, text", [
    ("patch", b"--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n"),
    ("apply", b'{"ops": [{"op": "mkdir", "path": "new"}]}')], ids=["patch", "apply"])
def test_a_patch_or_change_set(keel, work, command, text):
    mkfs(work / "disk", "ext2", "1M")
    piped(keel, text, command, "--sha256", WRONG, "-", code=2)
    assert not (work / "new").exists()
    piped(keel, text, command, "--sha256", sha256(text), "-C", "disk:/", "-")
    keel("stat", "disk:/new")


def test_a_digest_as_it_is_pasted(keel, work):
    build(work, {"a=b\\c": "text"})
    digest = sha256(b"text")
    for pasted in (digest.upper(), f"sha256:{digest}", f" {digest}\n", f"{digest} *a.zip\r\n",
                   tool("sha256sum", "a=b\\c", cwd=work), f"SHA2-256(a.zip)= {digest}",
                   tool("sha256sum", "--tag", "a=b\\c", cwd=work)):
        assert keel("cat", "--sha256", pasted, "a=b\\c").out == "text"


@pytest.mark.parametrize("values", [
    [""], [" "], ["sha256:"], ["0" * 63], ["0" * 65], ["0" * 128], ["0" * 63 + "g"],
    [f"sha512:{WRONG}"], [f"{WRONG}  a\n{WRONG}  b\n"], ["1" * 64, WRONG]])
def test_a_malformed_digest_is_never_no_check(keel, work, values):
    build(work, {"file": "text"})
    assert "--sha256 takes" in keel("cat", *(f"--sha256={value}" for value in values), "file",
                                    code=2).err


@pytest.mark.parametrize("args, words", [
    ("sync dir out", "is a directory"),
    ("cp -r dir out", "is a directory"),
    ("cp -P link out", "is a symlink"),
    ("cp a.tar b.tar dir", "cannot cover both"),
    ("cp a.tar:/x b.tar:/y dir", "cannot cover both"),
    ("cat a.tar:/x b.tar:/x", "cannot cover both"),
    ("ls a.tar dir", "cannot cover both"),
    ("mount a.tar b.tar dir", "one image"),
    ("patch a.tar b.tar", "one file"),
])
def test_what_one_digest_cannot_cover(keel, work, args, words):
    tar = pack({"x": b"x", "y": b"y"})
    build(work, {"a.tar": tar, "b.tar": tar, "dir/file": ""})
    (work / "link").symlink_to("a.tar")
    before = snapshot(work)
    result = keel(*args.split(), "--sha256", sha256(tar), code=2)
    assert words in result.err and not result.out and snapshot(work) == before


def test_several_paths_in_one_file(keel, work):
    tar = pack({"x": b"x", "y": b"y"})
    build(work, {"a.tar": tar})
    assert keel("cat", "--sha256", sha256(tar), "a.tar:/x", "./a.tar:/y").out == "xy"
