"""ls, cat, stat and info, and the forms of a location."""

import base64
import json
import os
import stat

import pytest

from harness import mksquashfs, on_terminal, tool
from trees import MTIME, Dir, File, Symlink, build, noise, sample, snapshot

ODD_NAMES = [b"new\nline", b"esc\x1b[2J", b"c1\xc2\x9b", b"latin\xe9", b"cut\xe2\x82",
             b"long\xc0\xaf", b"half\xed\xa0\x80", b"past\xf4\x90\x80\x80", b'quote"\\',
             "bidi\u202e".encode(), "caf\u00e9\U0001f600".encode()]


def exact(item, key):
    if f"{key}_base64" in item:
        return base64.b64decode(item[f"{key}_base64"], validate=True)
    return item[key].encode()


@pytest.fixture(params=["host", "image"])
def place(request, work):
    """Build a tree in `src`, and give the location of its root, with a slash at the end."""
    def make(spec):
        build(work / "src", spec)
        if request.param == "host":
            return "src/"
        mksquashfs(work / "src", work / "image")
        return "image:/"
    return make


@pytest.fixture
def image(work):
    return mksquashfs(build(work / "src", {"etc/motd": "hello\n"}), work / "image")


def test_ls_lists_names_in_byte_order(keel, place):
    root = place({"b/x": "", "B": "", ".hidden": "", "a": Dir()})
    assert keel("ls", root).out == ".hidden\nB\na\nb\n"
    assert keel("ls", "-R0", root).out == ".hidden\0B\0a\0b\0b/x\0"
    assert keel("ls", f"{root}a").out == ""
    assert keel("ls", f"{root}a", f"{root}b").out == f"{root}b/x\n"


def test_ls_agrees_with_the_kernel(keel, work, place):
    root = place(sample(privileged=os.geteuid() == 0) | {"odd": File(mode=0o7604)})
    entries = keel.json("ls", "-R", root)["entries"]
    lines = keel("ls", "-lR", root, env={"TZ": "UTC"}).out.splitlines()
    truth = snapshot(work / "src")
    assert sorted(entry["path"] for entry in entries) == sorted(truth)
    for entry, line in zip(entries, lines, strict=True):
        want, info = truth[entry["path"]], os.lstat(work / "src" / entry["path"])
        assert (entry["type"], int(entry["mode"], 8)) == (want.kind, want.mode)
        assert (entry["uid"], entry["gid"]) == want.owner
        assert entry["mtime"] * 10**9 + entry["mtime_nsec"] == want.mtime
        assert tuple((x["name"], exact(x, "value")) for x in entry["xattrs"]) == want.xattrs
        assert line.startswith(stat.filemode(info.st_mode)) and " 2020-09-13 12:26:4" in line
        if want.kind == "file":
            assert (entry["size"], entry["links"]) == (want.size, len(want.names))
        elif want.kind == "symlink":
            assert entry["target"] == want.contents and line.endswith(f" -> {want.contents}")
        elif want.contents:
            assert f"{entry['major']}:{entry['minor']}" == want.contents


def test_a_last_symlink_is_followed_as_coreutils_would(keel, place):
    root = place({"usr/lib/libc": "c", "lib": Symlink("usr/lib")})
    assert keel("ls", f"{root}lib").out == "libc\n"
    assert keel("ls", "-l", f"{root}lib").out.endswith(f" {root}lib -> usr/lib\n")
    assert keel("ls", "-l", f"{root}lib/").out.endswith(" libc\n")
    assert keel.json("stat", f"{root}lib")["entries"][0]["type"] == "symlink"
    assert keel.json("stat", "-L", f"{root}lib")["entries"][0]["type"] == "directory"
    assert keel("cat", f"{root}lib/libc").out == "c"


def test_symlinks_in_an_image_stay_in_it(keel, work):
    (work / "outside").write_text("the host's")
    mksquashfs(build(work / "src", {
        "outside": "the image's", "up": Symlink("../../outside"), "root": Symlink("/outside"),
        "host": Symlink(str(work / "outside")), "loop": Symlink("loop")}), work / "image")
    assert keel("cat", "image:/up", "image:/root", "image:/../outside").out == "the image's" * 3
    assert keel.json("cat", "image:/host", code=1)["kind"] == "not_found"
    assert keel.json("cat", "image:/loop", code=1)["kind"] == "symlink"


def test_cat_gives_every_byte(keel, place):
    files = {f"f{size}": noise(size, size) for size in (0, 1, 2**20, 2**20 + 1, 2_500_001)}
    root = place(files)
    locations, joined = [root + name for name in files], b"".join(files.values())
    assert keel("cat", *locations).data == joined
    assert exact(keel.json("cat", *locations), "content") == joined


@pytest.mark.parametrize("path, kind", [
    ("etc", "is_directory"), ("run/pipe", "file_type"), ("etc/missing", "not_found"),
    ("etc/empty/below", "not_directory"),
])
def test_cat_names_what_it_cannot_read(keel, place, path, kind):
    root = place(sample())
    report = keel.json("cat", f"{root}etc/app.conf", root + path, code=1)
    assert (report["kind"], report["path"]) == (kind, root + path)
    assert exact(report, "content") == b"port=8080\n"
    assert keel("cat", root + path, code=1).err == f"keel: {root}{path}: {report['error']}\n"


def test_stat_shows_one_entry(keel, place):
    root = place({"f": File("abc", mode=0o640, mtime=MTIME, xattrs={"user.a": b"\0\xff"})})
    lines = keel("stat", f"{root}f", env={"TZ": "UTC"}).out.splitlines()
    fields = {label: value.strip() for label, value in (line.split(":", 1) for line in lines)}
    assert fields.items() >= {
        "path": f"{root}f", "type": "file", "size": "3", "mode": "0640 (-rw-r-----)",
        "modified": "2020-09-13 12:26:40.000000000 +0000", "xattr": r"user.a=\x00\xff"}.items()


def test_names_are_bytes(keel, place):
    root = place({os.fsdecode(name): Symlink(os.fsdecode(name)) for name in ODD_NAMES})
    assert keel("ls", "-0", root).data.split(b"\0")[:-1] == sorted(ODD_NAMES)
    result = keel("ls", "--json", root)
    assert result.data.isascii()
    for key in ("path", "target"):
        assert [exact(entry, key) for entry in result.json["entries"]] == sorted(ODD_NAMES)
    assert on_terminal(keel, "ls", root).decode().splitlines() == [
        r"bidi\xe2\x80\xae", r"c1\xc2\x9b", "caf\u00e9\U0001f600", r"cut\xe2\x82", r"esc\x1b[2J",
        r"half\xed\xa0\x80", r"latin\xe9", r"long\xc0\xaf", r"new\nline", r"past\xf4\x90\x80\x80",
        r'quote"\\']
    for args in (["ls", "-l", root], ["stat", f"{root}esc\x1b[2J"], ["sync", "-v", root, "dest"]):
        assert b"\x1b[2J" not in on_terminal(keel, *args)


def test_a_name_in_an_error_is_escaped_and_exact_in_json(keel):
    name = b"\x1b[2J\n\xff"
    assert keel("cat", os.fsdecode(name), code=1).err.startswith(r"keel: \x1b[2J\n\xff: ")
    assert exact(keel.json("cat", os.fsdecode(name), code=1), "path") == name


@pytest.mark.parametrize("flag, allowed", [("--max-entries", 4), ("--max-depth", 3)])
def test_a_limit_is_named_and_can_be_raised(keel, place, flag, allowed):
    root = place({"a/b/c": "", "d": ""})
    report = keel.json("ls", "-R", root, flag, allowed - 1, code=1)
    assert report["kind"] == "limit" and flag in report["error"]
    assert len(keel.json("ls", "-R", root, flag, allowed)["entries"]) == 4


def test_a_file_is_an_image_only_where_a_tree_is_read(keel, image):
    assert keel("ls", "image").out == "etc\n"
    assert keel("ls", "image", "src").out == "image:/etc\nsrc/etc\n"
    assert keel("cat", "image").data == image.read_bytes()
    assert keel.json("stat", "image")["entries"][0]["type"] == "file"
    assert keel.json("ls", "src/etc/motd", code=2)["kind"] == "unsupported_format"


@pytest.mark.parametrize("args, line", [
    (["image:/etc"], "image:/etc/motd"),
    (["image:/"], "image:/etc"),
    (["image@0"], "image@0:/etc"),
    (["at10:30@0"], "at10:30@0:/etc"),
    (["odd:/dir", "--literal"], "odd:/dir/file"),
    (["odd:/link", "--literal"], "odd:/link:/etc"),
])
def test_ls_of_several_locations_joins_each_to_its_names(keel, work, image, args, line):
    build(work, {"odd:/dir/file": ""})
    os.link(image, work / "odd:/link")
    os.link(image, work / "at10:30")
    assert keel("ls", *args, "src").out == f"{line}\nsrc/etc\n"


def test_a_colon_and_slash_split_unless_literal(keel, work):
    build(work, {"odd:/file": "text"})
    assert "--literal" in keel("cat", "odd:/file", code=1).err
    assert keel("cat", "--literal", "odd:/file").out == "text"
    keel("sync", "odd:", "new:/", code=1)
    assert os.listdir(work) == ["odd:"]
    keel("sync", "--literal", "odd:/", "new:/")
    assert (work / "new:/file").read_text() == "text"


@pytest.mark.parametrize("typed, meant", [
    ("image:etc", "image:/etc"), ("image:", "image:/"), ("image@0:etc/new", "image@0:/etc/new")])
def test_a_colon_without_its_slash_makes_no_file(keel, work, image, typed, meant):
    before = sorted(os.listdir(work))
    for command in ["ls"], ["mkdir", "-p"], ["sync", "src"], ["cp", "src/etc/motd"]:
        assert f"write {meant} for" in keel(*command, typed, code=2).err
    assert sorted(os.listdir(work)) == before
    keel("mkdir", "-p", "--literal", typed)
    keel("sync", "src", typed)
    assert (work / typed / "etc/motd").exists()


def test_an_offset_selects_unless_a_file_has_the_whole_name(keel, work, image):
    (work / "firmware").write_bytes(noise(1234) + image.read_bytes())
    assert keel("cat", "firmware@1234:/etc/motd").out == "hello\n"
    assert keel("ls", "firmware@1234").out == "etc\n"
    keel("ls", "firmware@1235:/", code=2)
    image.rename(work / "firmware@7")
    assert keel("cat", "firmware@7:/etc/motd").out == "hello\n"


@pytest.mark.parametrize("location", [":/etc", "image@p0:/", "image@p4294967297:/",
                                      "image@99999999999999999999:/"])
def test_a_malformed_location_is_exit_2(keel, image, location):
    report = keel.json("ls", location, code=2)
    assert (report["kind"], report["path"]) == ("invalid", location)


def test_info_lists_partitions_and_a_selector_picks_one(keel, work, image):
    (work / "disk").write_bytes(bytes(1 << 20) + image.read_bytes().ljust(1 << 20, b"\0") * 2)
    tool("sfdisk", "-q", work / "disk", input=b"2048,2048\n4096,2048\n")
    report = keel.json("info", "disk")
    assert (report["container"], report["filesystem"]) == ("mbr", None)
    assert [(v["partition"], v["offset"]) for v in report["volumes"]] == [(1, 2**20), (2, 2**21)]
    assert "@p2" in keel("info", "disk").out and "@p2" in keel("ls", "disk", code=2).err
    assert keel.json("info", "disk@p2")["filesystem"]["offset"] == 2**21
    assert keel("cat", "disk@p2:/etc/motd").out == "hello\n"


def test_info_describes_the_filesystem_and_the_jail(user, image):
    report = user.json("info", image)
    filesystem = report["filesystem"]
    assert report["size"] == image.stat().st_size
    assert (filesystem["format"], filesystem["block_size"]) == ("squashfs 4.0", 131072)
    assert filesystem["total_inodes"] == 3 and filesystem["read_only"]
    assert "compression=gzip" in filesystem["features"]
    assert "seccomp" in report["jail"] and "seccomp" in user("info", image).out
    assert user.json("info", "--no-sandbox", image)["jail"] == []


def test_the_audit_log_records_requests_and_grows(keel, work, image):
    keel("cat", "--audit", "log", "image:/etc/motd")
    keel("cat", "--audit", "log", "image:/etc/gone", code=1)
    records = [json.loads(line) for line in (work / "log").read_text().splitlines()]
    assert [record["sequence"] for record in records].count(1) == 2
    assert any(record["operation"] == "read" and record["bytes"] == 6 for record in records)
    assert any(record["status"] == "not_found" and "gone" in record["path"] for record in records)


def test_an_unreadable_directory_is_named(user, work):
    user.own(build(work / "src", {"a/closed": Dir(mode=0)}))
    report = user.json("ls", "-R", "src", code=1)
    assert (report["kind"], report["path"]) == ("access_denied", "src/a/closed")
