"""Under KEEL_NO_SKIP=1, which .ci/run sets, only a skip that is marked optional stays a skip."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from e2fsprogs import debugfs, ext
from harness import BUILD, CHECKOUT, Keel, tool
from trees import File, build

FORBIDDEN = "KEEL_NO_SKIP=1 forbids this skip: "
PYTEST = [sys.executable, "-m", "pytest", "-q", "-ra", "-p", "no:cacheprovider"]

PYTHON_SKIPS = {
    "call": "def test(): pytest.skip(REASON)",
    "mark": "@pytest.mark.skipif(True, reason=REASON)\ndef test(): pass",
    "fixture": "@pytest.fixture(scope='module')\ndef f(): pytest.skip(REASON)\ndef test(f): pass",
    "module": "pytest.skip(REASON, allow_module_level=True)",
    "import": "pytest.importorskip('no_such_module', reason=REASON)",
}
C_PROGRAM = """
#include "support/unit.h"
static void test(void **state) { %s; }
int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
"""
# Each is a reason, KEEL_NO_SKIP, and whether the skip must fail.
CASES = [("needs FUSE", "1", True), ("needs FUSE", "", False), ("optional: is long", "1", False)]

# Runs a command in a mount namespace whose /dev has neither FUSE nor loop devices. The
# namespace's copies of other tests' mounts are detached first, or they would keep those alive.
WITHOUT_DEVICES = ["unshare", "--mount", "sh", "-ec", """
    findmnt -rno TARGET | grep /keel-test- | xargs -r umount --lazy --no-canonicalize || true
    mount -t tmpfs tmpfs /dev
    mknod -m 666 /dev/null c 1 3; mknod -m 666 /dev/zero c 1 5; mknod -m 666 /dev/urandom c 1 9
    ln -s /proc/self/fd /dev/fd
    exec "$@"
""", "sh"]


def run(*command, no_skip="", cwd=CHECKOUT, **env):
    return subprocess.run(command, cwd=cwd, env=os.environ | env | {"KEEL_NO_SKIP": no_skip},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def assert_outcome(done, reason, fails):
    assert (done.returncode != 0, FORBIDDEN in done.stdout) == (fails, fails), done.stdout
    assert (FORBIDDEN if fails else "") + reason in done.stdout
    assert fails or "SKIPPED" in done.stdout.upper()


def compile_c(work, statement):
    (work / "test.c").write_text(C_PROGRAM % statement)
    return run("cc", "-Itests", "-Iinclude", work / "test.c", "-lcmocka", "-o", work / "test")


@pytest.mark.parametrize("workers", ["0", "1"])
@pytest.mark.parametrize(("reason", "no_skip", "fails"), CASES)
def test_every_way_of_skipping_in_pytest_follows_the_rule(work, reason, no_skip, fails, workers):
    shutil.copy(CHECKOUT / "tests/conftest.py", work)
    build(work, {f"test_{name}.py": f"import pytest\nREASON = '{reason} ({name})'\n{code}\n"
                 for name, code in PYTHON_SKIPS.items()})
    done = run(*PYTEST, "-n", workers, "--continue-on-collection-errors", no_skip=no_skip, cwd=work)
    for name in PYTHON_SKIPS:
        assert_outcome(done, f"{reason} ({name})", fails)


@pytest.mark.parametrize(("reason", "no_skip", "fails"), CASES)
def test_a_skip_in_c_follows_the_rule(work, reason, no_skip, fails):
    assert compile_c(work, f'skip_because("{reason}")').returncode == 0
    assert_outcome(run(work / "test", no_skip=no_skip), reason, fails)


def test_a_c_test_has_no_other_way_to_skip(work):
    done = compile_c(work, "skip()")
    assert done.returncode != 0 and "call skip_because()" in done.stdout
    assert tool("grep", "-rlE", "--include=*.[ch]", "--include=CMakeLists.txt",
                r"<cmocka\.h>|\b_skip\(|SKIP_RETURN_CODE|SKIP_REGULAR_EXPRESSION", "tests",
                cwd=CHECKOUT).split() == ["tests/support/skip.h"]


@pytest.mark.root
@pytest.mark.parametrize("no_skip", ["", "1"])
@pytest.mark.parametrize(("command", "reason"), [
    ([*PYTEST, "tests/e2e/tooling/test_bench.py", "-k", "mount_row"], "needs FUSE"),
    ([*PYTEST, "tests/e2e/tooling/test_bench.py", "-k", "scale_rows"], "needs a loop device"),
    ([*PYTEST, "tests/crash/powercut"], "needs root, FUSE and loop devices"),
    ([BUILD / "tests/unit/linux/dirstore/test_dirstore_names"], "needs a loop device"),
], ids=["fuse", "loop", "powercut", "c"])
def test_the_real_suites_name_the_missing_device(command, reason, no_skip):
    if run(*WITHOUT_DEVICES, "true").returncode:
        pytest.skip("optional: needs a mount namespace")
    assert_outcome(run(*WITHOUT_DEVICES, *command, no_skip=no_skip), reason, bool(no_skip))


@pytest.mark.parametrize("damage", ["ssv inodes_per_group 0", "clri <2>"])
def test_an_image_that_linux_refuses_is_a_failure_and_no_skip(work, mounts, damage):
    mounts.image(ext(work / "sound.img", None, "ext4"), "sound")  # skips if nothing can be mounted
    image = ext(work / "damaged.img", None, "ext4")
    debugfs(image, damage)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as outcome:
        mounts.image(image)
    outcome.match("^Linux refuses the image")


@pytest.mark.parametrize("no_skip", ["", "1"])
def test_the_guest_suite_names_qemu(work, no_skip):
    if not (BUILD / "keel-kernel").exists():
        pytest.skip("optional: the microkernel is not built on this host")
    done = run(*PYTEST, "tests/os/test_guest_files.py", no_skip=no_skip, PATH=str(work))
    assert_outcome(done, "needs QEMU", bool(no_skip))


def test_ci_sets_the_variable_and_leaves_no_suite_out_for_an_ordinary_user(user, work):
    build(work, {".ci/run": (CHECKOUT / ".ci/run").read_text(),
                 "bin/make": File('#!/bin/sh\necho "$1=$KEEL_NO_SKIP"\n', mode=0o755)})
    bash = Keel(Path("bash"), work, user.uid)
    out = bash(".ci/run", env={"PATH": f"{work}/bin:{os.defpath}"}).out
    assert {"test=1", "test-powercut=1"} <= set(out.split())
