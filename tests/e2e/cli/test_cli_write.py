"""What sync, recover and inspect print, and how they handle signals and broken streams."""

import fcntl
import os
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from e2fsprogs import fsck
from harness import finish, mkfs, mksquashfs, on_terminal, open_tmpdir, tool
from trees import MTIME, Dir, File, assert_same, build, noise, snapshot

FILES = 12


@pytest.fixture
def work():
    """In memory, because on a disk without a journal every sync has a warning."""
    with open_tmpdir("/dev/shm") as folder:
        yield folder


@pytest.fixture
def old(work):
    """An update of every file is ready in `src`. This is the snapshot of `dest` before it."""
    build(work / "src", {f"f{i}": "new" for i in range(FILES)})
    return snapshot(build(work / "dest", {f"f{i}": "old" for i in range(FILES)}))


def injecting(fault):
    """A prefix that runs keel under strace, which delivers a fault at an exact system call."""
    if subprocess.run(["strace", "-o", os.devnull, "true"], check=False).returncode:
        pytest.skip("optional: needs ptrace")
    return ["strace", "-f", "-o", os.devnull, "-e", f"inject={fault}"]


def mid_commit(name):
    return injecting(f"renameat2:signal={name}:when={FILES}")


@contextmanager
def locked(root):
    handle = os.open(root, os.O_RDONLY)
    fcntl.flock(handle, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(handle)


def test_sync_reports_each_change(keel, work):
    build(work / "src", {"dir": Dir(), "edited": "new", "same": "", "mode": File(mode=0o600)})
    build(work / "dest", {"edited": "old", "gone": "", "same": "", "mode": File(mtime=MTIME + 1)})
    before = snapshot(work / "dest")
    lines = keel("sync", "-n", "--delete", "src", "dest").out.splitlines()
    assert sorted(lines) == ["attrs   mode (mode, mtime)", "create  dir/", "delete  gone",
                             "replace edited"]
    planned = keel.json("sync", "-n", "--delete", "src", "dest")
    assert_same(work / "dest", before)

    done = keel.json("sync", "-v", "--delete", "src", "dest")
    assert (planned.pop("dry_run"), done.pop("dry_run")) == (True, False) and planned == done
    assert {"action": "replace", "path": "edited", "type": "file", "size": 3} in done.pop("changes")
    assert done == {"ok": True, "warnings": [], "parted_links": 0,
                    "created": 1, "replaced": 1, "attrs_changed": 1,
                    "deleted": 1, "moved": 0, "unchanged": 1, "copied_bytes": 3,
                    "skipped": {"owners": 0, "devices": 0, "xattrs": 0, "times": 0}}


def test_sync_is_silent_in_a_script_and_sums_up_on_a_terminal(keel, old):
    result = keel("sync", "src", "one")
    assert (result.out, result.err) == ("", "")
    assert f"{FILES} replaced".encode() in on_terminal(keel, "sync", "src", "dest")
    assert on_terminal(keel, "sync", "-q", "src", "two") == b""


def test_long_work_shows_a_progress_bar_that_fits_and_is_erased(keel, work):
    build(work / "src", {f"f{i}": noise(2 << 20) for i in range(4)})
    slowly = injecting("write,pwrite64,copy_file_range:delay_enter=100ms")
    shown = on_terminal(keel, "sync", "-j1", "src", "dest", under=slowly).decode()
    *frames, summary = shown.split("\r")
    assert any(re.match(r"copying +\[#* *\] +\d+%", frame) for frame in frames), frames
    assert all(len(frame.removesuffix("\x1b[K")) < 60 for frame in frames)
    assert summary.startswith("\x1b[K4 created")
    assert keel("sync", "-j1", "src", "other", under=slowly).err == ""
    with open(work / "joined", "wb") as joined:
        assert b"copying" in on_terminal(keel, "cat", "src/f0", "src/f1", "src/f2", under=slowly,
                                         stdout=joined)


@pytest.mark.root
def test_a_warning_is_on_standard_error_and_in_json(user, work):
    build(work / "src", {"file": File(owner=(1, 1))})
    result = user("sync", "-q", "--json", "src", "dest")
    (warning,) = result.json["warnings"]
    assert result.err.startswith("keel: warning: ") and warning["error"] in result.err
    assert result.json["skipped"]["owners"] == 2


@pytest.mark.root
@pytest.mark.parametrize("owner, want", [("5:6", (5, 6)), ("5", (5, 2)), (":6", (1, 6))])
def test_owner_sets_either_id_or_both(keel, work, owner, want):
    build(work / "src", {"file": File(owner=(1, 2))})
    keel("sync", "--owner", owner, "src", "dest")
    assert snapshot(work / "dest")["file"].owner == want


def test_a_squashfs_destination_is_read_only(keel, work, old):
    before = mksquashfs(work / "dest", work / "image").read_bytes()
    assert keel.json("sync", "src", "image:/", code=1)["kind"] == "read_only"
    assert "image:/" in keel("sync", "src", "image", code=1).err
    assert (work / "image").read_bytes() == before


def test_an_ordinary_user_writes_into_an_ext_image(user, work, old):
    user.own(mkfs(work / "image", "ext4", "8M"))
    user("sync", "--owner", "7:8", "src", "image:/srv/app")
    (entry,) = user.json("stat", "image:/srv/app/f0")["entries"]
    assert (entry["uid"], entry["gid"]) == (7, 8)
    assert tool("debugfs", "-R", "cat /srv/app/f0", work / "image") == "new"
    fsck(work / "image")
    assert user.json("inspect", "image")["guarantee"] == "power_cut"


def test_inspect_predicts_what_recover_does(keel, work, old):
    keel("sync", "src", "dest", under=mid_commit("KILL"), code=-signal.SIGKILL)
    mixed = snapshot(work / "dest")
    (pending,) = keel.json("inspect", "dest")["pending"]
    assert pending["action"] == "roll_back" and 0 < pending["steps_applied"] < pending["steps"]
    assert "would restore the old tree" in keel("inspect", cwd=work / "dest").out
    assert keel.json("recover", "-n", "dest")["pending"] == [pending]
    assert_same(work / "dest", mixed)

    assert keel.json("recover", "dest")["pending"] == [pending]
    assert_same(work / "dest", old)
    assert keel("recover", "dest").out == "nothing to recover\n"


def test_what_recovery_cannot_decide_is_exit_3(keel, work, old):
    keel("sync", "src", "dest", under=mid_commit("KILL"), code=-signal.SIGKILL)
    (journal,) = (work / "dest/.keel").glob("tx-*/journal")
    journal.write_bytes(b"damage")
    stuck = snapshot(work / "dest")
    (pending,) = keel.json("inspect", "dest")["pending"]
    assert pending["action"] == "stop" and "damaged" in pending["reason"]["error"]
    for args in (["recover"], ["recover", "-n"], ["sync", "src"]):
        report = keel.json(*args, "dest", code=3)
        assert (report["kind"], work / report["path"]) == ("recovery_required", journal)
    assert "keel inspect" in keel("recover", "dest", code=3).err
    assert_same(work / "dest", stuck)


@pytest.mark.parametrize("root", ["image", "image:/f0", "squashed"])
def test_a_dry_recovery_of_an_image_fails_as_the_real_one(keel, work, old, root):
    mksquashfs(work / "src", work / "squashed")
    mkfs(work / "image", "ext4", "8M", "-d", work / "src")
    keel("mkdir", "-m", "700", "image:/private")
    keel("mkdir", "image:/private/tx-0123456789abcdef")
    keel("cp", "src/f0", "image:/private/tx-0123456789abcdef/journal")
    for request in ("link /private /.keel", "unlink /private"):
        tool("debugfs", "-w", "-R", request, work / "image")
    before = (work / "image").read_bytes()
    code, path = (1, root) if root == "squashed" else (3, "image:/.keel")
    dry = keel.json("recover", "-n", root, code=code)
    assert (work / "image").read_bytes() == before and dry["path"].startswith(path)
    real = keel.json("recover", root, code=code)
    assert (dry["kind"], dry["path"]) == (real["kind"], real["path"])


@pytest.mark.parametrize("command", ["recover", "inspect"])
def test_a_missing_root_is_named_and_not_created(keel, work, command):
    report = keel.json(command, "gone", code=1)
    assert (report["kind"], report["path"], os.listdir(work)) == ("not_found", "gone", [])


def test_inspect_names_the_guarantee(keel, mounts):
    for root, want in [(mounts.tmpfs(), "volatile"), (mounts.fresh(), "power_cut"),
                       (mounts.fresh("ext4", "64M", "-O", "^has_journal"), "kill")]:
        assert keel.json("inspect", root)["guarantee"] == want


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_a_signal_before_the_commit_point_rolls_back(keel, work, old, name):
    assert keel.json("sync", "src", "dest", under=mid_commit(name), code=1)["kind"] == "canceled"
    assert_same(work / "dest", old)


def test_a_signal_that_the_parent_ignores_is_ignored(keel, work, old):
    keel("sync", "src", "dest", under=[*mid_commit("HUP"), "nohup"])
    assert_same(work / "dest", work / "src")


def test_a_lock_is_waited_for_until_a_timeout_or_ctrl_c(keel, work, old):
    with locked(work / "dest"):
        for timeout in ("0", "0.05"):
            report = keel.json("sync", "--lock-timeout", timeout, "src", "dest", code=1)
            assert report["kind"] == "busy"
        assert keel.json("inspect", "dest")["busy"]
        assert keel.json("recover", "-n", "dest", code=1)["kind"] == "busy"
        interrupted, patient = (keel.start("sync", "src", "dest") for _ in range(2))
        assert all(b"waiting" in process.stderr.readline() for process in (interrupted, patient))
        interrupted.send_signal(signal.SIGINT)
        assert "canceled" in finish(interrupted, 1).err
        assert_same(work / "dest", old)
    finish(patient)
    assert_same(work / "dest", work / "src")


@pytest.fixture(params=["full", "closed", "unread"])
def broken_output(request):
    """Popen's options for a standard output that cannot be written."""
    if request.param == "closed":
        yield {"preexec_fn": lambda: os.close(1)}
        return
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "wb") as full, open(writer, "wb") as unread:
        yield {"stdout": full if request.param == "full" else unread}


def test_lost_output_fails_a_command_that_only_prints(keel, old, broken_output):
    for args in (["cat", "src/f0"], ["ls", "--json"], ["--help"], ["sync", "-n", "src", "dest"]):
        result = keel(*args, code=None, **broken_output)
        assert result.code == -signal.SIGPIPE or \
            (result.code == 1 and "cannot write to standard output" in result.err)


def test_lost_output_after_a_commit_is_only_a_warning(keel, work, old, broken_output):
    assert "warning: cannot write" in keel("sync", "-v", "src", "dest", **broken_output).err
    assert_same(work / "dest", work / "src")


def test_lost_output_after_an_export_is_only_a_warning(keel, work, old, broken_output):
    result = keel("export", "--json", "src", "-o", "archive", **broken_output)
    assert "warning: cannot write" in result.err
    assert len(tool("tar", "-tf", work / "archive").split()) >= FILES


def test_closed_streams_are_not_reused_for_files(keel, work, old):
    mksquashfs(work / "src", work / "image")
    keel("sync", "-v", "--audit", "log", "image", "dest", preexec_fn=lambda: os.closerange(0, 3))
    assert_same(work / "dest", work / "src")
    assert all(line.startswith('{"sequence"') for line in (work / "log").read_text().splitlines())


@pytest.mark.parametrize("log", ["/dev/full", "no/such/directory"])
def test_nothing_is_committed_without_its_audit_log(keel, work, old, log):
    mksquashfs(work / "src", work / "image")
    report = keel.json("sync", "--audit", log, "image", "dest", code=1)
    assert report["path"] == log and "audit log" in report["error"]
    assert_same(work / "dest", old)
