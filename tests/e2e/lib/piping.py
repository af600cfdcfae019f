"""Give a command its input through a pipe."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import Argument, Keel, Result


def write_all(target: int | Path, data: bytes) -> None:
    with suppress(BrokenPipeError), open(target, "wb") as out:
        out.write(data)


def piped(keel: Keel, data: bytes, *args: Argument, code: int | None = 0) -> Result:
    """Run keel with `data` in a pipe on its standard input."""
    source, sink = os.pipe()
    writer = threading.Thread(target=write_all, args=(sink, data))
    writer.start()
    try:
        return keel(*args, code=code, stdin=source)
    finally:
        os.close(source)
        writer.join()


@contextmanager
def fifo_of(path: Path, data: bytes) -> Iterator[Path]:
    """A new FIFO that gives `data` to its first reader."""
    os.mkfifo(path)
    writer = threading.Thread(target=write_all, args=(path, data))
    writer.start()
    try:
        yield path
    finally:
        while writer.is_alive():  # Nobody read it, so release the writer.
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
            writer.join(0.01)
        path.unlink()
