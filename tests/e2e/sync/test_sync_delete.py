"""`sync --delete` while another program writes in DEST, and the mistakes that it refuses."""

import itertools
import multiprocessing
import os
import shutil
from contextlib import contextmanager, suppress

import pytest

from e2fsprogs import ext
from harness import LONG
from syncing import packed, pair, refused
from trees import Dir, assert_same, build, snapshot


def churn(dest, stop):
    """Make and remove temporary files and trees, under names that recur and names that do not."""
    for count in itertools.count():
        if stop.is_set():
            return
        for name in (f"tmp{count}", f"tmp-{count % 3}"):
            with suppress(OSError):  # keel may have been quicker to remove it
                (dest / name).write_text("x")
                (dest / "lib" / name).symlink_to("x")
                (dest / f"{name}.d/deep").mkdir(parents=True, exist_ok=True)
                (dest / f"{name}.d/deep/file").write_text("x")
        for name in (f"tmp{count - 4}", f"tmp-{(count + 1) % 3}"):
            for path in (dest / name, dest / "lib" / name):
                with suppress(OSError):
                    path.unlink()
            shutil.rmtree(dest / f"{name}.d", ignore_errors=True)


@contextmanager
def application(dest):
    stop = multiprocessing.Event()
    process = multiprocessing.Process(target=churn, args=(dest, stop))
    process.start()
    try:
        yield
    finally:
        stop.set()
        process.join()
    assert process.exitcode == 0


@pytest.fixture
def overlay(work, mounts):
    """An overlayfs, which reuses inode numbers at once and shows no generations."""
    build(work, {name: Dir() for name in ("lower", "upper", "spare")})
    return mounts.mount("merged", "-t", "overlay", "overlay", "-o",
                        f"lowerdir={work}/lower,upperdir={work}/upper,workdir={work}/spare")


@pytest.mark.parametrize("place", ["memory", pytest.param("work", marks=pytest.mark.long),
                                   pytest.param("overlay", marks=pytest.mark.long)])
def test_200_updates_succeed_beside_an_application_with_temporary_files(request, keel, place):
    directory = request.getfixturevalue(place)
    releases = [build(directory / f"v{n}", {"app": f"{n}", "lib/same": "x", f"lib/only{n}/f": "x"})
                for n in range(2)]
    dest = build(directory / "dest", {"lib": Dir()})
    deleted = 0
    with application(dest):
        for turn in range(200):
            deleted += keel.json("sync", "--delete", releases[turn % 2], dest)["deleted"]
            assert (dest / "app").read_text() == f"{turn % 2}"
            assert not (dest / f"lib/only{1 - turn % 2}").exists()
    assert deleted > 2 * 200, "keel never met a temporary file"
    keel("sync", "--delete", releases[0], dest)
    assert_same(dest, releases[0])


def test_rm_succeeds_beside_an_application_with_temporary_files(keel, memory):
    with application(memory / "dest"):
        for _ in range(200 if LONG else 50):
            (memory / "dest/lib").mkdir(parents=True, exist_ok=True)
            (memory / "dest/marker").touch()
            keel("rm", "-r", memory / "dest")
            assert not (memory / "dest/marker").exists()


@pytest.mark.parametrize("call, gone", [("readlinkat", "link"), ("openat2,openat", "file")])
def test_an_entry_that_vanishes_while_it_is_compared_is_made_again(keel, work, call, gone):
    source = build(work / "src", {"file": "new"})
    dest = build(work / "dest", {"file": "old"})
    (source / "link").symlink_to("new")
    (dest / "link").symlink_to("old")
    image = packed(source, "gzip")
    log = work / "log"
    keel("sync", image, dest, under=["strace", "-f", "-o", log, "-P", gone, "-e", f"trace={call}",
                                     "-e", f"inject={call}:error=ENOENT:when=1"])
    assert "(INJECTED)" in log.read_text()
    assert_same(dest, source, ignore=["mtime"])


@pytest.mark.parametrize("form", ["directory", "gzip"])
@pytest.mark.parametrize("pattern", [".git", "/.*", ".git/"])
def test_a_source_that_its_excludes_leave_empty_needs_force(keel, work, form, pattern):
    source, dest = pair(work, {".git/HEAD": "x"}, {"data": "x", "kept/.git/HEAD": "x"})
    args = ["--delete", "--exclude", pattern, packed(source, form), dest]
    error = refused(keel, dest, *args)["error"]
    assert "excludes" in error and "--force" in error
    keel("sync", "--force", *args)
    assert not (dest / "data").exists()


def test_an_excluded_source_needs_force_into_an_image_too(keel, work):
    source, dest = pair(work, {".git/HEAD": "x"}, {"data": "x"})
    ext(work / "disk", dest)
    assert "excludes" in keel("sync", "--delete", "--exclude=.git", source, "disk:/", code=1).err


def test_an_empty_source_is_accepted_if_nothing_would_be_deleted(keel, work):
    source, dest = pair(work, {"a.log": "x"}, {"logs/b.log": "x"})
    assert keel.json("sync", "--delete", "--exclude=*.log", source, dest)["deleted"] == 0


def test_a_fresh_volume_is_empty_too(keel, work):
    dest = build(work / "dest", {"data": "x"})
    ext(work / "disk")
    assert "the source is empty, so" in refused(keel, dest, "--delete", "disk", dest)["error"]
    keel("cp", "dest/data", "disk:/lost+found")
    assert "excludes" in refused(keel, dest, "--delete", "--exclude=*/data", "disk", dest)["error"]
    assert keel.json("sync", "--delete", "disk", dest)["deleted"] == 1


def build_websites(work):
    build(work, {"in/site/index": "new", "www/other/page": "x", "out/site/other/page": "x"})
    return packed(work / "in", "gzip").rename(work / "image")


@pytest.mark.parametrize("source, dest, inside", [
    ("in/site", "www/", ""), ("./in/site", "www//", ""), ("image:/site", "www/", ""),
    ("../in/site", "./", "www")])
def test_rsyncs_way_to_name_a_parent_is_refused(keel, work, source, dest, inside):
    build_websites(work)
    error = refused(keel, work / "www", "--delete", source, dest, cwd=work / inside)["error"]
    assert f" {dest}site " in error and f" {source}/ " in error
    keel("sync", "--delete", "--force", source, dest, cwd=work / inside)
    assert os.listdir(work / "www") == ["index"]


@pytest.mark.parametrize("old", ["old", "longer"])
def test_rsyncs_way_is_refused_where_it_would_only_overwrite(keel, work, old):
    build_websites(work)
    dest = build(work / "top", {"index": old})
    assert " top/site " in refused(keel, dest, "--delete", "in/site", "top/", cwd=work)["error"]
    (dest / "index").write_text("new")
    keel("sync", "--delete", "in/site", "top/")


@pytest.mark.parametrize("source, dest", [
    ("in/site/", "www/"), ("in/site/.", "www/"), ("in/site", "www"), ("in/site", "out/site/"),
    ("in/site", "new/"), ("image:/site/", "www/")])
def test_every_other_spelling_goes_through(keel, work, source, dest):
    build_websites(work)
    keel("sync", "--delete", source, dest)
    assert snapshot(work / dest).keys() == {"index"}


def test_a_trailing_slash_is_accepted_with_an_image_on_either_side(keel, work):
    build_websites(work)
    ext(work / "disk", work / "www")
    keel("sync", "--delete", "in/site", "disk:/")
    assert keel("ls", "disk:/").out.split() == ["index", "lost+found"]
    keel("sync", "--delete", "image", "www/")
    assert os.listdir(work / "www") == ["site"]
