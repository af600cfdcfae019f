"""Starting inputs for the target that reads Android sparse images."""
import struct
import zlib
from pathlib import Path
from typing import Iterator

from images import tool


def starts() -> Iterator[bytes]:
    disk = bytes(range(256)) * 4 + bytes(4096) + b"fill" * 512 + b"data".ljust(1024, b"\0")
    Path("disk").write_bytes(disk)
    tool("img2simg", "disk", "image", 1024)
    yield Path("image").read_bytes()

    def chunk(kind: int, blocks: int, body: bytes) -> bytes:
        return struct.pack("<HHII4x", kind, 0, blocks, 16 + len(body)) + body

    crc = struct.pack("<I", zlib.crc32(b"raw data" + bytes(24) + b"fill" * 4))
    yield (struct.pack("<I4H4I4x", 0xed26ff3a, 1, 0, 32, 16, 8, 1006, 5, 0)
           + chunk(0xcac1, 1, b"raw data") + chunk(0xcac3, 3, b"") + chunk(0xcac2, 2, b"fill")
           + chunk(0xcac4, 0, crc) + chunk(0xcac3, 1000, b""))
