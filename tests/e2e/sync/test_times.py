"""Times that the destination cannot hold are skipped; times that it only rounds are not."""

import os

import pytest

from e2fsprogs import ext
from trees import build

SECOND = 10 ** 9
Y2038, Y2446, Y2486 = 2 ** 31 - 1, 2 ** 31 - 1 + 3 * 2 ** 32, 16299260424
Y1901 = -2 ** 31
LAST = {"image-128": Y2038, "image-256": Y2446, "ext4-128": Y2038, "ext4-256": Y2446,
        "xfs-0": Y2038, "xfs-1": Y2486, "overlay-128": Y2038, "overlay-256": Y2446}


def destination(work, mounts, kind):
    name, option = kind.split("-")
    if name == "image":
        return f"{ext(work / 'disk.img', None, 'ext4', '8M', '-I', option)}:/d"
    if name == "xfs":
        return mounts.fresh("xfs", "300M", "-m", f"bigtime={option}") / "d"
    disk = mounts.fresh("ext4", "8M", "-I", option)
    if name == "ext4":
        return disk / "d"
    for layer in ("lower", "upper", "work"):
        (disk / layer).mkdir()
    layers = f"lowerdir={disk}/lower,upperdir={disk}/upper,workdir={disk}/work"
    return mounts.mount("overlay", "-t", "overlay", "-o", layers, "overlay") / "d"


def source_with(mounts, times):
    """tmpfs holds any time."""
    source = build(mounts.tmpfs() / "source", {"sub/f": "f"} | {
        name: name for name in times if name != "sub"})
    for name, nanoseconds in times.items():
        os.utime(source / name, ns=(0, nanoseconds))
    return source


def changes(report):
    return report["created"] + report["replaced"] + report["attrs_changed"]


@pytest.mark.parametrize("kind", LAST)
def test_a_time_out_of_range_is_skipped_and_not_copied_again(keel, work, mounts, kind):
    dest, last = destination(work, mounts, kind), LAST[kind]
    lost = {"late": (last + 1) * SECOND, "early": (Y1901 - 1) * SECOND + 5, "sub": 2 ** 40 * SECOND}
    held = {"last": last * SECOND, "first": Y1901 * SECOND, "epoch": 0, "fine": 10 ** 18 + 123}
    source = source_with(mounts, lost | held)

    refused = keel("sync", "--strict", f"{source}/", dest, code=1).err
    assert "modification time" in refused
    keel("stat", dest, code=1)
    if not kind.startswith("overlay"):
        assert keel.json("sync", "--dry-run", f"{source}/", dest)["skipped"]["times"] == 3
        keel("sync", "--dry-run", "--strict", f"{source}/", dest, code=1)

    assert "3 timestamps" in keel("sync", f"{source}/", dest).err
    stored = {entry["path"]: entry["mtime"] for entry in keel.json("ls", dest)["entries"]}
    assert stored == {"late": last, "early": Y1901, "sub": last, "last": last, "first": Y1901,
                      "epoch": 0, "fine": 10 ** 9}
    for flags in ([], ["--quick"], ["--delete"]):
        report = keel.json("sync", *flags, f"{source}/", dest)
        assert (changes(report), report["skipped"]["times"]) == (0, 3)
    keel("sync", "--strict", f"{source}/", dest, code=1)

    assert keel.json("cp", "-p", source / "late", f"{dest}/copy")["skipped"]["times"] == 1
    keel("cp", "-p", "--strict", source / "late", f"{dest}/strict", code=1)
    assert keel.json("cp", "--strict", source / "late", f"{dest}/now")["skipped"]["times"] == 0


@pytest.mark.parametrize("kind", ["image-128", "ext4-128", "overlay-128"])
def test_rounding_is_no_skip_and_no_change(keel, work, mounts, kind):
    dest = destination(work, mounts, kind)
    source = source_with(mounts, {"f": 10 ** 18 + 999, "sub": 10 ** 18 + 1})
    assert keel("sync", "--strict", f"{source}/", dest).err == ""
    assert changes(keel.json("sync", "--strict", f"{source}/", dest)) == 0

    # A rounded time cannot vouch for the contents, so even --quick compares them.
    (source / "f").write_text("F")
    os.utime(source / "f", ns=(0, 10 ** 18 + 999))
    assert changes(keel.json("sync", "--strict", "--quick", f"{source}/", dest)) == 1


def test_the_time_of_a_host_root_counts_too(keel, work, mounts):
    dest = destination(work, mounts, "ext4-128")
    source = source_with(mounts, {})
    os.utime(source, (0, Y2038 + 1))
    keel("sync", "--strict", f"{source}/", dest, code=1)
    assert keel.json("sync", f"{source}/", dest)["skipped"]["times"] == 1


def test_a_change_of_nanoseconds_is_kept_where_they_fit(keel, work, mounts):
    dest = destination(work, mounts, "overlay-256")
    source = source_with(mounts, {"f": 10 ** 18})
    keel("sync", f"{source}/", dest)
    os.utime(source / "f", ns=(0, 10 ** 18 + 1))
    assert keel.json("sync", f"{source}/", dest)["attrs_changed"] == 1
    assert (dest / "f").stat().st_mtime_ns == 10 ** 18 + 1
