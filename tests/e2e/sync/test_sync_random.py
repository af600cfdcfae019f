"""Random trees are synced over one another, and must end up as the source, or as under rsync."""

import random
from dataclasses import replace

import pytest

from e2fsprogs import fsck
from harness import IS_ROOT, LONG, mkfs, tool
from syncing import changes, packed
from trees import MTIME, Dir, File, HardLink, Special, Symlink, assert_same, build, snapshot

SEEDS = range(200 if LONG else 6)


def random_tree(rng, privileged, plain=False, never_linked=()):
    """Few names and few values, so that two trees often agree, and often nearly."""
    spec, linkable = {}, []

    def attributes(modes, xattrs=True):
        pick = rng.choice
        return {
            "mode": pick(modes[:1] * 3 + modes),
            "mtime": MTIME + pick([0, 0, 0, 1]),
            "owner": pick([None, None, None, (1, 2)]) if privileged else None,
            "xattrs": pick([{}, {}, {}, {"user.a": b"1"}, {"user.a": b"2", "user.b": b""}])
            if xattrs else {},
        }

    def fill(directory, depth):
        for name in rng.sample("abcdef", rng.randint(0 if depth else 4, 6)):
            path, roll = directory + name, rng.random()
            if depth < 3 and (name in "ab" if plain or roll < 0.8 else name in "cd"):
                spec[path] = Dir(**attributes([0o755, 0o700, 0o555, 0o1777]))
                fill(path + "/", depth + 1)
                continue
            roll = rng.random()
            if roll < 0.2 and linkable and not plain:
                spec[path] = HardLink(rng.choice(linkable[-4:]))
                continue
            if roll < 0.8:
                spec[path] = File(rng.choice(["one", "one", "one", "two", "", "long" * 2000]),
                                  **attributes([0o644, 0o755, 0o400, 0o4755]))
            elif roll < 0.93:
                spec[path] = Symlink(rng.choice(["a", ".."]), **attributes([None], False))
            else:
                spec[path] = Special("fifo", **attributes([0o644, 0o600], False))
            if not isinstance(spec[path], never_linked):
                linkable.append(path)

    fill("", 0)
    return spec


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("who", ["keel", "user"])
def test_each_tree_of_a_series_replaces_the_last(request, work, who, seed):
    keel, rng, before = request.getfixturevalue(who), random.Random(f"{who}{seed}"), {}
    for step in range(8):
        form = rng.choice(["directory", "lz4", "tar.zst"])
        # mksquashfs 4.5 gives each name of a symlink its own inode, and GNU tar each of a FIFO.
        never_linked = {"lz4": Symlink, "tar.zst": Special}.get(form, ())
        spec = random_tree(rng, IS_ROOT and who == "keel", never_linked=never_linked)
        tree = build(work / f"v{step}", spec)
        keel.own(tree)
        args = ["--delete", packed(tree, form), "dest"]
        predicted = keel.json("sync", "-n", *args)["changes"]
        report = keel.json("sync", "-v", *args)
        after = snapshot(work / "dest")
        assert_same(after, tree)
        assert report["changes"] == predicted

        listed = changes(report)
        for path in before.keys() | after.keys():
            old, new = before.get(path), after.get(path)
            if not old or not new:
                assert listed[path] == ("create" if new else "delete")
            elif old.inode != new.inode:
                assert listed[path] == "replace"
                assert (old.kind, old.contents, old.names) != (new.kind, new.contents, new.names)
            else:
                same = all(getattr(old, key) == getattr(new, key)
                           for key in ("mode", "owner", "mtime", "xattrs"))
                assert listed.get(path) == (None if same else "attrs")
        before = after


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_a_directory_in_an_ext_image_is_a_destination_like_any_other(keel, work, seed):
    rng, image = random.Random(seed), mkfs(work / "disk.img", size="16M")
    for step in range(6):
        tree = build(work / f"v{step}", random_tree(rng, IS_ROOT))
        keel("sync", "--delete", tree, f"{image}:/new/place")
        fsck(image)
        assert keel.json("sync", "-v", "--delete", tree, f"{image}:/new/place/")["changes"] == []
        keel("sync", "--delete", f"{image}:/new/place", "back")
        assert_same(work / "back", tree)


@pytest.mark.parametrize("seed", SEEDS)
def test_excludes_and_extras_come_out_as_under_rsync(keel, work, seed):
    rng = random.Random(seed)
    for step in range(4):
        source = build(work / f"src{step}", random_tree(rng, IS_ROOT, plain=True))
        old = random_tree(rng, IS_ROOT, plain=True)
        ours, theirs = build(work / f"ours{step}", old), build(work / f"theirs{step}", old)
        patterns = rng.sample(["c", "/d", "a/b/", "b/*/e", "/a/[a-c]", "/b/a/**"], 2)
        flags = [f"--exclude={pattern}" for pattern in patterns] + ["--delete"] * (step % 2)
        before = snapshot(ours)
        keel("sync", "--force", *flags, source, ours)
        tool("rsync", "-aXc", *flags, f"{source}/", theirs)
        # The source has no time for a directory that stays only for its excluded entries.
        kept, wanted = snapshot(ours), snapshot(theirs)
        # rsync removes the xattrs that the source lacks even without --delete.
        for path, was in before.items():
            now = wanted.get(path)
            if not step % 2 and (now.kind, now.contents) == (was.kind, was.contents):
                merged = dict(was.xattrs) | dict(now.xattrs)
                wanted[path] = replace(now, xattrs=tuple(sorted(merged.items())))
        assert_same(kept, wanted, ignore=["mtime"])
        for path in wanted.keys() & snapshot(source).keys():
            assert kept[path].mtime == wanted[path].mtime, path
