"""A writer of EROFS images that checks nothing: for damage, and for what mkfs.erofs never makes."""

import stat
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from erofs_tools import CHUNKED, COMPACT, FLAT, FULL, INLINE, SUPER_AT, align

ROOT = 40  # the root's inode is copied to this number, which must fit in 16 bits
PLAIN, HEAD_1, NOT_HEAD, HEAD_2 = range(4)
DEFLATE = 2
BIG, INTERLACED, FRAGMENT = 6, 16, 32  # a compressed file's advice


def deflate(data: bytes) -> bytes:
    packer = zlib.compressobj(9, wbits=-15)
    return packer.compress(data) + packer.flush()


def xattr(prefix: int, name: bytes, value: bytes = b"") -> bytes:
    entry = struct.pack("<2BH", len(name), prefix, len(value)) + name + value
    return entry.ljust(align(len(entry), 4), b"\0")


def xattr_area(own: bytes = b"", shared: Sequence[int] = ()) -> bytes:
    return struct.pack(f"<4xB7x{len(shared)}I", len(shared), *shared) + own


@dataclass
class Extent:
    size: int
    block: int
    blocks: int = 1
    kind: int = HEAD_1


class Erofs:
    """Each method that makes an inode returns its number. Make them before their parents."""

    def __init__(self, block_log: int = 9) -> None:
        self.block_log, self.block = block_log, 1 << block_log
        self.image = bytearray(2048)
        self.incompat, self.algorithms, self.packed = 0x27, 1 << DEFLATE, 0

    def add(self, raw: bytes, unit: int) -> int:
        """Append at a multiple of `unit`, and return which."""
        self.image += bytes(-len(self.image) % unit) + raw
        return (len(self.image) - len(raw)) // unit

    def inode(self, mode: int, layout: int = FLAT, size: int = 0, data: int = 0, body: bytes = b"",
              xattrs: bytes = b"", links: int = 1, nanoseconds: int = 0) -> int:
        return self.add(struct.pack("<3H2xQI12xQ2I16x", layout << 1 | 1,
                                    xattrs and len(xattrs) // 4 - 2 or 0, mode | 0o755, size, data,
                                    0, nanoseconds, links) + xattrs + body, 32)

    def flat(self, mode: int, data: bytes, xattrs: bytes = b"") -> int:
        return self.inode(mode, FLAT, len(data), self.add(data, self.block), xattrs=xattrs)

    def file(self, data: bytes = b"", xattrs: bytes = b"") -> int:
        return self.flat(stat.S_IFREG, data, xattrs)

    def symlink(self, target: bytes) -> int:
        return self.flat(stat.S_IFLNK, target)

    def inline(self, data: bytes) -> int:
        return self.inode(stat.S_IFREG, INLINE, len(data), body=data)

    def listing(self, entries: Sequence[tuple[bytes, int]], kind: int = 0) -> bytes:
        """One block of a directory."""
        heads, names = b"", b""
        for name, nid in entries:
            heads += struct.pack("<QHBx", nid, 12 * len(entries) + len(names), kind)
            names += name
        return (heads + names).ljust(self.block, b"\0")

    def directory(self, *entries: tuple[bytes, int]) -> int:
        each = self.block // (12 + max((len(name) for name, _ in entries), default=0))
        return self.flat(stat.S_IFDIR, b"".join(self.listing(entries[at:at + each])
                                                for at in range(0, len(entries), each)))

    def chunked(self, size: int, form: int, blocks: Sequence[int]) -> int:
        return self.inode(stat.S_IFREG, CHUNKED, size, form,
                          struct.pack(f"<{len(blocks)}I", *blocks))

    def cluster(self, data: bytes, kind: int = HEAD_1) -> Extent:
        stored = deflate(data)
        blocks = align(len(stored), self.block) // self.block
        return Extent(len(data), self.add(stored.rjust(blocks * self.block, b"\0"), self.block),
                      blocks, kind)

    def compressed(self, extents: Sequence[Extent], advice: int = BIG, larger_log: int = 0,
                   algorithms: int = DEFLATE, fragment_at: int = 0, compact: bool = False) -> int:
        """Logical clusters are 2**`larger_log` blocks. A compact index has only wide packs."""
        log, size = self.block_log + larger_log, 0
        entries: list[tuple[int, int, Extent]] = []  # kind, value
        for extent in extents:
            count = (size + extent.size >> log) - (size >> log)
            entries.append((extent.kind, size % (1 << log), extent))
            entries += [(NOT_HEAD, 0x800 | extent.blocks if back == 1 and advice & BIG
                         else min(back, 0x7ff), extent) for back in range(1, count)]
            size += extent.size
        if len(entries) << log < size:
            entries.append((PLAIN, size % (1 << log), Extent(0, 0)))
        header = struct.pack("<IH2B", fragment_at, advice, algorithms, larger_log)
        index = self.wide_packs(entries, max(12, log)) if compact else bytes(8) + b"".join(
            struct.pack("<4H", kind, 0, value, 1) if kind == NOT_HEAD
            else struct.pack("<2HI", kind, value, extent.block) for kind, value, extent in entries)
        return self.inode(stat.S_IFREG, COMPACT if compact else FULL, size, body=header + index)

    @staticmethod
    def wide_packs(entries: list[tuple[int, int, Extent]], value_bits: int) -> bytes:
        """For big clusters that are consecutive."""
        packs = b""
        pairs = zip(entries[::2], entries[1::2] + entries[:1])
        for (kind, value, extent), (last_kind, last, _) in pairs:
            passed = extent.blocks if kind == NOT_HEAD and not value & 0x800 else 0
            last = 1 if last_kind == NOT_HEAD and not last & 0x800 else last  # to the next head
            packs += struct.pack("<2HI", kind << value_bits | value, last_kind << value_bits | last,
                                 extent.block + passed)
        return packs

    def whole_fragment(self, size: int, at: int) -> int:
        return self.inode(stat.S_IFREG, FULL, size, body=struct.pack("<Q", 1 << 63 | at))

    def write(self, path: Path, root: int) -> Path:
        blocks = self.add(b"", self.block)
        self.image[32 * ROOT:32 * ROOT + 64] = self.image[32 * root:32 * root + 64]
        struct.pack_into("<I8xBxH20xI40xIH10xQ24x", self.image, SUPER_AT, 0xe0f5e1e2,
                         self.block_log, ROOT, blocks, self.incompat, self.algorithms, self.packed)
        struct.pack_into("<HB", self.image, SUPER_AT + 128, 6, 15)  # DEFLATE's settings
        path.write_bytes(self.image)
        return path
