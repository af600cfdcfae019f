"""keel sync and cp to and from FAT, judged by mtools and fsck.fat."""

import os
import random
import stat
import struct
import subprocess

import pytest

from fat_tools import DROPPED, digest, extracted, fat, fsck, fsck_report, mtools, names, random_tree
from harness import IS_ROOT, LONG, corpus, tool
from trees import MTIME, Dir, File, HardLink, Special, Symlink, assert_same, build, noise, snapshot

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"
ZONES = ["UTC0", BERLIN, "NPT-5:45", "NZST-12NZDT,M9.5.0,M4.1.0/3", "PST8PDT,M3.2.0,M11.1.0"]
CLOCKS_GO_BACK = 1635642000  # in Berlin, from 03:00 to 02:00 on 31 October 2021
CHANGES = ["created", "replaced", "attrs_changed", "deleted", "moved"]


@pytest.fixture
def work(memory):
    return memory


def assert_idle(keel, image, *args):
    """The sync finds nothing to do, and does not touch the image."""
    before = digest(image), image.stat().st_mtime_ns
    report = keel.json("sync", *args)
    assert [report[count] for count in CHANGES] == [0] * len(CHANGES), report
    assert (digest(image), image.stat().st_mtime_ns) == before


def file_times(tree):
    return {path: entry.mtime // (2 * 10**9) for path, entry in tree.items()
            if entry.kind == "file"}


@pytest.mark.parametrize("seed", range(60 if LONG else 3))
def test_random_trees_go_both_ways(keel, work, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setenv("TZ", ZONES[(seed + 1) % len(ZONES)])
    first, second = (build(work / name, random_tree(rng)) for name in ("first", "second"))
    image = fat(work / "image", first, [12, 16, 32][seed % 3])

    keel("sync", image, "out")
    assert_same(work / "out", extracted(image), DROPPED | {"mtime"})
    assert file_times(snapshot(work / "out")) == file_times(extracted(image))
    assert_idle(keel, image, "--delete", image, "out")

    assert keel("sync", "--delete", second, f"{image}:/").err == ""
    fsck(image)
    assert_same(extracted(image), second, DROPPED | {"mtime"})
    assert_idle(keel, image, "--delete", second, f"{image}:/")
    keel("sync", image, "back")
    assert file_times(snapshot(work / "back")) == file_times(snapshot(second))


def test_the_examples_for_a_raspberry_pi(user, work):
    volume = fat(work / "boot", build(work / "old", {"CONFIG.TXT": "old", "start.elf": "elf"}), 32,
                 "-n", "bootfs")
    size = volume.stat().st_size
    table = struct.pack("<446xB3xB3xII48xH", 0, 0x0C, 2048, size // 512, 0xAA55)
    (work / "pi.img").write_bytes(table.ljust(1 << 20, b"\0") + volume.read_bytes())
    build(work, {"config.txt": "new", "ssh": ""})
    user.own(work)
    assert user("cp", "config.txt", "ssh", "pi.img@label=bootfs:/").err == ""
    assert names(f"{work}/pi.img@@1M") == ["CONFIG.TXT", "ssh", "start.elf"]
    assert mtools("mtype", f"{work}/pi.img@@1M", "::config.txt") == "new"
    volume.write_bytes((work / "pi.img").read_bytes()[1 << 20:])
    fsck(volume)


@pytest.mark.parametrize("command", [["sync"], ["sync", "--strict", "--owner=5:6"], ["cp", "-aT"]])
def test_permissions_are_dropped_in_silence_and_hard_links_become_copies(keel, work, command):
    source = build(work / "source", {
        "dir": Dir(mode=0o2700),
        "dir/file": File("text", mode=0o4500, owner=(7, 8) if IS_ROOT else None),
        "link": HardLink("dir/file"), "sparse": File({5000: b"island"}, size=20000)})
    with_xattr = build(work / "more", {"file": "text"})
    image = fat(work / "image")
    tool("tar", "-cf", work / "xattr.tar", "--format=pax",
         "--pax-option=SCHILY.xattr.user.key:=value", "-C", with_xattr, "file")
    for origin in "xattr.tar:/", source:
        report = keel.json(*command, origin, f"{image}:/")
        assert not any(report["skipped"].values()) and not report["warnings"]
    fsck(image)
    assert_same(extracted(image), snapshot(source) | snapshot(with_xattr), DROPPED | {"mtime"})
    assert_idle(keel, image, source, f"{image}:/")


@pytest.mark.parametrize("zone", ZONES if LONG else [BERLIN])
def test_no_time_makes_a_second_sync_write(keel, work, monkeypatch, zone):
    monkeypatch.setenv("TZ", zone)
    times = [MTIME + 1, 0, 315400000, 2**32 + 10**8, CLOCKS_GO_BACK - 1801, CLOCKS_GO_BACK + 1801]
    spec = {f"dir{time}": Dir(mtime=time) for time in times}
    spec |= {f"dir{time}/f": File("x", mtime=time) for time in times}
    source = build(work / "source", spec)
    os.utime(source / "dir0", ns=(0, MTIME * 10**9 + 999_999_999))
    image = fat(work / "image")
    for dest in f"{image}:/", f"{image}:/below":
        assert keel.json("sync", source, dest)["skipped"]["times"] == 2  # those after 2107
        assert_idle(keel, image, source, dest)
        assert_idle(keel, image, "--quick", source, dest)
    if zone == BERLIN:
        assert "2020-09-13  14:26" in mtools("mdir", image, f"::dir{MTIME + 1}/f")
        assert "2021-10-31   2:30" in mtools("mdir", image, f"::dir{CLOCKS_GO_BACK + 1801}/f")


@pytest.mark.parametrize("flags", [[], ["--strict"]])
def test_times_of_1970_make_no_noise(keel, work, flags):
    source = build(work / "source", {"dir": Dir(mtime=0), "dir/file": File("x", mtime=1)})
    image = fat(work / "image")
    assert keel("sync", *flags, source, f"{image}:/").err == ""
    assert "1980-01-01   0:00" in mtools("mdir", image, "::dir/file")
    assert keel("sync", *flags, source, f"{image}:/").err == ""
    assert_idle(keel, image, *flags, source, f"{image}:/")


def test_a_layer_can_remove_a_name_and_add_it_in_another_case(keel, work):
    image = fat(work / "image", build(work / "old", {"README": "old", "EFI/gone": "", "X": ""}))
    layer = build(work / "layer", {".wh.README": "", "readme": "new", ".wh.EFI": "", "efi/new": "",
                                   ".wh.x": "", ".wh.X": ""})
    tool("tar", "-cf", work / "layer.tar", "-C", layer, ".")
    assert keel("sync", "--layer", "layer.tar", f"{image}:/").err == ""
    fsck(image)
    assert names(image) == ["efi/", "efi/new", "readme"]
    assert mtools("mtype", image, "::readme") == "new"


@pytest.mark.parametrize("flags", [[], ["--quick"]])
def test_an_edit_within_one_step_of_time_is_seen(keel, work, flags):
    image = fat(work / "image")
    for text, mtime in ("old", MTIME), ("new", MTIME + 1):
        source = build(work / "source", {"file": File(text, mtime=mtime)})
        keel("sync", *flags, source, f"{image}:/")
        assert mtools("mtype", image, "::file") == text


@pytest.mark.parametrize("flags", [[], ["--delete"]])
def test_a_sync_gives_a_name_the_sources_case(keel, work, flags):
    old = {"README": "same", "Edited": "old", "EFI/BOOT/x": "x", "EFI/extra": "", "KIND/y": "",
           "\u00c9t\u00e9 long": "same"}
    new = {"readme": "same", "EDITED": "new", "efi/Boot/X": "x", "kind": "file",
           "\u00e9T\u00c9 long": "same"}
    image, source = fat(work / "image"), build(work / "source", new)
    keel("sync", build(work / "old", old), f"{image}:/")
    dry = keel.json("sync", "-n", "--force", *flags, source, f"{image}:/")["changes"]
    assert ("move", "README", "readme") in [(c["action"], c.get("from"), c["path"]) for c in dry]
    assert keel.json("sync", "-v", "--force", *flags, source, f"{image}:/")["changes"] == dry
    fsck(image)
    wanted = build(work / "wanted", new | ({} if flags else {"efi/extra": ""}))
    assert_same(extracted(image), wanted, DROPPED | {"mtime"})
    assert_idle(keel, image, *flags, source, f"{image}:/")


@pytest.mark.parametrize("flags", [[], ["--delete"]])
def test_a_name_that_is_another_files_alias_does_not_overwrite_it(keel, work, flags):
    image = fat(work / "image", build(work / "old", {"longfilename.txt": "long"}))
    spec = {"longfilename.txt": "long", "LONGFI~1.TXT": "short", "KEEL~1": "not keel's",
            "new/another name": "long", "new/anothe~1": "short", "new/ANOTHE~2": Dir()}
    source = build(work / "source", spec)
    keel("sync", *flags, source, f"{image}:/")
    fsck(image)
    assert_same(extracted(image), source, DROPPED | {"mtime"})
    assert_idle(keel, image, *flags, source, f"{image}:/")


def test_patterns_and_operands_ignore_case(keel, work):
    old = {"EFI/BOOT/CONFIG.TXT": "kept", "EFI/BOOT/LOG1.TXT": "kept", "EFI/BOOT/GONE": ""}
    image = fat(work / "image", build(work / "old", old))
    source = build(work / "source", {"Config.txt": "new", "new": "", "twin": "a", "TWIN": "b"})
    args = ["--delete", "--exclude=/config.txt", "--exclude=log[[:digit:]].*", "--exclude=TWIN",
            source, f"{image}:/efi/boot"]
    keel("sync", *args)
    assert names(image, "EFI/BOOT") == [
        f"EFI/BOOT/{name}" for name in ("CONFIG.TXT", "LOG1.TXT", "new", "twin")]
    assert [mtools("mtype", image, f"::EFI/BOOT/{name}") for name in ("CONFIG.TXT", "twin")] == [
        "kept", "a"]
    assert_idle(keel, image, *args)

    keel("sync", "--exclude=*.txt", f"{image}:/Efi/Boot", "out")
    keel("export", "--exclude=*.txt", f"{image}:/efi/BOOT", "-o", "out.tar")
    assert sorted(os.listdir(work / "out")) == ["new", "twin"]
    assert "TXT" not in tool("tar", "tf", work / "out.tar")
    assert "inside the source" in keel("sync", f"{image}:/efi", f"{image}:/EFI/x", code=1).err


REFUSALS = {
    "symlink": ({"z/bad": Symlink("a")}, "z/bad", "no symlinks"),
    "fifo": ({"z/bad": Special("fifo")}, "z/bad", "no FIFOs"),
    "colon": ({"z/a:b": ""}, "z/a:b", "':'"),
    "directory": ({"z?/file": ""}, "z?", "'?'"),
    "control": ({"z/a\tb": ""}, "b", "control character"),
    "bytes": ({"z/\udcffname": ""}, "name", "UTF-8"),
    "dot": ({"z/name.": ""}, "z/name.", "end in a dot"),
    "space": ({"z/name ": ""}, "z/name ", "end in a space"),
    "case": ({"z/\u00c9": "", "z/\u00e9": ""}, "z/\u00e9", "only in case from \u00c9"),
    "size": ({"z/big": File(size=4 << 30)}, "z/big", "4 GiB"),
    "root": ({f"z{number:02}": "" for number in range(16)}, "z15", "root directory is full"),
    "holes": ({"z/sparse": File(size=3 << 20)}, "", "not enough space"),
    "clusters": ({f"z/{number}": "x" * 513 for number in range(400)}, "", "not enough space"),
}


def assert_refused(keel, image, args, case):
    before = digest(image)
    for dry in ["-n"], []:
        report = keel.json(*args, *dry, f"{image}:/", code=1)
        assert REFUSALS[case][2] in report["error"], report
        assert report["path"].endswith(REFUSALS[case][1]), report
        assert digest(image) == before


@pytest.mark.parametrize("case", REFUSALS)
def test_what_does_not_fit_is_refused_before_a_byte_changes(keel, work, case):
    source = build(work / "source", {"a": noise(30_000)} | REFUSALS[case][0])
    image = fat(work / "image", None, 12, "-r", 16, kib=400)
    assert_refused(keel, image, ["sync", source], case)
    assert_refused(keel, image, ["cp", "-r", *sorted(source.iterdir())], case)
    if case in ("symlink", "size") or LONG:
        tool("tar", "-cSf", work / "source.tar", "-C", source, ".")
        assert_refused(keel, image, ["sync", "source.tar"], case)


@pytest.mark.long
def test_a_tree_is_copied_within_its_volume_and_to_another(keel, work):
    source = build(work / "source", random_tree(random.Random(1), 15))
    image, other = fat(work / "image"), fat(work / "other", None, 12)
    keel("sync", source, f"{image}:/a")
    keel("sync", f"{image}:/A", f"{image}:/b")
    keel("cp", "-a", f"{image}:/a", f"{image}:/B", f"{other}:/")
    assert keel("sync", image, f"{other}:/all").err == ""
    fsck(other)
    assert_idle(keel, other, image, f"{other}:/all")
    for path in "a", "B", "all/a", "all/b":
        assert_idle(keel, other, "--delete", source, f"{other}:/{path}")


def test_the_advice_to_exclude_works(keel, work):
    source = build(work / "source", {"file": "", "link": Symlink("file")})
    image = fat(work / "image")
    assert "--exclude" in keel("sync", source, f"{image}:/", code=1).err
    keel("sync", "--exclude=link", source, f"{image}:/")
    assert names(image) == ["file"]


def test_a_root_can_be_filled_to_its_last_slot_and_then_replaced(keel, work):
    image = fat(work / "image", None, 12, "-r", 16, "-n", "LABEL")
    for form, count in ("file{}", 15), ("a longer name {}", 5), ("Name{}", 7):
        source = build(work / f"source{count}", {form.format(n): form for n in range(count)})
        keel("sync", "--delete", source, f"{image}:/")
        fsck(image)
        assert_same(extracted(image), source, DROPPED | {"mtime"})
    before = digest(image)
    assert "root directory is full" in keel("mkdir", f"{image}:/Long", code=1).err
    assert digest(image) == before


@pytest.mark.long
def test_a_directory_holds_65534_slots(keel, work):
    source = build(work / "source", {f"dir/{number:0200}": "" for number in range(65534 // 17)})
    build(source, {f"dir/{number}": "" for number in range(65534 % 17)})
    image = fat(work / "image", None, 32)
    keel("sync", source, f"{image}:/")
    fsck(image)
    before = digest(image)
    report = keel.json("sync", build(source, {"dir/extra": "x"}), f"{image}:/", code=1)
    assert "directory is full" in report["error"] and report["path"].endswith("dir/extra")
    assert digest(image) == before


@pytest.mark.long
@pytest.mark.parametrize("bits", [12, 16, 32])
def test_at_the_edge_of_the_free_space_a_sync_fits_or_writes_nothing(keel, work, bits):
    image = fat(work / "image", build(work / "old", {"dir/old": "old"}), bits)
    source = build(work / "source", {f"dir/a long name {number}": "x" for number in range(20)})
    clean, fits, fails = image.read_bytes(), 0, image.stat().st_size // 512
    while fails - fits > 1:
        clusters = (fits + fails) // 2
        image.write_bytes(clean)
        build(source, {"new/big": File(size=clusters * 512)})
        if keel("sync", source, f"{image}:/", code=None).code == 0:
            fits = clusters
            fsck(image)
        else:
            fails = clusters
            assert image.read_bytes() == clean
    assert fits * 512 > 0.92 * len(clean)


def test_what_is_read_belongs_to_the_user_and_keeps_its_modes(user, work):
    image = fat(work / "image", build(work / "source", {"dir/script": "one", "file": "text"}))
    user.own(work)
    for command in ["sync"], ["cp", "-a"]:
        out = work / command[0]
        report = user.json(*command, f"{image}:/", out, umask=0o022)
        assert not any(report["skipped"].values()) and not report["warnings"]
        assert {entry.owner[0] for entry in snapshot(out).values()} == {work.stat().st_uid}
        assert [stat.S_IMODE((out / name).stat().st_mode) for name in ("", "dir", "file")] == [
            0o755, 0o755, 0o644]
        assert out.stat().st_mtime > MTIME
    (work / "sync/dir").chmod(0o700)
    (work / "sync/dir/script").chmod(0o755)
    assert_idle(user, image, "--delete", image, "sync")
    assert user("ls", "-l", image).out.splitlines()[1].split()[0] == "-rw-r--r--"
    assert user.json("stat", f"{image}:/FILE")["entries"][0]["size"] == 4


@pytest.mark.long
@pytest.mark.parametrize("name", ["fat12.img.zst", "fat32_xp_label1.img.xz", "small-fat32.img.xz",
                                  "fat32_cp850_O_tilde.img.xz"])
def test_other_peoples_volumes_take_a_sync(keel, work, name):
    image = work / "image"
    unpack = ["zstd" if name.endswith("zst") else "xz", "-dc", corpus() / "fat" / name]
    image.write_bytes(subprocess.run(unpack, capture_output=True, check=True).stdout)
    keel("sync", image, "before")
    source = build(work / "source", random_tree(random.Random(name), 12))
    complaints = fsck_report(image)
    keel("sync", source, f"{image}:/added")
    assert fsck_report(image) in ("", complaints)
    keel("sync", image, "after")
    assert_same(work / "after/added", source, DROPPED | {"mtime"})
    assert_same(snapshot(work / "after", {"added"}), work / "before")
