"""keel export, read back by GNU tar and by Python."""

import io
import os
import tarfile

import pytest

from harness import IS_ROOT, finish, killed_at, mkfs, mksquashfs, tool
from trees import File, HardLink, Special, Symlink, assert_same, build, noise, sample, snapshot


def untar(archive, into):
    into.mkdir()
    tool("tar", "--xattrs", "--xattrs-include=*", "--numeric-owner", "-xpf", archive, "-C", into)
    return into


def members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {member.name: member for member in archive}


@pytest.mark.parametrize("kind", ["directory", "squashfs", "ext4"])
def test_tar_unpacks_what_was_exported(keel, work, kind):
    source = place = build(work / "source", sample(IS_ROOT))
    if kind == "squashfs":
        place = mksquashfs(source, work / "image")
    if kind == "ext4":
        place = mkfs(work / "image", "ext4", "16M", "-d", source)
    report = keel.json("export", place, "-o", "out.tar")
    assert [warning["path"].split("/")[-1] for warning in report["warnings"]] == ["socket"]
    unpacked = untar(work / "out.tar", work / "unpacked")
    assert_same(snapshot(unpacked, ["lost+found"]), snapshot(source, ["run/socket"]))
    assert (unpacked / "var/sparse").stat().st_blocks < 1024


@pytest.mark.root
def test_an_ordinary_user_exports_owners_and_devices(user, work):
    image = mksquashfs(build(work / "source", sample(privileged=True)), work / "image")
    found = members(user("export", image).data)
    assert (found["bin/su"].uid, found["bin/su"].gid, found["bin/su"].mode) == (12, 34, 0o4755)
    assert (found["dev/disk"].devmajor, found["dev/disk"].devminor) == (259, 70000)
    assert found["bin/tool"].linkname == "bin/alias"


def test_names_stay_bytes_in_any_locale(keel, work):
    names = ["caf\u00e9", "cafe\u0301", os.fsdecode(b"latin\xe9"), "line\nbreak", "-C", "n" * 255,
             "/".join(["deep" * 30] * 6), "12 path=x\n",
             os.fsdecode(b"java\xed\xa0\xbd\xed\xb8\x80")]
    spec = {name: File("x", xattrs={"user.a=b%": b"\0\n\xff"}) for name in names}
    spec |= {f"symlink{i}": Symlink(name) for i, name in enumerate(names)}
    spec |= {f"zlink{i}": HardLink(name) for i, name in enumerate(names)}
    source = build(work / "source", spec | {"pipe": Special("fifo"), "pipe2": HardLink("pipe"),
                                            "symlink0b": HardLink("symlink0")})
    os.utime(source / "-C", ns=(0, 1_234_567_890_123_456_789))
    archives = {keel("export", source, env=os.environ | {"LC_ALL": locale}).data
                for locale in ["C", "C.UTF-8"]}
    assert len(archives) == 1
    (work / "out.tar").write_bytes(archives.pop())
    assert_same(untar(work / "out.tar", work / "unpacked"), source)


def test_holes_take_no_room(keel, work):
    source = build(work / "source", {
        "all": File(size=1 << 36),
        "ends": File({0: b"first", 9 << 30: b"last"}),
        "middle": File({5 << 30: noise(3 << 20)}, size=6 << 30),
    })
    data = keel("export", source).data
    assert len(data) < 4 << 20
    assert tool("tar", "-t", input=data).split() == ["./", "all", "ends", "middle"]
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        assert [member.size for member in archive][1:] == [1 << 36, (9 << 30) + 4, 6 << 30]
        for name, offset, want in [("ends", 9 << 30, b"last"), ("middle", 5 << 30, noise(3 << 20))]:
            file = archive.extractfile(name)
            file.seek(offset - 2)
            assert file.read(len(want) + 2) == b"\0\0" + want


def test_a_sparse_file_keeps_a_long_name(keel, work):
    names = ["n" * 99, "n" * 100, "n" * 101, "n" * 255, "\u00e9" * 49, "\u00e9" * 50,
             "d" * 155 + "/" + "n" * 99, "e" * 156 + "/n", "g" * 160 + "/\u00e9",
             os.fsdecode(b"\xff\n" * 60)]
    # The length of these records passes from three digits to four.
    names += ["/".join(["deep" * 60] * 4) + "/" + "n" * length for length in range(10, 18)]
    source = build(work / "source", dict.fromkeys(names, File({4096: b"x"}, size=1 << 16)))
    keel("export", source, "-o", "out.tar")
    assert_same(untar(work / "out.tar", work / "unpacked"), source)
    found = members((work / "out.tar").read_bytes())
    assert all(found[name].issparse() for name in names)


def test_a_time_before_1970_is_rounded_down(keel, work):
    source = build(work / "source", {"f": "f"})
    os.utime(source / "f", ns=(0, -1_250_000_000))
    assert members(keel("export", source).data)["f"].mtime == -2


def test_a_file_in_an_image_goes_under_its_own_name(keel, work):
    image = mksquashfs(build(work / "source", {"etc/motd": "hello"}), work / "image")
    assert list(members(keel("export", f"{image}:/etc/motd").data)) == ["motd"]
    assert list(members(keel("export", f"{image}:/etc").data)) == [".", "motd"]


def test_the_archive_leaves_itself_out(keel, work):
    source = build(work / "source", {"file": "x"})
    keel("export", source, "-o", source / "out.tar")
    assert list(members((source / "out.tar").read_bytes())) == [".", "file"]
    with (source / "out.tar").open("wb") as out:
        assert "the archive itself" in keel("export", source, stdout=out).err
    assert list(members((source / "out.tar").read_bytes())) == [".", "file"]


def test_the_archive_does_not_overwrite_its_image(keel, work):
    image = mksquashfs(build(work / "source", {"file": "x"}), work / "image")
    before = image.read_bytes()
    (work / "link").symlink_to("image")
    for source, output in [("image", "image"), ("image:/file", "link")]:
        assert keel.json("export", source, "-o", output, code=1)["kind"] == "refused"
    with image.open("r+b") as file:
        finish(keel.start("export", image, stdout=file), 1)
    assert image.read_bytes() == before


def test_a_failure_leaves_the_old_output(keel, work):
    image = mksquashfs(build(work / "source", {"text": "words " * 100_000}), work / "image")
    with image.open("r+b") as file:
        file.seek(100)
        file.write(b"\xff" * 64)
    out = build(work / "out", {"out.tar": "precious"})
    before = snapshot(out)
    assert keel.json("export", image, "-o", out / "out.tar", code=2)["path"].endswith("text")
    assert_same(out, before)


def test_a_signal_during_the_last_write_leaves_the_old_output(keel, work):
    """An archive this small is one write, which comes after every entry has been read."""
    source, out = build(work / "source", {"file": "text"}), build(work / "out", {"tar": "precious"})
    before = snapshot(out)
    result = keel("export", source, "-o", out / "tar", under=killed_at("write", 1, "TERM"), code=1)
    assert "canceled" in result.err
    assert_same(out, before)


def test_the_archive_and_then_its_name_are_made_durable(keel, work):
    source = build(work / "source", {"file": "text"})
    keel("export", source, "-o", "out.tar",
         under=["strace", "-y", "-o", "calls", "-e", "trace=fsync,linkat"])
    data, link, name = [line for line in (work / "calls").read_text().splitlines()
                        if line.startswith(("fsync", "linkat"))]
    assert data.startswith("fsync(") and f"<{work}/#" in data and '"out.tar"' in link
    assert name.startswith("fsync(") and f"<{work}>" in name


def test_an_output_that_fails_is_named_as_the_cause(keel, work):
    source = build(work / "source", {"big": noise(1 << 20)})
    assert "cannot write the archive" in keel("export", source, "-o", "/dev/full", code=1).err
    reader, writer = os.pipe()
    os.close(reader)
    process = keel.start("export", source, stdout=writer)
    os.close(writer)
    assert "cannot write the archive" in finish(process, 1).err


def test_json_and_the_archive_do_not_share_standard_output(keel, work):
    assert "-o FILE" in keel.json("export", work, code=2)["error"]


def test_a_reserved_name_is_not_left_out_silently(keel, work):
    build(work / "src", {".keel/x": "", "a/.KEEL": "data"})
    (warning,) = keel.json("export", "src", "-o", "out.tar")["warnings"]
    assert warning["path"] == "src/a/.KEEL" and "reserved" in warning["error"]
    (work / "src/b/.keel/tx-0123456789abcdef").mkdir(parents=True)
    assert keel.json("export", "src", "-o", "mixed.tar", code=1)["kind"] == "pending"
