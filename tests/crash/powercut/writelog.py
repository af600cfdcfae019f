"""Read a log in the format of dm-log-writes, and list the disks that a power cut could leave.

A disk keeps every write up to a flush, and any part of the writes before the next.
"""

import hashlib
import random
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

SECTOR = 512
PAGE = 4096  # a write tears only at multiples of this
MAGIC = 0x6A736677736872
FLUSH, DISCARD = 1, 4
ZEROS = bytes(PAGE)


@dataclass(frozen=True)
class Write:
    offset: int
    data: bytes

    def pieces(self) -> Iterator["Write"]:
        """The parts of it that lie in one page each."""
        at = 0
        while at < len(self.data):
            end = at + PAGE - (self.offset + at) % PAGE
            yield Write(self.offset + at, self.data[at:end])
            at = end


@dataclass(frozen=True)
class Disk:
    """A disk's contents: its pages that are not all zeros, by offset."""

    size: int
    pages: dict[int, bytes]

    @staticmethod
    def load(path: Path) -> "Disk":
        with path.open("rb") as file:
            pages = enumerate(iter(lambda: file.read(PAGE), b""))
            return Disk(path.stat().st_size,
                        {index * PAGE: page for index, page in pages if page != ZEROS})

    def save(self, path: Path) -> Path:
        with path.open("wb") as file:
            file.truncate(self.size)
            for offset, page in self.pages.items():
                file.seek(offset)
                file.write(page)
        return path

    def after(self, writes: Iterable[Write]) -> "Disk":
        pages = dict(self.pages)
        for piece in (piece for write in writes for piece in write.pieces()):
            start = piece.offset % PAGE
            old = pages.pop(piece.offset - start, ZEROS)
            new = old[:start] + piece.data + old[start + len(piece.data):]
            if new != ZEROS:
                pages[piece.offset - start] = new
        return Disk(self.size, pages)

    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for offset in sorted(self.pages):
            digest.update(struct.pack("<Q", offset) + self.pages[offset])
        return digest.digest()


def count_entries(log: Path) -> int:
    """How many writes and flushes the log holds so far."""
    with log.open("rb") as file:
        magic, _, entries, sector = struct.unpack("<QQQI", file.read(28))
    # The header is written with the first entry.
    assert (magic, sector) in [(MAGIC, SECTOR), (0, 0)], f"{log} is no write log"
    return int(entries)


@dataclass
class Epoch:
    """The writes that follow one flush. `start` counts the entries up to and with that flush."""

    start: int
    writes: list[Write]


def read_epochs(log: Path) -> list[Epoch]:
    epochs = [Epoch(0, [])]
    with log.open("rb") as file:
        file.seek(SECTOR)
        for index in range(count_entries(log)):
            sector, sectors, flags = struct.unpack_from("<QQQ", file.read(SECTOR))
            if flags & FLUSH:
                epochs.append(Epoch(index + 1, []))
            if sectors:
                data = bytes(sectors * SECTOR) if flags & DISCARD else file.read(sectors * SECTOR)
                epochs[-1].writes.append(Write(sector * SECTOR, data))
    return epochs


def sample(writes: Sequence[Write], rng: random.Random) -> list[Write]:
    """What a disk might have kept of them: a prefix, all but one, or any; whole or torn."""
    if rng.random() < 0.5:
        writes = [piece for write in writes for piece in write.pieces()]
    cut = rng.randrange(len(writes))
    share = rng.random()
    return rng.choice([
        list(writes[:cut]),
        [*writes[:cut], *writes[cut + 1:]],
        [write for write in writes if rng.random() < share],
    ])


@dataclass
class Cut:
    """One disk that a power cut could leave."""

    disk: Disk
    label: str
    at_flush: bool
    late: bool  # it could be left by a cut after the program had returned


def cuts(disk: Disk, epochs: Sequence[Epoch], returned: int, samples: int,
         rng: random.Random) -> Iterator[Cut]:
    """The disk at every flush, and `samples` times between each two.

    `returned` is the number of entries in the log when the program returned.
    """
    last = max(epoch.start for epoch in epochs if epoch.start <= returned)
    for number, epoch in enumerate(epochs):
        late = epoch.start >= last
        yield Cut(disk, f"flush {number}", True, late)
        for index in range(samples if epoch.writes else 0):
            yield Cut(disk.after(sample(epoch.writes, rng)), f"flush {number}, sample {index}",
                      False, late)
        disk = disk.after(epoch.writes)
