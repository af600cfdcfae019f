"""Starting inputs for the qcow2 targets, in the form that sparse.h describes."""
from pathlib import Path
from typing import Iterator

from images import sparse, tool, write_striped


def starts() -> Iterator[bytes]:
    write_striped(Path("raw"), [0, 600, 20000, 40000, 131071 - 6])
    for options, extras in [("cluster_size=512,compat=0.10", "compressed snapshot"),
                            ("cluster_size=512,refcount_bits=64", "snapshot bitmap"),
                            ("cluster_size=1024,compression_type=zstd", "compressed"),
                            ("cluster_size=512,refcount_bits=1", "dirty"),
                            ("cluster_size=16k,extended_l2=on,refcount_bits=4", "snapshot")]:
        tool("qemu-img", "convert", "-f", "raw", "-O", "qcow2", "-S", 512, "-o", options,
             *["-c"] * ("compressed" in extras), "raw", "image")
        if "snapshot" in extras:
            tool("qemu-img", "snapshot", "-c", "old", "image")
        if "bitmap" in extras:
            tool("qemu-img", "bitmap", "--add", "image", "backup")
        tool("qemu-io", "-f", "qcow2", "-c", "write -z 0 512", "-c", "write -P 1 70k 10", "image")
        image = bytearray(Path("image").read_bytes())
        image[79] |= "dirty" in extras
        if "snapshot" in extras:  # without its time, the tools make the same bytes every time
            time_at = int.from_bytes(image[64:72], "big") + 16
            image[time_at:time_at + 8] = bytes(8)
        yield sparse(image)
