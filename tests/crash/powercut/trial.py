"""Run a program on a recorded disk; recover and judge each disk that a power cut could leave."""

import os
import random
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness import BUILD, Argument, Keel, mkfs, tool
from logged_disk import Recording, attached, mounted
from syncing import packed
from trees import Snapshot, assert_same, build, differences, snapshot
from updates import Update
from writelog import Cut, Disk, cuts

KEEL = BUILD / "keel"
SIZES = {"ext4": "64M", "xfs": "300M", "btrfs": "128M"}
MKFS_OPTIONS = {"ext4": ["-b4096", "-Elazy_itable_init=0"]}
DEST = "srv/app"
RENAMES = "?rename,?renameat,renameat2"


@dataclass
class Outcome:
    cut: Cut
    found: Snapshot
    verdict: str  # "old", "new", or else what is wrong
    rolled_back: bool = False


@dataclass
class Tally:
    """What was judged. No disk is counted twice."""

    counts: Counter[str] = field(default_factory=Counter)
    digests: set[bytes] = field(default_factory=set)

    def add(self, outcome: Outcome, activity: str) -> None:
        digest = outcome.cut.disk.digest()
        if digest not in self.digests:
            self.digests.add(digest)
            self.counts.update(["disks", activity, outcome.verdict])
            self.counts["at a flush"] += outcome.cut.at_flush
            self.counts["rolled back"] += outcome.rolled_back


def look(top: Path) -> Snapshot:
    """The destination and anything else on the filesystem, but for what a crash may leave empty."""
    found = snapshot(top, skip=["lost+found", "neighbour"])
    for directory in DEST, os.path.dirname(DEST):
        found.pop(directory, None)
    return found


def mismatches(found: Snapshot, want: Snapshot, with_dir_times: bool) -> list[str]:
    """Identities count. A rollback does not promise the time of a directory whose entries moved."""
    def plain(tree: Snapshot) -> Snapshot:
        return {path: entry if with_dir_times or entry.kind != "directory"
                else replace(entry, mtime=0) for path, entry in tree.items()}

    return differences(plain(found), plain(want)) + [
        f"{path!r}: another inode" for path in found.keys() & want.keys()
        if found[path].inode != want[path].inode]


def run_traced(command: Sequence[Argument], *options: str,
               on_rename: Callable[[], None] = lambda: None, code: int = 0) -> Counter[str]:
    """Run a command under strace with `options`, and count its syncs and renames."""
    calls: Counter[str] = Counter()
    source, sink = os.pipe()
    words = ["strace", "-fqq", "-o", f"/dev/fd/{sink}", "-e", f"trace=fsync,syncfs,{RENAMES}",
             *options, *map(str, command)]
    with subprocess.Popen(words, pass_fds=[sink], stdout=subprocess.DEVNULL) as process:
        os.close(sink)
        with open(source, encoding="ascii") as trace:
            for call in filter(None, (re.match(r"\d+ +(fsync|syncfs|rename)", x) for x in trace)):
                calls[call[1]] += 1
                if call[1] == "rename":
                    on_rename()
    assert process.returncode == code, f"{command}: exit {process.returncode}"
    return calls


class Trial:
    """One update on one filesystem."""

    def __init__(self, kind: str, update: Update, work: Path, samples: int, seed: int) -> None:
        self.kind, self.update, self.samples = kind, update, samples
        self.work = Path(tempfile.mkdtemp(dir=work))
        self.rng = random.Random(seed)
        self.source = build(self.work / "source", update.new)
        self.operand = packed(self.source, "tar.zst" if update.is_stream else "directory")
        self.new: Snapshot | None = None

        image = mkfs(self.work / "image", kind, SIZES[kind], *MKFS_OPTIONS.get(kind, []))
        with attached(image) as device, mounted(kind, device, self.work / "top") as top:
            if update.old is not None:
                build(top / DEST, update.old)
            self.old = look(top)
        self.disk = Disk.load(image)

    @contextmanager
    def record(self, disk: Disk) -> Iterator[Recording]:
        with ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.work)))
            yield Recording(self.kind, disk, directory, stack)

    def sync_command(self, recording: Recording) -> list[Argument]:
        return [KEEL, "sync", "--delete", self.operand, recording.top / DEST]

    def run_beside_neighbour(self, recording: Recording,
                             command: Sequence[Argument]) -> Counter[str]:
        """Left alone, a filesystem commits many renames at once. Another program's syncs part them.

        On btrfs only a syncfs commits what others did. Elsewhere an fsync does, without their data.
        """
        def commit() -> None:
            with (recording.top / "neighbour").open("ab", buffering=0) as file:
                file.write(b"x")
                os.fsync(file.fileno())
            if self.kind == "btrfs":
                tool("sync", "-f", recording.top)

        return run_traced(command, "-e", f"inject={RENAMES}:delay_enter=30000", on_rename=commit)

    def expect_new(self, recording: Recording) -> None:
        """The update has returned. What it left is the new tree, if that is like the source."""
        recording.mark_return()
        assert_same(recording.top / DEST, self.source)
        self.new = look(recording.top)

    def recover(self, cut: Cut) -> Outcome:
        try:
            return self.mount_and_recover(cut)
        except (AssertionError, OSError) as error:
            log = subprocess.run(["dmesg"], capture_output=True, check=False).stdout.splitlines()
            return Outcome(cut, {}, f"unusable: {error}; the kernel said {log[-8:]}")

    def mount_and_recover(self, cut: Cut) -> Outcome:
        image = cut.disk.save(self.work / "image")
        with attached(image) as device, mounted(self.kind, device, self.work / "top") as top:
            report = {"ok": True, "pending": []}
            if (top / DEST).exists():
                report = Keel(KEEL, self.work)("recover", "--json", top / DEST, code=None).json
            outcome = Outcome(cut, look(top), "", "roll_back" in str(report.get("pending")))
        outcome.verdict = self.judge(outcome.found) if report["ok"] else f"no recovery: {report}"
        return outcome

    def judge(self, found: Snapshot) -> str:
        from_old = mismatches(found, self.old, False)
        from_new = from_old if self.new is None else mismatches(found, self.new, True)
        if from_old and from_new:
            return f"neither tree: {min(from_old, from_new, key=len)[:5]}"
        return "new" if from_old else "old"

    def outcomes(self, recording: Recording, promise: str) -> Iterator[Outcome]:
        """End the recording, and recover each distinct disk, on another device.

        Once the program has returned, the tree has to be the one that `promise` names.
        """
        seen = set()
        for cut in cuts(recording.disk, recording.stop(), recording.returned, self.samples,
                        self.rng):
            key = cut.disk.digest(), cut.late
            if key not in seen:
                seen.add(key)
                outcome = self.recover(cut)
                if cut.late and outcome.verdict in ("old", "new") and outcome.verdict != promise:
                    outcome.verdict = f"not durable: the {outcome.verdict} tree is back"
                yield outcome
