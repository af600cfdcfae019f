"""The tree that a sequence of members makes, against GNU tar: repeated names, changes of type,
hard links, implied parents and stripped components; and the sequences that are refused.
"""

import io
import os
import random
import subprocess
import tarfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from harness import LONG, Keel, tool
from mounting import Mounter
from trees import Snapshot, assert_same, snapshot

TYPES = {"f": tarfile.REGTYPE, "d": tarfile.DIRTYPE, "l": tarfile.SYMTYPE, "h": tarfile.LNKTYPE,
         "p": tarfile.FIFOTYPE}


def pack(archive: Path, members: Sequence[str]) -> Path:
    """A member is "TYPE:PATH" or "TYPE:PATH:TARGET". Each gets its own mode, time and contents."""
    with tarfile.open(archive, "w:gz" if archive.suffix == ".gz" else "w") as tar:
        for number, member in enumerate(members):
            kind, path, *target = member.split(":")
            data = f"{number} {path}\n".encode() if kind == "f" else b""
            info = tarfile.TarInfo(path)
            info.type, info.linkname, info.size = TYPES[kind], "".join(target), len(data)
            info.mode, info.mtime = 0o700 + number % 0o100, 1_000_000 + number
            info.uid, info.gid = os.getuid(), os.getgid()
            tar.addfile(info, io.BytesIO(data))
    return archive


def untar(archive: Path, into: Path, strip: int = 0) -> bool:
    """GNU tar 1.34 strips "app//a" to "/a" and writes there, so it must never get such a name."""
    with tarfile.open(archive) as members:
        assert not any("//" in member.name + " " + member.linkname for member in members)
    into.mkdir()
    command = ["tar", "-xpf", str(archive), "-C", str(into), "--delay-directory-restore",
               f"--strip-components={strip}"]
    return subprocess.run(command, capture_output=True, check=False, umask=0o022).returncode == 0


def comparable(root: Path) -> Snapshot:
    """Only an implied directory has mode 755 here, and its time is made up."""
    return {path: replace(entry, mtime=0) if entry.mode == 0o755 else entry
            for path, entry in snapshot(root, skip={".keel"}).items()}


def random_members(rng: random.Random, top: str) -> list[str]:
    """Members that GNU tar can extract; and then, half the time, one that it may not."""
    kinds: dict[str, str] = {}
    members: list[str] = []
    for wanted in [True] * 30 + [False] * rng.randrange(2):
        kind = rng.choice("ffddlhhp")
        names = rng.choices("abc", k=rng.randint(1, 3))
        path, parents = "/".join(names), ["/".join(names[:n]) for n in range(1, len(names))]
        target = rng.choice([name for name in kinds if name != path] or ["none"])
        extracts = (all(kinds.get(parent, "d") == "d" for parent in parents)
                    and (kind == "d" or not any(name.startswith(path + "/") for name in kinds))
                    and (kind != "h" or kinds.get(target, "d") != "d"))
        if extracts or not wanted:
            kinds |= dict.fromkeys(parents, "d") | {path: kind}
            link = {"h": f":{top}{target}", "l": ":x"}.get(kind, "")
            members.append(f"{kind}:{top}{path}{link}")
    return members


@pytest.mark.parametrize("seed", range(600 if LONG else 24))
def test_a_random_sequence_gives_the_tree_that_gnu_tar_gives(keel: Keel, work: Path,
                                                             seed: int) -> None:
    top, strip = [("", 0), ("./", 0), ("/", 0), ("./", 1), ("app/", 1), ("./app/", 2)][seed % 6]
    members = random_members(random.Random(seed), top)
    archive = pack(work / ("a.tar.gz" if seed % 4 else "a.tar"), members)
    extracted = untar(archive, work / "want", strip)

    result = keel("sync", "--strip-components", strip, archive, "got", code=0 if extracted else 2)

    if extracted:
        assert_same(comparable(work / "got"), comparable(work / "want"))
    else:
        assert f"entry '{members[-1].split(':')[1]}" in result.err
        assert not (work / "got").exists()


@pytest.mark.parametrize("members, complaint", [
    ("f:../out", "entry '../out': its path holds '..'"),
    ("d:a f:a/../b", "entry 'a/../b': its path holds '..'"),
    ("h:b:../kept", "entry 'b': its hard link's target holds '..'"),
    ("l:a:.. f:a/out", "entry 'a/out': its path leads through 'a', which is a symlink"),
    ("d:usr l:lib:usr f:lib/x", "entry 'lib/x': its path leads through 'lib', which is a symlink"),
    ("f:d/x l:a:d h:b:a/x", "entry 'b': its hard link's target leads through 'a'"),
    ("h:b:kept", "entry 'b': it is a hard link to 'kept', which is not among the entries"),
    ("l:.:..", "entry '.': only a directory can have this name"),
    ("f:" + "x" * 256, "a name of more than 255 bytes"),
])
def test_a_member_that_leads_elsewhere_refuses_the_archive(keel: Keel, work: Path, members: str,
                                                           complaint: str) -> None:
    pack(work / "a.tar.gz", ["f:first", *members.split()])
    (work / "dest").mkdir()
    (work / "dest/kept").write_text("kept")
    before = snapshot(work)

    assert complaint in keel("sync", "--delete", "a.tar.gz", "dest", code=2).err

    assert snapshot(work).keys() == before.keys()
    assert (work / "dest/kept").read_text() == "kept"


@pytest.mark.parametrize("flag, members", [("--max-entries", ["f:a"] * 4),
                                           ("--max-depth", ["f:a/b/c/d"])])
def test_a_limit_names_its_flag(keel: Keel, work: Path, flag: str, members: list[str]) -> None:
    pack(work / "a.tar", members)

    assert f"{flag} raises the limit" in keel("sync", flag, 3, "a.tar", "dest", code=1).err
    keel("sync", flag, 4, "a.tar", "dest")


def test_stripping_every_member_is_an_error(keel: Keel, work: Path) -> None:
    pack(work / "a.tar", ["d:app", "f:app/a"])

    result = keel("sync", "--strip-components", 2, "a.tar", "dest", code=2)

    assert "no entry of the archive is left once 2 components are stripped" in result.err


REWRITTEN = ["f:etc/a", "h:etc/old:etc/a", "h:also:etc/a", "f:etc/a", "d:etc", "f:bin", "l:bin:etc"]


@pytest.fixture(name="rewritten", params=["a.tar", "a.tar.gz"])
def rewritten_archive(work: Path, request: pytest.FixtureRequest) -> Path:
    assert untar(pack(work / request.param, REWRITTEN), work / "want")
    return work / str(request.param)


def test_reading_commands_show_the_last_of_each_name(keel: Keel, work: Path,
                                                     rewritten: Path) -> None:
    assert keel("ls", f"{rewritten}:/etc").out.split() == ["a", "old"]
    assert keel("cat", f"{rewritten}:/bin/a", f"{rewritten}:/also").out == "3 etc/a\n0 etc/a\n"
    assert keel.json("stat", f"{rewritten}:/also")["entries"][0]["links"] == 2

    keel("export", rewritten, "-o", "again.tar")

    (work / "got").mkdir()
    tool("tar", "-xpf", work / "again.tar", "-C", work / "got")
    assert_same(work / "got", work / "want")


def test_a_mount_shows_the_last_of_each_name(fuse: Mounter, work: Path, rewritten: Path) -> None:
    with fuse(rewritten) as point:
        assert_same(point, work / "want")
        assert [(point / name).stat().st_nlink for name in (".", "etc/a", "also")] == [3, 1, 2]
