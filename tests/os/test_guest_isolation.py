"""Programs in the guest that try what they may not. Their own checks are in programs/."""

import struct

import pytest

import trees
from guest import VERSION, Guest

KEPT = {"kept": b"as it was\n", "dir": None, "dir/inner": b"", "dir/escape": b"-> /../kept"}
PARENT = "-g system:rw -g /"


@pytest.fixture
def guest(tmp_path):
    made = Guest(tmp_path)
    made.fill_data({"kept": KEPT["kept"], "dir/inner": "", "dir/escape": trees.Symlink("/../kept")})
    return made


def refusals(guest, program, runs, *flags):
    """Run (grants, scenario) pairs, which must pass and leave /data as it was. Returns for each
    scenario the (operation, result) of the failures that the audit log shows for it."""
    script = "".join(f"run {grants} /{program}.flat {name}\naudit -f\n" for grants, name in runs)
    found, seen, failures = {}, 0, []  # the first list takes those of the boot
    for line in guest.run("audit -f\n" + script, *flags).out.splitlines():
        words = line.split()
        if words[0] == "passed":
            failures = found.setdefault(words[1], [])
        elif words[0].isdigit() and int(words[0]) > seen:
            seen = int(words[0])
            failures.append((words[2], words[3]))
    assert list(found) == list(dict.fromkeys(name for _, name in runs))
    assert guest.data_files() == KEPT
    return found


def test_a_handle_must_be_held_live_and_strong_enough(guest):
    log = refusals(guest, "handles", [
        ("", "none"), ("-g /data", "read-only"), ("-g /data/dir:rw -g /", "confined"),
        ("", "forged"), ("-g /", "closed"), ("-g /", "revoked"), ("-g /", "too-many")])
    assert {("open", "access_denied"), ("kill", "access_denied")} <= set(log["none"])
    assert log["read-only"] == [(name, "access_denied") for name in (
        "write", "truncate", "open", "open", "open", "unlink", "truncate", "derive", "derive")]
    assert log["forged"].count(("open", "bad_handle")) > 100
    assert log["closed"] == [("read", "bad_handle"), ("close", "bad_handle")]
    assert log["too-many"] == [("share", "limit"), ("open", "limit")]
    assert log["revoked"] == [(name, "access_denied") for name in ("read", "open", "derive")]


@pytest.mark.parametrize("scenario, command", [("until-revoked", "revoke {} /data"),
                                               ("until-stale", "kill ext")])
def test_an_open_file_can_be_taken_away(guest, scenario, command):
    with guest.session() as shell:
        shell.send(f"run -b -g /data /handles.flat {scenario}")
        pid, reading = sorted([shell.line(), shell.line()])
        assert reading == "reading"
        assert shell.ask(f"{command.format(pid)}\nwait {pid}") == f"passed {scenario}"
        assert shell.ask("cat /data/kept") == "as it was"
        shell.finish()


def test_blocks_need_both_the_endpoint_and_the_region(guest):
    both = "-g disk:rw -g blocks:rw"
    log = refusals(guest, "blocks", [
        ("", "refused"), ("-g blocks:rw", "refused"), ("-g disk:rw", "refused"),
        ("-g disk:rw -g system:rw", "other-region"), (both, "revoked-region"), (both, "read-write"),
        ("-g disk:r -g blocks:rw", "read-only"), ("-g disk:rw -g blocks:r", "constant-region")])
    assert log["refused"] == [(name, "access_denied") for name in ["call"] * 8 + ["block"] * 4]
    assert log["read-only"] == [("block", "read_only")]


def test_bad_pointers_are_errors(guest):
    log = refusals(guest, "pointers", [("-g /data:rw -g system:rw -g console:rw", "addresses"),
                                       ("-g /data", "windows"), ("-g /:rw", "noise")])
    for operation in "open", "write", "readdir", "spawn", "print":
        assert log["addresses"].count((operation, "invalid")) == 7


def test_messages_and_shared_memory(guest):
    names = ["calls", "late-reply", "dead-server", "regions", "revoked-port", "churn"]
    log = refusals(guest, "messages", [(PARENT, name) for name in names], "--memory", 64)
    assert log["regions"].count(("fault", "not_permitted")) == 2


EXIT_REASONS = {
    **dict.fromkeys(["hlt", "cli", "cr3", "port", "int"], "faulted: protection fault"),
    "syscall": "faulted: invalid instruction",
    "step": "faulted: debug trap",
    "read-kernel": "faulted: page fault on 0xffffffff80200000",
    "read-frames": "faulted: page fault on 0xffff800000800000",
    "write-code": "faulted: page fault on 0x400000",
    "write-constant": "faulted: page fault on 0x40",
    "run-data": "faulted: page fault on 0x40",
    "run-stack": "faulted: page fault on 0x7eff",
    "run-heap": "faulted: page fault on 0x100000010 at 0x100000010",
    "overflow": "faulted: page fault on 0x7effffeffff8",
    "smash": "failed: its stack was overwritten",
    "panic": "failed: on purpose",
}


def test_a_fault_ends_only_its_own_process(guest):
    script = "".join(f"run /faults.flat {name}\n" for name in EXIT_REASONS)
    result = guest.run(script + "cat /version\naudit -f\n", "-q", code=1)
    for line, reason in zip(result.err.splitlines()[:-1], EXIT_REASONS.values(), strict=True):
        assert line.startswith(f"run: /faults.flat: {reason}")
    assert result.out.startswith(VERSION)
    assert result.out.count(" fault        not_permitted") == len(EXIT_REASONS) - 2


def test_memory_and_registers_are_private(guest):
    refusals(guest, "faults", [(PARENT, "read-other"), ("", "stale-data"), ("", "stale-data"),
                               ("", "odd-state"), ("", "exhaust")], "--memory", 64)
    result = guest.run("run -b /faults.flat registers\nrun /faults.flat registers\n"
                       "wait faults.flat\n")
    assert result.out.count("passed registers") == 2


def test_a_program_that_spins_is_preempted(guest):
    result = guest.run("""
        run -b /faults.flat spin
        run -t 1 /faults.flat spin
        write /data/during it
        cat /version
        kill faults.flat
        wait faults.flat
        run -b /faults.flat spin
        """, "-q", code=1)
    assert result.err.splitlines()[:-1] == ["run: /faults.flat: was killed after 1 s",
                                            "wait: faults.flat: was killed"]
    assert VERSION in result.out
    assert guest.data_files() == KEPT | {"during": b"it\n"}


def test_programs_cannot_take_what_a_restart_needs(guest):
    script = "run -b /faults.flat spin\n" * 20 + "kill ext\ncat /data/kept\n"
    result = guest.run(script, "-q", code=1)
    assert "too many processes" in result.err and result.out.endswith("as it was\n")


def test_a_program_must_match_its_header(guest):
    good = (guest.tree / "hello.flat").read_bytes()

    def altered(offset, value):
        return good[:offset] + struct.pack("<I", value) + good[offset + 4:]

    cases = {"of version 2": altered(8, 2), "does not match": altered(12, len(good)),
             "match its header": good[:-1], "its header": altered(16, 0xfffff000),
             "larger than 16 MiB": altered(28, 0xffffffff), "not a flat program": good[:20]}
    guest = Guest(guest.work / "bad", {f"{n}": image for n, image in enumerate(cases.values())})
    result = guest.run("".join(f"run /{n}\n" for n in range(len(cases))), "-q", code=1)
    for line, cause in zip(result.err.splitlines()[:-1], cases, strict=True):
        assert cause in line
