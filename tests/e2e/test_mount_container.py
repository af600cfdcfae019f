"""The recipe of docs/mount.md, run as it is written by an ordinary user."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import CHECKOUT, Keel, mksquashfs, tool
from mounting import assert_clean
from trees import Dir, build


@pytest.fixture
def container(user_fuse, user, work, program):
    """Runs a shell script in rootfs.squashfs, and returns its output."""
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    trial = Keel(Path("bwrap"), work, user.uid)("--unshare-user", "--bind", "/", "/", "--proc",
                                                "/proc", "true", code=None)
    if trial.code:
        pytest.skip(f"bubblewrap does not work here: {trial.err.strip()}")
    page = (CHECKOUT / "docs/mount.md").read_text()
    recipe = re.search(r"## A container without root.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    user_fuse.point()
    environment = {"PATH": f"{program.parent}:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/root"}
    shell = Keel(Path("sh"), work, user.uid)
    return lambda script: shell("-ec", recipe, "recipe", "sh", "-ec", script, env=environment).out


def assert_only_data_lasts(container, keel, work):
    assert container("test ! -e /scratch; cat /data/note").endswith("kept")
    assert keel.json("stat", "data.img:/note")["entries"][0]["uid"] == 0
    assert_clean(work / "data.img")


def test_the_recipe_on_a_small_root(container, keel, work):
    root = build(work / "root", {"dev": Dir(), "proc": Dir(), "bin": Dir()})
    for name in ("sh", "cat", "id"):
        program = shutil.copy(shutil.which(name), root / "bin")
        for library in re.findall(r"(/\S+) \(", tool("ldd", program)):
            tool("cp", "-L", "--parents", library, root)
    mksquashfs(root, work / "rootfs.squashfs", "-all-root", "-noD")
    assert container("echo >/scratch; printf kept >/data/note; id -u").endswith("0\n")
    assert_only_data_lasts(container, keel, work)


@pytest.mark.long
def test_gcc_git_and_python_on_a_real_root(container, keel, work):
    root = os.environ.get("KEEL_ROOTFS") or pytest.skip("KEEL_ROOTFS is not set")
    mksquashfs(Path(root), work / "rootfs.squashfs", "-comp", "lz4")
    assert container(r"""
        mkdir /scratch; cd /scratch
        printf '#include <stdio.h>\nint main(void) { puts("compiled"); }\n' >hello.c
        gcc -O2 hello.c -o hello; ./hello
        git init -q .; git add .
        git -c user.name=test -c user.email=test@example.org commit -qm committed
        git gc -q; git fsck --strict; git log --format=%s
        python3 -c 'open("/data/note", "w").write("kept")'
    """).endswith("compiled\ncommitted\n")
    assert_only_data_lasts(container, keel, work)
