"""Power cuts under `keel sync` and `keel recover`, on Linux's own ext4, XFS and btrfs.

KEEL_LONG=1 makes the full run. KEEL_SEED chooses the samples between flushes.
"""

import os
import shutil
import signal
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest

from harness import BUILD, IS_ROOT, LONG, mounted, tool
from trial import DEST, KEEL, RENAMES, SIZES, Tally, Trial, run_traced
from updates import UPDATES

SEED = int(os.environ.get("KEEL_SEED", 1))
SAMPLES = 8 if LONG else 1
COLUMNS = ["disks", "at a flush", "sync", "recover", "old", "new", "rolled back"]
MIXED = UPDATES[0]

os.environ["PATH"] += ":/usr/sbin:/sbin"
each_filesystem = pytest.mark.parametrize("kind", SIZES)


@pytest.fixture
def work(kind):
    """A directory in memory, for the disks."""
    if not IS_ROOT or not os.path.exists("/dev/fuse") or not os.path.exists("/dev/loop-control"):
        pytest.skip("needs root, FUSE and loop devices")
    shutil.which("qemu-storage-daemon") or pytest.skip("needs QEMU: qemu-storage-daemon")
    for program in "strace", "rsync":
        shutil.which(program) or pytest.skip(f"optional: needs {program}")
    with tempfile.TemporaryDirectory(prefix="keel-powercut-") as directory:
        with mounted(Path(directory), "-t", "tmpfs", "tmpfs") as path:
            yield path


@pytest.fixture(scope="module")
def tallies(pytestconfig):
    """Prints the counts at the end."""
    found = defaultdict(Tally)
    yield found
    rows = {" ".join(key): [tally.counts[name] for name in COLUMNS] for key, tally in found.items()}
    rows["total"] = [sum(column) for column in zip(*rows.values())]
    with pytestconfig.pluginmanager.get_plugin("capturemanager").global_and_fixture_disabled():
        print()
        for label, row in {"": COLUMNS, **rows}.items():
            print(f"{label:14}" + "".join(f"{cell:>13}" for cell in row))


def check(trial, recording, tally, activity, promise, allowed=("old", "new")):
    """Judge every disk of a recording, and return those that had to be rolled back."""
    rolled_back, verdicts = [], set()
    for outcome in trial.outcomes(recording, promise):
        if outcome.verdict not in allowed:
            # Threads make each recording different, so the seed alone would not bring it back.
            kept = outcome.cut.disk.save(BUILD / f"powercut-{trial.kind}.img")
            pytest.fail(f"{trial.update.name}, {activity}, {outcome.cut.label}, KEEL_SEED={SEED}: "
                        f"{outcome.verdict}; the disk is {kept}")
        tally.add(outcome, activity)
        verdicts.add(outcome.verdict)
        if outcome.rolled_back:
            rolled_back.append(outcome.cut.disk)
    assert verdicts == set(allowed)
    return rolled_back


def cut_a_sync(trial, tally, busy):
    with trial.record(trial.disk) as recording:
        command = trial.sync_command(recording)
        calls = trial.run_beside_neighbour(recording, command) if busy else run_traced(command)
        trial.expect_new(recording)
        assert calls["fsync"] and bool(calls["syncfs"]) == (trial.update.barrier == "syncfs"), calls
        return check(trial, recording, tally, "sync", "new")


def cut_a_recovery(trial, tally, disk, victim=None):
    """Recover `disk`; or, given a victim, what a sync that is killed there leaves in the cache."""
    with trial.record(disk) as recording:
        if victim:
            run_traced(trial.sync_command(recording), "-P", victim, "-e",
                       f"inject={RENAMES}:signal=KILL", code=-signal.SIGKILL)
        calls = run_traced([KEEL, "recover", recording.top / DEST])
        recording.mark_return()
        assert calls["fsync"] and bool(calls["syncfs"]) == (trial.update.barrier == "syncfs"), calls
        check(trial, recording, tally, "recover", "old", allowed=["old"])


@each_filesystem
@pytest.mark.parametrize("barrier", ["fsync", "syncfs"])
def test_every_disk_recovers_to_the_old_tree_or_the_new(kind, barrier, work, tallies):
    tally = tallies[kind, barrier]
    updates = [update for update in UPDATES if update.barrier == barrier]
    for update in updates if LONG else updates[:1]:
        trial = Trial(kind, update, work, SAMPLES, SEED)
        rolled_back = cut_a_sync(trial, tally, busy=False)
        if LONG and len(update.new) < 100:
            rolled_back += cut_a_sync(trial, tally, busy=True)
        if not update.victims:
            continue
        assert rolled_back, "no cut fell inside the commit"
        for disk in trial.rng.sample(rolled_back, min(len(rolled_back), 3 if LONG else 1)):
            cut_a_recovery(trial, tally, disk)
        for victim in update.victims if LONG else update.victims[:1]:
            cut_a_recovery(trial, tally, trial.disk, victim)
    assert tally.counts["disks"] >= (200 if LONG else 20)


@each_filesystem
def test_rsync_is_caught_leaving_a_mixed_tree(kind, work):
    trial = Trial(kind, MIXED, work, SAMPLES, SEED)
    with trial.record(trial.disk) as recording:
        trial.run_beside_neighbour(recording, [
            "rsync", "-aHXS", "--delay-updates", "--delete-delay", "--force", "--fsync",
            f"{trial.source}/", recording.top / DEST])
        tool("sync", "-f", recording.top)
        trial.expect_new(recording)
        replaced = [path for path, entry in trial.old.items() if path in trial.new
                    and entry.kind == trial.new[path].kind == "file"
                    and entry.contents != trial.new[path].contents]

        def holds_some_of(tree, found):
            return any(path in found and found[path].contents == tree[path].contents
                       for path in replaced)

        # Leftovers would be enough to fail it. This asks for old and new contents side by side.
        assert any(outcome.verdict.startswith("neither") and holds_some_of(trial.old, outcome.found)
                   and holds_some_of(trial.new, outcome.found)
                   for outcome in trial.outcomes(recording, "new"))


@each_filesystem
def test_keel_is_caught_when_its_syncs_are_dropped(kind, work):
    trial = Trial(kind, MIXED, work, SAMPLES, SEED)

    def is_caught():
        with trial.record(trial.disk) as recording:
            run_traced(trial.sync_command(recording), "-e", "inject=fsync,syncfs:retval=0")
            trial.expect_new(recording)
            return any(outcome.verdict.startswith(("not durable", "neither", "no recovery"))
                       for outcome in trial.outcomes(recording, "new"))

    # A sync(2) by anything else on the machine does keel's work for it.
    assert any(is_caught() for _ in range(3))
