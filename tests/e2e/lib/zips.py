"""Write zip files record by record, so that a test can set any field, to a wrong value too."""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

DOS, UNIX = 0, 3
STORED, DEFLATE = 0, 8
ENCRYPTED, DESCRIPTOR, UTF8 = 0x1, 0x8, 0x800
ALL_ONES = 0xffffffff


def deflate(data: bytes) -> bytes:
    return zlib.compress(data, 1)[2:-4]


def extra(kind: int, form: str, *values: Any) -> bytes:
    return struct.pack("<HH" + form, kind, struct.calcsize("<" + form), *values)


def unicode_path(name: str, made_from: bytes) -> bytes:
    return extra(0x7075, f"BI{len(name.encode())}s", 1, zlib.crc32(made_from), name.encode())


@dataclass
class Member:
    """A field that is None gets the value that `data` calls for."""

    name: bytes
    data: bytes = b"text"
    method: int = STORED
    flags: int = 0
    host: int = UNIX
    attributes: int = 0o100644 << 16
    date: tuple[int, int, int, int] = (2020, 7, 15, 12)  # down to the hour
    extra: bytes = b""
    packed: bytes | None = None
    crc: int | None = None
    size: int | None = None
    packed_size: int | None = None
    local: dict[str, Any] = field(default_factory=dict)  # how its local header differs
    after: bytes = b""  # what follows its data
    offset: int | None = None  # if set, only the central directory has it

    def body(self) -> bytes:
        if self.packed is not None:
            return self.packed
        return deflate(self.data) if self.method == DEFLATE else self.data

    def sums(self) -> tuple[int, int, int]:
        return (zlib.crc32(self.data) if self.crc is None else self.crc,
                len(self.body()) if self.packed_size is None else self.packed_size,
                len(self.data) if self.size is None else self.size)

    def shared_fields(self) -> bytes:
        year, month, day, hour = self.date
        return struct.pack("<5H3I2H", 20, self.flags, self.method, hour << 11,
                           year - 1980 << 9 | month << 5 | day, *self.sums(), len(self.name),
                           len(self.extra))

    def local_record(self) -> bytes:
        own = replace(self, **self.local)
        return b"PK\3\4" + own.shared_fields() + own.name + own.extra + self.body() + self.after

    def central_record(self, offset: int) -> bytes:
        return (b"PK\1\2" + bytes([30, self.host]) + self.shared_fields()
                + struct.pack("<3H2I", 0, 0, 0, self.attributes, offset) + self.name + self.extra)


def streamed(member: Member, form: str = "<3I", signature: bytes = b"PK\7\10") -> Member:
    """The same with a data descriptor."""
    return replace(member, flags=DESCRIPTOR, local={"crc": 0, "size": 0, "packed_size": 0},
                   after=signature + struct.pack(form, *member.sums()))


def make_zip(members: Sequence[Member], zip64: bool = False, **stated: int) -> bytes:
    """`stated` overrides the old end record's `disk`, `count`, `size` or `start`."""
    body, directory = bytearray(), bytearray()
    for member in members:
        directory += member.central_record(len(body) if member.offset is None else member.offset)
        body += member.local_record() if member.offset is None else b""
    count, size, start = len(members), len(directory), len(body)
    if zip64:
        directory += struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, size,
                                 start)
        directory += struct.pack("<4sIQI", b"PK\6\7", 0, start + size, 1)
    end = {"disk": 0, "count": count & 0xffff, "size": size, "start": start} | stated
    return bytes(body + directory) + struct.pack(
        "<4s4H2IH", b"PK\5\6", end["disk"], end["disk"], end["count"], end["count"], end["size"],
        end["start"], 0)
