"""Tar and cpio archives give the trees that GNU tar and GNU cpio extract from them."""

import os
import random
import subprocess
import tarfile
from dataclasses import replace

import pytest

from harness import IS_ROOT, LONG, corpus, tool
from syncing import ACL_ACCESS, ACL_DEFAULT, CAP_NET_RAW, acl, refused
from trees import Dir, File, HardLink, assert_same, build, noise, sample, snapshot, varied

SEEDS = range(40 if LONG else 1)
CODECS = ["gzip", "xz", "zstd", "bzip2", "lz4"]
XATTRS = ["--xattrs", "--xattrs-include=*"]
GNU_PAX = ["tar", "-Hpax", *XATTRS, "--sparse"]

# Each writer's command, and whether its format holds only a small tree.
TAR_WRITERS = {
    "v7": (["tar", "-Hv7"], True),
    "ustar": (["tar", "-Hustar"], True),
    "oldgnu": (["tar", "-Holdgnu", "--sparse"], False),
    "gnu": (["tar", "-Hgnu", "--sparse", "--label=volume"], False),
    "incremental": (["tar", "-Hgnu", "--incremental"], False),
    "pax-0.0": ([*GNU_PAX, "--sparse-version=0.0"], False),
    "pax-0.1": ([*GNU_PAX, "--sparse-version=0.1", "--pax-option=comment=global"], False),
    "pax-1.0": ([*GNU_PAX, "--sparse-version=1.0", "--incremental", "--label=volume"], False),
    "bsdtar": (["bsdtar"], False),
    "bsdtar-pax": (["bsdtar", "--format=pax"], False),
    "bsdtar-gnu": (["bsdtar", "--format=gnutar"], False),
}


def gnu_tar(archive, dest, *options):
    dest.mkdir()
    tool("tar", "-xpf", archive, "-C", dest, "--numeric-owner", "--delay-directory-restore",
         *XATTRS, *options)
    return dest


def gnu_cpio(archive, dest):
    dest.mkdir()
    tool("cpio", "-idmu", "-F", archive, "-D", dest)
    return dest


def cpio_of(tree, form="newc"):
    names = "\0".join(sorted(snapshot(tree)))
    return output("cpio", "-o0", "--renumber-inodes", "-H", form, data=os.fsencode(names + "\0"),
                  cwd=tree)


def output(*command, data=b"", **options):
    return subprocess.run(command, input=data, capture_output=True, check=True, **options).stdout


def compressed(data, codec):
    return output(codec, "-1", "-c", data=data) if codec else data


def pipe_of(data):
    """A pipe that holds `data`, for which it must have room."""
    reader, writer = os.pipe()
    os.write(writer, data)
    os.close(writer)
    return open(reader, "rb")


def sync_piped(keel, archive, dest):
    with subprocess.Popen(["cat", archive], stdout=subprocess.PIPE) as cat:
        keel("sync", "-", dest, stdin=cat.stdout)


def assert_extracts_as(keel, archive, want, undated=()):
    """From the file and from a pipe. The oracle does not restore the times of `undated` kinds."""
    def entries(tree):
        return {path: replace(entry, mtime=0) if entry.kind in undated else entry
                for path, entry in snapshot(tree).items()}

    keel("sync", archive, "from-file")
    assert_same(entries(keel.cwd / "from-file"), entries(want))
    sync_piped(keel, archive, "from-pipe")
    assert_same(entries(keel.cwd / "from-pipe"), entries(want))


@pytest.fixture
def work(work, memory):
    """In memory, where barriers cost nothing, unless tmpfs is too old to hold user xattrs."""
    try:
        os.setxattr(memory, "user.probe", b"")
    except OSError:
        return work
    return memory


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("writer", TAR_WRITERS)
def test_a_random_tree_comes_out_as_under_gnu_tar(keel, work, writer, seed):
    command, small = TAR_WRITERS[writer]
    rng, archive = random.Random(f"{writer}{seed}"), work / "archive"
    spec = varied(rng, IS_ROOT, small)
    # bsdtar 3.6 cuts the long name of a sparse file if it is not UTF-8, and so breaks links to it.
    for path, node in spec.items():
        if command[0] == "bsdtar" and isinstance(node, File) and "\udcff" in path and \
                len(os.fsencode(path)) > 98:
            node.data, node.size = b"no holes", None
    tree = build(work / "tree", spec)
    tool(*command, "-cf", archive, "-C", tree, ".", env=os.environ | {"LC_ALL": "C.UTF-8"})
    want = gnu_tar(archive, work / "want")
    archive.write_bytes(compressed(archive.read_bytes(), rng.choice([None] * 3 + CODECS)))
    assert_extracts_as(keel, archive, want)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_so_does_one_from_python_for_an_ordinary_user(user, work, form, seed):
    tree = build(work / "tree", varied(random.Random(f"{form}{seed}")))
    user.own(tree)
    with tarfile.open(work / "archive", "w", format=form) as archive:
        archive.add(tree, ".")
    assert_extracts_as(user, work / "archive", gnu_tar(work / "archive", work / "want"))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", ["newc", "crc", "odc", "bin"])
def test_a_random_tree_comes_out_as_under_gnu_cpio(keel, work, form, seed):
    tree = build(work / "tree", varied(random.Random(f"{form}{seed}"), IS_ROOT, small=True))
    (work / "archive").write_bytes(cpio_of(tree, form))
    want = gnu_cpio(work / "archive", work / "want")
    assert_extracts_as(keel, work / "archive", want, undated=["directory", "symlink"])
    assert_same(work / "from-file", tree, ignore=["xattrs"])


@pytest.mark.parametrize("form", ["newc", "odc"])
def test_cpio_holds_special_files(keel, work, form):
    spec = {name: node for name, node in sample(IS_ROOT).items() if name != "dev/disk"}
    tree = build(work / "tree", spec)
    (work / "archive").write_bytes(cpio_of(tree, form))
    keel("sync", "archive", "dest")
    assert_same(work / "dest", tree, ignore=["xattrs"])


def test_the_parts_of_an_initramfs_are_merged(keel, work):
    want, chain = {}, b""
    for number, codec in enumerate([None, *CODECS, None]):
        spec = {"init": str(number), f"lib/{number}": noise(5000, number),
                f"lib/link{number}": HardLink(f"lib/{number}")}
        chain += compressed(cpio_of(build(work / f"part{number}", spec)), codec) + bytes(number)
        want |= spec
    (work / "initrd").write_bytes(chain)
    assert_extracts_as(keel, work / "initrd", build(work / "want", want))


@pytest.mark.parametrize("writer", [["tar", "--acls", *XATTRS], ["tar", "--acls"], ["bsdtar"]],
                         ids=["binary", "gnu-text", "bsdtar-text"])
def test_acls_are_kept(keel, work, writer):
    tree = build(work / "tree", {
        "file": File(mode=0o755, xattrs={ACL_ACCESS: acl(54321, 4)}),
        "dir": Dir(xattrs={ACL_ACCESS: acl(0, 0), ACL_DEFAULT: acl(54322, 7)}),
        "dir/plain": "inherits nothing"})
    tool(*writer, "-cf", work / "archive", "-C", tree, ".")
    assert_extracts_as(keel, work / "archive", tree)


def test_the_names_in_an_acl_are_this_machines_or_skipped(keel, work):
    tree = build(work / "tree", {"file": File(mode=0o755, xattrs={ACL_ACCESS: acl(1, 4)})})
    tool("tar", "--acls", "-cf", work / "names", "-C", tree, ".")
    names = (work / "names").read_bytes()
    assert b"user:daemon:r--" in names
    assert_extracts_as(keel, work / "names", tree)

    (work / "unknown").write_bytes(names.replace(b"user:daemon:", b"user:no-one:"))
    assert keel.json("sync", "unknown", "dest")["skipped"]["xattrs"] == 1
    assert tool("getfacl", "-c", work / "dest/file").count("user:") == 1
    assert "left out" in keel("export", "unknown", "-o", "again.tar").err


def test_a_name_that_many_acls_have_is_looked_up_once(keel, work):
    with tarfile.open(work / "archive", "w") as archive:
        for number in range(5000):
            member = tarfile.TarInfo(str(number))
            member.pax_headers = {"SCHILY.acl.access": "user:no-one:r--"}
            archive.addfile(member)
    assert len(keel("ls", "archive").out.split()) == 5000


def test_a_git_archive_is_read(keel, work):
    tree = build(work / "tree", {"src/main.c": "int main;", "n" * 120: "long"})
    git = ["git", "-C", tree, "-c", "user.name=n", "-c", "user.email=n@example.org"]
    for words in "init", "add .", "commit -m first", "archive -o ../archive HEAD":
        tool(*git, *words.split())
    assert_extracts_as(keel, work / "archive", gnu_tar(work / "archive", work / "want"))


def test_global_records_apply_as_in_gnu_tar(keel, work):
    tree = build(work / "tree", {"a": "a", "b": File("b", mtime=-5)})
    tool("tar", "-Hpax", "--pax-option=mtime=77,gid=88", "-cf", work / "archive", "-C", tree, ".")
    assert_extracts_as(keel, work / "archive", gnu_tar(work / "archive", work / "want"))
    assert (work / "from-file/a").stat().st_mtime == 77


@pytest.mark.root
def test_an_owner_of_minus_one_is_left_to_root(keel, work):
    with tarfile.open(work / "archive", "w", format=tarfile.GNU_FORMAT) as archive:
        for uid, gid in (2**32 - 1, 5), (5, 2**32 - 1):
            member = tarfile.TarInfo(str(uid))
            member.uid, member.gid = uid, gid
            archive.addfile(member)
    assert_extracts_as(keel, work / "archive", gnu_tar(work / "archive", work / "want"))


def test_no_volume_of_a_multi_volume_tar_is_taken_for_a_tree(keel, work):
    tree, dest = build(work / "tree", {"f": noise(30000)}), build(work / "dest", {"old": "old"})
    for form in "gnu", "pax":
        tool("tar", "-H", form, "-cM", "-L20", "-f", work / "1", "-f", work / "2", "-C", tree, ".")
        for volume, words in ("1", "truncated"), ("2", "multi-volume"):
            report = refused(keel, dest, "--delete", volume, dest, code=2)
            assert words in report["error"]


@pytest.mark.parametrize(("start", "command"), [
    (b"!<arch>\ndebian-binary", "dpkg-deb"), (b"\xed\xab\xee\xdb", "rpm2cpio"),
    (b"\x1f\x9d\x90", "gzip"), (b"LZIP\1", "lzip"), (b"]\0\0\x80", "xz"),
    (b"\x89LZO\0", "lzop"), (b"Rar!\x1a\7", "unrar")])
def test_another_kind_of_archive_is_refused_with_advice(keel, work, start, command):
    (work / "archive").write_bytes(start + bytes(100))
    assert f"`{command} " in keel("ls", "archive", code=2).err


def test_an_empty_tar_is_a_tree_but_a_blank_disk_is_not(keel, work):
    tool("tar", "-cf", work / "empty", "-T", os.devnull)
    assert keel("ls", "empty").out == ""
    tool("truncate", "-s", "1M", work / "blank")
    refused(keel, build(work / "dest", {"old": "old"}), "--delete", "--force", "blank", "dest",
            code=2)


def test_an_export_reads_back(keel, work):
    spec = dict(varied(random.Random(1), IS_ROOT))
    spec["names"] = File(xattrs={"user.caf\u00e9 au lait%20": b"1"})
    spec["acl"] = Dir(xattrs={ACL_ACCESS: acl(1, 4), ACL_DEFAULT: acl(2**32 - 2, 7)})
    if IS_ROOT:
        spec["ping"] = File("x", xattrs={"security.capability": CAP_NET_RAW})
    tree = build(work / "tree", spec)
    keel("export", tree, "-o", "archive.tar")
    assert_extracts_as(keel, work / "archive.tar", tree)


@pytest.mark.parametrize("codec", [None, *CODECS])
@pytest.mark.parametrize("form", ["tar", "cpio"])
def test_a_cut_download_changes_nothing(keel, work, form, codec):
    """The unit tests try every cut. Without KEEL_LONG, this tries a few of them."""
    tree = build(work / "tree", {"a": "one", "b": "two"})
    dest = build(work / "dest", {"a": "old", "b": "old"})
    if form == "tar":
        data = output("tar", "-cb1", "-C", tree, "a", "b")
    else:
        data = cpio_of(tree)
        data = data[:data.index(b"TRAILER!!!") + 14]
    data = compressed(data, codec)
    boundaries = [] if codec else [1024, 2048, 2560] if form == "tar" else [116, 232]
    for cut in range(len(data)) if LONG else [*boundaries, len(data) // 2, len(data) - 1]:
        (work / "cut").write_bytes(data[:cut])
        refused(keel, dest, "--delete", "cut", dest, code=2)
        with pipe_of(data[:cut]) as pipe:
            refused(keel, dest, "--delete", "-", dest, code=2, stdin=pipe)
    with pipe_of(data) as pipe:
        keel("sync", "--delete", "-", dest, stdin=pipe)
    assert_same(dest, tree)


def digest_of(path):
    return tool("sha256sum", path).split()[0]


def test_a_tar_without_an_end_marker_needs_a_digest_or_a_codec(keel, work):
    tree = build(work / "tree", {"a": "one"})
    data = output("tar", "-cb1", "-C", tree, "a")[:-1024]
    (work / "plain").write_bytes(data)
    (work / "packed").write_bytes(compressed(data, "gzip"))
    (work / "legacy").write_bytes(output("lz4", "-l", "-c", data=data))
    for name in "plain", "legacy":
        assert "--sha256" in keel("sync", name, "dest", code=2).err
        keel("sync", "--sha256", digest_of(work / name), name, f"from-{name}")
        assert_same(work / f"from-{name}", tree)
    assert_extracts_as(keel, work / "packed", tree)


@pytest.mark.parametrize("form", ["tar", "cpio"])
def test_endless_zeros_after_an_archive_meet_a_limit(keel, work, form):
    tree = build(work / "tree", {"a": "one"})
    (work / "archive").write_bytes(cpio_of(tree) if form == "cpio" else
                                   output("tar", "-c", "-C", tree, "a"))
    with subprocess.Popen(["cat", work / "archive", "/dev/zero"], stdout=subprocess.PIPE) as cat:
        assert "256 MiB" in keel("sync", "-", "dest", stdin=cat.stdout, code=1).err
        cat.kill()
    assert not (work / "dest").exists()


@pytest.mark.root
def test_the_corpus_comes_out_as_under_gnu_tar_and_cpio(keel, work):
    unlike_gnu = {"pax-global-records.tar", "sparse-formats.tar"}
    archives = [path for kind in ("tar", "cpio") for path in sorted((corpus() / kind).iterdir())
                if path.name not in unlike_gnu and (LONG or "1000-files" not in path.name)]
    assert archives
    for number, archive in enumerate(archives):
        extract = gnu_tar if archive.parent.name == "tar" else gnu_cpio
        want, got = extract(archive, work / f"want{number}"), work / f"got{number}"
        unmarked = archive.name == "test_compat_tar_hardlink_1.tar"
        keel("sync", *["--sha256", digest_of(archive)] * unmarked, archive, got)
        # A parent that is only implied has a time that is made up.
        trees = [{path: replace(entry, mtime=0) if entry.kind == "directory" else entry
                  for path, entry in snapshot(tree).items()} for tree in (got, want)]
        assert_same(*trees)


def test_the_corpus_files_that_gnu_tar_fails_on(keel, work):
    # Its extents are not whole blocks, as GNU tar needs them to be.
    archive = corpus() / "tar/sparse-formats.tar"
    (work / "want").mkdir()
    tool("bsdtar", "-xpf", archive, "--numeric-owner", "-C", work / "want")
    assert_extracts_as(keel, archive, work / "want")
    # GNU tar gives the first two names, and takes an empty global path for the others' name.
    names = keel("ls", corpus() / "tar/pax-global-records.tar").out.split()
    assert names == ["file2", "file3", "file4", "global1"]
