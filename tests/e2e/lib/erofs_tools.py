"""Run mkfs.erofs, and find out which features an image really has.

An old mkfs.erofs ignores the options that it does not know, and a new one uses a feature only where
it saves space. So every test checks features_of() its image.
"""

import fcntl
import mmap
import re
import shutil
import struct
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import pytest

from bench.fixtures import CACHE, made_once
from debian_root import PRIVATELY
from harness import IS_ROOT, Argument, tool

MODERN = (1, 8, 5)
SUPER_AT = 1024
FLAT, FULL, INLINE, COMPACT, CHUNKED = range(5)
LAYOUTS = ["flat", "full-index", "inline", "compact-index", "chunked"]
ALGORITHMS = ["lz4", "lzma", "deflate", "zstd"]
NO_BLOCK = 0xffffffff


def is_modern(program: str) -> bool:
    found = re.search(r"\d+(\.\d+)+", tool("sh", "-c", '"$0" -V 2>&1 || true', program))
    return bool(found and tuple(map(int, found[0].split("."))) >= MODERN)


def bootstrap(root: Path) -> None:
    tool(*PRIVATELY, "debootstrap", "--variant=minbase", "--include=erofs-utils", "trixie", root)
    for package in root.glob("var/cache/apt/archives/*.deb"):
        package.unlink()


@cache
def modern(name: str) -> Sequence[Argument]:
    """The command for a program of a recent erofs-utils: this host's, or else Debian 13's."""
    if is_modern("mkfs.erofs"):
        return [name]
    root = CACHE / "erofs-utils"
    if not root.exists():
        if not IS_ROOT or not shutil.which("debootstrap"):
            pytest.skip("optional: needs erofs-utils 1.8.5, or root and debootstrap to get it")
        CACHE.mkdir(parents=True, exist_ok=True)
        with root.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            made_once(root, bootstrap)
    [loader] = root.glob("usr/lib/*-linux-*/ld-linux*.so.*")
    return [loader, "--library-path", loader.parent, root / "usr/bin" / name]


def mkerofs(source: Path, image: Path, *options: Argument, recent: bool = False) -> Path:
    tool(*(modern("mkfs.erofs") if recent else ["mkfs.erofs"]), "--quiet", *options, image, source)
    image.chmod(0o644)
    return image


def align(at: int, unit: int) -> int:
    return at + -at % unit


class Survey:
    """Just enough of a parser to name an image's features. It reads no file's data."""

    def __init__(self, image: Path) -> None:
        with image.open("rb") as file:
            self.raw = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        self.compat, block_log, self.root = self.fields("IBxH", SUPER_AT + 8)
        self.block = 1 << block_log
        self.inodes_at = self.fields("I", SUPER_AT + 40)[0] * self.block
        self.incompat, self.prefixes, self.packed = self.fields("I7xB4xQ", SUPER_AT + 80)

    def fields(self, form: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from("<" + form, self.raw, at)

    def features(self) -> Iterator[str]:
        yield f"block={self.block}"
        yield "checksum" if self.compat & 1 else "no-checksum"
        yield "zero-padding" if self.incompat & 1 else "no-zero-padding"
        if self.compat & 4:
            yield "xattr-filter"
        pending = [self.root, self.packed] if self.packed else [self.root]
        while pending:
            yield from self.of_inode(pending.pop(), pending)

    def of_inode(self, nid: int, pending: list[int]) -> Iterator[str]:
        at = self.inodes_at + 32 * nid
        form, xattrs, mode, size, high, data = self.fields("3H2x3I", at)
        layout, body = form >> 1 & 7, at + (64 if form & 1 else 32)
        size += high << 32 if form & 1 else 0
        yield "extended" if form & 1 else "compact"
        if xattrs:
            yield from self.of_xattrs(body, body + 8 + 4 * xattrs)
            body += 8 + 4 * xattrs
        if mode >> 12 == 0o04:
            tail = (size - 1) % self.block + 1 if layout == INLINE else 0
            start = data * self.block
            pending += self.children(self.raw[start:start + size - tail]
                                     + self.raw[body:body + tail])
        elif mode >> 12 == 0o10 and size:
            yield LAYOUTS[layout]
            if layout == CHUNKED:
                yield from self.of_chunks(body, data, size)
            if layout in (FULL, COMPACT):
                yield from self.of_clusters(align(body, 8), layout, size)

    def children(self, listing: bytes) -> Iterator[int]:
        for at in range(0, len(listing), self.block):
            block = listing[at:at + self.block]
            entries = list(struct.iter_unpack("<QH2x", block[:block[8] | block[9] << 8]))
            ends = [start for _, start in entries[1:]] + [len(block)]
            yield from (nid for (nid, start), end in zip(entries, ends)
                        if block[start:end].rstrip(b"\0") not in (b".", b".."))

    def of_xattrs(self, at: int, end: int) -> Iterator[str]:
        shared = self.raw[at + 4]
        if shared:
            yield "shared-xattr"
        at += 12 + 4 * shared
        while at < end:
            name_bytes, prefix, value_bytes = self.fields("2BH", at)
            yield "long-prefix" if prefix & 0x80 else "acl" if prefix in (2, 3) else "inline-xattr"
            at = align(at + 4 + name_bytes + value_bytes, 4)

    def of_chunks(self, body: int, form: int, size: int) -> Iterator[str]:
        unit, count = 8 if form & 0x20 else 4, -(-size // (self.block << (form & 0x1f)))
        yield "chunk-indexes" if form & 0x20 else "block-map"
        if NO_BLOCK in self.fields(f"{count * unit // 4}I", align(body, unit)):
            yield "hole"

    def of_clusters(self, at: int, layout: int, size: int) -> Iterator[str]:
        advice, algorithms, cluster_log = self.fields("4xH2B", at)
        if cluster_log & 0x80:
            yield "whole-fragment"
            return
        yield ALGORITHMS[algorithms & 15]
        if cluster_log:
            yield "large-logical"
        count = -(-size // (self.block << cluster_log))
        flags = {8: "inline-cluster", 32: "fragment"}
        yield from (name for bit, name in flags.items() if advice & bit)
        entries = (self.full_entries(at + 16, count) if layout == FULL
                   else self.compact_entries(at + 8, count, bool(advice & 1), cluster_log))
        for number, (width, kind, value) in enumerate(entries):
            if width < 8:
                yield f"{width}-byte-entries"
            if kind & 0x8000:
                yield "partial-reference"
            if kind == 2 and advice & 6 and value > 0x801:
                yield "big-cluster"
            if kind == 0 and number < count - 1:
                yield "interlaced" if advice & 16 else "shifted"

    def full_entries(self, at: int, count: int) -> Iterator[tuple[int, ...]]:
        return ((8, *self.fields("H2xH", at + 8 * number)) for number in range(count))

    def compact_entries(self, at: int, count: int, narrow: bool,
                        cluster_log: int) -> Iterator[tuple[int, ...]]:
        value_bits = max(12, self.block.bit_length() - 1 + cluster_log)
        while count > 0:
            width, entries, bits = (2, 16, 14) if narrow and count >= 16 and not at % 32 \
                else (4, 2, 16)
            pack = int.from_bytes(self.raw[at:at + width * entries], "little")
            for field in (pack >> bits * number for number in range(min(entries, count))):
                yield width, field >> value_bits & 3, field % (1 << value_bits)
            at, count = at + width * entries, count - entries


def features_of(image: Path) -> set[str]:
    return set(Survey(image).features())


def assert_has(image: Path, features: str) -> Path:
    missing = set(features.split()) - features_of(image)
    assert not missing, f"{image.name} lacks {sorted(missing)}"
    return image
