"""Starting inputs for the targets that take no image. Each target's C file describes its format."""
import gzip
import json
import os
import re
import shutil
import struct
from pathlib import Path
from typing import Iterator

from images import tool

FIXTURES = Path(__file__).resolve().parent.parent / "unit/tx/recovery/format1"


def replies() -> Iterator[bytes]:
    """Each client, with a lie that changes nothing at each of several depths."""
    copy = 4
    for client in range(5):
        for wait in 0, 2, 5, 9, 14, 20, 40:
            yield bytes([client]) + struct.pack("<BBHQ", wait, copy, 4, 4)


def accounts() -> Iterator[bytes]:
    yield b"pi\0root:x:0:0:root:/root:/bin/sh\n# note\n+::::::\npi:x:1000:1000::/home/pi:/bin/sh\n"
    yield b"users\0\xef\xbb\xbfusers:x:\r\n\r\nusers:x:4294967294:pi"
    yield b"u+x,go=rX-w,+t,g=u,=0644\0u+x,go=rX-w,+t,g=u,=0644:x:1"


def glob() -> Iterator[bytes]:
    yield b"*.[!a-k]?\\g\0syslog.log"
    yield ".[[:digit:]]é-ü]**[\0.ö[".encode()


def archive_events() -> Iterator[bytes]:
    """Small files, and a large one in two events, each to be spooled or dropped; then a disk."""
    def event(kind: int, body: bytes) -> bytes:
        return struct.pack("<BH", kind, len(body)) + body

    for path in b"kept/file", b"other":
        def file(node: int, size: int, stored: int) -> bytes:
            return struct.pack("<QBQQI", node, 0, size, stored, len(path)) + path + bytes(25)

        yield (event(0, file(2, 5, 5) + file(3, 500_000, 500_000))
               + event(1, file(4, 1 << 33, 30) + struct.pack("<QI", 0, 10))
               + event(2, struct.pack("<QIQI", 4096, 10, (1 << 33) - 10, 10)))
    yield (event(4, struct.pack("<BQQIQI", 1, 1 << 20, 0, 512, 8192, 4096))
           + event(4, struct.pack("<BQ", 1, 1 << 24)))


def indexed() -> Iterator[bytes]:
    """xz in blocks, alone and as two streams; then seekable zstd with and without checksums."""
    text = TEXT.decode()
    for check in "none", "crc32", "sha256":
        stream = tool("xz", "-0", f"-C{check}", f"--block-size={len(TEXT) // 3}", script=text)
        yield stream
        yield stream + bytes(8) + stream
    frame = bytearray(tool("zstd", "--check", script=text))
    frame[4] &= ~4
    for flags, checksum in (0, b""), (0x80, bytes(frame[-4:])):
        table = (struct.pack("<II", len(frame) - 4, len(TEXT)) + checksum) * 3
        table += struct.pack("<IBI", 3, flags, 0x8F92EAB1)
        yield bytes(frame[:-4]) * 3 + struct.pack("<II", 0x184D2A5E, len(table)) + table


def decompress() -> Iterator[bytes]:
    """Two members of each codec, with what may lie between them; then raw deflate."""
    text, skippable = TEXT.decode(), struct.pack("<III", 0x184D2A50, 4, 0)
    for command, between in (("gzip -n", b""), ("bzip2 -1", b""), ("xz -0 -Cnone", bytes(8)),
                             ("zstd --no-check", skippable), ("lz4 --no-frame-crc", skippable),
                             ("lz4 -l", b"")):
        member = tool(*command.split(), script=text)
        yield b"\2" + member + between + member
    member = tool("gzip", "-n", script=text)
    yield b"\0\x1f\x8b\x08\x1c" + bytes(6) + b"\2\0xxname\0comment\0" + member[10:]
    yield b"\0" + member[10:-8]


def index() -> Iterator[bytes]:
    """A plain archive, whole and stripped; one layer; and three that are merged."""
    plain = b"d:./ f:t/a/b h:t/c:t/a/b l:/t/l:../a f:t//a/./b d:t/c"
    layer = b"f:a/.wh.b d:a/b f:.wh.c f:a/.wh..wh..opq f:.wh..wh.plnk/1 h:d:.wh..wh.plnk/1"
    yield b"\0" + plain
    yield b"\3" + plain
    yield b"\1" + layer
    yield b"\2f:a/b/c l:l:/a/../a l:m:l/x | f:m/y h:c:l/b/c | " + layer


def fixture_files(name: str) -> Iterator[tuple[bytes, bytes]]:
    """The byte that chooses a fixture, and the contents of its file of this name."""
    for number, fixture in enumerate(sorted(FIXTURES.glob("*.txt"))):
        for words in map(str.split, fixture.read_text().splitlines()):
            if words[0].startswith("./.keel/") and Path(words[0]).stem == name and words[8] != "-":
                yield bytes([number]), bytes.fromhex(words[8])


def journal() -> Iterator[bytes]:
    torn = sorted(path.name for path in FIXTURES.glob("*.txt")).index("journal-torn.txt")
    return (choice + data[:-4] for choice, data in fixture_files("journal") if choice[0] != torn)


def block_log() -> Iterator[bytes]:
    yield (FIXTURES.parents[2] / "block/log/format1.img").read_bytes()


def progress() -> Iterator[bytes]:
    for choice, log in fixture_files("progress"):
        yield choice + b"".join(log[at:at + 12] + bytes(4) for at in range(0, len(log), 16))


def lines(*numbers: int, ending: bytes = b"\n") -> bytes:
    return b"".join(b"line %d%s" % (number, ending) for number in numbers)


# A tree maps paths to contents, or to a symlink's target. A name that ends in "x" is executable.
Tree = dict[str, bytes | str]
TEXT, NOISE = lines(*range(14)), bytes(range(0, 250, 2))
CHANGES: list[tuple[Tree, Tree]] = [
    ({"a": TEXT}, {"a": lines(0, 99, *range(2, 12), 98, 13)}),
    ({"a": b"no end", "b": lines(1, 2, ending=b"\r\n")},
     {"a": b"no end\nyet", "b": lines(1, 3, ending=b"\r\n")}),
    ({"d/a": TEXT, "gone": b"1\n"}, {"e/b": TEXT + b"more\n", "d": b"2\n"}),
    ({"a": TEXT}, {"a": TEXT, "ax": TEXT, "empty": b""}),
    ({"link": "a", "f": b"1\n"}, {"link": "b", "f": "link", 'sp ace\t"é': b"2\n"}),
    ({"bin": NOISE, "small": b"\0"}, {"bin": NOISE[:70] + b"!" + NOISE[70:], "small": b"\0\1"}),
]


def git(*words: str) -> bytes:
    # Stored blocks let a mutant of base 85 still inflate.
    return tool("git", "-C", "repository", "-c", "core.compression=0", *words)


def git_tree(tree: Tree) -> str:
    shutil.rmtree("files", ignore_errors=True)
    Path("files").mkdir()
    for name, contents in tree.items():
        path = Path("files", name)
        path.parent.mkdir(exist_ok=True)
        if isinstance(contents, str):
            os.symlink(contents, path)
        else:
            path.write_bytes(contents)
            path.chmod(0o755 if name.endswith("x") else 0o644)
    git("--work-tree=../files", "add", "--all")
    return git("write-tree").decode().strip()


def patch() -> Iterator[bytes]:
    reverse, recount, fuzz = b"\1", b"\2", b"\x40"
    tool("git", "init", "-q", "repository")
    empty = git_tree({})

    def diff(old: str, new: str) -> bytes:
        return git("diff", "--binary", "--find-copies-harder", old, new)

    for old, new in ((git_tree(old), git_tree(new)) for old, new in CHANGES):
        yield b"\0" + diff(empty, old) + b"\f" + diff(old, new)
        yield reverse + diff(empty, new) + b"\f" + diff(old, new)

    plain = b"--- a/a.orig\t2001-02-03 04:05:06 +0000\n+++ b/a\t2001-02-03 04:05:07 +0000\n"
    start = diff(empty, git_tree({"a": TEXT})) + b"\f"
    yield fuzz + start + plain + b"@@ -2,3 +2,3 @@\n other\n-line 5\n+five\n line 6\n"
    yield recount + start + plain + \
        b"@@ -1,9 +1,9 @@\n line 0\n-line 1\n line 2\n-- \n2.39\n"
    mail = b"From " + b"1" * 40 + b" Mon Sep 17 00:00:00 2001\nSubject: x\n\n---\nwords\n---\n" \
        b" a | 1 +\n 1 file changed, 1 insertion(+)\n\ndiff --git a/a b/a\n--- a/a\n+++ b/a\n"
    marked = diff(empty, git_tree({"a": b"\xef\xbb\xbf" + lines(0, 1, 2, 1, 2, 0)})) + b"\f"
    yield b"\0" + marked + mail + b"@@ -1,2 +1,3 @@\n line 1\n+new\n line 2\n-- \n2.39\n"
    yield fuzz + start + plain + b"@@ -5,2 +5,2 @@\n line 4\n-line 5\n+five\n" \
        b"@@ -9 +9 @@\n-line 1\n+one\n\n```diff\n...\n```\n- item\n"

    index = b"Index: a\n" + b"=" * 67 + b"\n"
    labels = b"--- a\t(revision 1)\n+++ a\t(working copy)\n"
    special = b"\nProperty changes on: a\n" + b"_" * 67 + b"\nAdded: svn:special\n" \
        b"## -0,0 +1 ##\n+*\nModified: other\n## -1 +1 ##\n-x\n+y\n"
    short = diff(empty, git_tree({"a": b"x\n"})) + b"\f"
    yield b"\0" + short + index + labels + b"@@ -1 +1 @@\n-x\n+link b\n\\ No newline\n" + special
    yield b"\0" + short + index + b"diff --git a/a b/a\ndeleted file mode 100644\n" + b"".join(
        index + b"diff --git a/a b/%s\n%s from a%s\n%s to %s\n" % (to, how, peg, how, to)
        for how, peg, to in ((b"rename", b"", b"b"), (b"copy", b"@1", b"c")))


def oci() -> Iterator[bytes]:
    def blob(number: int, media_type: str, **more: object) -> dict[str, object]:
        return {"mediaType": "application/vnd." + media_type, "digest": f"sha256:${number}",
                "size": f"#{number}", **more}

    def file(name: str, value: object) -> bytes:
        return (name + "\n" + re.sub(r'"(#\d)"', r"\1", json.dumps(value))).encode()

    arm = {"os": "linux", "architecture": "arm", "variant": "v7"}
    manifest = blob(3, "oci.image.manifest.v1+json")
    names = {"io.containerd.image.name": "docker.io/library/app:v2",
             "org.opencontainers.image.ref.name": "v2"}
    layers = [b"\n" + bytes(1024), b"\n" + gzip.compress(bytes(1024), mtime=0)]
    config = {"architecture": "arm",
              "rootfs": {"type": "layers", "diff_ids": ["sha256:$0", "sha256:$0"]}}
    layout = [
        *layers, file("", config),
        file("", {"config": blob(2, "oci.image.config.v1+json"),
                  "layers": [blob(0, "oci.image.layer.v1.tar"),
                             blob(1, "docker.image.rootfs.foreign.diff.tar.gzip", urls=["u"])]}),
        file("", {"manifests": [manifest | {"platform": arm},
                                manifest | {"platform": {"os": "linux", "architecture": "386"}}]}),
        file("index.json", {"manifests": [blob(4, "oci.image.index.v1+json", annotations=names),
                                          manifest]}),
        file("oci-layout", {"imageLayoutVersion": "1.0.0"})]
    new = file("manifest.json", [{"Config": "blobs/sha256/$2", "RepoTags": ["app:v2", "b/c:d"],
                                  "Layers": ["blobs/sha256/$0", "blobs/sha256/$1"]}])
    old = [b"a/layer.tar" + layers[0], layers[1], file("$0.json", {}), file("c.json", config),
           file("manifest.json", [{"Config": "c.json", "LayerSources": {"sha256:$0": {"urls": []}},
                                   "Layers": ["a/layer.tar", "blobs/sha256/$1"]}]),
           file("repositories", {"app": {"v2": "$0"}})]
    yield b"app:v2\nlinux/arm\n" + b"\f".join(layout)
    yield b"sha256:$3\nlinux/i386\n" + b"\f".join([*layout, new])
    yield b"\n\n" + b"\f".join(old)
