"""A zip file gives the tree that unzip gives."""

import calendar
import os
import random
import struct
import subprocess
import zipfile
from dataclasses import replace

import pytest

from harness import LONG, corpus, tool
from trees import Dir, File, Symlink, assert_same, build, noise, snapshot
from zips import (ALL_ONES, DEFLATE, DOS, UTF8, Member, extra, make_zip, streamed, unicode_path)

STUB = b"#!/bin/sh\nexit\n"


def unzip(archive, dest):
    """Exit code 1 is a warning, as about a prefix."""
    done = subprocess.run(["unzip", "-qo", archive, "-d", dest], capture_output=True, check=False,
                          env=os.environ | {"LC_ALL": "C.UTF-8"})
    assert done.returncode in (0, 1), done
    return dest


def comparable(root):
    """unzip sets no time on a symlink, nor on a directory that is only implied."""
    return {path: entry if entry.kind == "file" else replace(entry, mtime=0)
            for path, entry in snapshot(root).items()}


def check(keel, archive, ignore=()):
    dest = keel.cwd / f"{archive.name}.keel"
    keel("sync", archive, dest)
    want = unzip(archive, keel.cwd / f"{archive.name}.unzip")
    assert_same(comparable(dest), comparable(want), ignore)
    return dest


def written(work, data, name="test.zip"):
    (work / name).write_bytes(data)
    return work / name


def unpack(keel, members):
    keel("sync", written(keel.cwd, make_zip(members)), "dest")
    return snapshot(keel.cwd / "dest")


def random_tree(root, seed):
    rng = random.Random(seed)
    spec, directories = {"large": File(noise(9000, seed) * 130)}, [""]
    for number in range(25):
        stem = rng.choice(["f", "a b", "é", "日本", "-", "x\\"])
        name = f"{rng.choice(directories)}{stem}{number}"
        mtime, kind = rng.randrange(400_000_000, 2_000_000_000), rng.random()
        if kind < 0.2:
            spec[name] = Dir(mode=rng.choice([0o755, 0o700, 0o1777, 0o2750]), mtime=mtime)
            directories.append(name + "/")
        elif kind < 0.3:
            spec[name] = Symlink(rng.choice(["large", "/no/such", "../" * 40 + "x"]))
        else:
            data = noise(rng.choice([0, 1, 50, 3000]), number) * rng.choice([1, 20])
            spec[name] = File(data, mode=rng.choice([0o644, 0o400, 0o666, 0o4755]), mtime=mtime)
    return build(root, spec)


# Each is a shell command that zips the current directory into $0.
WRITERS = {
    "zip": 'zip -qry "$0" .',
    "zip64": 'zip -qry -fz "$0" .',
    "stored": 'zip -qry -0 "$0" .',
    "bare": 'zip -qryXD "$0" .',
    "piped": 'zip -qry - . | cat > "$0"',
    "bzip2": 'zip -qry -Z bzip2 "$0" .',
    "prefixed": '{ cat /bin/true; zip -qry - .; } | cat > "$0"',
    "adjusted": 'zip -qry ../plain.zip . && cat /bin/true ../plain.zip > "$0" && zip -qA "$0"',
    "bsdtar": 'bsdtar --format zip -cf "$0" -- *',
    "padded": 'bsdtar --format zip --options zip64 -cf - -- * | cat > "$0"',
    "7zip": '7zz a -bso0 -tzip -snl -mtm -mx1 "$0" .',
    "python": 'find -type l -delete && /usr/bin/python3 -m zipfile -c "$0" ./*',
}


@pytest.mark.parametrize("writer", WRITERS)
def test_random_trees(keel, work, writer):
    for seed in range(30 if LONG else 1):
        seed = seed * len(WRITERS) + list(WRITERS).index(writer)
        archive = work / f"{seed}.zip"
        (work / "plain.zip").unlink(missing_ok=True)
        tool("sh", "-c", WRITERS[writer], archive, cwd=random_tree(work / str(seed), seed),
             env=os.environ | {"LC_ALL": "C.UTF-8"})
        dest = check(keel, archive)
        if writer not in ("bare", "python"):
            # 7-Zip has the exact time only in a field that unzip does not read.
            assert_same(dest, work / str(seed), ignore=["mode", *["mtime"] * (writer == "7zip")])


@pytest.mark.parametrize("method", ["LZMA", "LZMA:eos=off", "PPMd", "XZ"])
def test_methods_that_unzip_lacks(keel, work, method):
    source = build(work / "source", {"text": noise(999).hex() * 600, "small": "x" * 99, "none": ""})
    tool("7zz", "a", "-tzip", "-mx1", f"-mm={method}", work / "a.zip", ".", cwd=source)
    keel("sync", "a.zip", "dest")
    assert_same(work / "dest", source)
    assert f"compression: {method.split(':')[0].lower()}" in keel("info", "a.zip").out


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_an_empty_file_or_a_symlink_may_be_compressed(keel, work, method):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(work / "a.zip", "w", method) as archive:
        archive.writestr("empty", "")
        archive.writestr(link, "empty", method)
    keel("sync", "a.zip", "dest")
    assert os.readlink(work / "dest/link") == "empty" and not (work / "dest/link").read_bytes()


def test_the_corpus(keel, work):
    zips = corpus() / "zip"
    check(keel, zips / "unix.zip")
    check(keel, zips / "symlink.zip")
    check(keel, zips / "zipdir_backslash.zip", ignore=["mode"])
    for name, paths in {
        "dupdir.zip": {"a", "a/b", "a/b/c"},
        "zip_cp437_header.zip": {"filename_with_æoå.txt", "filename_without.txt"},
        "test_read_format_zip_7075_utf8_paths.zip":
            {"File 1.txt", "File 2 - ö.txt", "File 3 - ä.txt", "File 4 - å.txt"},
    }.items():
        keel("sync", zips / name, name)
        assert set(snapshot(work / name)) == paths
    zstd = zips / "test_read_format_zip_zstd.zipx"
    assert keel("cat", f"{zstd}:/vimrc").out == tool("bsdtar", "-xOf", zstd)
    check(keel, zips / "time-7zip.zip")


def test_layouts(keel, work):
    plain = [Member(b"a"), Member(b"b", b"more" * 9, DEFLATE)]
    sizes = extra(1, "2Q", 4, 4)
    wide = Member(b"a", size=ALL_ONES, packed_size=ALL_ONES, extra=sizes)
    for name, data in {
        "zip64": make_zip([wide], zip64=True, count=0xffff, size=ALL_ONES, start=ALL_ONES),
        "locator": make_zip(plain, zip64=True),
        "one-size": make_zip([Member(b"a", size=ALL_ONES, extra=extra(1, "Q", 4))]),
        "descriptors": make_zip([streamed(plain[0]), streamed(plain[1], signature=b""),
                                 streamed(Member(b"c", extra=sizes), "<I2Q")]),
        "junk": make_zip([replace(plain[0], after=b"junk", extra=b"\0\0\0"), plain[1]]) + b"junk",
        "duplicates": make_zip([*plain, Member(b"a", b"later")]),
        "slashes": make_zip([Member(b"/a"), Member(b"./b//c")]),
    }.items():
        check(keel, written(work, data, name))


def test_layouts_that_unzip_stumbles_over(keel, work):
    members = [Member(b"a"), Member(b"b")]
    comment = b"PK\5\6" * 9 + make_zip([Member(b"other")])
    for name, data in {
        "prefixed-zip64": STUB + make_zip(members, zip64=True, start=ALL_ONES),
        "comment": make_zip(members)[:-2] + struct.pack("<H", len(comment)) + comment,
        "small-size": make_zip(members, size=3),
        "large-size": make_zip(members, size=1000),
    }.items():
        keel("sync", written(work, data), name)
        assert set(snapshot(work / name)) == {"a", "b"}


def test_the_empty_zip(keel, work):
    zipfile.ZipFile(work / "a.zip", "w").close()
    assert keel("ls", "a.zip:/").out == ""


def test_more_members_than_the_end_record_can_count(keel, work):
    archive = make_zip([Member(b"%x" % number, b"") for number in range(65538)])
    for count in b"\2\0", b"\xff\xff":
        written(work, archive[:-14] + count * 2 + archive[-10:])
        keel("stat", "test.zip:/10001")


def test_modes(keel, work):
    members = [Member(b"set-id", attributes=0o106755 << 16),
               Member(b"sticky/", b"", attributes=0o41777 << 16),
               Member(b"fifo", attributes=0o10600 << 16),
               Member(b"no-kind", attributes=0o600 << 16),
               Member(b"no-target", b"", attributes=0o120777 << 16),
               Member(b"no-slash", b"", attributes=0o40755 << 16 | 0x10),
               Member(b"asi", attributes=0, extra=extra(0x756e, "IHIHH", 0, 0o100751, 0, 0, 0))]
    for host in DOS, 10, 11, 14:
        for attributes in 0, 0x1, 0x20, 0o100640 << 16, 0o100750 << 16, 0o120666 << 16:
            members += [Member(name % (host, attributes), data, host=host, attributes=attributes)
                        for name, data in ((b"file-%d-%x", b"text"), (b"dir-%d-%x/", b""))]
    members.append(Member(b"LABEL", b"", host=DOS, attributes=0x8))
    check(keel, written(work, make_zip(members)))


def test_a_member_without_a_mode_is_usable(keel):
    tree = unpack(keel, [Member(b"file", attributes=0), Member(b"dir/", b"", attributes=0),
                         Member(b"dos\\", b"", host=DOS, attributes=0)])
    assert {path: entry.mode for path, entry in tree.items()} == \
        {"file": 0o644, "dir": 0o755, "dos": 0o755}


def test_names(keel):
    upper_half = bytes(range(128, 256))
    names = {
        upper_half[:64].decode("cp437"): Member(upper_half[:64], host=DOS),
        upper_half[64:].decode("cp437"): Member(upper_half[64:], host=DOS),
        "flagged é": Member("flagged é".encode(), host=DOS, flags=UTF8),
        "unflagged é": Member("unflagged é".encode(), host=DOS),
        os.fsdecode(b"unix \xe9"): Member(b"unix \xe9"),
        "new é": Member(b"old", extra=unicode_path("new é", b"old")),
        "renamed": Member(b"renamed", extra=unicode_path("stale", b"old")),
        "dos/file": Member(b"dos\\file", host=DOS),
        "dos/a\\b": Member(b"dos/a\\b", host=DOS),
        "unix\\file": Member(b"unix\\file"),
        "line\nbreak;1": Member(b"line\nbreak;1"),
    }
    assert set(unpack(keel, list(names.values()))) == {"dos", *names}


def test_times(keel):
    ntfs = extra(0x000a, "IHH3Q", 0, 1, 24, 116444736000000000 + 50_000_001, 0, 0)
    stamp = extra(0x5455, "BI", 1, 1)
    times = {
        10**9: Member(b"", extra=ntfs + stamp),
        2 * 10**9: Member(b"", extra=extra(0x5855, "2I", 9, 2)),
        3 * 10**9: Member(b"", local={"extra": extra(0x000d, "2I2H", 9, 3, 0, 0)}),
        4 * 10**9: Member(b"", extra=stamp, local={"extra": extra(0x5455, "BI", 1, 4)}),
        -10**9: Member(b"", extra=extra(0x5455, "Bi", 1, -1), date=(1980, 1, 1, 0)),
        2**31 * 10**9: Member(b"", extra=extra(0x5455, "BI", 1, 2**31), date=(2038, 1, 19, 3)),
    }
    tree = unpack(keel, [replace(member, name=b"%d" % time) for time, member in times.items()])
    assert {name: entry.mtime for name, entry in tree.items()} == {str(t): t for t in times}


def test_the_dos_time_counts_where_unzip_takes_it(keel, work):
    ntfs = extra(0x000a, "IHH3Q", 0, 1, 24, 116444736000000000, 0, 0)
    check(keel, written(work, make_zip([
        Member(b"ntfs", extra=ntfs), Member(b"atime", extra=extra(0x5455, "BI", 2, 9)),
        Member(b"android", date=(1980, 0, 0, 0))])))


@pytest.mark.root
def test_dos_time_is_in_the_zone_of_the_machine(keel, work):
    zone = "/usr/share/zoneinfo/Europe/Berlin"
    if not os.path.exists(zone) or not os.path.exists("/etc/localtime"):
        pytest.skip("optional: needs tzdata")
    written(work, make_zip([Member(b"summer"), Member(b"winter", date=(2020, 1, 15, 12))]))
    keel("sync", "test.zip", "dest", env={"PATH": os.environ["PATH"]}, under=[
        "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/localtime && exec "$@"', zone])
    assert (work / "dest/summer").stat().st_mtime == calendar.timegm((2020, 7, 15, 10, 0, 0))
    assert (work / "dest/winter").stat().st_mtime == calendar.timegm((2020, 1, 15, 11, 0, 0))


def test_or_in_the_zone_that_the_environment_names(keel, work):
    written(work, make_zip([Member(b"winter", date=(2020, 1, 15, 12))]))
    keel("sync", "test.zip", "dest", env=os.environ | {"TZ": "JST-9"})
    assert (work / "dest/winter").stat().st_mtime == calendar.timegm((2020, 1, 15, 3, 0, 0))


def test_an_ordinary_user_unpacks_from_a_pipe(user, work):
    archive = written(work, STUB + make_zip([Member(b"dir/file", b"text" * 99, DEFLATE)]))
    with subprocess.Popen(["cat", archive], stdout=subprocess.PIPE) as cat:
        assert user.json("sync", "-", "dest", stdin=cat.stdout)["skipped"]["owners"] == 0
    assert (work / "dest/dir/file").read_text() == "text" * 99


def test_a_mount_reads_several_files_at_any_offset(fuse, work):
    files = [noise(20_000, seed) * 150 for seed in range(3)]
    with zipfile.ZipFile(work / "a.zip", "w") as archive:
        for number, data in enumerate(files):
            archive.writestr(str(number), data, DEFLATE if number else 0, 1)
    rng = random.Random(1)
    with fuse("a.zip") as point:
        for _ in range(40):
            number, offset = rng.randrange(3), rng.randrange(3_000_000)
            with open(point / str(number), "rb") as file:
                assert os.pread(file.fileno(), 9000, offset) == files[number][offset:offset + 9000]
        assert [(point / str(number)).read_bytes() for number in range(3)] == files


@pytest.mark.long
def test_a_member_above_four_gibibytes(keel, work):
    build(work / "source", {"huge": File({(4 << 30) + 5: b"end"})})
    tool("zip", "-q1", work / "a.zip", "huge", cwd=work / "source")
    with keel.start("cat", "a.zip:/huge") as cat:
        tool("cmp", "-", work / "source/huge", stdin=cat.stdout)
    assert cat.returncode == 0
