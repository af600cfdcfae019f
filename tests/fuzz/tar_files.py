"""Starting inputs for the tar target: small archives in each form of tar and cpio."""
import gzip
import os
import struct
import tarfile
from pathlib import Path
from typing import Iterator

from images import EPOCH, tool, write_striped

GNU_TAR = ["tar", "-c", "-b1", f"--mtime=@{EPOCH}", "--owner=ann:7", "--group=staff:8"]
PAX = ["-Hpax", "--pax-option=delete=atime,delete=ctime,exthdr.name=x,globexthdr.name=g"]
ACL = struct.pack("<I" + "HHI" * 2, 2, 2, 4, 5, 16, 7, 0)


def with_records(**records: str) -> bytes:
    member = tarfile.TarInfo("d")
    member.type, member.pax_headers = tarfile.DIRTYPE, records
    return member.tobuf(tarfile.PAX_FORMAT) + bytes(1024)


def tar() -> Iterator[bytes]:
    long = "d/" + "n" * 101
    Path("d").mkdir()
    Path("d/f").write_text("data")
    os.link("d/f", "h")
    os.symlink(long, long)
    os.mkfifo("p")
    write_striped(Path("s"), [number << 16 for number in range(6)])

    yield tool(*GNU_TAR, "-Hustar", "d/f", "h", "p")
    yield tool(*GNU_TAR, "-Hgnu", "--label=volume", long)
    yield tool(*GNU_TAR, "-Hgnu", "--incremental", "d")
    yield tool(*GNU_TAR, *PAX, "--pax-option=uid=5,comment=c", long)
    sparse = [*GNU_TAR, "--sparse", "--hole-detection=raw"]
    yield tool(*sparse, "-Hgnu", "s")
    for version in "0.0", "0.1", "1.0":
        yield tool(*sparse, *PAX, f"--sparse-version={version}", "s")
    yield with_records(**{"mtime": "-1.25", "size": "0", "SCHILY.xattr.user.a%3D": "1",
                          "LIBARCHIVE.xattr.user.b": "YQ", "RHT.security.selinux": "u:r:t"})
    yield with_records(**{"SCHILY.acl.access": "user::rwx,user:ann:r--:7,group:root:r-x,other::-",
                          "SCHILY.xattr.system.posix_acl_default": ACL.decode()})

    names = "\n".join(["d", "d/f", "h", "p", long])
    parts = [tool("cpio", "-o", "--reproducible", "--io-size=4", "-H", form, script=names)
             for form in ("newc", "crc", "odc", "bin")]
    yield from parts
    yield parts[0] + bytes(8) + gzip.compress(parts[1], mtime=0) + parts[2]
