"""`keel create` of one volume: its sources, its root, its names, and shrinking."""

import hashlib
import os
import re

import pytest

import containers
import fat_tools
from creating import MIB, assert_holds, fsck, root_of
from disk_files import blkid
from e2fsprogs import ext, header
from harness import mksquashfs, tool
from trees import Dir, File, Symlink, build, noise, sample

UUID = "01234567-89ab-cdef-0123-456789abcdef"
PLAIN = {"config.txt": "arm_64bit=1\n", "overlays/A long name.dtbo": noise(70_000)}


@pytest.mark.parametrize("kind", ["ext4", "ext3", "ext2", "fat"])
def test_an_ordinary_user_makes_each_type(user, keel, work, kind):
    tree = build(work / "tree", PLAIN if kind == "fat" else sample())
    user.own(tree)
    options = [] if kind == "ext4" else ["--type", kind]
    done = user("create", "new.img", "--from", "tree", *options, env={"PATH": "/usr/bin:/bin"})
    assert (done.out, done.err) == ("", "")
    assert blkid(work / "new.img")["TYPE"] == kind.replace("fat", "vfat")
    assert_holds(keel, work / "new.img", kind, tree)
    assert sorted(os.listdir(work)) == ["new.img", "tree"]


@pytest.mark.parametrize("kind", ["ext4", "ext2", "fat"])
def test_an_empty_volume_is_sparse(keel, work, kind):
    keel("create", "new.img", "--type", kind, "--size", "4G")
    status = (work / "new.img").stat()
    assert status.st_size == 4 << 30 and status.st_blocks * 512 < 3 * MIB
    assert keel("ls", "new.img").out == ("" if kind == "fat" else "lost+found\n")


def test_every_kind_of_source_gives_the_same_tree(keel, work):
    tree = build(work / "tree", {"etc/hostname": "pi\n", "bin/sh": File(noise(9000), mode=0o755),
                                 "sbin": Symlink("bin")})
    tool("tar", "-C", work, "--format=pax", "-czf", work / "top.tar.gz", "tree")
    mksquashfs(tree, work / "tree.sqfs")
    digest = hashlib.sha256((work / "top.tar.gz").read_bytes()).hexdigest()
    for source in [["tree.sqfs"], ["top.tar.gz:/tree"],
                   ["-", "--strip-components", 1, "--sha256", digest]]:
        with (work / "top.tar.gz").open("rb") as piped:
            keel("create", "-f", "new.img", "--from", *source, stdin=piped)
        assert_holds(keel, work / "new.img", "ext4", tree)
    assert "SHA-256" in keel("create", "bad.img", "--from", "top.tar.gz", "--sha256", "0" * 64,
                             code=2).err
    assert not (work / "bad.img").exists()


def test_a_container_image_is_chosen_by_its_platform(keel, work):
    images = [containers.labelled(arch, f"linux/{arch}") for arch in ("amd64", "arm64")]
    containers.write(containers.oci_layout(*images), work / "both.oci.tar")
    keel("create", "new.img", "--from", "both.oci.tar", "--platform", "linux/arm64")
    assert tool("debugfs", "-R", "cat /label", work / "new.img") == "arm64"


def test_an_oci_layout_stands_for_its_image(keel, work):
    containers.write(containers.oci_layout(containers.labelled("amd64", "linux/amd64")),
                     work / "app.tar")
    (work / "app").mkdir()
    tool("tar", "-C", work / "app", "-xf", work / "app.tar")
    for source, is_image, warns in [("app", True, True), ("app/", True, True),
                                    ("app:/", True, False), ("app/.", False, False)]:
        said = keel("create", "-f", "new.img", "--from", source, "--platform=linux/amd64"
                    if is_image else "--type=ext4").err
        assert (":/ to say so, or app/. for" in said) == warns, said
        assert ("label" if is_image else "blobs") in keel("ls", "new.img").out.split()


def test_what_is_excluded_takes_no_room(keel, work):
    build(work / "tree", {"keep": "1", "cache/large": noise(3 * MIB), "link": Symlink("keep")})
    keel("create", "new.img", "--type", "fat", "--from", "tree", "--exclude", "/cache/*",
         "--exclude", "LINK")
    assert (work / "new.img").stat().st_size == MIB
    assert sorted(fat_tools.names(work / "new.img")) == ["cache/", "keep"]


def test_the_root_belongs_to_root_unless_the_source_records_otherwise(user, work):
    tree = build(work / "tree", {"file": "1"})
    user.own(tree)
    tree.chmod(0o700)
    tool("tar", "-C", tree, "--owner=7", "--group=8", "--mode=1777", "-cf", work / "root.tar", ".")
    tool("tar", "-C", tree, "-cf", work / "rootless.tar", "file")
    fat_tools.fat(work / "fat.img", tree, 12)
    for options, wanted in [([], (0, 0, 0o755)),
                            (["--from", "tree"], (0, 0, 0o755)),
                            (["--from", "rootless.tar"], (0, 0, 0o755)),
                            (["--from", "fat.img"], (0, 0, 0o755)),
                            (["--from", "root.tar"], (7, 8, 0o1777)),
                            (["--from", "root.tar", "--owner", ":9"], (7, 9, 0o1777)),
                            (["--owner", "5:6"], (5, 6, 0o755)),
                            (["--from", "tree", "--owner", "5:6"], (5, 6, 0o755))]:
        user("create", "-f", "new.img", *options, umask=0o077)
        assert root_of(user, "new.img") == wanted, options
    assert re.search(r"User: +5 +Group: +6", tool("debugfs", "-R", "stat /file", work / "new.img"))


@pytest.mark.parametrize("kind, label, uuid", [
    ("ext4", "-x $(y),z=é'", UUID), ("fat", "-my $'disk'", "1A2B-3C4D")])
def test_a_label_stays_text(keel, work, kind, label, uuid):
    [volume] = keel.json("create", "new.img", "--type", kind, f"--label={label}",
                         "--uuid", uuid)["volumes"]
    found = blkid(work / "new.img")
    assert (found["LABEL"], found["UUID"]) == (volume["label"], volume["uuid"]) == (label, uuid)
    fsck(work / "new.img", kind)


@pytest.mark.parametrize("options, complaint", [
    (["--label", "é" * 9], "longer than the 16 bytes"),
    (["--type", "fat", "--label", "TWELVE CHARS"], "longer than the 11 characters"),
    (["--type", "fat", "--label", "a.b"], "printable ASCII"),
    (["--type", "fat", "--label", "é"], "printable ASCII"),
    (["--type", "fat", "--label", "A "], "would not keep"),
    (["--type", "fat", "--uuid", UUID], "XXXX-XXXX"),
    (["--uuid", "random"], "xxxxxxxx-xxxx"),
    (["--uuid", re.sub(r"\w", "0", UUID)], "all zeros"),
    (["--type", "xfs"], "only ext4, ext3, ext2, fat or efi"),
    (["--type", "fat", "--size", "3T"], "at most 2097151 MiB"),
    (["--size", "lots"], "auto, or a size"),
    (["--from", "missing"], "missing: no such file"),
    (["--from", "a", "--from", "b"], "only one source"),
    (["--from", ".", "--strip-components", 1], "no components to strip"),
    (["--sha256", "0" * 64], "no source"),
    (["--dest-format", "qcow2"], "only raw")])
def test_a_bad_request_is_refused(keel, work, options, complaint):
    done = keel("create", "new.img", *options, code=None)
    assert done.code != 0 and complaint in done.err
    assert os.listdir(work) == []


def test_what_fat_cannot_hold_is_named(keel, work):
    build(work / "tree", {"dir/link": Symlink("x")})
    said = keel("create", "new.img", "--table", "mbr", "--part", "fat:auto:tree", code=1).err
    assert said.startswith("keel: new.img@p1:/dir/link: ") and "symlink" in said
    assert os.listdir(work) == ["tree"]


def test_an_image_shrinks_onto_itself_and_keeps_its_names(keel, work):
    tree = build(work / "tree", {"etc": Dir(mode=0o750), "etc/data": noise(MIB)})
    image = ext(work / "root.img", tree, "ext4", "256M", "-L", "rootfs", "-U", UUID,
                "-E", "root_owner=3:4")
    keel("create", "fresh.img", "--from", "root.img", "--label", "", "--uuid", "")
    keel("create", "etc.img", "--from", "root.img:/etc")
    keel("create", "--force", "root.img", "--from", "root.img")
    assert image.stat().st_size == 3 * MIB and root_of(keel, image) == (3, 4, 0o755)
    assert (blkid(image)["LABEL"], blkid(image)["UUID"]) == ("rootfs", UUID)
    for other in ("fresh.img", "etc.img"):
        assert "LABEL" not in blkid(work / other) and blkid(work / other)["UUID"] != UUID
    assert keel("cat", "root.img:/etc/data").data == noise(MIB)
    fsck(image, "ext4")


def test_a_small_volume_is_fit_to_be_grown(keel, work):
    keel("create", "new.img", "--size", "64M")
    image = work / "new.img"
    assert (header(image, "Block size"), header(image, "Inodes per group")) == ("4096", "8192")
    assert header(image, "Filesystem features").split() == (
        "has_journal ext_attr resize_inode dir_index filetype extent 64bit flex_bg sparse_super "
        "large_file huge_file dir_nlink extra_isize metadata_csum").split()


def test_a_dry_run_gives_the_real_layout_and_writes_nothing(keel, work):
    build(work / "tree", PLAIN)
    request = ["create", "new.img", "--table", "gpt", "--part", "efi:auto:tree",
               "--part", "ext4:auto:tree", "--free", "20M"]
    env = os.environ | {"SOURCE_DATE_EPOCH": "1700000000"}
    dry = keel.json(*request, "-n", env=env)
    assert keel(*request, "-n").out.startswith("dry run: new.img@p1: efi, 21.0 MiB, UUID ")
    assert os.listdir(work) == ["tree"]
    assert dry == keel.json(*request, env=env) | {"dry_run": True}
    assert dry["size_bytes"] == (work / "new.img").stat().st_size and dry["created"] == 6
