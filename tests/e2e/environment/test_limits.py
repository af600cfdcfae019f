"""Every command, at the limits of descriptors, paths, names and file sizes."""

import base64
import io
import json
import os
import signal
import tarfile

import pytest

from e2fsprogs import ext, fsck
from editing import change_set
from harness import LONG, finish, mksquashfs, tool
from syncing import packed, pair
from trees import File, Symlink, assert_same, build, noise, snapshot

GIB, TIB = 1 << 30, 1 << 40
PATH_MAX = 4096


@pytest.fixture
def work(memory):
    return memory


@pytest.fixture(params=["directory", "image"])
def root(request, work):
    """A place to write to, which does not exist yet."""
    if request.param == "directory":
        yield "root"
        return
    yield f"{ext(work / 'disk.img', size='32M').name}:/root"
    fsck(work / "disk.img")


def descriptors(count):
    return {"under": ["prlimit", f"--nofile={count}"]}


def files_in(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        return {item.name: members.extractfile(item).read() for item in members if item.isfile()}


def dig(top, names):
    """Make each directory in the one before, with a file that holds its level. Opens the last."""
    fd = os.open(top, os.O_RDONLY)
    for level, name in enumerate(names):
        os.mkdir(name, dir_fd=fd)
        below = os.open(name, os.O_RDONLY, dir_fd=fd)
        os.close(fd)
        fd = below
        with open(os.open("f", os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=fd), "w") as file:
            file.write(str(level))
    return fd


@pytest.mark.parametrize("root", ["directory", pytest.param("image", marks=pytest.mark.long)],
                         indirect=True)
def test_256_descriptors_do_for_trees_that_are_wider_and_deeper_than_path_max(keel, work, root):
    def run(*args):
        return keel(*args, **descriptors(256))

    def held(place):
        return files_in(run("export", place).data)

    name, count = "d" * 15, 270
    wide = [f"w{number}" for number in range(count)]
    source = build(work / "src", {f"{subdir}/f": "old\n" for subdir in wide})
    os.close(dig(source, [name] * count))
    deep = {f"{name}/" * (level + 1) + "f": str(level).encode() for level in range(count)}
    assert max(map(len, deep)) > PATH_MAX
    files = deep | {f"{subdir}/f": b"old\n" for subdir in wide}

    run("sync", source, root)
    assert held(root) == files
    assert set(run("ls", "-R", root).out.split()) > set(files)
    assert json.loads(run("sync", "--json", "--delete", source, root).out)["replaced"] == 0

    (work / "diff").write_text("".join(
        f"--- a/{subdir}/f\n+++ b/{subdir}/f\n@@ -1 +1 @@\n-old\n+new\n" for subdir in wide))
    run("patch", "-C", root, "diff")
    run("apply", "-C", root, change_set(work, *(
        {"op": "replace", "path": f"{subdir}/f", "find": "new", "replace": "newer"}
        for subdir in wide)))
    run("mkdir", "-p", f"{root}/to", *(f"{root}/{subdir}/sub" for subdir in wide))
    run("mv", *(f"{root}/{subdir}" for subdir in wide), f"{root}/to")
    run("cp", "-a", f"{root}/{name}", f"{root}/to")
    run("rm", "-r", f"{root}/{name}")
    run("sync", root, "out")
    assert held("out") == {f"to/{path}": data.replace(b"old", b"newer")
                           for path, data in files.items()}


@pytest.mark.parametrize("form", [pytest.param("directory", marks=pytest.mark.long), "lz4"])
def test_no_more_workers_start_than_there_are_descriptors_for(keel, work, form):
    source = build(work / "src", {"big": noise(1024) * (48 << 10)} | {
        f"{number}/a/b/c/d/e/f": noise(30000) for number in range(1500 * LONG)})
    keel("sync", "-j64", packed(source, form), "dest", **descriptors(64))
    assert_same(work / "dest", source)


@pytest.mark.parametrize("command", [
    "sync --delete src dest", "mkdir -p dest/p/q dest/d/r",
    *(pytest.param(command, marks=pytest.mark.long) for command in [
        "sync --delete src.lz4.sqfs dest", "cp -a src/d src/new dest", "mv dest/d dest/f dest/old",
        "rm -r dest/d dest/old", "apply -C dest set.json"])])
def test_too_few_descriptors_are_named_and_change_nothing(keel, work, command):
    source, dest = pair(work, {"f": "new", "d/g": "new", "new/a/b": ""},
                        {"f": "old", "d/g": "old", "old/a/b": ""})
    packed(source, "lz4")
    change_set(work, {"op": "mkdir", "path": "p/q"}, {"op": "remove_all", "path": "old"})
    before, count = snapshot(dest), 4
    while (result := keel(*command.split(), code=None, **descriptors(count))).code:
        assert result.code == 1 and "too many open files" in result.err
        assert_same(dest, before)
        count += 1
    assert 4 < count < 64 and not result.err


def test_a_root_with_more_ancestors_than_descriptors_is_refused(keel, work):
    dest = work / ("a/" * 100)
    dest.mkdir(parents=True)
    source = build(work / "src", {"f": ""})
    for place in (dest, work / ("b/" * 100)):
        assert "above its root" in keel("sync", source, place, code=1, **descriptors(100)).err
    assert (os.listdir(dest), sorted(os.listdir(work))) == ([], ["a", "src"])


def test_an_operand_beyond_path_max_is_refused(keel, work, root):
    build(work / "src", {"f": ""})
    keel("sync", "src", root)
    path = "/".join(["d" * 200] * 21)
    far = f"{root}/{path}"
    for args in (["sync", "src", far], ["cp", "src/f", far], ["mv", f"{root}/f", far],
                 ["mkdir", "-p", far], ["rm", far], ["patch", "-C", far, "diff"]):
        (work / "diff").write_text("--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+1\n")
        assert "too long" in keel.json(*args, code=1)["error"]
    ops = change_set(work, {"op": "mkdir", "path": path})
    assert "4095 bytes" in keel("apply", "-C", root, ops, code=2).err
    assert keel("ls", root).out == "f\n"


def test_a_working_directory_beyond_path_max(keel, work):
    fd = dig(work, ["d" * 250] * 17)
    there = {"preexec_fn": lambda: os.fchdir(fd)}
    keel("sync", build(work / "src", {"a": "new"}), "dest", **there)
    assert keel("cat", "dest/a", **there).out == "new"
    assert "working directory: file name too long" in keel("rm", "f", code=1, **there).err
    assert sorted(os.listdir(fd)) == ["dest", "f"]
    os.close(fd)


NAMES = [os.fsdecode(name) for name in (
    b"n" * 255, b"\xff" * 255, "\u20ac".encode() * 85, b"new\nline", b"\n", b"latin\xe9", b"\\x41")]


def exact(item):
    encoded = item.get("path_base64")
    return os.fsdecode(base64.b64decode(encoded)) if encoded else item["path"]


def quoted(path):
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def test_a_name_is_any_255_bytes(keel, work, root):
    def changed(*args):
        result = keel(*args, "-v", "--json")
        assert result.data.isascii() and result.data.count(b"\n") == 1
        return {exact(change) for change in result.json["changes"]}

    spec = {f"{name}/{name}": "old\n" for name in NAMES}
    source = build(work / "src", spec)
    assert changed("sync", packed(source, "zstd"), root) == {*NAMES, *spec}
    subdirs, files = [f"{root}/{name}" for name in NAMES], [f"{root}/{path}" for path in spec]

    (work / "diff").write_text("".join(
        f"--- {quoted('a/' + path)}\n+++ {quoted('b/' + path)}\n@@ -1 +1 @@\n-old\n+new\n"
        for path in spec))
    assert changed("patch", "-C", root, "diff") == set(spec)
    assert keel("cat", *files).out == "new\n" * len(NAMES)
    keel("mkdir", f"{root}/copy", f"{root}/moved")
    keel("cp", *files, f"{root}/copy")
    keel("mv", *subdirs, f"{root}/moved")
    gone = [f"{root}/moved/{path}" for path in spec]
    assert changed("rm", *gone) == set(gone)
    assert exact(keel.json("rm", gone[1], code=1)) == gone[1]
    assert all(keel("rm", path, code=1).err.count("\n") == 1 for path in gone[3:5])
    keel("apply", "-C", root, change_set(work, *(
        {"op": "symlink", "path": f"moved/{name}/{name}", "target": name}
        for name in NAMES[2:5])))

    want = build(work / "want", {f"copy/{name}": "new\n" for name in NAMES} | {
        f"moved/{name}/{name}": Symlink(name) for name in NAMES[2:5]})
    for name in NAMES:
        (want / "moved" / name).mkdir(exist_ok=True)
    keel("export", root, "-o", NAMES[1])
    (work / "got").mkdir()
    tool("tar", "-xC", work / "got", input=(work / NAMES[1]).read_bytes())
    assert_same(work / "got", want, ["mtime"])


def test_a_name_of_256_bytes_is_refused(keel, work, root):
    build(work / "src", {"f": ""})
    keel("sync", "src", root)
    name = "n" * 256
    (work / "diff").write_text(f"--- /dev/null\n+++ b/new/{name}\n@@ -0,0 +1 @@\n+1\n")
    for args in (["sync", "src", f"{root}/new/{name}"], ["cp", "src/f", f"{root}/{name}"],
                 ["mv", f"{root}/f", f"{root}/{name}"], ["mkdir", "-p", f"{root}/new/{name}"],
                 ["apply", "-C", root, change_set(work, {"op": "mkdir", "path": f"new/{name}"})],
                 ["patch", "-C", root, "diff"], ["export", root, "-o", name]):
        result = keel(*args, code=None)
        assert result.code in (1, 2) and ("too long" in result.err or "255" in result.err), args
    assert keel("ls", root).out == "f\n" and not list(work.glob("nnn*"))


def edges(size):
    """Data at both ends, and on each side of 2 GiB and 4 GiB."""
    pieces = {0: b"first", 2 * GIB - 2: b"sign", 4 * GIB - 4096: noise(4095), size - 1: b"$"}
    return File(pieces, size=size)


def assert_edges(subdir, sizes):
    for name, size in sizes.items():
        with open(subdir / name, "rb") as file:
            info = os.fstat(file.fileno())
            assert (info.st_size, info.st_blocks * 512 < 8 << 20) == (size, True)
            image = {at + index: byte for at, piece in edges(size).data.items()
                     for index, byte in enumerate(piece)}
            for at in edges(size).data:
                span = range(max(at - 16, 0), min(at + 4200, size))
                assert os.pread(file.fileno(), len(span), span.start) == bytes(
                    image.get(offset, 0) for offset in span)


AROUND_4_GIB = {"below": 4 * GIB - 1, "at": 4 * GIB, "above": 4 * GIB + 1}


def test_files_of_about_4_gib_and_of_1_tib_keep_their_edges_and_holes(keel, work, root):
    sizes = AROUND_4_GIB | {"huge": TIB, "n" * 255: TIB}
    source = build(work / "src", {name: edges(size) for name, size in sizes.items()})
    keel("sync", source, f"{root}/sync")
    assert keel.json("sync", source, f"{root}/sync")["unchanged"] == len(sizes)
    keel("cp", "-r", f"{root}/sync", f"{root}/cp")
    keel("apply", "-C", root, change_set(work, {"op": "mkdir", "path": "apply"}, *(
        {"op": "write", "path": f"apply/{name}", "from_file": f"src/{name}"} for name in sizes)))
    assert {item["path"]: item["size"] for item in
            keel.json("ls", f"{root}/apply")["entries"]} == sizes

    keel("sync", root, "out")
    for subdir in ("sync", "cp", "apply"):
        assert_edges(work / "out" / subdir, sizes)
    (work / "untarred").mkdir()
    tool("tar", "-xC", work / "untarred", input=keel("export", f"{root}/sync").data)
    assert_edges(work / "untarred", sizes)

    with open(source / "above", "r+b") as file:
        os.pwrite(file.fileno(), b"!", 4 * GIB)
    assert keel.json("sync", source, f"{root}/sync")["replaced"] == 1
    keel("rm", "-r", root)


@pytest.mark.long
@pytest.mark.parametrize("form", ["squashfs", "ext2", "ext4"])
def test_files_of_about_4_gib_in_images_that_others_made(keel, work, form):
    source = build(work / "src", {name: edges(size) for name, size in AROUND_4_GIB.items()})
    image = (mksquashfs(source, work / "image", "-comp", "lz4", "-b", "1M") if form == "squashfs"
             else ext(work / "image", source, form))
    keel("sync", image, f"{ext(work / 'disk.img', size='32M')}:/")
    fsck(work / "disk.img")
    for origin in (image, work / "disk.img"):
        keel("sync", origin, f"{origin}.out")
        assert_edges(work / f"{origin}.out", AROUND_4_GIB)
    (work / "untarred").mkdir()
    tool("tar", "-xC", work / "untarred", input=keel("export", image).data)
    assert_edges(work / "untarred", AROUND_4_GIB)
    with keel.start("cat", f"{image}:/above") as process:
        tool("cmp", "-", source / "above", stdin=process.stdout)


@pytest.mark.root
def test_linux_reads_the_large_files_that_keel_wrote(keel, work, mounts):
    sizes = AROUND_4_GIB | {"huge": TIB}
    keel("sync", build(work / "src", {name: edges(size) for name, size in sizes.items()}),
         f"{ext(work / 'disk.img')}:/")
    fsck(work / "disk.img")
    assert_edges(mounts.image(work / "disk.img"), sizes)


def test_a_file_that_the_volume_cannot_hold_is_refused(keel, work):
    image = ext(work / "disk.img", None, "ext3", "8M", "-b", 1024)
    source = build(work / "src", {"a": "", "huge": edges(TIB)})
    assert "at most 17247252480 bytes" in keel("sync", source, f"{image}:/", code=1).err
    assert keel("ls", image).out == "lost+found\n"
    fsck(image)


def test_a_file_too_large_to_edit_in_memory_is_refused_but_can_be_renamed(keel, work):
    root = build(work / "root", {"f": File("old\n", size=TIB)})
    (work / "diff").write_text("--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n")
    ops = change_set(work, {"op": "replace", "path": "f", "find": "old", "replace": "new"})
    for args in (["patch", "diff"], ["apply", ops]):
        report = keel.json(*args, "-C", root, code=1)
        assert (report["kind"], report["path"]) == ("limit", "f")
        assert "--max-input" in report["error"]
    (work / "diff").write_text(
        "diff --git a/f b/g\nsimilarity index 100%\nrename from f\nrename to g\n")
    keel("patch", "-C", root, "diff")
    assert (root / "g").stat().st_size == TIB


def test_a_reader_that_leaves_ends_a_command_with_a_terabyte_to_go(keel, work, root):
    keel("sync", build(work / "src", {"data": noise(1 << 20), "huge": edges(TIB)}), root)
    for args in (["cat", f"{root}/huge"], ["cat", "--json", f"{root}/huge"], ["export", root]):
        process = keel.start(*args)
        assert process.stdout.read(1)
        process.stdout.close()
        result = finish(process, None)
        assert result.code == -signal.SIGPIPE or (result.code == 1 and "cannot write" in result.err)


@pytest.mark.parametrize("flags", [["-v"], pytest.param(["--json"], marks=pytest.mark.long)])
def test_a_closed_pipe_does_not_stop_a_change_half_way(keel, work, root, flags):
    reader, writer = os.pipe()
    os.close(reader)
    names = [f"{'n' * 100}{number}" for number in range(100)]  # more than stdio holds back
    source = build(work / "src", dict.fromkeys(names, ""))
    (work / "diff").write_text("".join(
        f"--- /dev/null\n+++ b/p/{name}\n@@ -0,0 +1 @@\n+1\n" for name in names))
    ops = change_set(work, *({"op": "mkdir", "path": f"a/{name}"} for name in names))
    count = 0
    for added, args in [(101, ["sync", source, f"{root}/s"]), (101, ["cp", "-r", source, root]),
                        (101, ["patch", "-C", root, "diff"]), (101, ["apply", "-C", root, ops]),
                        (1, ["mkdir", f"{root}/m"]), (101, ["cp", "-r", source, f"{root}/m"]),
                        (-102, ["rm", "-r", f"{root}/m"])]:
        code = keel(*args, *flags, code=None, stdout=writer, stderr=writer).code
        count += added
        assert (code, len(keel("ls", "-R", root).out.split())) == (0, count), args
    os.close(writer)
