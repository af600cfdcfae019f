"""The comparison that the other tests rely on notices every kind of difference."""

import pytest

from trees import (MTIME, Dir, File, HardLink, Special, Symlink, assert_same, build, differences,
                   sample)


def test_two_builds_are_the_same(work):
    assert_same(build(work / "a", sample()), build(work / "b", sample()))


@pytest.mark.parametrize("one, other, word", [
    ("abc", "abd", "contents"),
    (Symlink("a"), Symlink("b"), "contents"),
    (File(mode=0o644), File(mode=0o645), "mode"),
    (Dir(), Dir(mtime=MTIME + 1), "mtime"),
    (File(), Special("fifo"), "kind"),
    (File(xattrs={"user.a": b"1"}), File(xattrs={"user.a": b"2"}), "xattrs"),
    (HardLink("twin"), File(), "names"),
    pytest.param(File(), File(owner=(0, 1)), "owner", marks=pytest.mark.root),
    pytest.param(Special("char", 1, 3), Special("char", 1, 5), "contents", marks=pytest.mark.root),
])
def test_a_difference_is_seen(work, one, other, word):
    found = differences(build(work / "a", {"twin": "", "d/x": one}),
                        build(work / "b", {"twin": "", "d/x": other}))
    assert any(line.startswith(f"'d/x': {word} is") for line in found), found


def test_extra_and_missing_entries_are_seen(work):
    found = differences(build(work / "a", {".keel": Dir()}), build(work / "b", {"x": ""}))
    assert found == ["'.keel': extra", "'x': missing"]
