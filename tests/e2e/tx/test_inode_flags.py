"""New entries inherit the inode flags that creating them in place would give."""

import pytest

from harness import tool
from trees import Dir, build


@pytest.mark.parametrize("kind, size, flags", [
    ("btrfs", "128M", "CdA"), ("ext4", "16M", "dADS"), ("xfs", "320M", "dAS")])
@pytest.mark.parametrize("who", ["keel", "user"])
def test_from_their_directory_and_not_from_the_root(request, work, mounts, kind, size, flags, who):
    runner, point = request.getfixturevalue(who), mounts.fresh(kind, size)
    new = {f"{top}/{path}": "x" for top in ("plain", "marked") for path in ("file", "a/b/c")}
    for name in ("ours", "twin"):
        root = build(point / name, {"plain": Dir(), "marked": Dir()})
        tool("chattr", f"+{flags}", root / "marked")
        tool("chattr", "+d", root)
    build(point / "twin", new)
    runner.own(point / "ours", build(work / "new", new))
    runner("sync", "new/", point / "ours")
    ours, twin = (tool("lsattr", "-d", *new, "plain/a", "marked/a", cwd=point / name)
                  for name in ("ours", "twin"))
    assert ours == twin
    assert len({line.split()[0] for line in ours.splitlines()}) > 1
