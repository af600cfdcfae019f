"""Each codec works inside the jail, and refuses cut, endless and greedy input there."""

import os
import struct
import subprocess
import threading
from contextlib import suppress

import pytest

from harness import finish, tool
from hostile import ENVIRONMENT, LIMITS, SANITIZED, assert_clean_exit
from trees import assert_same, build, noise, snapshot

COMMANDS = ["gzip", "xz -0", "zstd", "pzstd -p1", "bzip2", "lz4", "lz4 -l"]


def compress(command, data):
    return subprocess.run(command.split(), input=data, capture_output=True, check=True).stdout


def tar_of(work, spec):
    tool("tar", "--format=pax", "-cf", work / "plain.tar", "-C", build(work / "tree", spec), *spec)
    return (work / "plain.tar").read_bytes()


def run_fed(keel, start, repeated, *args):
    """Run keel under the caps for hostile input, reading `start` and then `repeated` for ever."""
    reader, writer = os.pipe()

    def feed():
        with suppress(BrokenPipeError), open(writer, "wb") as pipe:
            pipe.write(start)
            while repeated:
                pipe.write(repeated * (1 + 65536 // len(repeated)))

    process = keel.start(*args, stdin=reader, under=LIMITS, env=ENVIRONMENT)
    os.close(reader)
    feeder = threading.Thread(target=feed)
    feeder.start()
    result = finish(process, None)
    feeder.join()
    assert_clean_exit(result)
    return result


@pytest.mark.parametrize("command", COMMANDS)
def test_members_are_joined_and_a_cut_changes_nothing(keel, work, command):
    tar = tar_of(work, {"noise": noise(300_000), "text": "line\n" * 1000})
    first, second = compress(command, tar[:100_001]), compress(command, tar[100_001:])
    (work / "archive").write_bytes(first + second)
    keel("sync", "archive", "dest")
    assert snapshot(work / "dest").keys() == snapshot(work / "tree").keys()
    assert (work / "dest/noise").read_bytes() == noise(300_000)

    old = snapshot(build(work / "old", {"file": "kept"}))
    for cut in first + second[:1], first + second[:-1]:
        result = run_fed(keel, cut, b"", "sync", "--delete", "-", "old")
        assert result.code == 2 and f"truncated {command.split()[0].lstrip('p')}" in result.err
        assert_same(work / "old", old)


@pytest.mark.parametrize("name", ["BZh91AY&SY and more", "P*M\x18", "\x02!L\x18"])
def test_a_tar_may_start_with_a_name_that_spells_a_magic(keel, work, name):
    tool("tar", "-cf", work / "a.tar", "-C", build(work / "tree", {name: "text"}), name)
    assert keel("cat", f"a.tar:/{name}").out == "text"


@pytest.mark.parametrize("command", ["gzip", "xz -0", "bzip2", "zstd"])
def test_endless_empty_members_meet_a_limit(keel, work, command):
    start = compress(command, tar_of(work, {"file": "text"}))
    unit = struct.pack("<II", 0x184D2A50, 1000) + bytes(1000) if command == "zstd" else b""
    result = run_fed(keel, start, unit + compress(command, b""), "sync", "-", "dest")
    assert result.code == 1 and "almost nothing" in result.err
    assert not (work / "dest").exists()


def test_a_window_must_fit_in_memory(keel, work):
    tar = tar_of(work, {"file": "text"})
    for bits in 29, 30:
        (work / f"{bits}.zst").write_bytes(compress(f"zstd --long={bits}", tar))
    assert keel("cat", "29.zst:/file").out == "text"
    assert "limit of 512 MiB" in keel("ls", "30.zst", code=1).err
    if not SANITIZED:
        assert "process's memory limit" in keel("ls", "29.zst", code=1, under=LIMITS).err
