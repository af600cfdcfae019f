"""cp, mv, rm, mkdir, apply and patch on FAT, judged by mtools and fsck.fat."""

import json
import re

import pytest

from fat_tools import digest, fat, fsck, mtools, names
from harness import LONG
from trees import File, build, noise

TREE = {"CONFIG.TXT": "one\ntwo\n", "EFI/BOOT/BOOTX64.EFI": "loader", "longfilename.txt": "long"}
ALL = ["CONFIG.TXT", "EFI/", "EFI/BOOT/", "EFI/BOOT/BOOTX64.EFI", "longfilename.txt"]


@pytest.fixture
def work(memory):
    return memory


@pytest.fixture
def image(work):
    return fat(work / "image", build(work / "tree", TREE), 12, kib=400)


def text_of(image, path):
    return mtools("mtype", image, f"::{path}")


def run(keel, image, *args):
    """As a dry run, which must change nothing, and then for real."""
    before = digest(image)
    keel(*args, "-n")
    assert digest(image) == before
    assert keel(*args).err == ""
    fsck(image)


def refusal(keel, image, *args):
    before = digest(image)
    dry, real = (keel.json(*args, *flags, code=1) for flags in (["-n"], []))
    assert digest(image) == before and dry["error"] == real["error"]
    return f"{real['path']}: {real['error']}"


def test_a_copy_keeps_the_case_of_the_name_that_it_replaces(keel, work, image):
    build(work, {"config.txt": "new", "Boot/bootx64.efi": "newer", "LONGFI~1.TXT": "short"})
    run(keel, image, "cp", "config.txt", "LONGFI~1.TXT", "image:/")
    run(keel, image, "cp", "-r", "Boot", "image:/efi")
    assert names(image) == sorted([*ALL, "LONGFI~1.TXT"])
    assert [text_of(image, path) for path in (*TREE, "LONGFI~1.TXT")] == [
        "new", "newer", "long", "short"]


def test_operands_that_are_one_entry_are_seen_to_be(keel, work, image):
    build(work, {"a/name": noise(5000), "b/NAME": "other"})
    assert "two sources" in refusal(keel, image, "cp", "a/name", "b/NAME", "image:/")
    assert "same file" in refusal(keel, image, "cp", "image:/config.txt", "image:/Config.Txt")
    assert "inside its source" in refusal(keel, image, "cp", "-r", "image:/efi", "image:/EFI/boot")
    assert "inside its source" in refusal(keel, image, "mv", "image:/efi", "image:/EFI/boot")
    assert "same file" in refusal(keel, image, "mv", "image:/config.txt", "image:/CONFIG.TXT")
    assert "exists" in refusal(keel, image, "mkdir", "image:/Efi")
    assert "exists" in refusal(keel, image, "mkdir", "image:/new", "image:/NEW")
    run(keel, image, "rm", "-rf", "image:/efi/boot", "image:/Efi", "image:/EFI/BOOT/bootx64.efi")
    assert names(image) == ["CONFIG.TXT", "longfilename.txt"]


def test_two_sources_cannot_bring_one_name_in_two_cases(keel, work, image):
    build(work, {"Dir/one": "", "dir/two": "", "a/efi/x": noise(5000), "b/efi/X": "other"})
    for sources, cause in [(["Dir", "dir"], "/dir: .*case from Dir"),
                           (["a/efi", "b/efi"], "/X: .*case from x"),
                           (["a/.", "b/."], "/X: .*case from x")]:
        assert re.search(cause, refusal(keel, image, "cp", "-r", *sources, "image:/"))
    build(work, {"c/efi/y": ""})
    run(keel, image, "cp", "-r", "a/efi", "c/.", "image:/")
    assert names(image) == sorted([*ALL, "EFI/x", "EFI/y"])


def test_a_move_gives_the_case_that_was_typed(keel, image):
    run(keel, image, "mv", "image:/CONFIG.TXT", "image:/Config.txt")
    run(keel, image, "mv", "image:/EFI", "image:/efi")
    run(keel, image, "mv", "image:/LONGFILENAME.TXT", "image:/EFI/boot/bootx64.efi")
    run(keel, image, "mkdir", "-p", "-m", "700", "image:/EFI/boot/Sub/deep",
        "image:/efi/BOOT/SUB/two")
    assert names(image) == ["Config.txt", "efi/", "efi/BOOT/", "efi/BOOT/Sub/",
                            "efi/BOOT/Sub/deep/", "efi/BOOT/Sub/two/", "efi/BOOT/bootx64.efi"]
    assert text_of(image, "efi/BOOT/bootx64.efi") == "long"


def test_a_new_name_is_checked_by_every_command(keel, work, image):
    build(work, {"file": noise(5000)})
    for args in ["mkdir", "-p"], ["mv", "image:/EFI"], ["cp", "file"]:
        assert re.search(r"a\*b: .*'\*'", refusal(keel, image, *args, "image:/a*b"))
        assert "reserved" in keel(*args, "image:/.KEEL", code=2).err


def apply_args(work, *ops):
    (work / "set.json").write_text(json.dumps({"ops": ops}))
    return "apply", "-C", "image:/", "set.json"


def test_a_change_set_sees_its_own_changes_in_any_case(keel, work, image):
    run(keel, image, *apply_args(
        work,
        {"op": "replace", "path": "config.txt", "find": "one", "replace": "1"},
        {"op": "replace", "path": "Config.TXT", "find": "two", "replace": "2"},
        {"op": "write", "path": "efi/New", "content": "new", "mode": "755", "uid": 5},
        {"op": "chmod", "path": "EFI/NEW", "mode": "400"},
        {"op": "rename", "from": "efi/boot", "to": "efi/Boot"},
        {"op": "remove", "path": "LongFileName.txt"},
        {"op": "mkdir", "path": "LONGFILENAME.TXT"}))
    assert names(image) == ["CONFIG.TXT", "EFI/", "EFI/Boot/", "EFI/Boot/BOOTX64.EFI", "EFI/New",
                            "LONGFILENAME.TXT/"]
    assert text_of(image, "CONFIG.TXT") == "1\n2\n"


@pytest.mark.parametrize("op, cause", [
    ({"op": "symlink", "path": "bad", "target": "x"}, "no symlinks"),
    ({"op": "link", "path": "bad", "target": "CONFIG.TXT"}, "no hard links"),
    ({"op": "write", "path": "BAD first", "content": ""}, "only in case from bad first"),
    ({"op": "write", "path": "bad?", "content": ""}, "'?'"),
    ({"op": "write", "path": "bad", "from_file": "big"}, "4 GiB")])
def test_a_change_set_is_refused_before_its_first_write(keel, work, image, op, cause):
    build(work, {"big": File(size=4 << 30)})
    args = apply_args(work, {"op": "write", "path": "bad first", "content": "x" * 5000}, op)
    assert re.search(f"(bad[?]?|BAD first): .*{re.escape(cause)}", refusal(keel, image, *args))


def test_a_change_set_can_reuse_a_name_that_it_has_freed(keel, work, image):
    def write(path):
        return {"op": "write", "path": path, "content": path}

    run(keel, image, *apply_args(
        work, write("a"), {"op": "remove", "path": "a"}, write("A"),
        write("b"), {"op": "rename", "from": "b", "to": "B"}, write("B"),
        write("c"), {"op": "rename", "from": "C", "to": "efi/d"},
        {"op": "replace", "path": "EFI/D", "find": "c", "replace": "cc"}))
    assert names(image) == sorted([*ALL, "A", "B", "EFI/d"]) and text_of(image, "EFI/d") == "cc"


def test_a_full_root_is_refused_by_name_before_the_first_write(keel, work):
    image = fat(work / "image", None, 12, "-r", 16, kib=400)
    paths = [f"f{number}" for number in range(17)]
    (work / "patch").write_text("".join(f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+text\n"
                                        for path in paths))
    writes = [{"op": "write", "path": path, "content": "text"} for path in paths]
    for args in apply_args(work, *writes), ["patch", "-C", "image:/", "patch"]:
        assert re.search("f16: the root directory is full", refusal(keel, image, *args))


def test_a_patch_finds_one_file_under_two_spellings_and_renames_it(keel, work, image):
    (work / "edits").write_text(
        "--- a/config.txt\n+++ b/config.txt\n@@ -1,2 +1,2 @@\n-one\n+1\n two\n"
        "--- a/Config.txt\n+++ b/Config.txt\n@@ -1,2 +1,2 @@\n 1\n-two\n+2\n")
    (work / "rename").write_text(
        "diff --git a/CONFIG.TXT b/config.txt\nold mode 100644\nnew mode 100755\n"
        "similarity index 100%\nrename from CONFIG.TXT\nrename to config.txt\n")
    run(keel, image, "patch", "-C", "image:/", "edits")
    assert names(image) == ALL and text_of(image, "CONFIG.TXT") == "1\n2\n"
    run(keel, image, "patch", "-C", "image:/", "rename")
    assert names(image) == sorted([*ALL[1:], "config.txt"])
    run(keel, image, "patch", "-R", "-C", "image:/", "rename")
    assert names(image) == ALL and text_of(image, "CONFIG.TXT") == "1\n2\n"

    (work / "bad").write_text("".join(f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+text\n"
                                      for name in ("first", "efi/a|b")))
    assert "'|'" in refusal(keel, image, "patch", "-C", "image:/", "bad")


@pytest.mark.parametrize("bits", [12, 16, 32] if LONG else [12])
@pytest.mark.parametrize("victim", ["filler", "many"] if LONG else ["many"])
def test_rm_works_on_a_volume_that_is_full_to_its_last_cluster(keel, work, bits, victim):
    spec = {f"many/dir{number % 3}/{number}": "x" for number in range(1100)}
    image = fat(work / "image", build(work / "tree", spec), bits)
    free = re.search(r"([\d ]+) bytes free", mtools("mdir", image, "::"))[1]
    build(work, {"filler": File(size=int(free.replace(" ", "")))})
    mtools("mcopy", image, work / "filler", "::")
    assert re.search(r"\s0 bytes free", mtools("mdir", image, "::"))
    before = digest(image)
    assert keel.json("mkdir", "image:/new", code=1)["kind"] == "no_space"
    assert digest(image) == before

    keel("rm", "-r", f"image:/{victim.upper()}")
    fsck(image)
    assert keel("ls", image).out.split() == sorted({"filler", "many"} - {victim})
    assert sorted(path.name for path in work.iterdir()) == ["filler", "image", "tree"]


def test_recover_and_inspect_leave_a_clean_volume_alone(keel, image):
    before = digest(image)
    assert keel.json("recover", image)["pending"] == []
    report = keel.json("inspect", image)
    assert report["pending"] == [] and report["guarantee"] == "power_cut"
    assert digest(image) == before


def test_a_stray_private_directory_is_neither_copied_nor_emptied(keel, work, image):
    mtools("mmd", image, "::.KEEL")
    mtools("mcopy", image, work / "tree/CONFIG.TXT", "::.KEEL/mine")
    keel("sync", image, "out")
    assert sorted(path.name for path in (work / "out").iterdir()) == sorted(
        ["CONFIG.TXT", "EFI", "longfilename.txt"])
    keel("mkdir", "image:/new", code=None)
    fsck(image)
    assert text_of(image, ".KEEL/mine") == TREE["CONFIG.TXT"]
