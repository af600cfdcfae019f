"""`make install` and `make package`, and the README's commands on a fresh system."""

import os
import re
import shlex
import shutil

import pytest

from debian_root import bootstrap
from harness import BUILD, CHECKOUT, Keel, code_block, tool
from installing import (check_command, check_find_package, check_pkg_config, clone, prepare,
                        shell_with)
from trees import assert_same


@pytest.fixture
def staged(work):
    """This build, installed under a DESTDIR: so it is not where it was configured to be."""
    # Naming the only component spares install_manifest.txt, which lists a real installation.
    tool("cmake", "--install", BUILD, "--component", "Unspecified",
         env=os.environ | {"DESTDIR": str(work / "stage")})
    prepare(work)
    return next(work.glob("stage/**/bin/keel")).parents[1]


def test_a_moved_installation_finds_its_helper_and_has_its_manual(staged, work):
    prefix = staged.rename(work / "the prefix")
    (work / "link").symlink_to(prefix / "bin/keel")
    Keel(work / "link", work)("sync", "image", "dest")
    assert_same(work / "dest", work / "release")
    assert {path.name for path in prefix.glob("libexec/keel/*")} == \
        {name for name in ("keel-server", "keel-archive", "keel-mount", "keel-kernel")
         if (BUILD / name).exists()}
    assert '.TH "KEEL"' in (prefix / "share/man/man1/keel.1").read_text()
    assert '.TH "LIBKEEL"' in (prefix / "share/man/man3/libkeel.3").read_text()


# Once moved, the static library finds the helper only from the installation's own bin/.
def test_the_examples_build_with_pkg_config(staged, work):
    check_pkg_config(shell_with(staged, work, PKG_CONFIG_SYSROOT_DIR=str(work / "stage")),
                     staged / "bin/static")


def test_the_examples_build_with_find_package(staged, work):
    check_find_package(shell_with(staged, work), staged / "bin/static")


@pytest.mark.parametrize("line, offered", [
    ("keel m", ["mv", "mkdir", "mount"]),
    ("keel help sy", ["sync"]),
    ("keel --v", ["--version"]),
    ("keel --json sync src --del", ["--delete"]),
    ("keel rm --rec", ["--recursive"]),
    ("keel ls --del", []),
    ("keel sync s", []),
    ("keel sync -- --del", []),
    ("keel '$(touch made)' --", []),
])
def test_bash_completes_commands_and_flags(program, work, line, offered):
    script = '''. "$0"; complete -p keel >/dev/null; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                _keel keel "${COMP_WORDS[-1]}"; echo "${COMPREPLY[@]}"'''
    assert tool("bash", "-ec", script, CHECKOUT / "packaging/completion.bash", *shlex.split(line),
                cwd=work, env={"PATH": f"{program.parent}:{os.defpath}"}).split() == offered
    assert not os.listdir(work)


@pytest.mark.long
def test_an_installation_from_a_clone_outlives_it(work):
    source, prefix = clone(work / "keel"), work / "the prefix"
    tool("make", "install", f"PREFIX={prefix}", cwd=source)
    tool("make", "install", f"PREFIX={prefix}", f"DESTDIR={work}/a $stage", cwd=source)
    tool("diff", "-r", prefix, f"{work}/a $stage{prefix}")
    shutil.rmtree(source)
    prepare(work)
    for check in check_command, check_pkg_config, check_find_package:
        check(shell_with(prefix, work))


@pytest.mark.long
@pytest.mark.root
def test_the_package_works_with_only_what_it_depends_on(work):
    shell, source = bootstrap(work / "root"), clone(work / "keel")
    tool("make", "package", cwd=source)
    shutil.copy(next(source.glob("build/keel_*.deb")), shell.directory / "keel.deb")
    shutil.rmtree(source)
    prepare(shell.directory)

    shell("apt-get", "update")
    shell.install("./keel.deb")
    assert shell("dpkg", "--verify", "keel") == ""
    assert not re.search("libfuse|qemu", shell("dpkg-query", "-W"))
    check_command(shell)
    assert "libfuse3" in shell("sh", "-c", "! keel mount image dest 2>&1")
    if (work / "root/usr/libexec/keel/keel-kernel").exists():
        assert "qemu-system" in shell("sh", "-c", "! keel boot --root image 2>&1")

    optional = shell("dpkg-query", "-Wf", "${Recommends}, ${Suggests}", "keel")
    shell.install("g++", "cmake", "ninja-build", "pkg-config",
                  *[item.split()[0] for item in optional.split(",")])
    check_pkg_config(shell)
    check_find_package(shell)
    assert shell("/usr/libexec/keel/keel-mount", "--version") == shell("keel", "--version")
    if (work / "root/usr/libexec/keel/keel-kernel").exists():
        boot = "keel boot -q --accel tcg --root image"
        assert shell("sh", "-c", f"echo cat /version | {boot}") == "2\n"

    shell("dpkg", "--purge", "keel")
    assert shell("find", "/usr", "-name", "keel*", "-o", "-name", "libkeel*") == ""


@pytest.mark.long
@pytest.mark.root
def test_the_readmes_commands_need_only_make_and_git(work):
    """KEEL_FRESH_MAKEFLAGS='CTEST=true PYTHON=true' ends `make test` after its build."""
    shell = bootstrap(work / "root")
    clone(shell.directory / "origin")
    commands = code_block("README.md", "Getting started")
    assert re.findall(r"^make \w+", commands, re.MULTILINE) == ["make demo", "make test"]
    out = shell("env", f"MAKEFLAGS={os.environ.get('KEEL_FRESH_MAKEFLAGS', '')}", "sh", "-ec",
                f"git clone -q file:///srv/origin keel; cd keel\n{commands}")
    print(out)
    assert "restored the old tree" in out and "The tree is whole" in out
    assert (shell.directory / "keel/build/sanitize/tests/unit/tx/test_tx_calls").exists()
