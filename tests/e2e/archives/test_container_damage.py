"""A container image that is damaged, incomplete or hostile is refused, and changes nothing."""

import gzip
import os
import struct
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from containers import (CONFIG, LAYER, MANIFEST, Files, Image, Json, Layout, blob_path, compress,
                        crane, digest, encode, member, new_docker, oci_layout, old_docker, pack,
                        write)
from harness import LONG, Keel, finish
from hostile import ENVIRONMENT, LIMITS, assert_clean_exit
from mounting import Mounter
from trees import assert_same, build, noise, snapshot

IMAGE = Image([pack({"etc/one": b"first"}), pack({"etc/two": b"second"})], tags=["app:v1"])
Refused = Callable[..., str]


@pytest.fixture
def refused(keel: Keel, memory: Path) -> Refused:
    """Sync an image over a tree, and return the error."""
    before = snapshot(build(memory / "dest", {"etc/one": "old", "extra": "kept"}))

    def run(files: Files, name: str = "image.tar", code: int = 2) -> str:
        result = finish(keel.start("sync", "--delete", f"{write(files, memory / name)}:/",
                                   memory / "dest", under=LIMITS, env=ENVIRONMENT), code)
        assert_clean_exit(result)
        assert_same(memory / "dest", before)
        return result.err

    return run


def flipped(data: bytes | str, at: int) -> bytes:
    assert isinstance(data, bytes)
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def blobs_of(files: Files) -> list[str]:
    return [name for name in files
            if name not in ("index.json", "oci-layout", "manifest.json", "repositories")]


def nested(image: Image) -> Files:
    layout = Layout()
    return layout.files(layout.index(layout.image(image)))


@pytest.mark.parametrize("form", [nested, old_docker, new_docker, crane])
def test_each_blob_altered_in_turn(refused: Refused, form) -> None:
    """Byte 4 is in a gzip header's time, which only the digest covers, or in a tar's first name,
    which then fails to parse. The last is in a gzip trailer, or past a tar's end marker."""
    files = form(IMAGE)
    for name in blobs_of(files):
        for at in 4, -1:
            message = refused(files | {name: flipped(files[name], at)})
            assert " mismatch: expected sha256:" in message


@pytest.mark.parametrize("form", [nested, old_docker, crane])
def test_each_blob_missing_in_turn(refused: Refused, form) -> None:
    files = form(IMAGE)
    for name in blobs_of(files):
        message = refused({other: data for other, data in files.items() if other != name})
        assert "missing" in message and name.removeprefix("blobs/sha256/") in message


def test_each_blob_of_a_directory_altered_or_longer(refused: Refused) -> None:
    files = nested(IMAGE)
    for name in blobs_of(files):
        assert "digest mismatch" in refused(files | {name: flipped(files[name], 4)}, "layout")
        assert "size mismatch" in refused(files | {name: encode(files[name]) + b"\0"}, "layout")


@pytest.mark.parametrize("codec", ["gzip", "zstd", ""])
def test_a_diff_id_covers_the_bytes_past_the_end_marker(refused: Refused, codec: str) -> None:
    layout = Layout()
    layers = [layout.layer(tar, codec) for tar in (IMAGE.layers[0], IMAGE.layers[1] + bytes(512))]
    manifest = layout.manifest(layout.blob(CONFIG, IMAGE.config()), layers)
    assert "diff_id mismatch" in refused(layout.files(manifest))


def test_a_diff_id_covers_every_slot_of_a_large_layer(keel: Keel, memory: Path,
                                                      refused: Refused) -> None:
    """keel hashes a layer for the helper, in four slots of 512 KiB that are used in turn."""
    slot = 512 << 10
    tar = pack({"large": noise(4096) * (5 * slot // 4096)})
    layers = [tar.ljust(size, b"\0") for size in (6 * slot - 512, 6 * slot, 6 * slot + 512)]
    whole = write(oci_layout(Image(layers), codec="zstd"), memory / "whole.tar")
    assert keel.json("stat", f"{whole}:/large")["entries"][0]["size"] == 5 * slot

    for at in slot - 1, 4 * slot, 5 * slot:
        layout = Layout()
        manifest = layout.manifest(layout.blob(CONFIG, Image([tar]).config()),
                                   [layout.layer(flipped(tar, at), "zstd")])
        assert "diff_id mismatch" in refused(layout.files(manifest))


@pytest.mark.parametrize("name, data, words", [
    ("index.json", None, "index.json: it is missing"),
    ("index.json", b'{"manifests":[', "invalid JSON"),
    ("index.json", b'{"manifests":[],"manifests":[]}', "duplicate"),
    ("index.json", b'{"manifests":{}}', "no list of manifests"),
    ("index.json", b'{"manifests":[]}', "lists no container image"),
    ("oci-layout", b'{"imageLayoutVersion":"2.0.0"}', "unsupported version"),
])
def test_a_damaged_layout_is_no_plain_tar(refused: Refused, name: str, data: bytes | None,
                                          words: str) -> None:
    files = {key: value for key, value in (oci_layout(IMAGE) | {name: data}).items() if value}
    assert words in refused(files)


def test_a_damaged_docker_archive_is_no_plain_tar(refused: Refused) -> None:
    files = crane(IMAGE)
    manifest = encode(files["manifest.json"])
    assert "invalid JSON" in refused(files | {"manifest.json": manifest[:-1]})
    assert "duplicate" in refused(files | {"manifest.json": manifest[:-2] + b',"Layers":[]}]'})
    assert "4 MiB" in refused(files | {"manifest.json": manifest + b" " * (4 << 20)}, code=1)
    files = old_docker(IMAGE)
    del files["manifest.json"]
    assert "no valid manifest.json" in refused(files)


def one_layer(layout: Layout, **changes: object) -> Json:
    return layout.manifest(layout.blob(CONFIG, Image(IMAGE.layers[:1]).config()),
                           [layout.layer(IMAGE.layers[0]) | changes])


def tower(layout: Layout, width: int, height: int) -> Json:
    top = layout.image(IMAGE)
    for _ in range(height):
        top = layout.index(*[top] * width)
    return top


def many_large_configs(layout: Layout) -> Json:
    config = layout.blob(CONFIG, encode(Image([]).config()) + b" " * (3 << 20))
    return layout.index(*[layout.manifest(config, [])] * 5000)


FAULTS: dict[str, Callable[[Layout], Json]] = {
    "invalid digest": lambda layout: one_layer(layout, digest="sha256:../../" + "a" * 58),
    "invalid digest 'sha256:AAAA": lambda layout: one_layer(layout) | {
        "digest": "sha256:" + "A" * 64},
    "unsupported kind of digest": lambda layout: one_layer(layout, digest="md5:" + "a" * 32),
    "no valid size": lambda layout: one_layer(layout, size=-1),
    "size mismatch": lambda layout: one_layer(layout, size=1),
    "is encrypted": lambda layout: one_layer(layout, mediaType=LAYER + "+gzip+encrypted"),
    "foreign (non-distributable)": lambda layout: one_layer(
        layout, digest=digest(b"elsewhere"),
        mediaType="application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"),
    "2 diff_ids for 1 layers": lambda layout: layout.manifest(
        layout.blob(CONFIG, IMAGE.config()), [layout.layer(IMAGE.layers[0])]),
    "schema 1": lambda layout: layout.blob(
        "application/vnd.docker.distribution.manifest.v1+prettyjws", {"fsLayers": []}),
    "duplicate key 'layers'": lambda layout: layout.blob(
        MANIFEST, {"layers": [], "Layer\u017f": []}),
    "duplicate key 'diff_ids'": lambda layout: layout.manifest(
        layout.blob(CONFIG, {"rootfs": {"diff_ids": [], "DIFF_IDS": []}}), []),
    "not what its media type says": lambda layout: layout.blob(
        MANIFEST, {"manifests": [], "layers": []}),
}
PAST_LIMITS: dict[str, Callable[[Layout], Json]] = {
    "larger than 4 MiB": lambda layout: layout.blob(MANIFEST, b" " * (4 << 20) + b"{}"),
    "more than 262144 values": lambda layout: layout.blob(MANIFEST, b"[" + b"{}," * 10**6 + b"1]"),
    "more than 512 layers": lambda layout: layout.image(Image([b""] * 513)),
    "more than 8 deep": lambda layout: tower(layout, 1, 9),
    "more than 16384": lambda layout: tower(layout, 1000, 8),
    "over 64 MiB of manifests": many_large_configs,
}


@pytest.mark.parametrize("words", FAULTS | PAST_LIMITS)
def test_the_error_names_the_fault(refused: Refused, words: str) -> None:
    layout = Layout()
    files = layout.files((FAULTS | PAST_LIMITS)[words](layout))
    assert words in refused(files, code=2 if words in FAULTS else 1)


@pytest.mark.parametrize("where", [
    "after the tar", *(["in skippable frames", "after the frames"] if LONG else [])])
def test_the_limit_on_padding_holds_for_all_layers_together(keel: Keel, memory: Path,
                                                            where: str) -> None:
    padding = bytes(8 << 20)
    tar = IMAGE.layers[0] + (padding if where == "after the tar" else b"")
    frame = struct.pack("<II", 0x184d2a50, len(padding)) if where == "in skippable frames" else b""
    layout = Layout()
    layer = layout.blob(LAYER + "+zstd", compress(tar, "zstd") + frame
                        + (b"" if where == "after the tar" else padding))
    config = layout.blob(CONFIG, {"rootfs": {"diff_ids": [digest(tar)] * 40}})
    image = write(layout.files(layout.manifest(config, [layer] * 40)), memory / "image")
    assert "more than 256 MiB follow" in keel("ls", f"{image}:/", code=1).err


def header(name: str, form: int = tarfile.PAX_FORMAT, **fields: Any) -> bytes:
    return member(name, **fields)[0].tobuf(form)


AMBIGUOUS = {
    "a slash after a file with data": header("a/", size=512) + header("hidden"),
    "two long names": header("a" * 200)[:-512] + header("b" * 200, tarfile.GNU_FORMAT),
    "two long targets": header("a", linkname="a" * 200)[:-512] + header(
        "a", tarfile.GNU_FORMAT, kind=tarfile.SYMTYPE, linkname="b" * 200),
    "a global name": tarfile.TarInfo.create_pax_global_header({"path": "b"}) + header("a"),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_a_layer_that_docker_would_read_otherwise(refused: Refused, keel: Keel, work: Path,
                                                  name: str) -> None:
    layer = AMBIGUOUS[name] + bytes(1024)
    assert "tar programs disagree" in refused(oci_layout(Image([layer])))
    (work / "plain.tar").write_bytes(layer)
    keel("ls", "plain.tar")


def test_a_layer_that_is_no_tar_is_named(refused: Refused) -> None:
    layer = b"not a tar\n" * 200
    message = refused(oci_layout(Image([layer])))
    assert "layer " + digest(compress(layer, "gzip")) in message and "mismatch" not in message


def test_a_layout_does_not_reach_outside_its_directory(refused: Refused, memory: Path) -> None:
    layout = Layout()
    files = layout.files(layout.image(IMAGE))
    name = blob_path(layout.layer(IMAGE.layers[0]))
    (memory / "outside").write_bytes(encode(files.pop(name)))
    (write(files, memory / "layout") / name).symlink_to(memory / "outside")
    assert name[-64:] in refused(files, "layout")


def test_a_mount_serves_the_bytes_that_were_verified(fuse: Mounter, work: Path) -> None:
    archive = write(old_docker(IMAGE), work / "image.tar")
    before = archive.stat()
    with fuse(archive) as point:
        with archive.open("r+b") as file:
            file.seek(archive.read_bytes().index(b"second"))
            file.write(b"forged")
        os.utime(archive, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert (point / "etc/two").read_text() == "second"


def test_an_image_cut_between_its_members_is_refused(keel: Keel, work: Path) -> None:
    """What is left has no manifest.json, and must not be installed as a plain tar."""
    data = pack(crane(IMAGE))
    for cut in data[:data.index(b"manifest.json")], gzip.compress(data)[:-9]:
        (work / "cut").write_bytes(cut)
        keel("sync", "cut", "dest", code=2)
        assert not (work / "dest").exists()
