"""The tiny EROFS images in tests/data/erofs, which Debian 12's mkfs.erofs cannot make.

All hold one tree. To make them again, as root:

    PYTHONPATH=. python3 tests/e2e/lib/erofs_samples.py
"""

import random
import struct
from pathlib import Path

from erofs_tools import assert_has, mkerofs
from harness import CHECKOUT, open_tmpdir
from trees import MTIME, Dir, File, HardLink, Node, Special, Symlink, build, noise

DIRECTORY = CHECKOUT / "tests/data/erofs"
UUID = "6b65656c-6572-4f66-8073-0123456789ab"
PREFIX = "--xattr-prefix=user.long.prefix."

# The options of each, and the features that it is there for.
SAMPLES = {
    "plain": (f"-b512 {PREFIX} -Exattr-name-filter",
              "block=512 compact extended flat inline inline-xattr shared-xattr acl "
              "long-prefix xattr-filter"),
    "chunks": ("-b1024 --chunksize=1024", "block=1024 block-map hole"),
    "lz4-tails": ("-b512 -zlz4 -C512 -Eztailpacking",
                  "lz4 zero-padding 2-byte-entries 4-byte-entries inline-cluster shifted"),
    "lz4-fragments": (f"-b512 -zlz4hc -C2048 -Efragments {PREFIX}",
                      "lz4 big-cluster fragment whole-fragment interlaced long-prefix"),
    "lz4-dedupe": ("-b512 -zlz4 -C1024 -Ededupe", "lz4 full-index partial-reference"),
    "lzma-dedupe": ("-b512 -zlzma -C1024 -Ededupe,fragments", "lzma partial-reference fragment"),
    "deflate-dedupe": ("-b512 -zdeflate -C1024 -Ededupe,ztailpacking",
                       "deflate partial-reference inline-cluster"),
    "zstd-dedupe": ("-b512 -zzstd -C1024 -Ededupe", "zstd big-cluster partial-reference"),
    "all-fragments": ("-b2048 -zlzma -C8192 -Eall-fragments",
                      "block=2048 checksum lzma whole-fragment"),
    "mixed": ("-b512 -zlz4:lzma:deflate:zstd -C2048 --compress-hints=HINTS",
              "lz4 lzma deflate zstd"),
}
HINTS = "1024 1 text\n2048 2 edited\n512 3 mixed\n"


def prose(size: int, seed: int = 0) -> bytes:
    """Repeatable bytes that compress to about a third."""
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(2, 6)).hex().encode() for _ in range(60)]
    return b" ".join(rng.choices(words, k=size // 5 + 1))[:size]


def acl(*entries: tuple[int, int, int]) -> bytes:
    """From (tag, permissions, id)."""
    return struct.pack("<I", 2) + b"".join(struct.pack("<2Hi", *entry) for entry in entries)


def tree(privileged: bool = True) -> dict[str, Node | HardLink | bytes]:
    """Without privilege, it leaves out the directory "root"."""
    text = prose(13_000)
    shared = {"user.shared": b"stored once for all of them"}
    access = acl((1, 6, -1), (2, 4, 70000), (4, 4, -1), (16, 4, -1), (32, 4, -1))
    spec: dict[str, Node | HardLink | bytes] = {
        "text": File(text, xattrs=shared | {"user.long.prefix.a": b"1", "user.empty": b""}),
        "edited": File(text[:1500] + prose(1700, 1) + text[:900] + prose(2300, 2), xattrs=shared),
        "mixed": File(prose(1700, 3) + noise(1900) + prose(1300, 3), xattrs=shared),
        "holes": File({0: b"first", 5000: b"island"}, size=8300),
        "block": noise(512, 1),
        "short": File(prose(700, 4), mode=0o4755, mtime=2**32 + 5),
        "empty": b"",
        "dir": Dir(xattrs={"system.posix_acl_default": access}),
        "dir/same": HardLink("short"),
        "dir/acl": File("guarded", xattrs={"system.posix_acl_access": access}),
        "dir/link": Symlink("../text"),
        "dir/long-link": Symlink("l" * 600),
        "dir/fifo": Special("fifo"),
        "dir/socket": Special("socket"),
        "names/!before the dots": b"!",
    }
    spec |= {f"names/{number:02}-{'n' * number}": HardLink("empty") for number in range(36)}
    if privileged:
        spec["root/null"] = Special("char", 1, 3, xattrs={"trusted.kind": b"char"})
        spec["root/disk"] = Special("block", 259, 70000, owner=(0, 6))
        spec["root/owned"] = File("x", owner=(4_000_000_000, 70000), xattrs={"security.a": b"\0"})
    return spec


def sample(name: str) -> Path:
    return assert_has(DIRECTORY / f"{name}.erofs", SAMPLES[name][1])


def main() -> None:
    with open_tmpdir() as work:
        source = build(work / "source", tree() | {".": Dir()})
        (work / "hints").write_text(HINTS)
        for name, (options, _) in SAMPLES.items():
            mkerofs(source, DIRECTORY / f"{name}.erofs", f"-T{MTIME}", "--mkfs-time", f"-U{UUID}",
                    "-Lsample", "--workers=1",
                    *options.replace("HINTS", str(work / "hints")).split(), recent=True)
    for name in SAMPLES:
        sample(name)


if __name__ == "__main__":
    main()
