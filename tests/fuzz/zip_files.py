"""Starting inputs for the zip target."""
import os
from pathlib import Path
from typing import Iterator

from images import EPOCH, tool

WRITERS = [
    *(f"zip -qry {flags} ../a.zip ." for flags in ("-X", "-0", "-fz", "-fd", "-Z bzip2")),
    "zip -qrk ../a.zip dir",
    "{ echo '#!/bin/sh'; zip -qry - .; } | cat > ../a.zip",
    "zip -qry0 ../b.zip . && zip -qj0 ../a.zip ../b.zip && echo comment | zip -qz ../a.zip",
    *(f"7zz a -tzip -mx1 -mm={method} ../a.zip dir" for method in ("LZMA", "PPMd", "XZ")),
]


def starts() -> Iterator[bytes]:
    Path("tree/dir").mkdir(parents=True)
    Path("tree/dir/text").write_text("some text\n" * 900)
    Path("tree/empty").touch()
    Path("tree/link").symlink_to("dir/text")
    for command in WRITERS:
        for path in Path("tree").rglob("*"):
            os.utime(path, (EPOCH, EPOCH), follow_symlinks=False)
        tool("sh", "-c", f"rm -f a.zip && cd tree && {command}")
        yield Path("a.zip").read_bytes()
