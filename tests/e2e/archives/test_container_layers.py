"""A container image is read as the tree that umoci unpacks, in whatever form it comes."""

import gzip
import shutil
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from containers import (CAPABILITY, CONFIG, MANIFEST, Image, Layout, Member, RandomStack, compress,
                        crane, digest, encode, manifest_entry, member, new_docker, oci_layout,
                        old_docker, pack, tar_of, write)
from e2fsprogs import ext, fsck
from harness import LONG, Keel, corpus, tool
from trees import MTIME, Snapshot, assert_same, snapshot

SEEDS = range(200 if LONG else 3)


def umoci(layout: Path, tag: str, out: Path) -> Snapshot:
    tool(shutil.which("umoci") or pytest.skip("needs umoci"), "raw", "unpack", "--image",
         f"{layout}:{tag}", out)
    return snapshot(out)


def assert_unpacked(got: Path, want: Snapshot) -> None:
    """A directory that no member describes has the time at which it was made."""
    found = snapshot(got)
    for path, entry in want.items():
        if entry.kind == "directory" and entry.mtime > (MTIME + 1000) * 10**9 and path in found:
            found[path] = replace(found[path], mtime=entry.mtime)
    assert_same(found, want)


def sync_from_pipe(keel: Keel, archive: Path, dest: Path) -> None:
    with subprocess.Popen(["cat", archive], stdout=subprocess.PIPE) as cat:
        keel("sync", "-", dest, stdin=cat.stdout)


@pytest.mark.root
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_stack_is_what_umoci_unpacks(keel: Keel, memory: Path, seed: int) -> None:
    image = Image(RandomStack(seed).layers(), tags=["app:v2"])
    layout = write(oci_layout(image), memory / "layout")
    want = umoci(layout, "app:v2", memory / "want")
    keel("sync", f"{layout}:/", memory / "got")
    assert_unpacked(memory / "got", want)

    forms = [oci_layout(image, codec="zstd"), old_docker(image), new_docker(image), crane(image)]
    for number, files in enumerate(forms):
        archive, dest = memory / f"{number}.tar", memory / f"got{number}"
        is_piped, is_gzipped = divmod((seed + number) % 4, 2)
        data = pack(files, "./" if seed % 2 else "")
        archive.write_bytes(gzip.compress(data, 1) if is_gzipped else data)
        if is_piped:
            sync_from_pipe(keel, archive, dest)
        else:
            keel("sync", archive, dest)
        assert_unpacked(dest, want)


@pytest.mark.root
@pytest.mark.parametrize("seed", SEEDS if LONG else [3])
def test_an_ordinary_user_installs_owners_devices_and_capabilities_into_ext4(
        user: Keel, work: Path, memory: Path, seed: int) -> None:
    image = Image(RandomStack(seed).layers(), tags=["v2"])
    want = umoci(write(oci_layout(image), memory / "layout"), "v2", memory / "want")
    assert want["ping"].xattrs == (("security.capability", CAPABILITY),)
    assert want["null"].contents == "1:3"
    disk = ext(memory / "rootfs.ext4", size="16M")
    user.own(disk)

    user("sync", write(old_docker(image), work / "saved.tar"), f"{disk}:/")
    fsck(disk)
    Keel(user.program, work)("sync", "--exclude", "/lost+found", f"{disk}:/", memory / "got")
    assert_unpacked(memory / "got", want)


@pytest.mark.root
def test_one_image_replaces_another(keel: Keel, memory: Path) -> None:
    layers = RandomStack(4).layers()
    layout = write(oci_layout(Image(layers[:1], tags=["v1"]), Image(layers, tags=["v2"])),
                   memory / "app.oci")
    for tag in "v1", "v2":
        keel("sync", "--delete", f"{layout}@{tag}:/", memory / "got")
        assert_unpacked(memory / "got", umoci(layout, tag, memory / tag))


@pytest.mark.root
@pytest.mark.parametrize("own", [[], [member("lib", tarfile.DIRTYPE)]], ids=["kept", "replaced"])
def test_an_opaque_marker_behind_a_symlink(keel: Keel, memory: Path, own: list[Member]) -> None:
    upper = [*own, member("lib/new"), member("lib/.wh..wh..opq")]
    image = Image([pack({"usr/lib/old": b"", "lib": "usr/lib"}), tar_of(upper)], tags=["v1"])
    layout = write(oci_layout(image), memory / "layout")
    keel("sync", f"{layout}:/", memory / "got")
    assert (memory / "got/usr/lib/old").exists() == bool(own)
    assert snapshot(memory / "got").keys() == umoci(layout, "v1", memory / "want").keys()


def names(keel: Keel, image: Path | str) -> list[str]:
    return sorted(entry["path"] for entry in keel.json("ls", "-R", f"{image}:/")["entries"])


@pytest.mark.parametrize("form", [oci_layout, old_docker, new_docker, crane])
def test_a_layer_can_be_used_twice_or_be_empty(keel: Keel, work: Path, form) -> None:
    add = pack({"file": b"again"})
    image = Image([add, bytes(1024), pack({".wh.file": b"", "other": b""}), b"", add])
    archive = write(form(image), work / "image.tar")
    assert names(keel, archive) == ["file", "other"]
    assert keel("cat", f"{archive}:/file").out == "again"


@pytest.mark.parametrize("form", [oci_layout, old_docker])
def test_an_image_without_layers_is_empty(keel: Keel, work: Path, form) -> None:
    assert names(keel, write(form(Image([])), work / "image.tar")) == []


def test_a_verified_layer_needs_no_end_marker(keel: Keel, work: Path) -> None:
    layer = pack({"file": b"x" * 512})[:1024]
    assert names(keel, write(old_docker(Image([layer])), work / "image.tar")) == ["file"]


def test_a_layer_whose_first_name_looks_compressed(keel: Keel, work: Path) -> None:
    image = Image([pack({"BZh91AY&SY": b""})])
    assert names(keel, write(old_docker(image), work / "image.tar")) == ["BZh91AY&SY"]


@pytest.mark.parametrize("codec", ["gzip", ""])
def test_sha512_digests(keel: Keel, work: Path, codec: str) -> None:
    layout = Layout("sha512")
    files = layout.files(layout.image(Image([pack({"file": b"1"})]), codec))
    assert names(keel, write(files, work / "layout")) == ["file"]


def test_the_layers_that_docker_25_0_0_shuffled(keel: Keel, work: Path) -> None:
    image = Image([pack({"file": b"%d" % number}) for number in range(3)])
    layout = Layout()
    manifest = layout.manifest(layout.blob(CONFIG, image.config()),
                               [layout.layer(image.layers[i], "") for i in (2, 0, 1)])
    archive = write(new_docker(image) | layout.files(manifest), work / "image.tar")
    assert keel("cat", f"{archive}:/file").out == "2"


def test_docker_archives_from_other_programs(keel: Keel, work: Path) -> None:
    layer = pack({"file": b"1"})
    image = Image([layer])
    config = encode(image.config())
    hashed = digest(config)[7:] + ".json", digest(layer)[7:]
    skopeo = hashed[0], hashed[1] + ".tar", layer
    by_diff_id = hashed[0], hashed[1] + ".tar.gz", compress(layer, "gzip")
    by_hand = "./config.json", "./layers/0.tar", compress(layer, "zstd")
    for config_name, layer_name, data in skopeo, by_diff_id, by_hand:
        entry = manifest_entry(image, config_name, [layer_name])
        as_jib = {key[0].lower() + key[1:]: value for key, value in entry.items()}
        for manifest in entry, as_jib:
            files = {"manifest.json": encode([manifest]), config_name: config, layer_name: data}
            (work / "image.tgz").write_bytes(gzip.compress(pack(files)))
            assert names(keel, "image.tgz") == ["file"]


def test_fields_are_found_in_any_case_and_labels_are_no_fields(keel: Keel, work: Path) -> None:
    layer, layout, labels = pack({"file": b"1"}), Layout(), {"os": "a", "OS": "b"}
    config = layout.blob(CONFIG, {"RootFS": {"Diff_IDs": [digest(layer)]},
                                  "config": {"Labels": labels}})
    manifest = layout.blob(MANIFEST, {"Config": config, "Layers": [layout.layer(layer)],
                                      "annotations": labels})
    assert names(keel, write(layout.files(manifest), work / "layout")) == ["file"]


def test_no_path_leads_out_of_the_root(keel: Keel, work: Path) -> None:
    image = Image([tar_of([member("up", tarfile.SYMTYPE, linkname="../../..")]),
                   pack({"up/file": b"inside"})])
    keel("sync", write(oci_layout(image), work / "image.tar"), "dest")
    assert (work / "dest/file").read_text() == "inside"

    write(oci_layout(Image([pack({"../file": b"outside"})])), work / "bad.tar")
    assert "'../file'" in keel("sync", "bad.tar", "dest", code=2).err
    assert not (work / "file").exists()


@pytest.mark.root
@pytest.mark.parametrize("name", ["hard-link-2.oci.tar", "whiteout-opaque-end.oci.tar",
                                  "hello-world-docker-v2-manifest-list.oci.tar",
                                  "hello-world-v25.tar", "whiteout_image.tar",
                                  "test_link.tar@test_image_1", "test_link.tar@test_image_3"])
def test_the_corpus_is_what_umoci_unpacks(keel: Keel, memory: Path, name: str) -> None:
    """umoci reads only OCI's media types, so it gets the same layers in a layout of our own."""
    source = corpus() / "oci" / name
    chosen, = (image for image in keel.json("info", f"{source}:/")["images"] if image["chosen"])
    with tarfile.open(str(source).partition("@")[0]) as archive:
        stored = [file.read() for info in archive if (file := archive.extractfile(info))]
    tars = {digest(tar): tar for tar in (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
                                         for data in stored)}
    image = Image([tars[layer["diff_id"]] for layer in chosen["layers"]], tags=["v1"])
    want = umoci(write(oci_layout(image), memory / "layout"), "v1", memory / "want")
    assert want
    keel("sync", f"{source}:/", memory / "got")
    assert_unpacked(memory / "got", want)
