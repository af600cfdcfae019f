"""Debian's kernel boots, in QEMU, on a disk that an ordinary user has made from a tarball."""

import pytest

import debian_root
from creating import cut_out, fsck, table
from harness import HANG_SECONDS, tool
from trees import File, Symlink, build

REPORT = """#!/bin/sh
echo "booted: $(findmnt -no LABEL,FSTYPE /) $(cat /boot/efi/greeting) $(stat -c %U:%a / /bin/su)" |
    tr -s ' \\n' ' ' > /dev/console
echo written | tee /written > /boot/efi/written
"""
UNIT = """[Unit]
SuccessAction=poweroff
FailureAction=poweroff
[Service]
Type=oneshot
ExecStart=/report
"""


@pytest.mark.long
@pytest.mark.root
def test_debian_boots(user, work):
    root = work / "root"
    debian_root.bootable(root)
    build(root, {"report": File(REPORT, mode=0o755), "etc/systemd/system/report.service": UNIT,
                 "etc/systemd/system/multi-user.target.wants/report.service":
                     Symlink("../report.service"),
                 "etc/fstab": "LABEL=ESP /boot/efi vfat defaults 0 0\n",
                 "boot/efi/.keep": ""})
    build(work / "esp", {"greeting": "hello"})
    tool("tar", "-C", root, "--xattrs", "--numeric-owner", "-acf", work / "rootfs.tar.zst", ".")
    report = user.json("create", "vm.img", "--table", "gpt", "--free", "64M",
                       "--part", "efi,label=ESP:64M:esp/",
                       "--part", "ext4,label=debian:auto:rootfs.tar.zst")
    for name in ("vmlinuz", "initrd.img"):
        (work / name).write_bytes(user("cat", f"vm.img@p2:/{name}").data)
    console = tool(
        "qemu-system-x86_64", "-accel", "tcg", "-m", 512, "-nodefaults", "-no-reboot", "-display",
        "none", "-serial", "stdio", "-kernel", work / "vmlinuz", "-initrd", work / "initrd.img",
        "-append", f"root=PARTUUID={report['volumes'][1]['partition_uuid']} rw console=ttyS0 quiet "
                   "panic=-1",
        "-drive", f"file={work / 'vm.img'},format=raw,if=virtio", input=b"", timeout=HANG_SECONDS)
    assert "booted: debian ext4 hello root:755 root:4755" in console, console
    assert user("cat", "vm.img@p1:/written", "vm.img@p2:/written").out == "written\n" * 2
    for partition, kind in zip(table(work / "vm.img")["partitions"], ("fat", "ext4"), strict=True):
        fsck(cut_out(work / "vm.img", partition), kind)
