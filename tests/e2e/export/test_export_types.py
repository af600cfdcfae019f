"""The formats and compressions of keel export, and its filters, against the usual tools."""

import io
import os
import random
import stat
import struct
import subprocess
import tarfile
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from harness import IS_ROOT, mksquashfs, tool
from trees import (MTIME, Dir, File, HardLink, Special, Symlink, assert_same, build, noise, sample,
                   snapshot)

CODECS = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd", "lz4": "lz4"}
SEEDS = range(40 if os.environ.get("KEEL_LONG") else 2)
MIB = 1 << 20


def decompress(codec, data):
    return subprocess.run([CODECS[codec], "-dc"], input=data, capture_output=True, check=False)


def tar_members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {member.name: member for member in archive}


def cpio_headers(data):
    """Each entry's fields by its name, up to the trailer."""
    keys = "inode mode uid gid links mtime size _ _ major minor name_size".split()
    found, at = {}, 0
    while True:
        assert data[at:at + 6] == b"070701"
        header = {key: int(data[at + 6 + 8 * i:][:8], 16) for i, key in enumerate(keys)}
        name = os.fsdecode(data[at + 110:at + 109 + header["name_size"]])
        if name == "TRAILER!!!":
            return found
        found[name] = header
        at = (at + 110 + header["name_size"] + 3 & ~3) + header["size"] + 3 & ~3


def unpack(program, archive, into):
    into.mkdir()
    commands = {"bsdtar": ["bsdtar", "--numeric-owner", "-xpf", archive],
                "cpio": ["cpio", "-idm", "--quiet", "-F", archive],
                "unzip": ["unzip", "-qK^", *(["-X"] if IS_ROOT else []), archive]}
    tool(*commands[program], cwd=into, env=os.environ | {"LC_ALL": "C.UTF-8"})
    return into


def random_tree(seed, specials):
    """What both zip and cpio hold, and with `specials` what only cpio does."""
    rng = random.Random(seed)
    spec, directories, linkable = {}, [""], []
    for number in range(40):
        stem = rng.choice(["a", "caf\u00e9 ", "-", "n" * 90])
        name = f"{rng.choice(directories)}{stem}{number}"
        common = {"mtime": rng.randrange(1, 1 << 31),
                  "owner": (rng.randrange(70000), rng.randrange(70000)) if IS_ROOT else None}
        kind = rng.choice(["file"] * 4 + ["directory", "symlink", "sparse", "link", "special"])
        if kind == "directory":
            spec[name] = Dir(mode=rng.choice([0o755, 0o700, 0o1777]), **common)
            directories.append(name + "/")
        elif kind == "symlink":
            spec[name] = Symlink(rng.choice(["x", "../y", "/" + "t" * 200]), **common)
        elif kind == "link" and linkable:
            spec[name] = HardLink(rng.choice(linkable))
        elif kind == "special" and specials:
            spec[name] = Special("char", 259, 70000, **common) if IS_ROOT else Special("fifo")
        else:
            data = noise(rng.choice([0, 1, 3, 511, 70000]), number)
            spec[name] = (File({rng.randrange(200_000): data}, size=300_000, **common)
                          if kind == "sparse" else
                          File(data, mode=rng.choice([0o644, 0o400, 0o4755]), **common))
            linkable.append(name)
    return spec


def without_times(tree, *kinds):
    return {path: replace(entry, mtime=0) if entry.kind in kinds else entry
            for path, entry in snapshot(tree).items()}


@pytest.mark.parametrize("form", ["tar", "cpio"])
@pytest.mark.parametrize("codec", CODECS)
def test_the_name_chooses_a_compression_of_the_same_archive(keel, work, form, codec):
    source = build(work / "source", {"text": "words " * 20_000, "noise": noise(70_000)})
    keel("export", source, "-o", f"out.{form}.{codec}", env=os.environ | {"PATH": "/nowhere"})
    data = (work / f"out.{form}.{codec}").read_bytes()
    plain, unpacked = keel("export", source, "--type", form).data, decompress(codec, data)
    assert (unpacked.returncode, unpacked.stderr, unpacked.stdout) == (0, b"", plain)
    assert len(data) < len(plain) / 2
    assert keel("export", source, "--type", f"{form}.{codec}").data == data


def test_a_name_that_keel_cannot_live_up_to_is_refused(keel, work):
    source = build(work / "source", {"f": "x"})
    for flags in ([], ["-n"]):
        report = keel.json("export", source, "-o", "out.7z", *flags, code=2)
        assert report["path"] == "out.7z"
        assert ".7z" in report["error"] and "--type" in report["error"]
    assert "no type of archive" in keel("export", source, "--type", "rar", "-o", "out", code=2).err
    assert os.listdir(work) == ["source"]
    keel("export", source, "--type", "tar", "-o", "out.7z")
    assert (work / "out.7z").read_bytes() == keel("export", source).data


def test_a_codec_that_libarchive_would_run_a_program_for_is_refused(keel, work):
    """Built without libzstd, it adds a filter that runs zstd(1), and warns. This one only warns."""
    real = Path(tool("cc", "-print-file-name=libarchive.so.13").strip()).read_bytes()
    (work / "libarchivX.so.13").write_bytes(real.replace(b"libarchive.so.13", b"libarchivX.so.13"))
    tool("cc", "-shared", "-o", "libarchive.so.13", "-Wl,--no-as-needed", "libarchivX.so.13", "-xc",
         "-", input=b"int archive_write_add_filter_zstd(void *a) { return -20; }", cwd=work)
    source, env = build(work / "source", {"f": "x"}), {"LD_LIBRARY_PATH": str(work)}
    assert keel("export", source, "--type", "tar.gz", env=env).data
    result = keel("export", source, "--type", "tar.zst", env=env, code=1)
    assert "built without zstd" in result.err and not result.data


def test_linux_can_decompress_an_initramfs(keel, work):
    """It takes only a CRC-32 in xz, and only the legacy format of lz4, with blocks of 8 MiB."""
    source = build(work / "source", {"init": "x"})
    assert keel("export", source, "--type", "cpio.xz").data[:8] == b"\xfd7zXZ\0\0\1"
    build(source, {"large": File({0: noise(MIB), 8 * MIB: noise(999)}, size=17 * MIB)})
    data = keel("export", source, "--type", "cpio.lz4").data
    assert data[:4] == b"\x02\x21\x4c\x18"
    assert decompress("lz4", data).stdout == keel("export", source, "--type", "cpio").data
    first_block = data[:8 + struct.unpack_from("<I", data, 4)[0]]
    assert len(decompress("lz4", first_block).stdout) == 8 * MIB


@pytest.mark.parametrize("seed", SEEDS)
def test_cpio_and_bsdtar_unpack_a_cpio(keel, work, seed):
    source = build(work / "source", random_tree(seed, specials=True))
    assert not keel.json("export", source, "-o", "out.cpio")["warnings"]
    assert_same(unpack("bsdtar", work / "out.cpio", work / "a"), source)
    unpacked = unpack("cpio", work / "out.cpio", work / "b")
    assert_same(without_times(unpacked, "directory", "symlink"),
                without_times(source, "directory", "symlink"))


@pytest.mark.parametrize("seed", SEEDS)
def test_unzip_and_bsdtar_unpack_a_zip(keel, work, seed):
    source = build(work / "source", random_tree(seed, specials=False))
    assert not keel.json("export", source, "-o", "out.zip")["warnings"]
    assert_same(unpack("bsdtar", work / "out.zip", work / "a"), source, ["names"])
    assert_same(without_times(unpack("unzip", work / "out.zip", work / "b"), "symlink"),
                without_times(source, "symlink"), ["names"])


@pytest.mark.parametrize("kind", ["zip", "cpio", "tar.gz"])
def test_the_bytes_depend_on_the_tree_alone(keel, work, kind):
    spec = random_tree(1, specials=False) | {"one": "x", os.fsdecode(b"latin\xe9"): ""}
    first, second = (build(work / name, {".": Dir()} | spec) for name in "ab")
    os.link(second / "one", work / "outside")
    data = keel("export", first, "--type", kind, env={"TZ": "AAA+11", "LC_ALL": "C"}).data
    assert data == keel("export", second, "--type", kind,
                        env={"TZ": "BBB-5:45", "LC_ALL": "C.UTF-8"}).data
    assert kind != "tar.gz" or data[4:8] == bytes(4), "the gzip header has no time"


def test_a_zip_has_utc_times_and_flags_only_utf8_names(keel, work):
    names = {b"plain": 0, "caf\u00e9".encode(): 0x800, b"latin\xe9": 0, b"java\xed\xa0\xbd": 0}
    source = build(work / "source", {os.fsdecode(name): "x" for name in names})
    data = keel("export", source, "--type", "zip", env={"TZ": "AAA+11"}).data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
    assert len(entries) == len(names)
    for name, entry in zip(sorted(names), entries):
        local = data[entry.header_offset:]
        assert local[30:].startswith(name) and entry.flag_bits & 0x800 == names[name]
        assert entry.date_time == time.gmtime(MTIME & ~1)[:6]
        assert local[6:14] in data[data.index(b"PK\1\2"):], "the two headers agree"


def test_a_long_central_directory_is_corrected_throughout(keel, work):
    names = [f"{number:03}" + "\u00e9" * (number % 120) for number in range(600)]
    data = keel("export", build(work / "source", dict.fromkeys(names, "")), "--type", "zip",
                env={"TZ": "AAA+11"}).data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert archive.namelist() == names
        assert {entry.date_time for entry in archive.infolist()} == {time.gmtime(MTIME & ~1)[:6]}


@pytest.mark.long
def test_zip64_holds_many_entries_and_large_files(keel, memory):
    sizes = {"below": (1 << 32) - 1, "above": (1 << 32) + 1}
    source = build(memory / "source", {f"d/{number}": "" for number in range(66_000)} | {
        name: File({size - 1: b"$"}) for name, size in sizes.items()})
    assert keel.start("export", source, "-o", memory / "out.zip").wait() == 0
    tool("unzip", "-tq", memory / "out.zip")
    with zipfile.ZipFile(memory / "out.zip") as archive:
        assert len(archive.namelist()) == 66_003
        assert {name: archive.getinfo(name).file_size for name in sizes} == sizes


def test_what_a_format_cannot_hold_is_warned_of(keel, work):
    spec = sample(IS_ROOT) | {"x": File(xattrs={"user.a": b""}), "old": File(mtime=-5),
                              "new": File(mtime=1 << 32)}
    source = build(work / "source", spec)
    nodes = {"run/pipe", "dev/null", "dev/disk"} & set(spec)
    for kind, special in [("cpio", set()), ("zip", nodes)]:
        warnings = {os.path.relpath(warning["path"], source): warning["error"]
                    for warning in keel.json("export", source, "-o", f"out.{kind}")["warnings"]}
        assert set(warnings) == {"run/socket", "etc/app.conf", "new"} | special
        assert all(f"a {kind} archive cannot hold" in text for text in warnings.values())
        assert "1 more" in warnings["etc/app.conf"] and "1 more" in warnings["new"]
        found = snapshot(unpack("bsdtar", work / f"out.{kind}", work / kind))
        assert set(found) == set(snapshot(source)) - special - {"run/socket"}
        assert (found["old"].mtime, found["new"].mtime) == (0, 0xffffffff * 10**9)


def test_a_dropped_acl_does_not_give_its_mask_to_the_group(keel, work):
    source = build(work / "source", {"secret": File("x", mode=0o640)})
    tool("setfacl", "-m", "u:7:rwx", source / "secret")
    assert stat.S_IMODE((source / "secret").stat().st_mode) == 0o670
    assert cpio_headers(keel("export", source, "--type", "cpio").data)["secret"]["mode"] == 0o100640
    with zipfile.ZipFile(io.BytesIO(keel("export", source, "--type", "zip").data)) as archive:
        assert archive.getinfo("secret").external_attr >> 16 == 0o100640


def test_a_file_of_4_gib_is_refused_before_a_cpio_is_begun(keel, work):
    source = build(work / "source", {"a": noise(MIB), "huge": File(size=1 << 32)})
    result = keel("export", source, "--type", "cpio", code=1)
    assert "huge" in result.err and "4 GiB" in result.err and not result.data


def test_a_path_of_64_kib_is_refused_in_a_zip(keel, work):
    fd = os.open(build(work / "source", {}), os.O_RDONLY)
    for _ in range(257):
        os.mkdir("d" * 255, dir_fd=fd)
        fd, above = os.open("d" * 255, os.O_RDONLY, dir_fd=fd), fd
        os.close(above)
    os.close(fd)
    assert "64 KiB" in keel("export", "source", "-o", "out.zip", code=1).err


def test_a_cpio_counts_only_the_names_that_it_holds(keel, work):
    source = build(work / "source", {
        "a": "data", "b": HardLink("a"), "c": HardLink("a"), "TRAILER!!!": "not the end",
        "s": Symlink("a"), "t": HardLink("s"), "p": Special("fifo"), "q": HardLink("p")})
    found = cpio_headers(keel("export", source, "--type", "cpio", "--exclude", "a").data)
    assert {name: (entry["inode"], entry["links"], entry["size"])
            for name, entry in found.items()} == {
        ".": (1, 2, 0), "./TRAILER!!!": (2, 1, 11), "b": (3, 2, 4), "c": (3, 2, 0),
        "p": (4, 2, 0), "q": (4, 2, 0), "s": (5, 1, 1), "t": (6, 1, 1)}


@pytest.mark.parametrize("kind", ["tar", "cpio", "zip"])
def test_an_excluded_first_name_hands_its_data_on(keel, work, kind):
    source = build(work / "source", {"a/f": "data", "b": HardLink("a/f"), "c": HardLink("a/f")})
    keel("export", source, "--exclude", "/a/", "-o", f"out.{kind}")
    assert_same(unpack("bsdtar", work / f"out.{kind}", work / "got"), snapshot(source, ["a"]),
                ["names"] if kind == "zip" else [])


@pytest.mark.parametrize("flags", [
    ["--exclude", "*.o"], ["--exclude", "/lib"], ["--exclude", "lib/"], ["--exclude", "src/**.c"],
    ["--exclude", "src/***"], ["--exclude", "**/lib/x.o"], ["--exclude-from", "rules"],
    ["--include", "*/", "--include", "*.c", "--exclude", "*"]])
def test_patterns_leave_out_what_rsync_does(keel, work, flags):
    build(work / "source", dict.fromkeys(["a.o", "a.c", "lib/x.o", "src/lib/x.o", "src/lib/y.c",
                                          "src/b.c", "doc/lib", "doc/src/c.c"], ""))
    (work / "rules").write_text("# objects\n+ /a.o\n*.o\n")
    tool("rsync", "-a", *flags, "source/", "want", cwd=work)
    found = tar_members(keel("export", "source", *flags).data)
    assert set(found) == {".", *snapshot(work / "want")}


def test_what_is_excluded_is_not_read_or_warned_of(user, work):
    source = build(work / "source", {"closed": Dir(mode=0), "s": Special("socket"), "f": ""})
    result = user("export", source, "--exclude", "closed", "--exclude", "s", "--exclude", "a//b")
    assert list(tar_members(result.data)) == [".", "f"]
    assert result.err.count("\n") == 1 and "can match nothing" in result.err


@pytest.mark.parametrize("owner, uid, gid", [("7:4000000000", 7, 4_000_000_000),
                                             ("7", 7, os.getgid()), (":8", os.getuid(), 8)])
def test_every_entry_gets_the_owner_and_keeps_its_mode(keel, work, owner, uid, gid):
    source = build(work / "source", {"d/su": File("x", mode=0o4755), "link": Symlink("d")})
    found = tar_members(keel("export", source, "--owner", owner).data)
    assert {(entry.uid, entry.gid) for entry in found.values()} == {(uid, gid)}
    assert found["d/su"].mode == 0o4755
    for kind in ("zip", "cpio"):
        keel("export", source, "--owner", owner, "-o", f"out.{kind}")
        lines = tool("bsdtar", "-tvf", work / f"out.{kind}").splitlines()
        assert {tuple(line.split()[2:4]) for line in lines} == {(str(uid), str(gid))}


@pytest.mark.parametrize("kind", ["zip", "cpio", "cpio.xz", "tar.gz", "tar.zst"])
def test_a_failure_leaves_no_end_in_a_pipe(user, work, kind):
    source = build(work / "source", {"a": noise(MIB // 2), "z": File("x", mode=0)})
    data = user("export", source, "--type", kind, code=1).data
    assert data and b"TRAILER!!!" not in data and b"PK\5\6" not in data
    assert "." not in kind or decompress(kind.split(".")[1], data).returncode != 0


@pytest.mark.root
def test_the_space_check_goes_by_the_compressed_size(keel, work, mounts):
    small = mounts.tmpfs(options="size=64k")
    spec = {"text": "words " * 200_000, "noise": noise(MIB // 2), "hollow": File(size=80 * MIB),
            "socket": Special("socket")}
    image = mksquashfs(build(work / "source", spec), work / "image", "-comp", "lz4", "-b", "1M")

    def refused(name, *flags):
        report = keel.json("export", image, "-o", small / name, *flags, code=1)
        return "not enough space" in report["error"] and not os.listdir(small)

    assert refused("out.tar", "--exclude", "noise") and refused("out.tar.gz")
    assert refused("out.zip", "--exclude", "noise"), "a zip has to write the holes out"
    report = keel.json("export", image, "-o", small / "out.tar.gz", "--exclude", "noise")
    assert (report["entries"], len(report["warnings"])) == (3, 1)
    assert tool("tar", "-xOzf", small / "out.tar.gz", "text") == spec["text"]


@pytest.mark.parametrize("kind", ["tar.gz", "tar.xz", "tar.zst", "tar.bz2", "tar.lz4", "cpio",
                                  "cpio.xz", "cpio.lz4", "zip"])
def test_keel_reads_what_it_exported(keel, work, kind):
    spec = random_tree(len(kind), specials=kind != "zip") | {"TRAILER!!!": "x", "a\\b": ""}
    source = build(work / "source", spec | {os.fsdecode(b"latin\xe9"): File(mtime=3 << 30)})
    keel("export", source, "-o", f"out.{kind}")
    keel("sync", f"out.{kind}", "copy")
    if kind == "zip":  # like unzip, keel takes no owners or set-id bits from one
        assert_same(work / "copy", source, ["names", "owner", "mode"])
        return
    assert_same(work / "copy", source)
    assert keel("export", f"out.{kind}", "--type", kind).data == (work / f"out.{kind}").read_bytes()


def test_an_archive_from_a_pipe_becomes_another(keel, work):
    source = build(work / "source", random_tree(3, specials=False))
    with subprocess.Popen(["tar", "-czC", source, "."], stdout=subprocess.PIPE) as tar:
        keel("export", "-", "-o", "out.zip", stdin=tar.stdout)
    assert_same(unpack("bsdtar", work / "out.zip", work / "got"), source, ["names"])


@pytest.mark.parametrize("kind", ["tar", "cpio", "zip"])
def test_a_part_of_an_archive_gets_the_data_of_a_link_to_outside_it(keel, work, kind):
    source = build(work / "source", {"a": "data", "d/b": HardLink("a"), "d/c": HardLink("a")})
    tool("tar", "-czf", work / "in.tgz", "-C", source, "a", "d")
    keel("export", "in.tgz:/d", "-o", f"out.{kind}")
    assert_same(unpack("bsdtar", work / f"out.{kind}", work / "got"), source / "d",
                ["names"] if kind == "zip" else [])
