"""Apply an OCI layer to a directory, by the rules of the image specification's layer.md.

usage: apply_layer.py LAYER.tar DIRECTORY
"""

import os
import shutil
import sys
import tarfile

XATTR = "SCHILY.xattr."


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def white_out(directory: str, name: str) -> None:
    if name == ".wh..opq":
        for child in os.listdir(directory):
            remove(os.path.join(directory, child))
    else:
        remove(os.path.join(directory, name))


def create(tar: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
    if entry.isdir() and os.path.isdir(entry.name) and not os.path.islink(entry.name):
        return
    remove(entry.name)
    if entry.islnk():
        os.link(entry.linkname, entry.name, follow_symlinks=False)
    elif entry.issym():
        os.symlink(entry.linkname, entry.name)
    elif entry.isdir():
        os.mkdir(entry.name)
    elif entry.isfifo():
        os.mkfifo(entry.name)
    else:
        assert entry.isreg() and not entry.issparse(), entry
        tar.makefile(entry, entry.name)


def set_attributes(entry: tarfile.TarInfo) -> None:
    os.chown(entry.name, entry.uid, entry.gid, follow_symlinks=False)
    os.utime(entry.name, (entry.mtime, entry.mtime), follow_symlinks=False)
    if entry.issym() or entry.islnk():
        return
    os.chmod(entry.name, entry.mode)
    for name in os.listxattr(entry.name):
        if name.startswith("user."):
            os.removexattr(entry.name, name)
    for key, value in entry.pax_headers.items():
        if key.startswith(XATTR):
            os.setxattr(entry.name, key.removeprefix(XATTR), os.fsencode(value))


def apply(tar: tarfile.TarFile) -> None:
    added: dict[str, tarfile.TarInfo] = {}
    for entry in tar:
        directory, name = os.path.split(entry.name)
        assert entry.name not in added, f"{entry.name} appears twice"
        assert not entry.islnk() or entry.linkname in added, "a link to another layer"
        if name.startswith(".wh."):
            # Only because they come first can they be applied without hiding their own layer.
            assert all(os.path.dirname(path) != directory for path in added if path != ".")
            white_out(directory or ".", name.removeprefix(".wh."))
        else:
            create(tar, entry)
            added[entry.name] = entry
    for entry in added.values():
        set_attributes(entry)


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "r:") as layer:
        os.chdir(sys.argv[2])
        apply(layer)
