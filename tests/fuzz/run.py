"""Run fuzz targets: briefly from a fixed seed, or for a time with a corpus that grows."""
import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator

import images
import simg_files
import qcow2_files
import tar_files
import texts
import zip_files

# Each target's starting inputs, and how many inputs its brief run tries.
TARGETS: dict[str, tuple[Callable[[], Iterator[bytes]], int]] = {
    "squashfs": (images.squashfs, 4000),
    "erofs": (images.erofs, 2000),
    "tar": (tar_files.tar, 5000),
    "qcow2_read": (qcow2_files.starts, 1000),
    "qcow2_write": (qcow2_files.starts, 600),
    "ext_read": (images.ext_read, 4000),
    "ext_replay": (images.ext_replay, 1000),
    "ext_write": (images.ext_write, 600),
    "fat_read": (images.fat_read, 1500),
    "fat_write": (images.fat_write, 500),
    "detect": (images.detect, 3000),
    "block_log": (texts.block_log, 3000),
    "simg": (simg_files.starts, 3000),
    "indexed": (texts.indexed, 3000),
    "decompress": (texts.decompress, 4000),
    "index": (texts.index, 5000),
    "zip": (zip_files.starts, 4000),
    "archive_events": (texts.archive_events, 10000),
    "replies": (texts.replies, 2000),
    "journal": (texts.journal, 10000),
    "progress": (texts.progress, 2000),
    "accounts": (texts.accounts, 20000),
    "glob": (texts.glob, 20000),
    "patch": (texts.patch, 4000),
    "oci": (texts.oci, 3000),
}

LIMITS = ["-rss_limit_mb=1024", "-timeout=30"]
SANITIZERS = {"ASAN_OPTIONS": "quarantine_size_mb=32", "UBSAN_OPTIONS": "print_stacktrace=1"}


def write_starting_inputs(name: str, directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for number, data in enumerate(TARGETS[name][0]()):
            (directory / f"{number:02}").write_bytes(data)
        os.chdir(directory)


def run(program: Path, work: Path, options: list[str]) -> bool:
    """Require that the starting inputs are accepted, and then fuzz."""
    name = work.name
    dirs = [work / "corpus", work / "starts"]
    steps: list[tuple[list[str | Path], dict[str, str]]] = [
        ([*sorted(work.glob("starts/*"))], {"KEEL_VALID_INPUTS": "1"}),
        ([*options, f"-artifact_prefix={work}/", *dirs], {})]
    for arguments, variables in steps:
        with open(work / "log", "w") as log:
            status = subprocess.call([program, *LIMITS, *arguments], stdout=log, stderr=log,
                                     env={**SANITIZERS, **os.environ, **variables})
        text = (work / "log").read_text(errors="replace")
        if status:
            print(f"{name}: FAILED", *text.splitlines()[-80:], f"See {work}/log", sep="\n")
            return False
    runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", text)[-1]
    print(f"{name}: {runs} inputs, {edges} edges", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the directory that has the built targets")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=int, help="for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at once")
    parser.add_argument("--work", type=Path, help="where corpora, logs and finds go")
    args = parser.parse_args()
    names = args.targets or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    programs = args.programs.resolve()
    work = (args.work or programs).resolve() / ("long" if args.seconds else "brief")

    for name in names:
        if not args.seconds:
            shutil.rmtree(work / name, ignore_errors=True)
        write_starting_inputs(name, work / name / "starts")
        (work / name / "corpus").mkdir(exist_ok=True)

    def run_one(name: str) -> bool:
        long = [f"-max_total_time={args.seconds}", "-entropic_scale_per_exec_time=1"]
        # Some of the values that a program compares are addresses, which differ from run to run.
        brief = ["-seed=1", "-reload=0", "-use_cmp=0", f"-runs={TARGETS[name][1]}"]
        return run(programs / f"fuzz_{name}", work / name, long if args.seconds else brief)

    with ThreadPoolExecutor(args.jobs) as pool:
        return 0 if all(list(pool.map(run_one, names))) else 1


if __name__ == "__main__":
    sys.exit(main())
