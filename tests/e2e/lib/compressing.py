"""Put a disk image inside each kind of compressed file."""

import io
import struct
import subprocess
import zipfile
from collections.abc import Callable


def through(command: str) -> Callable[[bytes], bytes]:
    return lambda data: subprocess.run(command.split(), input=data, capture_output=True,
                                       check=True).stdout


def zipped(data: bytes, method: int = zipfile.ZIP_DEFLATED, others: tuple[str, ...] = ()) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method, compresslevel=1) as archive:
        for name in others:
            archive.writestr(name, b"" if name.endswith("/") else b"other")
        archive.writestr("disk.img", data)
    return out.getvalue()


def seekable_zstd(data: bytes, frame_bytes: int = 1 << 20) -> bytes:
    """As zstd's own library writes it: the frames have no checksums, and the table has them."""
    frames, table = b"", b""
    for at in range(0, len(data), frame_bytes):
        plain = data[at:at + frame_bytes]
        frame = bytearray(through("zstd -1 --check")(plain))
        frame[4] &= ~4
        frames += frame[:-4]
        table += struct.pack("<II", len(frame) - 4, len(plain)) + frame[-4:]
    table += struct.pack("<IBI", len(table) // 12, 0x80, 0x8F92EAB1)
    return frames + struct.pack("<II", 0x184D2A5E, len(table)) + table


# By the name of the format, and then a word for the variant.
WRAPPERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": through("gzip -1"),
    "bzip2": through("bzip2 -1"),
    "lz4": through("lz4 -1 -B4"),
    "zstd": through("zstd -1"),
    "zstd-seekable": seekable_zstd,
    "xz": through("xz -0 -T1"),
    "xz-blocks": through("xz -0 -T2 --block-size=256KiB"),
    "zip": zipped,
    "zip-stored": lambda data: zipped(data, zipfile.ZIP_STORED),
}
