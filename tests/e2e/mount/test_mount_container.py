"""The recipe of docs/mount.md, run as it is written by an ordinary user."""

import os
import re
import shutil
from pathlib import Path

import pytest

from e2fsprogs import fsck
from harness import CHECKOUT, Keel, mksquashfs, tool
from trees import Dir, build


@pytest.fixture
def container(user_fuse, user, work, program):
    """Runs a shell script in rootfs.squashfs, and returns its output."""
    if not shutil.which("bwrap"):
        pytest.skip("optional: needs bubblewrap")
    trial = Keel(Path("bwrap"), work, user.uid)("--unshare-user", "--bind", "/", "/", "--proc",
                                                "/proc", "true", code=None)
    if trial.code:
        pytest.skip(f"optional: bubblewrap does not work here: {trial.err.strip()}")
    page = (CHECKOUT / "docs/mount.md").read_text()
    recipe = re.search(r"## A container without root.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    user_fuse.point()
    environment = {"PATH": f"{program.parent}:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/root"}
    shell = Keel(Path("sh"), work, user.uid)
    return lambda script: shell("-ec", recipe, "recipe", "sh", "-ec", script, env=environment).out


def host_toolchain(work):
    """The files that this host's gcc, git and Python need for a small job."""
    programs = [shutil.which(name, path="/usr/bin:/bin") or pytest.skip(f"optional: needs {name}")
                for name in ("sh", "cat", "id", "mkdir", "gcc", "as", "ld", "git", "python3")]
    programs += [tool("/usr/bin/gcc", f"-print-prog-name={name}").strip()
                 for name in ("cc1", "collect2")]
    linked = tool("/usr/bin/gcc", "-xc", "-", "-Wl,--trace", "-o", work / "trial",
                  input=b"int main(void) {}")
    codecs = Path(tool("/usr/bin/python3", "-c", "import encodings as e; print(*e.__path__)")[:-1])
    return [*programs, *re.findall(r"(/\S+) \(", tool("ldd", *programs)),
            *filter(os.path.exists, linked.split()), *codecs.glob("*.py"), codecs.parent / "os.py"]


@pytest.fixture(params=["host", pytest.param("KEEL_ROOTFS", marks=pytest.mark.long)])
def root(request, work):
    if request.param != "host":
        return Path(os.environ.get("KEEL_ROOTFS") or pytest.skip("optional: needs KEEL_ROOTFS"))
    tree = build(work / "root", {name: Dir() for name in ("dev", "proc", "tmp", "usr/include")})
    tool("cp", "-L", "--parents", *set(map(os.path.normpath, host_toolchain(work))), tree)
    return tree


def test_gcc_git_and_python_run_and_only_data_lasts(container, keel, work, root):
    mksquashfs(root, work / "rootfs.squashfs", "-all-root", "-comp", "lz4")
    assert container(r"""
        mkdir /scratch; cd /scratch
        printf 'int puts(const char *);\nint main(void) { puts("compiled"); }\n' >hello.c
        gcc -O2 -fno-use-linker-plugin hello.c -o hello; id -u; ./hello
        git init -q .; git add .
        git -c user.name=test -c user.email=test@example.org commit -qm committed
        git gc -q; git fsck --strict; git log --format=%s
        python3 -c 'open("/data/note", "w").write("kept")'
    """).endswith("0\ncompiled\ncommitted\n")
    assert container("test ! -e /scratch; cat /data/note").endswith("kept")
    assert keel.json("stat", "data.img:/note")["entries"][0]["uid"] == 0
    fsck(work / "data.img")
