"""Write container images, in each form that keel reads, from lists of tar members."""

import gzip
import hashlib
import io
import json
import os
import random
import struct
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trees import MTIME

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar"
REF_NAME = "org.opencontainers.image.ref.name"
HOST = "linux/" + {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine,
                                                              os.uname().machine)
# Version 2, effective, with cap_net_raw permitted.
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)

Json = dict[str, Any]
Member = tuple[tarfile.TarInfo, bytes]
Files = dict[str, bytes | str]  # a string is a symlink's target


def member(name: str, kind: bytes = tarfile.REGTYPE, data: bytes = b"",
           xattrs: Mapping[str, bytes] | None = None, **fields: Any) -> Member:
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mtime = kind, len(data), MTIME
    info.mode = 0o755 if kind == tarfile.DIRTYPE else 0o644
    info.pax_headers = {f"SCHILY.xattr.{key}": value.decode("utf-8", "surrogateescape")
                        for key, value in (xattrs or {}).items()}
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def tar_of(members: Sequence[Member]) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def pack(files: Mapping[str, bytes | str], prefix: str = "") -> bytes:
    return tar_of([member(prefix + name, tarfile.SYMTYPE, linkname=data) if isinstance(data, str)
                   else member(prefix + name, data=data) for name, data in files.items()])


def write(files: Files, path: Path) -> Path:
    """As an archive if the name ends in ".tar", and otherwise as a directory."""
    if path.suffix == ".tar":
        path.write_bytes(pack(files))
        return path
    for name, data in files.items():
        assert isinstance(data, bytes)
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path


def encode(value: object) -> bytes:
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def digest(data: bytes, algorithm: str = "sha256") -> str:
    return f"{algorithm}:{hashlib.new(algorithm, data).hexdigest()}"


def blob_path(descriptor: Json) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def compress(data: bytes, codec: str) -> bytes:
    if codec == "zstd":
        return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout
    return gzip.compress(data, 1, mtime=0) if codec else data


def platform_of(text: str) -> Json:
    return dict(zip(("os", "architecture", "variant"), text.split("/")))


@dataclass
class Image:
    layers: Sequence[bytes]  # uncompressed
    platform: str = HOST
    tags: Sequence[str] = ()

    def config(self) -> Json:
        return platform_of(self.platform) | {
            "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in self.layers]}}


def labelled(label: str, platform: str = HOST, tags: Sequence[str] = ()) -> Image:
    """An image whose file /label says which it is."""
    return Image([pack({"label": label.encode()})], platform, tags)


class Layout:
    """The blobs of an OCI layout. Each method adds some, and returns a descriptor."""

    def __init__(self, algorithm: str = "sha256") -> None:
        self.blobs: Files = {}
        self.algorithm = algorithm

    def blob(self, media_type: str, value: object, **more: object) -> Json:
        data = encode(value)
        descriptor = {"mediaType": media_type, "digest": digest(data, self.algorithm),
                      "size": len(data), **more}
        self.blobs[blob_path(descriptor)] = data
        return descriptor

    def layer(self, tar: bytes, codec: str = "gzip") -> Json:
        return self.blob(f"{LAYER}+{codec}" if codec else LAYER, compress(tar, codec))

    def manifest(self, config: Json, layers: Sequence[Json]) -> Json:
        return self.blob(MANIFEST, {"schemaVersion": 2, "config": config, "layers": layers})

    def image(self, image: Image, codec: str = "gzip") -> Json:
        return self.manifest(self.blob(CONFIG, image.config()),
                             [self.layer(layer, codec) for layer in image.layers])

    def index(self, *descriptors: Json) -> Json:
        return self.blob(INDEX, {"schemaVersion": 2, "manifests": descriptors})

    def for_platform(self, image: Image) -> Json:
        return self.image(image) | {"platform": platform_of(image.platform)}

    def files(self, *descriptors: Json) -> Files:
        return self.blobs | {"index.json": encode({"schemaVersion": 2, "manifests": descriptors}),
                             "oci-layout": encode({"imageLayoutVersion": "1.0.0"})}


def tagged(descriptor: Json, tag: str) -> Json:
    return descriptor | {"annotations": {REF_NAME: tag}}


def oci_layout(*images: Image, codec: str = "gzip") -> Files:
    layout, descriptors = Layout(), []
    for image in images:
        descriptor = layout.image(image, codec)
        descriptors += [tagged(descriptor, tag) for tag in image.tags] or [descriptor]
    return layout.files(*descriptors)


def manifest_entry(image: Image, config: str, layers: Sequence[str]) -> Json:
    return {"Config": config, "RepoTags": image.tags or None, "Layers": layers}


def old_docker(*images: Image) -> Files:
    """Each layer has a directory, in which one that was met before is a symlink."""
    files: Files = {}
    first: dict[bytes, str] = {}
    entries = []
    for image in images:
        config, paths = encode(image.config()), []
        for layer in image.layers:
            path = digest(b"%d" % len(files))[7:] + "/layer.tar"
            files[path] = "../" + first[layer] if layer in first else layer
            first.setdefault(layer, path)
            paths.append(path)
        files[digest(config)[7:] + ".json"] = config
        entries.append(manifest_entry(image, digest(config)[7:] + ".json", paths))
    names = {"app": {"latest": digest(b"0")[7:]}}
    return files | {"manifest.json": encode(entries), "repositories": encode(names)}


def new_docker(*images: Image) -> Files:
    """As from Docker 25: an OCI layout of uncompressed layers, and a manifest.json beside it."""
    layout, descriptors, entries = Layout(), [], []
    for image in images:
        descriptor = layout.image(image, "")
        descriptors += [descriptor | {"annotations": {
            "io.containerd.image.name": f"docker.io/library/{tag}",
            REF_NAME: tag.rpartition(":")[2]}} for tag in image.tags] or [descriptor]
        entries.append(manifest_entry(image, blob_path(layout.blob(CONFIG, image.config())),
                                      [blob_path(layout.layer(tar, "")) for tar in image.layers]))
    return layout.files(*descriptors) | {"manifest.json": encode(entries)}


def crane(image: Image) -> Files:
    """As go-containerregistry writes it, for crane and kaniko."""
    config, layers = encode(image.config()), [compress(tar, "gzip") for tar in image.layers]
    paths = [digest(layer)[7:] + ".tar.gz" for layer in layers]
    return {digest(config): config, **dict(zip(paths, layers)),
            "manifest.json": encode([manifest_entry(image, digest(config), paths)])}


class RandomStack:
    """Layers of random changes. It follows the tree's shape, so that each change is valid."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.kinds: dict[str, bytes] = {}
        self.members: list[Member] = []

    def layers(self) -> list[bytes]:
        self.add("usr", tarfile.DIRTYPE)
        self.add("usr/lib", tarfile.DIRTYPE)
        self.add("lib", tarfile.SYMTYPE, linkname=self.random.choice(["usr/lib", "/usr/lib"]))
        self.add("ping", data=b"ping", xattrs={"security.capability": CAPABILITY})
        self.add("null", tarfile.CHRTYPE, devmajor=1, devminor=3)
        fixed, self.kinds = self.kinds, {}
        return [self.layer(list(fixed)[:2]) for _ in range(self.random.randint(2, 5))]

    def layer(self, roots: list[str]) -> bytes:
        """Deletions come first in the model, and anywhere in the tar: they are of lower layers."""
        count = self.random.randint(0, 3) if self.kinds else 0
        markers = [self.delete(roots) for _ in range(count)]
        parents = {os.path.dirname(marker) for marker in markers}
        for _ in range(self.random.randint(4, 16)):
            path = os.path.join(self.directory(roots), self.random.choice("abcde"))
            # A marker below an entry that stops being a directory would be no valid member.
            if not any(f"{parent}/".startswith(f"{path}/") for parent in parents):
                self.create(path)
        for marker in markers:
            if os.path.dirname(marker) in ("", *roots, *self.directories()):
                self.members.insert(self.random.randint(0, len(self.members)), member(marker))
            else:
                self.members.insert(0, member(marker))
        members, self.members = self.members, []
        return tar_of(members)

    def directories(self) -> list[str]:
        return [path for path, kind in self.kinds.items() if kind == tarfile.DIRTYPE]

    def directory(self, roots: list[str]) -> str:
        return self.random.choice(["", *roots, *self.directories()])

    def forget(self, path: str, keep_itself: bool = False) -> None:
        self.kinds = {other: kind for other, kind in self.kinds.items()
                      if not other.startswith(f"{path}/") and (keep_itself or other != path)}

    def delete(self, roots: list[str]) -> str:
        if self.random.random() < 0.3:
            path = self.random.choice([roots[-1], *self.directories()])
            self.forget(path, keep_itself=True)
            return f"{path}/.wh..wh..opq"
        path = self.random.choice([*self.kinds, "never"])
        self.forget(path)
        return os.path.join(os.path.dirname(path), ".wh." + os.path.basename(path))

    def create(self, path: str) -> None:
        kind = self.random.choice([tarfile.DIRTYPE] * 5 + [tarfile.REGTYPE] * 5 + [
            tarfile.LNKTYPE, tarfile.LNKTYPE, tarfile.SYMTYPE, tarfile.FIFOTYPE, tarfile.BLKTYPE])
        if kind != tarfile.DIRTYPE or self.kinds.get(path) != kind:
            self.forget(path)
        files = [other for other, its in self.kinds.items() if its == tarfile.REGTYPE]
        xattrs = {f"user.{name}": self.random.randbytes(5).hex().encode()
                  for name in self.random.sample("xyz", self.random.choice([0, 0, 1, 2]))}
        if kind == tarfile.LNKTYPE and files:
            self.add(path, kind, linkname=self.random.choice(files))
        elif kind == tarfile.DIRTYPE:
            self.add(path, kind, xattrs=xattrs)
        elif kind == tarfile.SYMTYPE:
            self.add(path, kind, linkname=self.random.choice(["a", "../b", "/usr", "/no/where"]))
        elif kind in (tarfile.FIFOTYPE, tarfile.BLKTYPE):
            self.add(path, kind, devmajor=8, devminor=self.random.randrange(300))
        else:
            size = self.random.choice([0, 1, 512, 5000, 70_000])
            self.add(path, data=self.random.randbytes(size), xattrs=xattrs)

    def add(self, path: str, kind: bytes = tarfile.REGTYPE, **fields: Any) -> None:
        self.kinds[path] = tarfile.REGTYPE if kind == tarfile.LNKTYPE else kind
        if path.startswith("usr/lib/") and self.random.random() < 0.5:
            path = path.removeprefix("usr/")
        self.members.append(member(
            self.random.choice(["", "./"]) + path, kind, **fields,
            mode=self.random.choice([0o755, 0o700, 0o644, 0o2775, 0o4711]),
            uid=self.random.choice([0, 0, 33, 70_000]), gid=self.random.choice([0, 0, 42]),
            mtime=MTIME + self.random.randrange(1000)))
