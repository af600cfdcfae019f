"""ln, compared with coreutils on the host and in an image."""

import os
import random

import pytest

from coreutils import Comparison
from e2fsprogs import ext, fsck, listing
from fat_tools import digest, fat
from harness import LONG
from trees import Dir, HardLink, Special, Symlink, build

TREE = {
    "f": "one", "g": "two", "twin": HardLink("g"), "d/f": "three", "d/sub/x": "four", "e": Dir(),
    "full/f": Dir(), "to-f": Symlink("f"), "to-d": Symlink("d"), "to-sub": Symlink("d/sub"),
    "nowhere": Symlink("void"), "loop": Symlink("loop"), "pipe": Special("fifo"),
}

COMMANDS = """
ln @/f @/new; ln @/f @/g; ln -f @/f @/g; ln -f @/f @/f; ln -f @/g @/twin; ln @/g @/twin
ln @/f @/g @/e; ln -t @/e @/f @/pipe; ln @/f @/e/; ln @/f @/new/; ln @/d @/new; ln @/missing @/new
ln @/to-f @/new; ln -L @/to-f @/new; ln -P @/nowhere @/new; ln -L @/nowhere @/new; ln @/f/ @/new
ln @/f @/to-sub; ln -fn @/f @/to-d; ln -fT @/f @/e; ln -f @/f @/full; ln @/f @/no/such
ln -f @/f @/d; ln @/f @/g @/new; ln -fv -- @/f @/nowhere
ln -s x @/new; ln -s x @/f; ln -sf x @/f; ln -s /a/b/ @/e; ln -s /a/b @/e/; ln -s a ../b @/e
ln -s x @/to-d; ln -sf x @/to-d; ln -sfn x @/to-d; ln -sn x @/to-d; ln -sfn x @/to-d/
ln -sfn x @/e; ln -sfT x @/e; ln -sfT x @/to-d; ln -s x @/nowhere; ln -sf x @/nowhere
ln -sf x @/loop; ln -s x @/new/; ln -s x @/f/; ln -s x @/no/such; ln -st @/e a b; ln -st @/f a
ln -snt @/to-d a; ln -s 'a:/b*' @/new; ln -s '/*' @/e; ln -s - @/new; ln -s -- -x @/e
ln -sf a/x b/x @/e; ln -s .. @/e; ln -s / @/e; ln -sf f @/full; ln -sf x @/pipe
ln -sr @/f @/d/sub/new; ln -sr @/d/sub/x @/e; ln -sr @/to-f @/e; ln -sr @/d @/d/sub/up
ln -sr @/f @/to-sub/new; ln -sr @/no/such @/e/new; ln -srT @/e @/e/self
ln -sr @/d/f @/new; ln -sfr @/f @/to-f
"""
CASES = [case.strip() for line in COMMANDS.strip().splitlines() for case in line.split(";")]


@pytest.mark.parametrize("command, in_image", [
    (case, in_image) for in_image, count in ((False, 15), (True, 2))
    for case in (CASES if LONG else random.Random(count).sample(CASES, count))])
def test_ln_ends_as_under_coreutils(keel, command, in_image):
    both = Comparison(keel, TREE, in_image, ignore={"mtime", "owner"})
    both.run(command)
    both.check()


def test_in_an_image_a_target_is_text_and_a_relative_one_starts_at_the_root(user, work):
    image = ext(work / "pi.img", build(work / "tree", {"etc/wants": Dir(), "lib/app": "x"}))
    user.own(image)
    said = user("ln", "-s", "/lib/app", "/lib/a*", "pi.img:/lib/other", "pi.img:/etc/wants/").err
    assert said.count("with the image's name") == 1 and "its path there is /lib/other" in said
    user("ln", "-sr", "/lib/app", "pi.img:/etc/wants/near")
    assert "same file" in user("ln", "-sf", "/lib/app", "pi.img:/lib/", code=1).err
    assert {path: (entry["target"], entry["uid"])
            for path, entry in listing(user, "pi.img:/etc/wants").items()} == {
        "app": ("/lib/app", 0), "a*": ("/lib/a*", 0), "other": ("pi.img:/lib/other", 0),
        "near": ("../../lib/app", 0)}
    fsck(image)


def test_one_operand_links_into_the_working_directory(keel, work):
    assert keel("ln", "-s", "--dry-run", "/a/b").out == "create  ./b\n"
    assert not os.listdir(work)
    keel("ln", "-s", "/a/b")
    assert os.readlink(work / "b") == "/a/b"


def test_a_failure_makes_no_link_at_all(keel, work):
    build(work, TREE)
    assert keel.json("ln", "f", "missing", "e", code=1)["path"] == "missing"
    assert "two sources" in keel("ln", "-f", "f", "d/f", "e", code=1).err
    assert not os.listdir(work / "e")


def test_a_file_is_never_replaced_by_a_link_to_itself(keel, work):
    build(work, TREE)
    for flags, target in ("-sf", "f"), ("-sfr", "f"), ("-sfr", "to-f"):
        assert "same file" in keel("ln", flags, target, "f", code=1).err


def test_a_hard_link_stays_in_its_volume(keel, work):
    build(work, {"tree/f": ""})
    for name in "a", "b":
        ext(work / name, work / "tree", size="2M")
    for source, dest in ("tree/f", "a:/new"), ("a:/f", "new"), ("a:/f", "b:/new"):
        assert "another filesystem" in keel("ln", source, dest, code=1).err


def test_fat_refuses_links_by_name(keel, work):
    image = fat(work / "image", build(work / "tree", {"f": "x", "g": "y"}))
    before = digest(image)
    assert "hard link" in keel("ln", "image:/f", "image:/new", code=1).err
    assert "symlink" in keel("ln", "-s", "f", "image:/new", code=1).err
    assert digest(image) == before
    keel("ln", "-sf", "f", "image:/g", code=1)
    assert keel("cat", "image:/g").out == "y"
