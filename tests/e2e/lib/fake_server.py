"""Run tests/support/fake_server instead of keel-server. The structs mirror fake_server.h."""

import ctypes
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from harness import BUILD

How = IntEnum("How", "SET ADD REPEAT FLICKER STALL EXIT DAWDLE", start=0)
FakeTree = IntEnum("FakeTree", "NONE WIDE CYCLIC HEAVY DEEP NO_HOLES BYTEWISE FRAGMENTED "
                               "DATA_AT_END UNDELETABLE", start=0)


class RawLie(ctypes.Structure):
    _fields_ = [("field", ctypes.c_char * 48), ("how", ctypes.c_uint32), ("nth", ctypes.c_uint32),
                ("number", ctypes.c_uint64), ("text_bytes", ctypes.c_uint64),
                ("text", ctypes.c_uint8 * 8192)]


class Field(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char * 48), ("is_text", ctypes.c_uint32),
                ("times_sent", ctypes.c_uint32)]


class Script(ctypes.Structure):
    _fields_ = [("fake_tree", ctypes.c_uint32), ("lies_told", ctypes.c_uint32),
                ("lies", RawLie * 4), ("fields", Field * 1024)]


@dataclass(frozen=True)
class Lie:
    field: str
    how: How
    value: int | bytes = 0
    nth: int = 0  # every time

    def raw(self) -> RawLie:
        number, text = (0, self.value) if isinstance(self.value, bytes) else (self.value, b"")
        lie = RawLie(self.field.encode(), self.how, self.nth, number % 2**64, len(text))
        lie.text[:len(text)] = text
        return lie


class FakeServer:
    """A copy of keel in `directory`, which finds the fake server beside it."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir()
        for built in [BUILD / "keel", BUILD / "keel-archive", *BUILD.glob("keel-mount")]:
            shutil.copy(built, directory)
        shutil.copy(BUILD / "tests/support/fake_server/fake_server", directory / "keel-server")
        self.program, self.path = directory / "keel", directory / "keel-server.script"
        self.set_script()

    def set_script(self, lies: Sequence[Lie] = (), fake_tree: FakeTree = FakeTree.NONE) -> None:
        script = Script(fake_tree)
        script.lies[:len(lies)] = [lie.raw() for lie in lies]
        self.path.unlink(missing_ok=True)
        self.path.write_bytes(bytes(script))

    @property
    def script(self) -> Script:
        return Script.from_buffer_copy(self.path.read_bytes())

    def fields_sent(self) -> dict[str, Field]:
        return {field.name.decode(): field for field in self.script.fields if field.name}
