"""Debian's cloud kernel with BusyBox, to boot in QEMU: the microkernel's peer in the benchmarks,
and an oracle in tests/os. The packages are downloaded and unpacked into the cache, never installed.
"""

import lzma
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .fixtures import CACHE, temp_dir_in
from .measure import Failure, run

# The machine that `keel boot` gives the microkernel.
QEMU = ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot",
        "-machine", "q35,sata=off,smbus=off,smm=off", "-cpu", "max", "-m", "512M",
        "-display", "none", "-serial", "stdio"]


def add_module(name: str, files: dict[str, Path], directory: Path) -> None:
    """Number it after those that it needs. One that has no file is built in."""
    if name not in files or any(directory.glob(f"*-{name}.ko")):
        return
    code = files[name].read_bytes()
    code = lzma.decompress(code) if files[name].suffix == ".xz" else code
    for needed in re.findall(rb"depends=([\w,-]*)\0", code)[0].decode().split(","):
        add_module(needed.replace("-", "_"), files, directory)
    (directory / f"{len(os.listdir(directory)):02}-{name}.ko").write_bytes(code)


def unpack_packages(directory: Path) -> None:
    found = re.search(r"linux-image-\d\S+", run("apt-cache", "depends", "linux-image-cloud-amd64"))
    if not found:
        raise Failure("a Linux guest needs apt to know Debian's linux-image-cloud-amd64")
    CACHE.mkdir(parents=True, exist_ok=True)
    with temp_dir_in(CACHE) as work:
        run("env", "-C", work, "apt-get", "-qq", "download", found[0], "busybox-static")
        for package in list(work.glob("*.deb")):
            run("dpkg-deb", "-x", package, work / "files")
        try:
            (work / "files").rename(directory)
        except OSError:
            if not directory.exists():  # or else another process was quicker
                raise


def kernel_and_initramfs(root: Path, modules: Sequence[str], init: str) -> tuple[Path, Path]:
    """Add /busybox, /init and /modules to the directory `root`, and pack it into a file beside it.

    `init` is to load the modules in the order of their names.
    """
    packages, archive = CACHE / "cloud-kernel", root.with_suffix(".cpio")
    if not packages.exists():
        unpack_packages(packages)
    (root / "modules").mkdir(parents=True)
    files = {path.name.split(".")[0].replace("-", "_"): path for path in packages.rglob("*.ko*")}
    for name in modules:
        add_module(name, files, root / "modules")
    shutil.copy(next(packages.glob("**/bin/busybox")), root)
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    packed = subprocess.run([root / "busybox", "cpio", "-o", "-H", "newc"], cwd=root,
                            input=names.encode(), capture_output=True, check=True)
    archive.write_bytes(packed.stdout)
    return next(packages.glob("boot/vmlinuz-*")), archive
