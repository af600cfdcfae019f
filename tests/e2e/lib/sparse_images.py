"""Write Android sparse images: with a writer that checks nothing, and with libsparse."""

import ctypes
import os
import struct
from collections.abc import Mapping
from pathlib import Path

from harness import tool

RAW, FILL, SKIP, CRC = range(0xcac1, 0xcac5)
BLOCK = 4096

Chunk = tuple[int, int, bytes]  # its type, its blocks and its body


def simg(*chunks: Chunk, block: int = BLOCK, extra: int = 0) -> bytes:
    """Each header is `extra` bytes longer than its fields."""
    blocks = sum(count for _, count, _ in chunks)
    header = struct.pack(f"<I4H4I{extra}x", 0xed26ff3a, 1, 0, 28 + extra, 12 + extra, block, blocks,
                         len(chunks), 0)
    return header + b"".join(
        struct.pack(f"<2H2I{extra}x", kind, 0, count, 12 + extra + len(body)) + body
        for kind, count, body in chunks)


def simg2img(image: Path) -> bytes:
    tool("simg2img", image, image.with_suffix(".oracle"))
    return image.with_suffix(".oracle").read_bytes()


def write_with_crc(path: Path, blocks: int, data: Mapping[int, bytes],
                   fills: Mapping[int, int]) -> None:
    """As `ext2simg -c` does. Both mappings are by block, and `fills` has counts of blocks."""
    library = ctypes.CDLL(str(next(Path("/usr/lib").glob("*/android/libsparse.so.0"))))
    library.sparse_file_new.restype = ctypes.c_void_p
    image = ctypes.c_void_p(library.sparse_file_new(BLOCK, ctypes.c_int64(blocks * BLOCK)))
    for block, contents in data.items():
        assert not library.sparse_file_add_data(image, contents, ctypes.c_uint64(len(contents)),
                                                block)
    for block, count in fills.items():
        assert not library.sparse_file_add_fill(image, 0x01020304, ctypes.c_uint64(count * BLOCK),
                                                block)
    handle = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    assert not library.sparse_file_write(image, handle, False, True, True)
    os.close(handle)
    library.sparse_file_destroy(image)
