"""A stand-in for keel-archive that sends the events of a script, whatever keel asks of it.

Run as a program, it reads the script beside itself, and leaves keel's answers there. The layouts
are those of docs/protocol.md.
"""

import mmap
import pickle
import socket
import struct
import sys
from collections.abc import Iterable
from enum import IntEnum
from itertools import chain, repeat
from pathlib import Path

Event = IntEnum("Event", "WORKING NEED_INPUT NEED_FILE NEED_SPOOL NEED_ID REPLACED SMALL_FILES "
                         "LARGE_FILE MORE_PIECES DISK_DATA HASH "
                         "UNKNOWN NOT_A_STREAM LISTED DISK MOUNTED")
Reply = tuple[int, bytes]
SLOT_BYTES = 512 << 10
CHANNEL_FD, WINDOW_FD, WHOLE_JAIL = 3, 4, 15


def span(text: bytes) -> bytes:
    return struct.pack("<I", len(text)) + text


def file(node: int, size: int, stored: int | None = None, path: bytes = b"f", mode: int = 0o644,
         nanoseconds: int = 0) -> bytes:
    return (struct.pack("<QBQQ", node, 0, size, size if stored is None else stored) + span(path)
            + struct.pack("<IBIIqI", mode, 0, 0, 0, 0, nanoseconds))


def piece(offset: int, length: int) -> bytes:
    return struct.pack("<QI", offset, length)


def install(program: Path, replies: Iterable[Reply], then_for_ever: Reply | None = None) -> None:
    program.write_text(f"#!{sys.executable} -SI\n{Path(__file__).read_text()}")
    program.chmod(0o755)
    script = [(int(event), body) for event, body in replies]
    endless = then_for_ever and (int(then_for_ever[0]), then_for_ever[1])
    program.with_suffix(".script").write_bytes(pickle.dumps((script, endless)))
    program.with_suffix(".answers").write_bytes(b"")


def main() -> None:
    program = Path(sys.argv[0])
    script, endless = pickle.loads(program.with_suffix(".script").read_bytes())
    channel, window = socket.socket(fileno=CHANNEL_FD), mmap.mmap(WINDOW_FD, 0)
    started = [(0, struct.pack("<I", WHOLE_JAIL))]
    with open(program.with_suffix(".answers"), "ab", buffering=0) as answers:
        for event, body in chain(started, script, repeat(endless) if endless else []):
            _, _, offset, length = struct.unpack("4Q", channel.recv(32))
            if not endless:
                answers.write(window[offset:offset + length].hex().encode() + b"\n")
            window[:len(body)] = body
            channel.send(struct.pack("4Q", 0, event, 0, len(body)))


if __name__ == "__main__":
    main()
