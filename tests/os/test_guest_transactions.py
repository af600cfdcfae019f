"""begin, commit and abort; and QEMU killed in between. KEEL_SEED chooses the moments."""

import os
import random
import re
import signal
import time
from pathlib import Path

import pytest

import harness
import trees
from guest import FAT, LONG_ONLY, SMALL_EXT2, VERSION, Guest, crc

KILLS = 200 if harness.LONG else 20
SEED = int(os.environ.get("KEEL_SEED", 1))
PAYLOAD = trees.noise(20_000)

OLD = {"app": None, "app/tool": b"old tool", "conf": None, "cache": None, "cache/deep": None,
       "cache/deep/junk": b"junk", "swap": b"a file", **{f"conf/{n}": b"old" for n in range(8)}}
NEW = {"app": None, "app/tool": PAYLOAD, "conf": None, "previous": None, "swap": None,
       "previous/tool": b"old tool", "swap/inner": b"a directory\n",
       **{f"conf/{n}": b"new\n" for n in range(8)}}
UPDATE = """begin /data
    mv /data/app /data/previous
    mkdir /data/app
    cp /payload /data/app/tool
    rm -r /data/cache
    rm /data/swap
    mkdir /data/swap
    write /data/swap/inner a directory
    """ + "".join(f"write /data/conf/{n} new\n" for n in range(8))


DATA = {"ext4": ("ext4",), "ext2": SMALL_EXT2, "fat": FAT}


@pytest.fixture
def guest(tmp_path, request):
    made = Guest(tmp_path, {"payload": PAYLOAD}, data=DATA[getattr(request, "param", "ext4")])
    made.fill_data({name: data for name, data in OLD.items() if data is not None})
    return made


@pytest.mark.parametrize("guest", DATA, indirect=True)
def test_commit_applies_all_that_the_transaction_saw(guest):
    result = guest.run(UPDATE + """
        write -a /data/conf/0 more
        mv /data/conf/0 /data/conf/1
        cat /data/conf/1
        ls /data
        commit
        """)
    lost = [] if guest.data_kind == "fat" else ["lost+found"]
    assert result.out.split() == ["new", "more", "app", "conf", *lost, "previous", "swap"]
    assert "warning" not in result.err
    assert guest.data_files() == {name: data for name, data in NEW.items() if name != "conf/0"} | {
        "conf/1": b"new\nmore\n"}


@pytest.mark.parametrize("script, code, message", [
    (UPDATE + "abort", 0, ""),
    (UPDATE, 1, "the transaction was not committed"),
    (UPDATE + "mkdir /data/no/parent\nwrite /data/after it\ncommit", 1, "nothing changed"),
    (UPDATE + "write /elsewhere text\ncommit", 1, "is outside the transaction on /data"),
    (UPDATE.replace("/data", "/dta", 1) + "commit", 1, "begin: /dta: is not a mount"),
], ids=["abort", "end", "failure", "outside", "no-begin"])
def test_anything_short_of_a_commit_changes_nothing(guest, script, code, message):
    assert message in guest.run(script, code=code).err
    assert guest.data_files() == OLD


def test_a_final_slash_or_dot_demands_a_directory_as_it_does_outside(tmp_path):
    mistakes = ["cp /version /data/new/", "cp /version /data/swap/", "write /data/new/ text",
                "write -a /data/swap/. text", "mv /data/swap /data/new/",
                "mv /data/swap /data/new/.", "cp -r /link /data/new/", "mkdir /data/new/.",
                "cat /data/swap/", "stat /data/swap/.", "rm /data/swap/.", "rm /data/empty/."]
    guest = Guest(tmp_path, {"link": trees.Symlink("version")})
    guest.fill_data({"swap": "a file", "empty": trees.Dir()})
    for script in "{}\n", "begin /data\n{}\nabort\n":
        result = guest.run("".join(map(script.format, mistakes)), "-q", code=1)
        assert [line.split(":")[0] for line in result.err.splitlines()[:-1]] == [
            line.split()[0] for line in mistakes]
    guest.run("begin /data\nmkdir /data/a/\nmkdir -p /data/b/.\ncp /version /data/a/.\n"
              "cp -r /data/a/. /data/b/\nmv /data/a/ /data/c/\nrm /data/empty/\ncommit\n")
    assert guest.data_files() == {"swap": b"a file", "b": None, "b/version": VERSION.encode(),
                                  "c": None, "c/version": VERSION.encode()}


def test_a_transaction_on_the_overlay(guest):
    result = guest.run("""
        begin /
        write /version discarded
        abort
        cat /version
        begin /
        write /version kept
        rm /payload
        commit
        cat /version
        rm -f /payload
        """)
    assert result.out == VERSION + "kept\n"


def test_a_server_killed_under_a_transaction_leaves_one_tree(guest):
    result = guest.run(UPDATE + "kill ext\ncommit\n", code=None)
    assert guest.data_files() == (OLD if result.code else NEW)


@pytest.mark.parametrize("guest", ["fat"], indirect=True)
def test_a_transaction_on_fat_ends_with_its_server(guest):
    """The new server gives the old one's nodes to other files."""
    result = guest.run("write /data/early a\n" + UPDATE + """
        sync
        kill vfat
        write /data/late b
        commit
        begin /data
        write /data/again c
        commit
        begin /data
        write /data/aborted d
        abort
        write /data/last e
        """, code=1)
    assert "its server has ended" in result.err and "recovered" not in result.err
    assert guest.data_files() == OLD | {"early": b"a\n", "again": b"c\n", "last": b"e\n"}


@pytest.mark.parametrize("guest", ["fat"], indirect=True)
def test_a_sync_inside_a_transaction_on_fat_writes_none_of_it(guest):
    with guest.session() as shell:
        shell.ask("write /data/early a\n" + UPDATE + "sync\ncat /version")
        os.kill(shell.qemu(), signal.SIGKILL)
        shell.finish(1)
    assert "KEEL" not in harness.tool("mdir", "-a", "-i", guest.data, "::").upper()
    guest.keel("recover", f"{guest.data}:/")
    assert guest.data_files() == OLD | {"early": b"a\n"}


def test_sync_and_commit_reach_the_hosts_disk(guest):
    log = guest.work / "flushes"
    with guest.session(under=["strace", "-fo", log, "--seccomp-bpf", "-efdatasync"]) as shell:
        for lines in "write /data/a b\nsync", "begin /data\nwrite /data/a c\ncommit":
            shell.ask("sync\ncat /version")
            before = log.read_text().count("fdatasync")
            shell.ask(f"{lines}\ncat /version")
            assert log.read_text().count("fdatasync") > before
        shell.finish()


def written_by(pid):
    return int(re.search(r"^wchar: (\d+)", Path(f"/proc/{pid}/io").read_text(), re.M)[1])


def update(guest, limit=None):
    """Kill QEMU once it has written so many bytes, or has committed. Returns how many it wrote."""
    with guest.session() as shell:
        shell.ask("cat /version")
        qemu = shell.qemu()
        start = written_by(qemu)
        shell.send(UPDATE + "commit\nstat /data/swap")
        os.set_blocking(shell.output.fileno(), False)
        while not (committed := shell.output.read(1)):
            if limit is not None and written_by(qemu) - start >= limit:
                break
            time.sleep(0.0005)
        made = written_by(qemu) - start
        os.kill(qemu, signal.SIGKILL)
        assert "QEMU ended before the guest had powered off" in shell.finish(1).err
    return made, bool(committed)


@pytest.mark.parametrize("guest", ["ext4", pytest.param("ext2", marks=LONG_ONLY), "fat"],
                         indirect=True)
def test_a_kill_at_any_point_boots_to_the_old_tree_or_the_new(guest):
    """`keel recover` on the host comes to the same tree."""
    pristine, cut = guest.work / "pristine.img", guest.work / "cut.img"
    journaled = guest.data_kind == "ext4"
    kills = KILLS if journaled or harness.LONG else 2
    harness.tool("cp", "--sparse=always", guest.data, pristine)
    total, _ = update(guest)
    choose, outcomes = random.Random(SEED), []
    for kill in range(kills):
        harness.tool("cp", "--sparse=always", pristine, guest.data)
        last = kill == kills - 1
        _, committed = update(guest, None if last else total * (kill + choose.random()) / kills)
        harness.tool("cp", "--sparse=always", guest.data, cut)
        result = guest.run("crc32 /data/app/tool /data/conf/7\n")
        tree = guest.data_files()
        assert tree in ([NEW] if committed else [OLD, NEW]), f"seed {SEED}, kill {kill}"
        assert result.out.splitlines() == [crc(tree[name], f"/data/{name}")
                                           for name in ("app/tool", "conf/7")]
        outcomes.append(("new" if tree == NEW else "old", "recovered /data" in result.err))
        if not journaled:
            cut.replace(guest.data)
            guest.keel("recover", f"{guest.data}:/")
            assert guest.data_files() == tree, f"seed {SEED}, kill {kill}"
    print({outcome: outcomes.count(outcome) for outcome in set(outcomes)})
    if journaled:
        assert ("old", True) in outcomes, "no kill came in the middle of the transaction"
    elif harness.LONG:
        assert ("old", False) in outcomes and ("new", False) in outcomes
