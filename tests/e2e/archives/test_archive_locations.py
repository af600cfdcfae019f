"""How an archive is named: standard input, pipes, tags, and the flags that go with them."""

import gzip
import os
import zipfile

import pytest

from containers import labelled, oci_layout, pack, write
from harness import mkfs, mksquashfs
from piping import fifo_of, piped
from trees import build, snapshot

APP = pack({"app/etc/conf": b"conf", "app/run": b"run"})


@pytest.fixture(autouse=True)
def _app(work):
    (work / "app.tar").write_bytes(APP)


def test_every_reading_command_takes_standard_input(keel, work):
    packed = gzip.compress(APP)
    piped(keel, packed, "sync", "-", "whole")
    piped(keel, packed, "sync", "-:/app/etc", "--delete", "part")
    piped(keel, packed, "cp", "-:/app/run", "-:/app/etc/conf", "part")
    assert sorted(snapshot(work / "whole")) == ["app", "app/etc", "app/etc/conf", "app/run"]
    assert (work / "part/run").read_text() + (work / "part/conf").read_text() == "runconf"
    assert piped(keel, packed, "ls", "-").out == "app\n"
    assert piped(keel, packed, "ls", "-", "part").out == "-:/app\npart/conf\npart/run\n"
    assert piped(keel, packed, "cat", "-:/app/run").out == "run"
    assert piped(keel, packed, "stat", "--json", "-:/app/run").json["entries"][0]["size"] == 3
    assert "tar" in piped(keel, packed, "info", "-").out
    piped(keel, packed, "export", "-", "-o", "out.tar")
    with (work / "out.tar").open("rb") as redirected:
        assert keel("cat", "-:/app/run", stdin=redirected).out == "run"


def test_a_zip_that_is_shorter_than_a_tar_header(keel, work):
    with zipfile.ZipFile(work / "tiny.zip", "w") as archive:
        archive.writestr("a", "b")
    assert piped(keel, (work / "tiny.zip").read_bytes(), "cat", "-:/a").out == "b"


def test_a_file_called_dash(keel, work):
    (work / "-").write_bytes(pack({"in-the-file": b""}))
    assert piped(keel, APP, "ls", "-").out == "app\n"
    assert piped(keel, APP, "ls", "./-").out == "in-the-file\n"
    assert piped(keel, APP, "ls", "--literal", "-").out == "in-the-file\n"
    keel("cp", "--literal", "-", "copy")
    assert (work / "copy").read_bytes() == (work / "-").read_bytes()
    keel("mv", "-", "moved")
    keel("cp", "--literal", "moved", "-")
    keel("rm", "-")
    assert sorted(os.listdir(work)) == ["app.tar", "copy", "moved"]


@pytest.mark.parametrize("args, words", [
    ("sync app.tar -", "can only be read"),
    ("cp app.tar -", "can only be read"),
    ("cp app.tar -:/x", "can only be read"),
    ("mkdir -", "can only be read"),
    ("rm -:/app/run", "can only be read"),
    ("recover -", "can only be read"),
    ("cat -", "write -:/PATH"),
    ("cp - .", "has no name"),
    ("cat -:app/run", "write -:/app/run"),
    ("cat -:/app/run -:/app/run", "only once"),
    ("ls - /dev/stdin:/app", "only once"),
    ("stat /dev/stdin:/app /dev/stdin:/app/run", "only once"),
    ("cp -:/app/run /dev/stdin:/app/etc/conf .", "only once"),
    ("sync --exclude-from - - out", "both the patterns and SRC"),
])
def test_misuses_of_standard_input(keel, work, args, words):
    result = piped(keel, APP, *args.split(), code=2)
    assert words in result.err and not result.out
    assert os.listdir(work) == ["app.tar"]


def test_a_terminal_is_not_waited_for(keel):
    master, slave = os.openpty()
    try:
        assert "terminal" in keel("ls", "-", stdin=slave, code=2).err
        assert "terminal" in keel("cat", "--sha256", "0" * 64, "-", stdin=slave, code=2).err
    finally:
        os.close(master)
        os.close(slave)


def test_a_pipe_by_its_path(keel, work):
    assert piped(keel, APP, "ls", "/dev/stdin").out == "app\n"
    with fifo_of(work / "fifo", APP):
        keel("sync", "fifo", "out")
    assert (work / "out/app/run").read_text() == "run"
    with fifo_of(work / "fifo", APP):
        assert keel("cat", "fifo:/app/run").out == "run"


def test_a_bare_fifo_is_still_an_entry(keel, work):
    os.mkfifo(work / "fifo")
    assert keel("ls", "fifo", "fifo").out == "fifo\nfifo\n"
    assert keel.json("stat", "fifo")["entries"][0]["type"] == "fifo"
    keel("cp", "-r", "fifo", "copy")
    assert (work / "copy").is_fifo()


TAGS = ["v2", "12", "20240101", "p1", "registry:5000/team/app:1.0", "odd@tag"]


@pytest.mark.parametrize("tag", TAGS)
def test_a_tag(keel, work, tag):
    files = oci_layout(*(labelled(each, tags=[each]) for each in TAGS))
    write(files, work / "pkg@1.tar")
    write(files, work / "layout")
    assert keel("cat", f"pkg@1.tar@{tag}:/label", f"layout@{tag}:/label").out == 2 * tag
    assert piped(keel, pack(files), "cat", f"-@{tag}:/label").out == tag
    keel("sync", f"pkg@1.tar@{tag}", "out")
    assert (work / "out/label").read_text() == tag


def test_two_tags_of_one_file_are_two_images(keel, work):
    write(oci_layout(labelled("one", tags=["a"]), labelled("two", tags=["b"])), work / "i.tar")
    (work / "out").mkdir()
    keel("cp", "i.tar@a:/label", "one")
    keel("cp", "-r", "i.tar@b:/", "out")
    assert (work / "one").read_text() + (work / "out/label").read_text() == "onetwo"
    assert "the tag 'c'" in keel("cp", "i.tar@a:/label", "i.tar@c:/label", "out", code=1).err


def test_a_layout_is_a_plain_directory_without_a_colon(keel, work):
    write(oci_layout(labelled("one", tags=["a"])), work / "layout")
    assert keel("ls", "layout").out == "blobs\nindex.json\noci-layout\n"
    assert keel("ls", "layout:/", "layout/@a:/").out == "layout:/label\nlayout/@a:/label\n"
    assert "write layout@a:/" in keel("ls", "layout@a", code=2).err


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_an_export_spares_the_files_of_its_layout(keel, work, flags):
    layout = write(oci_layout(labelled("one", tags=["a"])), work / "layout")
    for file in (layout / "index.json", next(layout.glob("blobs/*/*"))):
        before = file.read_bytes()
        assert "own source" in keel("export", *flags, "layout:/", "-o", file, code=1).err
        assert file.read_bytes() == before
    keel("export", *flags, "layout:/", "-o", "layout/root.tar")


@pytest.mark.parametrize("flags", [[], ["--delete"], ["--dry-run"]])
def test_a_sync_spares_the_files_of_its_layout(keel, work, flags):
    layout = write(oci_layout(labelled("one", tags=["a"])), work / "layout")
    (work / "alias").symlink_to("layout")
    before = sorted(layout.rglob("*"))
    for dest in ("layout", "alias/", "layout/blobs", "layout/blobs/sha256", "layout/blobs/new"):
        assert "inside the source" in keel("sync", *flags, "layout:/", dest, code=1).err
        assert sorted(layout.rglob("*")) == before
    keel("sync", *flags, "layout:/", "layout/rootfs")


def test_an_at_sign_in_a_name(keel, work):
    build(work, {"pkg": "a program", "app.tar@v2": pack({"whole": b""}), "dir/@scope/a.tar": APP})
    assert keel("ls", "app.tar@v2").out == "whole\n"
    assert keel("ls", "dir/@scope/a.tar").out == "app\n"
    for missing in "pkg@1.2.tar.gz", "pkg@1.2.tar.gz:/", "dir@v1", "dir/@scope/b", "none@v1:/":
        report = keel.json("sync", missing, "out", code=1)
        assert (report["kind"], report["path"]) == ("not_found", missing)


@pytest.mark.parametrize("args, words", [
    ("ls app.tar:app", "write app.tar:/app"),
    ("cat missing.tar.gz:etc", "write missing.tar.gz:/etc"),
    ("cat app.tar@v2:label", "write app.tar@v2:/label"),
    ("ls app.tar@p2:etc", "write app.tar@p2:/etc"),
])
def test_a_missing_slash(keel, args, words):
    assert words in keel(*args.split(), code=2).err


@pytest.mark.parametrize("args", [
    "sync dir app.tar:/", "cp dir/file app.tar:/", "rm app.tar:/app/run", "mkdir app.tar:/new",
    "mv app.tar:/app app.tar:/b", "rm -n app.tar:/app/run", "mkdir app.tgz:/new",
    "recover app.tar"])
def test_an_archive_is_never_written(keel, work, args):
    build(work, {"dir/file": "x", "app.tgz": gzip.compress(APP)})
    before = snapshot(work)
    report = keel.json(*args.split(), code=1)
    assert report["kind"] == "read_only" and "keel sync" in report["error"]
    assert snapshot(work) == before


@pytest.mark.parametrize("args", [
    "sync --format tar dir out", "sync --strip-components 1 dir out", "sync --layer dir out",
    "sync --platform linux/arm64 dir out", "export --strip-components 1 dir -o out",
    "cp --strip-components 1 app.tar out", "cat --format tar app.tar", "ls --format zip dir",
    "rm --format ext dir/file", "mkdir --format ext out", "recover --format ext dir",
    "sync --platform linux/arm64 app.tar out", "sync app.tar@v2 out",
    "sync --strip-components 1 image out", "sync --layer image out", "sync image@v2 out",
    "sync --platform linux/arm64 image out",
])
def test_an_option_that_would_do_nothing_is_an_error(keel, work, args):
    build(work, {"dir/file": "x"})
    if "image" in args:
        mksquashfs(work / "dir", work / "image")
    before = snapshot(work)
    assert not keel(*args.split(), code=2).out
    assert snapshot(work) == before


@pytest.mark.parametrize("flag", [
    "--format=", "--platform=linux", "--platform=linux/", "--platform=a/b/c/d",
    "--platform=linux/amd64,linux/arm64", "--strip-components=-1", "--max-spool=0"])
def test_a_malformed_value(keel, flag):
    assert f"{flag.split('=')[0]} takes" in keel("ls", flag, "app.tar", code=2).err


def test_the_options_are_the_sources_and_not_the_destinations(keel, work):
    mkfs(work / "disk", "ext4", "4M")
    keel("sync", "--format=tar", "--strip-components=1", "app.tar", "disk:/")
    keel("cp", "--format=tar", "--strip-components=2", "app.tar:/conf", "disk:/")
    keel("mv", "--format=ext", "disk:/conf", "disk:/moved")
    assert keel("cat", "disk:/run", "disk:/moved").out == "runconf"
    keel("rm", "--format=squashfs", "disk:/run", code=2)


@pytest.mark.parametrize("command", ["cat app.tar:/app/run", "stat app.tar:/", "info app.tar",
                                     "ls app.tar", "cp app.tar:/app/run out"])
def test_the_limits_cover_the_whole_archive(keel, command):
    for flag in "--max-entries", "--max-depth":
        report = keel.json(*command.split(), flag, 2, code=1)
        assert report["kind"] == "limit" and flag in report["error"]


@pytest.mark.parametrize("args", ["export - -o app.tar", "sync --delete - ."])
def test_a_file_on_standard_input_is_not_destroyed(keel, work, args):
    with (work / "app.tar").open("rb") as redirected:
        assert "source" in keel(*args.split(), "--force" if "sync" in args else "-q",
                                stdin=redirected, code=1).err
    assert (work / "app.tar").read_bytes() == APP


@pytest.mark.parametrize("data", [b"", b"<html>404</html>\n", b"x" * 600_000], ids=len)
def test_a_pipe_that_holds_no_archive(keel, work, data):
    assert piped(keel, data, "sync", "--json", "-", "out", code=2).json["kind"] == \
        "unsupported_format"
    assert not (work / "out").exists()
