"""Under SOURCE_DATE_EPOCH `keel create` gives the same bytes, and ids that differ between disks."""

import os
import time

import pytest

from e2fsprogs import header
from fat_tools import digest
from harness import tool
from trees import File, build, noise

LAYOUT = ["--part", "efi,label=ESP:auto:{0}", "--part", "ext4,label=root:auto:{0}",
          "--part", "ext2:auto:{0}", "--part", "ext3:9M", "--part", "ext3:9M",
          "--owner", "root:root"]
SPEC = {f"dir{n % 3}/file {n}": File(noise(n * 3000, n), mtime=n * 10**17) for n in range(30)}


def at(epoch, **more):
    return os.environ | {"SOURCE_DATE_EPOCH": str(epoch), **more}


def create(keel, name, table, source, *options, **how):
    report = keel.json("create", "-f", name, "--table", table, *options,
                       *(word.format(source) for word in LAYOUT), **how)
    return [volume[key] for volume in report["volumes"] for key in ("uuid", "partition_uuid")]


@pytest.mark.parametrize("table, epoch", [
    pytest.param("mbr", 0, marks=pytest.mark.long), ("gpt", 1700000000)])
def test_the_same_bytes(keel, user, work, memory, table, epoch):
    tree = build(work / "tree", SPEC)
    names = sorted(str(path.relative_to(tree)) for path in tree.rglob("*"))
    tool("tar", "-C", tree, "--format=pax", "--no-recursion", "-czf", work / "reversed.tar.gz",
         *reversed(names))
    create(keel, "first.img", table, "tree", "-j1", env=at(epoch, TZ="UTC"))
    time.sleep(2.01 - time.time() % 2)  # until FAT's next time
    create(keel, memory / "second", table, "reversed.tar.gz", "-j5", env=at(epoch))
    user.own(tree)
    create(user, "third.raw", table, "tree/", env=at(epoch, TZ="JST-9"), umask=0o077)
    assert digest(work / "first.img") == digest(memory / "second") == digest(work / "third.raw")
    assert time.strptime(header(f"{work}/first.img?offset={3 << 20}",
                                "Filesystem created")).tm_year <= time.gmtime(epoch).tm_year


def test_no_two_ids_are_the_same(keel, work):
    build(work / "tree", {"file": "1"})
    build(work / "other", {"file": "2"})
    build(work / "renamed", {"File": "1"})
    ids = [*create(keel, "new.img", "gpt", "renamed", env=at(1)),
           *create(keel, "new.img", "gpt", "tree", env=at(1)),
           *create(keel, "new.img", "gpt", "tree", env=at(2)),
           *create(keel, "new.img", "gpt", "other", env=at(1)),
           *create(keel, "new.img", "gpt", "tree", "--size", "64M", env=at(1)),
           *create(keel, "new.img", "gpt", "tree"), *create(keel, "new.img", "gpt", "tree")]
    assert len(set(ids)) == len(ids) == 70
