"""The commands of docs/recipes.md and of the pages that it links to, run as they are written."""

import configparser
import json
import re
import shutil
import signal
from hashlib import sha256
from pathlib import Path

import pytest

from debian_root import boot, bootable
from e2fsprogs import ext, fsck
from editing import contents
from harness import BUILD, Keel, code_block, killed_at, mksquashfs, mounted, need_qemu, tool
from trees import Dir, File, Symlink, assert_same, build, noise

MIB = 1 << 20
OLD = {"a": "1", "b": "1", "gone": "1", "var/log": "kept"}
NEW = {"a": "2", "b": "2"}
HOST_KEY = "the private key of the host"

# What it copies is what the application saw when it started.
APP_UNIT = """
[Service]
Type=oneshot
ExecStart=cp -a /srv/app /srv/app.seen
[Install]
WantedBy=multi-user.target
"""
LAST_UNIT = """
[Unit]
After=multi-user.target
SuccessAction=poweroff
[Service]
Type=oneshot
ExecStart=true
[Install]
WantedBy=multi-user.target
"""


def block(heading, language="sh"):
    return code_block("docs/recipes.md", heading, language)


@pytest.fixture
def run(user, work):
    """Runs a script as an ordinary user, whose own /srv is in `work`."""
    def script(text, **options):
        user.own(work)
        return Keel(Path("sh"), work, user.uid)(
            "-ec", text.replace("/srv/", f"{work}/"), **options,
            env={"PATH": f"{user.program.parent}:/usr/bin:/bin:/usr/sbin:/sbin"})
    return script


def deploy_half_way(run, app):
    """Kill the deployment at its first rename, then at its second, until it leaves a mix."""
    deploy = "exec " + block("Deploy").replace("/srv/app", str(app))
    for nth in range(1, 50):
        run(deploy, code=-signal.SIGKILL, under=killed_at("renameat2", nth))
        if {(app / name).read_text() for name in NEW} == {"1", "2"}:
            return
        assert (app / ".keel").exists()
        run(f"keel recover {app}")
    pytest.fail("no kill left a mix")


def test_deploy_and_recover(run, work):
    app = build(work / "app", OLD)
    tool("tar", "-czf", work / "release.tar.gz", "-C", build(work / "release", NEW), ".")
    unit = configparser.ConfigParser()
    unit.read_string(block("Deploy", "ini").replace("/srv/", f"{work}/"))
    condition = Path(unit["Unit"]["ConditionPathExists"])

    deploy_half_way(run, app)
    assert condition.exists()
    run(unit["Service"]["ExecStart"])
    assert not condition.exists()
    assert tool("diff", "-r", app, build(work / "old", OLD)) == ""

    run(block("Deploy"))
    assert tool("diff", "-r", app, build(work / "release", {"var/log": "kept"})) == ""


@pytest.mark.long
@pytest.mark.root
def test_systemd_starts_the_application_only_on_a_whole_tree(run, user, work):
    """One boot has three copies of the recipe. Only its unit asks for their disk to be mounted."""
    apps, disk = ["killed", "damaged", "settled"], ext(work / "disk.img")
    tool("tar", "-czf", work / "release.tar.gz", "-C", build(work / "release", NEW), ".")
    with mounted(work / "disk", "-o", "loop", disk) as srv:
        for app in apps:
            deploy_half_way(run, build(srv / app, OLD))
        next(srv.glob("damaged/.keel/tx-*/journal")).write_bytes(noise(100))
        user("recover", srv / "settled")

    root = work / "root"
    shell = bootable(root)
    shell.install("libdeflate-dev", "libjansson-dev", "nettle-dev")
    shell("useradd", "--non-unique", "--uid", user.uid, "deploy")
    shutil.copy(user.program, root / "usr/local/bin")
    units = {"last.service": LAST_UNIT}
    for app in apps:
        units[f"{app}.service"] = APP_UNIT.replace("app", app)
        units[f"{app}-recover.service"] = block("Deploy", "ini").replace("app", app)
    build(root / "etc/systemd/system", units)
    build(root / "etc", {"fstab": "/dev/vdb /srv ext4 noauto,x-systemd.device-timeout=0\n"})
    shell("systemctl", "enable", *units)
    console = boot(root, disk)

    print(console)
    with mounted(work / "disk", "-o", "loop,ro", disk) as srv:
        assert sorted(path.name for path in srv.glob("*.seen")) == ["killed.seen", "settled.seen"]
        for seen in srv.glob("*.seen"):
            assert tool("diff", "-r", seen, build(work / "old", OLD)) == ""
    assert "damaged-recover.service: Main process exited, code=exited, status=3" in console


def test_systemd_accepts_the_unit(program, work):
    if not shutil.which("systemd-analyze"):
        pytest.skip("optional: needs systemd-analyze")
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


def downloaded_image(work):
    """A small likeness of Raspberry Pi OS. Returns the digest of its compressed file."""
    root = ext(work / "root", build(work / "tree", {
        "etc/passwd": "root:x:0:0::/root:/bin/sh\npi:x:1234:1235::/home/pi:/bin/sh\n",
        "etc/group": "root:x:0:\npi:x:1235:\n", "etc/ssh/ssh_host_ed25519_key": HOST_KEY,
        "etc/ssh/sshd_config": "", "etc/systemd/system/multi-user.target.wants": Dir(),
        "var/cache/apt/x": "x", "var/log/dpkg.log": "x", "var/log/wtmp": "", "home/pi/y": "y",
        "tmp": Dir(mode=0o1777), "root": Dir(mode=0o700)}))
    tool("e2label", root, "rootfs")
    tool("mkfs.fat", "-C", "-n", "bootfs", work / "boot", 1024)
    tool("mcopy", "-i", work / "boot", build(work, {"config.txt": "arm_64bit=1\n"}) / "config.txt",
         "::")
    disk = work / "raspios.img"
    disk.write_bytes(bytes(MIB) + (work / "boot").read_bytes() + root.read_bytes())
    tool("sfdisk", "-q", disk, input=b"1M,1M,c\n2M,8M\n")
    assert HOST_KEY.encode() in disk.read_bytes()
    tool("xz", "-0", disk)
    return sha256((work / "raspios.img.xz").read_bytes()).hexdigest()


def test_customise_a_downloaded_image(run, work):
    build(work, {"overlay/etc/hostname": "ci\n", "overlay/tmp/a": "", "overlay/root/b": "",
                 "id.pub": "a key\n"})
    checkout = "find id.pub overlay -exec touch {} +"
    job = f"sum={downloaded_image(work)}\n{checkout}\n" + block("Customise")
    run("git init -q; GIT_COMMITTER_DATE=@1700000000 git -c user.name=ci -c user.email=ci@localhost"
        " commit -qm release --allow-empty")
    run(job)
    (work / "pi.img.xz").rename(work / "first.xz")
    run("export TZ=JST-9; umask 077\n" + job)
    assert (work / "pi.img.xz").read_bytes() == (work / "first.xz").read_bytes()

    tool("xz", "-d", work / "pi.img.xz")
    disk, volume = work / "pi.img", work / "volume"
    assert "No errors detected" in tool("sfdisk", "--verify", disk)
    assert disk.stat().st_size == (2 + 8 + 256) * MIB
    assert tool("grep", "-c", HOST_KEY, disk, work / "root").startswith(f"{disk}:0\n")
    assert [tool("mtype", "-i", f"{disk}@@1M", name) for name in ("::config.txt", "::ssh")] == [
        "arm_64bit=1\ndtparam=i2c_arm=on\n", ""]
    tool("dd", f"if={disk}", f"of={volume}", "bs=1M", "skip=2", "conv=sparse", "status=none")
    fsck(volume)

    def debugfs(request):
        return tool("debugfs", "-R", request, volume)

    assert debugfs("cat /etc/hostname") == "ci\n"
    assert "/100644/0/0/hostname/" in debugfs("ls -p /etc")
    assert "/041777/" in debugfs("ls -p /tmp") and "/040700/" in debugfs("ls -p /root")
    keys = debugfs("ls -p /home/pi/.ssh")
    assert "/040700/1234/1235/./" in keys and "/100600/1234/1235/authorized_keys/6/" in keys
    assert '"/lib/systemd/system/app.service"' in debugfs(
        "stat /etc/systemd/system/multi-user.target.wants/app.service")
    left = debugfs("ls -p /var/cache") + debugfs("ls -p /var/log") + debugfs("ls -p /etc/ssh")
    assert re.findall(r"/(\w+)/\d+/$", left, re.M) == ["wtmp", "sshd_config"]
    assert "apt" not in left and ".log" not in left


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
        pytest.skip("optional: the microkernel is not built on this host")
    need_qemu()
    mksquashfs(build(work / "tree", {"etc/os-release": "ID=tiny\n"}), work / "rootfs.squashfs")
    recipe = code_block("docs/microkernel.md", "The microkernel")
    emulated = recipe.removeprefix("make\n").replace("keel boot", "keel boot --accel tcg")
    assert run(emulated).out.endswith("ID=tiny\n")
    fsck(work / "data.img")
