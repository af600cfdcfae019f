"""The benchmark runs, and does not accept a wrong result from a fast peer."""

import os
import subprocess
import sys
from xml.etree import ElementTree

from harness import BUILD, CHECKOUT
from trees import File, build


def bench(work, *rows, **env):
    tree = build(work / "tree", {"etc/file": "text"})
    return subprocess.run(
        [sys.executable, "-m", "bench", "--rounds=1", "--tree", tree, *rows], cwd=CHECKOUT,
        env=os.environ | env | {"XDG_CACHE_HOME": str(work), "KEEL_PEERS": str(work / "peers")},
        capture_output=True, text=True, check=False)


def test_a_row_names_its_peer_and_leaves_nothing(work):
    done = bench(work, "cat")
    assert done.returncode == 0, done.stderr
    assert "| cat-squashfs        | unsquashfs 4." in done.stdout
    assert not os.listdir(work / "keel")


def test_a_mount_row_names_its_peer_and_leaves_nothing(work, fuse, mounts):
    mounts.tmpfs()
    done = bench(work, "mount-ext4")
    assert done.returncode == 0, done.stderr
    assert "| fuse2fs 1." in done.stdout
    assert not os.listdir(work / "keel")


def test_the_archive_rows_run_and_leave_nothing(work, mounts):
    mounts.tmpfs()
    done = bench(work, "archive-tar-gz-pipe", "archive-zip", "archive-oci")
    assert done.returncode == 0, done.stderr
    assert "| tar 1." in done.stdout and "| umoci 0." in done.stdout
    assert not os.listdir(work / "keel")


def test_a_peer_that_does_nothing_is_caught(work, mounts):
    mounts.tmpfs()  # skips where the benchmark could not mount its own
    build(work / "peers", {"unsquashfs": File("#!/bin/sh\necho 9.9\n", mode=0o755)})
    for row, complaint in [("cat", "printed something other"), ("unpack-gzip-tmpfs", "differs")]:
        done = bench(work, row)
        assert done.returncode == 1 and "unsquashfs 9.9" in done.stderr and complaint in done.stderr


def test_scale_rows_check_their_results(work, mounts):
    mounts.fresh(size="8M")  # these rows need a loop device
    rows = ("--entries=1000", "scale-flat-replace-sqfs", "scale-flat-delete")
    done = bench(work, *rows)
    assert done.returncode == 0, done.stderr
    assert "at 100 and 1,000 entries" in done.stdout and "| scale-flat-delete " in done.stdout

    claims = """#!/bin/sh
case $* in *--delete*) echo '{"deleted": 100}' ;; *) exec "%s" "$@" ;; esac
"""
    build(work / "idle", {"keel": File(claims % (BUILD / "keel"), mode=0o755)})
    done = bench(work, *rows, KEEL_BUILD=str(work / "idle"))
    assert done.returncode == 1 and "dest empty" in done.stderr


def chart(output):
    return subprocess.run([sys.executable, "-m", "bench.chart"], cwd=CHECKOUT, input=output,
                          capture_output=True, text=True, check=False)


def test_the_chart_is_drawn_from_the_output(work):
    output = bench(work, "cat").stdout
    labels = [text.strip() for text in ElementTree.fromstring(chart(output).stdout).itertext()]
    for cells in (line.split("|") for line in output.splitlines() if line.startswith("| cat-")):
        assert cells[5].split()[0].replace("x", "×") in labels
    assert {"cat-squashfs", "cat-ext"} <= set(labels)

    refused = chart("no table")
    assert refused.returncode == 1 and "no row" in refused.stderr
