"""`keel boot` itself: disks and their roles, paths, locks, signals and the terminal."""

import fcntl
import os
import shutil
import signal
import subprocess

import pytest

import confinement
import harness
import trees
from guest import VERSION, Guest, watched


@pytest.fixture
def guest(tmp_path):
    return Guest(tmp_path)


def test_disks_are_identified_by_magic_number_in_any_order(guest):
    unknown, both = guest.work / "unknown", guest.work / "both"
    unknown.write_bytes(trees.noise(1 << 16))
    both.write_bytes(b"hsqs".ljust(1080, b"\0") + b"\x53\xef".ljust(4096, b"\0"))
    disks = [unknown, guest.data, both, guest.root]
    for order in disks, disks[::-1]:
        flags = [word for disk in order for word in ("--disk", disk)]
        result = guest.run("cat /version\nwrite -a /data/a b\n", *flags)
        assert result.out == VERSION
        assert "neither SquashFS, ext" in result.err and "both SquashFS and ext" in result.err
    assert guest.data_files() == {"a": b"b\nb\n"}
    assert unknown.read_bytes() == trees.noise(1 << 16)


def test_a_probe_leaves_no_process_behind(guest):
    (guest.work / "unknown").write_bytes(trees.noise(1 << 16))
    listing = guest.run("ps\n", "--disk", "unknown", "--disk", guest.root, "--data", guest.data).out
    names = {line.split()[-1] for line in listing.splitlines()}
    assert {"squashfs", "ext"} <= names and not [name for name in names if "probe" in name]


def test_a_named_role_outranks_magic_and_either_disk_may_be_missing(guest):
    other = Guest(guest.work / "other", {"version": "another\n"})
    result = guest.run("cat /version\nls /data\n", "--disk", other.root, "--root", guest.root,
                       code=1)
    assert result.out == VERSION
    assert "another is the root disk" in result.err and "/data: no such file" in result.err
    assert guest.run("ls /data\n", "--disk", guest.data).out == "lost+found\n"


def test_paths_stay_text(guest):
    guest.root = guest.root.rename(guest.work / "json:{a},readonly=off,, $(x) 'b\"\n.sqfs")
    guest.data = guest.data.rename(guest.work / "nbd:c,snapshot=on;%s`y`\udcff")
    kernel = shutil.copy(harness.BUILD / "keel-kernel", guest.work / "-k,x y")
    assert guest.run("cat /version\nwrite /data/a b\n", "--kernel", kernel).out == VERSION
    guest.data = guest.data.rename(guest.work / "data.img")
    assert guest.data_files() == {"a": b"b\n"}


def is_locked(path, how):
    with path.open("rb") as file:
        try:
            fcntl.flock(file, how | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_images_are_locked_until_qemu_has_gone(guest):
    with guest.session() as shell:
        shell.ask("cat /version")
        assert is_locked(guest.data, fcntl.LOCK_SH) and is_locked(guest.root, fcntl.LOCK_EX)
        assert guest.keel("cat", f"{guest.root}:/version").out == VERSION
        assert "another process is using" in guest.run("", "--lock-timeout", 0, code=1).err
        shell.process.kill()
    guest.run("write /data/a b\n", "--lock-timeout", 60)
    assert guest.data_files() == {"a": b"b\n"}


def test_a_signal_shuts_a_busy_guest_down_cleanly(guest):
    with guest.session() as shell:
        shell.ask("write /data/a b\nbegin /data\nwrite /data/staged c\ncat /version\n"
                  "run /faults.flat spin\ncommit")
        shell.process.send_signal(signal.SIGTERM)
        assert "interrupted" in shell.finish(1).err
    assert guest.data_files() == {"a": b"b\n"}


def test_a_closed_output_shuts_the_guest_down_cleanly(guest):
    reader, writer = os.pipe()
    os.close(reader)
    result = guest.run("write /data/a b\ncat /version\nrun /faults.flat spin\n",
                       stdout=writer, code=1)
    os.close(writer)
    assert "cannot write the output" in result.err
    assert guest.data_files() == {"a": b"b\n"}


def test_read_only_and_dry_runs_leave_the_image_alone(guest):
    before = guest.data.read_bytes()
    script = "write /data/a b\ncat /data/a\npoweroff\nfrobnicate\n"
    assert "write: /data/a: read-only" in guest.run(script, "--read-only", code=1).err
    assert guest.run(script, "--dry-run").out == "b\n"
    assert guest.data.read_bytes() == before


def test_a_terminal_gets_a_prompt_and_a_failed_command_keeps_the_exit_status(guest):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"frobnicate\nbegin /data\nabort\ncat /version\n\x04")
    result = guest.keel(*guest.arguments("-q"), stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert result.out == VERSION
    assert result.err == ("keel> frobnicate: unknown command; try 'help'\n"
                          "keel> keel tx> keel> keel> \n")


def test_the_kernel_runs_in_a_bare_qemu(guest):
    command = ["qemu-system-x86_64", "-M", "q35", "-accel", "tcg", "-nodefaults",
               "-display", "none", "-serial", "stdio", "-kernel", harness.BUILD / "keel-kernel",
               "-drive", "file=root.sqfs,format=raw,if=virtio,readonly=on"]
    process = subprocess.Popen(command, cwd=guest.work, bufsize=0, stdin=subprocess.PIPE,
                               stdout=subprocess.PIPE)
    with watched(process) as shell:
        shell.send("cat /verx\x7fsion")  # before the kernel is there to hear it
        assert "overlay" in shell.line()
        shell.send("cat /version\rpoweroff")
        out = shell.finish().out
        assert "cat /verx\b \bsion\n" + VERSION in out and "cat /version\n" + VERSION in out


def test_the_library_boots_for_a_program_without_standard_streams(guest):
    (guest.work / "script").write_text("cp /version /data\n")
    harness.tool(harness.BUILD / "tests/os/boot_without_stdio", harness.BUILD / "keel-kernel",
                 guest.root, guest.data, "script", cwd=guest.work)
    assert guest.data_files() == {"version": VERSION.encode()}


def test_what_cannot_boot_says_why(guest):
    def refusal(*flags, code=1, **options):
        return guest.keel("boot", "--accel", "tcg", *flags, code=code, **options).err

    assert "needs --root" in refusal(code=2)
    assert "missing: no such file" in refusal("--root", "missing")
    assert "is given twice" in refusal("--root", guest.root, "--data", guest.root, code=2)
    assert "from 64 to 2048" in refusal("--root", guest.root, "--memory", 8, code=2)
    assert "qemu-system-x86" in refusal("--root", guest.root, env={"PATH": "/nowhere"})
    assert "start the kernel: qemu" in refusal("--root", guest.root, "--kernel", "tree/version")


@pytest.mark.parametrize("driver, worth_trying",
                         [("kvm_intel", True), ("kvm_amd", True), ("kvm_pvm", False)])
def test_emulation_takes_over_where_kvm_does_not_work(guest, driver, worth_trying):
    def pretend():
        confinement.hide_the_kernel()
        os.mknod("/dev/kvm")
        os.makedirs(f"/sys/module/{driver}")

    if not confinement.can_hide_the_kernel():
        pytest.skip("optional: needs a mount namespace")
    trees.build(guest.work / "bin", {"qemu-system-x86_64": trees.File(
        '#!/bin/sh\n'
        'case "$*" in *"-accel tcg"*) PATH=${PATH#*:} exec qemu-system-x86_64 "$@";; esac\n'
        ": >tried-kvm; exit 1\n", mode=0o755)})
    path = {"PATH": f"{guest.work / 'bin'}:{os.environ['PATH']}"}
    done = guest.run("cat /version\n", "--accel", "auto", env=path, preexec_fn=pretend)
    assert done.out == VERSION
    assert (guest.work / "tried-kvm").exists() == worth_trying


def test_another_processor_builds_the_rest_and_says_why(tmp_path):
    harness.tool("cmake", "-G", "Ninja", "-S", harness.CHECKOUT, "-B", tmp_path, "-DKEEL_TESTS=OFF",
                 "-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64")
    plan = harness.tool("ninja", "-C", tmp_path, "-t", "commands", "command")
    assert "The microkernel is left out: it is x86-64 code" in plan
    assert "src/cli/cmd_boot.c" in plan and "os/kernel" not in plan


def test_an_ordinary_user_can_boot(guest):
    with harness.open_tmpdir() as tmp:
        for path in guest.root, guest.data, *harness.BUILD.glob("keel*"):
            if path.is_file():
                shutil.copy(path, tmp)
        guest.root, guest.data = tmp / guest.root.name, tmp / guest.data.name
        guest.keel = harness.Keel(tmp / "keel", tmp,
                                  harness.NOBODY if harness.IS_ROOT else None)
        guest.keel.own(tmp)
        guest.run("cp /version /data\n")
        assert guest.data_files() == {"version": VERSION.encode()}


@pytest.mark.skipif(not harness.IS_ROOT, reason="needs root, to hide /proc")
def test_a_container_without_proc_can_boot(guest):
    guest.keel = confinement.confined(guest.keel)
    kernel = shutil.copy(harness.BUILD / "keel-kernel", guest.work / "-k,x root=9 y")
    guest.run("cp /version /data\n", "--kernel", kernel)
    assert guest.data_files() == {"version": VERSION.encode()}
