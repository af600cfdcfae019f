"""The commands of docs/recipes.md and of the pages that it links to, run as they are written."""

import configparser
import json
import re
import shutil
import signal
from pathlib import Path

import pytest

from editing import contents
from harness import BUILD, CHECKOUT, Keel, mksquashfs, tool
from trees import File, Symlink, assert_same, build, noise
from volumes import ext, fsck

MIB = 1 << 20


def block(heading, language="sh", page="docs/recipes.md"):
    return re.search(rf"^#+ {heading}.*?^```{language}\n(.*?)^```", (CHECKOUT / page).read_text(),
                     re.DOTALL | re.MULTILINE)[1]


@pytest.fixture
def run(user, work):
    """Runs a script as an ordinary user, whose own /srv is in `work`."""
    def script(text, **options):
        user.own(work)
        return Keel(Path("sh"), work, user.uid)(
            "-ec", text.replace("/srv/", f"{work}/"), **options,
            env={"PATH": f"{user.program.parent}:/usr/bin:/bin:/usr/sbin:/sbin"})
    return script


def test_deploy_and_recover_at_boot(run, work):
    old = {"a": "1", "b": "1", "gone": "1", "var/log": "kept"}
    app = build(work / "app", old)
    mksquashfs(build(work / "release", {"a": "2", "b": "2"}), work / "release.squashfs")
    unit = configparser.ConfigParser()
    unit.read_string(block("Deploy", "ini").replace("/srv/", f"{work}/"))
    condition = Path(unit["Unit"]["ConditionPathExists"])

    # The deployment is killed at its first rename, then at its second, until it leaves a mix.
    for nth in range(1, 50):
        run("exec " + block("Deploy"), code=-signal.SIGKILL,
            under=["strace", "-f", "-o", "/dev/null", "-e", "trace=renameat2",
                   "-e", f"inject=renameat2:signal=KILL:when={nth}"])
        mixed = any(path.read_text() == "2" for path in app.glob("[ab]"))
        assert condition.exists()
        run(unit["Service"]["ExecStart"])
        if mixed:
            break
    assert mixed and not condition.exists()
    assert tool("diff", "-r", app, build(work / "old", old)) == ""

    run(block("Deploy"))
    assert tool("diff", "-r", app, build(work / "release", {"var/log": "kept"})) == ""


def test_systemd_accepts_the_unit(program, work):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    unit = work / "app-recover.service"
    unit.write_text(block("Deploy", "ini").replace("=keel ", f"={program} "))
    assert unit.name not in Keel(Path("systemd-analyze"), work)("verify", unit).err


def test_look_inside_firmware_and_an_appimage(run, work):
    tree = build(work / "tree", {"AppRun": "the script", "bin/su": File("su", mode=0o4755),
                                 "etc/passwd": Symlink("/etc/shadow")})
    image = mksquashfs(tree, work / "image").read_bytes()
    (work / "tool.AppImage").write_bytes(Path("/bin/true").read_bytes() + image)
    (work / "firmware.bin").write_bytes(noise(333) + b"hsqs" + noise(5000) + image + noise(99))
    out = run(block("Look inside")).out
    assert "appimage" in out and "the script" in out and "-rwsr-xr-x" in out
    (tree / "bin/su").chmod(0o755)
    tool("chown", "-hR", f"--reference={work}", tree)
    assert_same(work / "unpacked", tree)


def test_edit_a_partitioned_image(run, work):
    volume = ext(work / "volume", build(work / "tree", {"var/cache/apt/x": "x", "home/pi/y": "y"}))
    disk = work / "disk.img"
    disk.write_bytes(bytes(MIB) + noise(MIB) + volume.read_bytes() + noise(MIB))
    tool("sfdisk", "-q", disk, input=b"1M,1M\n2M,8M\n")
    build(work, {"overlay/etc/hostname": "ci\n", "id.pub": "a key\n"})
    before = disk.read_bytes()
    run(block("Edit a partitioned"))

    after = disk.read_bytes()
    assert (after[:2 * MIB], after[10 * MIB:]) == (before[:2 * MIB], before[10 * MIB:])
    volume.write_bytes(after[2 * MIB:10 * MIB])
    fsck(volume)
    assert tool("debugfs", "-R", "cat /etc/hostname", volume) == "ci\n"
    assert "/100644/0/0/hostname/" in tool("debugfs", "-R", "ls -p /etc", volume)
    keys = tool("debugfs", "-R", "ls -p /home/pi/.ssh", volume)
    assert "/040700/1000/1000/./" in keys and "/100600/1000/1000/authorized_keys/6/" in keys
    assert "apt" not in tool("debugfs", "-R", "ls -p /var/cache", volume)


def test_apply_a_generated_patch(run, work):
    diff = ("--- a/a\n+++ b/a\n@@ -1,7 +1,9 @@\n-one\n+1\n"
            "--- a/b\n+++ b/b\n@@ -1 +1 @@\n-two\n+2\n")
    build(work, {"project/a": "one\n", "project/b": "three\n", "fix.diff": diff})
    run(block("Apply a generated"), code=1)
    [failure] = json.loads((work / "report.json").read_text())["failures"]
    assert (failure["path"], failure["expected"], failure["actual"]) == ("b", "two\n", "three\n")
    assert contents(work / "project") == {"a": b"one\n", "b": b"three\n"}
    (work / "project/b").write_text("two\n")
    run(block("Apply a generated"))
    assert contents(work / "project") == {"a": b"1\n", "b": b"2\n"}


@pytest.mark.long
def test_boot_the_microkernel(run, work):
    if not (BUILD / "keel-kernel").exists():
        pytest.skip("the microkernel is not built on this host")
    mksquashfs(build(work / "tree", {"etc/os-release": "ID=tiny\n"}), work / "rootfs.squashfs")
    recipe = block("The microkernel", page="docs/microkernel.md")
    emulated = recipe.removeprefix("make\n").replace("keel boot", "keel boot --accel tcg")
    assert run(emulated).out.endswith("ID=tiny\n")
    fsck(work / "data.img")
