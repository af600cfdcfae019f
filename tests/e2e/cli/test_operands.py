"""What an operand means: symlinks that are not followed, colons, and the names in a report."""

import os
import subprocess

import pytest

from e2fsprogs import ext, fsck
from trees import Dir, Symlink, build, differences, snapshot

TARGETS = {"absent": "/no/such/unit", "itself": "link", "below-file": "file/x",
           "absent-parent": "void/../file", "closed": "closed/x", "too-long": "n" * 300,
           "file": "file"}
NOT_FOLLOWING = ["cp -P link new", "cp -a link new", "cp -r link dir", "cp -PT other link",
                 "cp -T --remove-destination plain link", "mv link new", "mv link dir",
                 "mv -T plain link", "mv -T other link", "rm link", "rm -r link"]


def with_link(root, target):
    return build(root, {"link": Symlink(target), "other": Symlink("elsewhere"), "file": "1",
                        "plain": "2", "dir": Dir(), "closed": Dir()})


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_symlink_that_is_not_followed_needs_no_target(user, work, target):
    for index, command in enumerate(NOT_FOLLOWING):
        ours, theirs = (with_link(work / f"{who}{index}", target) for who in "ot")
        subprocess.run(command.split(), cwd=theirs, check=True)
        user.own(ours)
        (ours / "closed").chmod(0)
        user(*command.split(), cwd=ours)
        (ours / "closed").chmod(0o755)
        assert not differences(snapshot(ours), snapshot(theirs), ["mtime", "owner"]), command


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_such_a_symlink_goes_into_an_image_and_out_again(keel, work, target):
    tree, image = with_link(work / "tree", target), ext(work / "disk.img")
    keel("cp", "-P", "tree/link", "tree/file", "disk.img:/")
    keel("cp", "-a", "disk.img:/link", "disk.img:/second")
    keel("cp", "-PT", "disk.img:/second", "disk.img:/link")
    keel("mv", "disk.img:/second", "disk.img:/link")
    keel("cp", "-P", "disk.img:/link", "back")
    assert os.readlink(work / "back") == target
    for link in tree / "link", "disk.img:/link":
        for command in ["stat"], ["ls", "-l"]:
            assert keel.json(*command, link)["entries"][0]["target"] == target
    keel("rm", "disk.img:/link")
    fsck(image)


def test_a_symlink_needs_only_its_own_directory_recovered(keel, work):
    build(work, {"busy/.keel/tx-0123456789abcdef": Dir(), "busy/out": Symlink("../calm"),
                 "calm/in": Symlink("../busy")})
    assert keel.json("cp", "-P", "busy/out", "calm/x", code=1)["kind"] == "pending"
    assert keel.json("cp", "-rH", "calm/in", "calm/x", code=1)["kind"] == "pending"
    keel("cp", "-P", "calm/in", "calm/x")


LINKED = {"zone/UTC": "0", "localtime": Symlink("zone/UTC"), "usr/lib/old": "1", "new": "2",
          "lib": Symlink("usr/lib"), "tree/lib/so": "3"}


@pytest.mark.parametrize("root", ["", "disk.img:/", "{work}/"])
@pytest.mark.parametrize("command, report", [
    ("cp @new @localtime", "replace @zone/UTC"),
    ("cp --remove-destination @new @localtime", "replace @localtime"),
    ("cp @new @lib", "create @usr/lib/new"),
    ("cp @new @lib/../x", "create @usr/x"),
    ("cp -r --keep-dirlinks @tree/lib @.", "create @usr/lib/so"),
    ("mv @lib/old @lib/older", "move @usr/lib/old -> @usr/lib/older"),
    ("mv @new @localtime", "move @new -> @localtime"),
    ("rm @lib/old @lib", "delete @usr/lib/old delete @lib"),
    ("mkdir -p @lib/a/b", "create @usr/lib/a/ create @usr/lib/a/b/"),
    ("mkdir -p @a/./b/.", "create @a/ create @a/./b/"),
])
def test_a_report_names_what_is_really_changed(keel, work, root, command, report):
    root = root.format(work=work)
    build(work, LINKED)
    if ":" in root:
        ext(work / "disk.img", build(work / "contents", LINKED))
    words, wanted = command.replace("@", root).split(), report.replace("@", root).split()
    assert keel.json(*words, "-n")["changes"][-1]["path"] == wanted[-1].rstrip("/")
    assert keel(*words, "-n").out.split() == keel(*words, "-v").out.split() == wanted


def test_a_report_names_a_file_outside_the_working_directory_in_full(keel, work):
    build(work, {"here/link": Symlink("../there"), "here/new": "1", "there": "0"})
    assert keel("cp", "-v", "new", "link", cwd=work / "here").out == f"replace {work}/there\n"


@pytest.mark.parametrize("command", ["export src -o", "export -n src -o", "ls disk.img --audit",
                                     "mount --overlay disk.img src --save-layer"])
@pytest.mark.parametrize("typed", ["web1:out.tar", "disk.img:out.tar", "src/dsik.img:out.tar",
                                   "./disk.img:out.tar"])
def test_an_archive_or_log_gets_no_colon_by_accident(keel, work, command, typed):
    ext(work / "disk.img", build(work / "src", {}))
    assert "cannot go into an image" in keel(*command.split(), typed, code=2).err
    assert "cannot go into an image" in keel(*command.split(), "disk.img:/out", code=2).err
    assert sorted(os.listdir(work)) == ["disk.img", "src"] and not os.listdir(work / "src")
    keel("export", "--literal", "disk.img", "-o", typed)
    keel("export", "disk.img", "-o", typed)
    keel("export", "disk.img", "-o", "./10:00.tar", "--audit", "src/10:00.log")


CREATING = ["sync src", "sync -n src", "cp f", "cp -r src", "cp -rT src", "cp f -t", "mv f",
            "mkdir", "mkdir -p other", "touch", "ln f", "ln -s f"]


@pytest.mark.parametrize("typed", ["web1:app", "deploy@web1:app/v2", "web1:", ":app", "[::1]:app",
                                   "dsik.img:etc", "./dsik.img:etc", "./card@p2:boot",
                                   "old:dir/disk:etc"])
def test_a_colon_makes_nothing_on_the_host(keel, work, typed):
    before = snapshot(build(work, {"src/a": "", "f": "", "old:dir/disk": ""}))
    for command in CREATING:
        report = keel.json(*command.split(), typed, code=2)
        assert report["path"] == typed and ":/" in report["error"]
    assert not differences(snapshot(work), before)
    keel("mkdir", "-p", "--literal", typed)
    keel("sync", "src", typed)
    assert (work / typed / "a").exists()


@pytest.mark.parametrize("typed", ["./a:b", "backups/2031-01-01T10:00:00", "{work}/host:8080"])
def test_a_colon_after_a_slash_is_part_of_a_name(keel, work, typed):
    build(work, {"src/a": ""})
    keel("sync", "src", typed.format(work=work))
    assert os.listdir(work / typed.format(work=work)) == ["a"]
