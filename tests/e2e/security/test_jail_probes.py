"""The real server in its jail, with libraries that look at the system (probing_preload.c)."""

import shutil
from dataclasses import replace

import pytest

from harness import BUILD, mksquashfs, open_tmpdir, tool
from trees import build

TEXT = "".join(f"{number}\n" for number in range(300_000))


@pytest.fixture(scope="module")
def probing(program):
    """A copy of keel whose server gets the variables that keel would never pass on."""
    with open_tmpdir() as directory:
        shutil.copy(program, directory)
        shutil.copy(BUILD / "tests/unit/linux/jail/libprobing_preload.so", directory)
        for helper in "server", "archive":
            (directory / f"keel-{helper}").write_text(
                f"#!/usr/bin/env -S LD_PRELOAD={directory}/libprobing_preload.so "
                f"GLIBC_TUNABLES=glibc.malloc.hugetlb=1 {program}-{helper}\n")
            (directory / f"keel-{helper}").chmod(0o755)
        yield directory / "keel"


@pytest.mark.parametrize("compressor", ["gzip", "lzma", "lzo", "xz", "lz4", "zstd"])
def test_each_codec_is_first_used_before_the_jail_closes(keel, probing, work, compressor):
    mksquashfs(build(work / "src", {"file": TEXT}), work / "image", "-comp", compressor, "-b", "1M")
    if "does not read" in keel("ls", "image:/", code=None).err:
        pytest.skip(f"optional: this build has no {compressor}")
    assert replace(keel, program=probing)("cat", "image:/file").out == TEXT


@pytest.mark.parametrize("name", ["x.tar.gz", "x.tar.xz", "x.tar.zst", "x.tar.bz2", "x.zip"])
def test_and_so_are_those_of_archives(keel, probing, work, name):
    tool("bsdtar", "-acf", work / name, "-C", build(work / "src", {"file": TEXT}), "file")
    assert replace(keel, program=probing)("cat", f"{name}:/file").out == TEXT


def test_and_so_is_libblkid(keel, probing, work):
    tool("truncate", "-s", "1M", work / "image")
    tool("mkswap", work / "image")
    assert "swap" in replace(keel, program=probing)("ls", "image:/", code=2).err
