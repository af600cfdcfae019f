"""Which archives are container images, which image is chosen, and what `keel info` shows."""

import gzip
import zipfile
from pathlib import Path

import pytest

from containers import (CONFIG, HOST, LAYER, Files, Image, Json, Layout, blob_path, compress,
                        digest, encode, labelled, new_docker, oci_layout, old_docker, pack,
                        platform_of, tagged, write)
from harness import Keel, corpus

FOREIGN, OTHER_FOREIGN = "linux/mips", "linux/sparc64"


def label(keel: Keel, image: Path | str, tag: str = "", *flags: str) -> str:
    return keel("cat", *flags, f"{image}{tag and '@'}{tag}:/label").out


def refusal(keel: Keel, image: Path | str, tag: str = "", *flags: str) -> tuple[str, str]:
    """What the advice is to choose, if anything, and the message."""
    result = keel("ls", *flags, f"{image}{tag and '@'}{tag}:/", code=None)
    message = result.err
    is_not_found = "has the tag" in message or "no container image for" in message
    assert result.code == (1 if is_not_found else 2), message
    advice = {"IMAGE@TAG": "choose_tag", "--platform": "choose_platform"}
    return next((reason for words, reason in advice.items() if words in message), ""), message


@pytest.mark.parametrize("form", [oci_layout, old_docker, new_docker])
def test_tags_are_matched_as_they_are_typed(keel: Keel, work: Path, form) -> None:
    two = labelled("two", tags=["app:v2", "app:latest"])
    archive = write(form(labelled("one", tags=["app:v1"]), two, labelled("db", tags=["db:v1"])),
                    work / "images.tar")
    two_id = digest(encode(two.config()))
    for typed in "v2", "app:v2", "docker.io/library/app:v2", "app", two_id, two_id[:19]:
        assert label(keel, archive, typed) == "two"
    assert label(keel, archive, "app:v1") == "one"

    for typed, listed in ("", 4), ("v3", 4), ("v1", 2):
        reason, message = refusal(keel, archive, typed)
        assert reason == "choose_tag" and "app:v1" in message and "db:v1" in message
        assert message.partition("the choices are ")[2].count(", ") == listed - 1, message


@pytest.mark.parametrize("form", [oci_layout, old_docker, new_docker])
def test_one_image_with_several_tags_is_one_choice(keel: Keel, work: Path, form) -> None:
    assert label(keel, write(form(labelled("it", tags=["a:1", "b:2"])), work / "image.tar")) == "it"


@pytest.mark.parametrize("form", [oci_layout, old_docker, new_docker])
@pytest.mark.parametrize("tags", [[], ["same:tag"]])
def test_images_that_no_tag_tells_apart_are_listed_by_digest(keel: Keel, work: Path, form,
                                                             tags: list[str]) -> None:
    archive = write(form(labelled("one", tags=tags), labelled("two", tags=tags)), work / "two.tar")
    choices = refusal(keel, archive)[1].partition("the choices are ")[2].split(";")[0].split(", ")
    assert [label(keel, archive, choice) for choice in choices
            if choice.startswith("sha256:")] == ["one", "two"]


def test_no_tag_can_pass_for_a_digest(keel: Keel, work: Path) -> None:
    pinned = Layout().image(labelled("genuine"))["digest"]
    write(oci_layout(labelled("forged", tags=[pinned])), work / "image.tar")
    assert refusal(keel, "image.tar", pinned)[0] == "choose_tag"


def test_a_long_list_of_choices_is_cut(keel: Keel, work: Path) -> None:
    layout = Layout()
    one, two = layout.image(labelled("one")), layout.image(labelled("two"))
    write(layout.files(tagged(one, "first"), *(tagged(two, f"v{n}") for n in range(500))),
          work / "many.tar")
    assert "first, v0, v1" in refusal(keel, "many.tar")[1]
    assert ", ..." in refusal(keel, "many.tar")[1]
    assert label(keel, "many.tar", "v499") == "two"


def by_platform(*platforms: str, nested: bool = True) -> Files:
    layout = Layout()
    images = [layout.for_platform(labelled(name, name)) for name in platforms]
    return layout.files(tagged(layout.index(layout.index(*images)), "v1")) if nested \
        else layout.files(*images)


@pytest.mark.parametrize("nested", [True, False])
def test_platforms(keel: Keel, work: Path, nested: bool) -> None:
    offered = "linux/arm/v6", "linux/arm/v7", "linux/arm64/v8", "linux/amd64", "windows/amd64"
    layout = write(by_platform(*offered, nested=nested), work / "layout")
    assert label(keel, layout).startswith(HOST)
    for typed, meant in (("linux/aarch64", "linux/arm64/v8"), ("linux/x86_64", "linux/amd64"),
                         ("linux/arm", "linux/arm/v7"), ("linux/arm/v6", "linux/arm/v6"),
                         ("windows/amd64", "windows/amd64")):
        assert label(keel, layout, "", "--platform", typed) == meant
    reason, message = refusal(keel, layout, "", "--platform", "linux/arm/v5")
    assert reason == "choose_platform" and ", ".join(offered) in message


def test_only_a_lone_platform_may_be_foreign(keel: Keel, work: Path) -> None:
    write(old_docker(labelled("it", FOREIGN)), work / "one.tar")
    assert label(keel, "one.tar") == "it"
    assert refusal(keel, "one.tar", "", "--platform", HOST)[0] == "choose_platform"

    reason, message = refusal(keel, write(by_platform(FOREIGN, OTHER_FOREIGN), work / "two.tar"))
    assert reason == "choose_platform" and f"{FOREIGN}, {OTHER_FOREIGN}" in message


def test_the_first_of_a_platform_wins_and_a_config_can_state_it(keel: Keel, work: Path) -> None:
    layout = Layout()
    index = layout.index(*(layout.image(labelled(*both)) for both in
                           (("foreign", FOREIGN), ("first", HOST), ("second", HOST))))
    write(layout.files(tagged(index, "a"), tagged(index, "b")), work / "image.tar")
    assert label(keel, "image.tar") == "first"


def test_platforms_whose_blobs_were_not_saved_are_no_choices(keel: Keel, work: Path) -> None:
    layout = Layout()
    index = layout.index(Layout().for_platform(labelled("absent")),
                         layout.for_platform(labelled("saved", FOREIGN)))
    write(layout.files(index), work / "layout")
    assert label(keel, "layout") == "saved"
    assert "missing" in refusal(keel, "layout", "", "--platform", HOST)[1]


def test_a_damaged_manifest_does_not_leave_a_foreign_image_chosen(keel: Keel, work: Path) -> None:
    layout = Layout()
    foreign, native = layout.image(labelled("foreign", FOREIGN)), layout.image(labelled("native"))
    layout.blobs[blob_path(native)] = b" " * native["size"]
    write(layout.files(layout.index(foreign, native)), work / "image.tar")
    assert "digest mismatch" in refusal(keel, "image.tar")[1]


def artifacts(layout: Layout) -> list[Json]:
    config = layout.blob(CONFIG, {"rootfs": {"type": "layers", "diff_ids": [digest(b"{}")]}})
    return [layout.image(labelled("attestation")) | {"platform": platform_of("unknown/unknown")},
            layout.manifest(config, [layout.blob("application/vnd.in-toto+json", {})]),
            layout.blob("application/xml", b"<unknown/>"),
            layout.manifest(layout.blob("application/vnd.cncf.helm.config.v1+json", {}),
                            [layout.layer(pack({"Chart.yaml": b""}))])]


def test_attestations_and_artifacts_are_passed_over(keel: Keel, work: Path) -> None:
    layout = Layout()
    others = artifacts(layout)
    assert "helm.config" in refusal(keel, write(layout.files(*others), work / "none.tar"))[1]
    image = layout.image(labelled("it", FOREIGN))
    assert label(keel, write(layout.files(*others, image), work / "image.tar")) == "it"


@pytest.mark.parametrize("index", [b"null", b'{"schemaVersion":2,"manifests":null}', None])
def test_docker_may_leave_images_out_of_the_index(keel: Keel, work: Path,
                                                  index: bytes | None) -> None:
    one, two = labelled("one", tags=["app:v1"]), labelled("two", tags=["app:v2"])
    files = new_docker(one, two) | {"index.json": index or new_docker(one)["index.json"]}
    write(files, work / "images.tar")
    assert [label(keel, "images.tar", tag) for tag in ("v1", "v2")] == ["one", "two"]
    assert refusal(keel, "images.tar")[0] == "choose_tag"


RELEASES: dict[str, Files] = {
    "web app": {"manifest.json": b'{"name":"app","icons":[]}', "index.json": b"[1,2]"},
    "array": {"manifest.json": b'[{"file":"a.js"},3,null]'},
    "null": {"manifest.json": b"null"},
    "empty": {"manifest.json": b"", "index.json": b"", "oci-layout": b"", "repositories": b""},
    "invalid": {"manifest.json": b'[{"Config":"x', "index.json": b"\xff"},
    "same keys": {"manifest.json": b'[{"Config":"map.json","Layers":["roads"]}]',
                  "map.json": b"{}"},
    "checksums": {"repositories": b'{"core":{"sha256":"' + b"a" * 64 + b'"}}'},
    "a registry's": {"index.json": oci_layout(labelled("it"))["index.json"]},
    "huge": {"manifest.json": b'["' + b"x" * (5 << 20) + b'"]'},
    "many values": {"manifest.json": b"[" + b"{}," * 1_000_000 + b"{}]"},
    "deep": {"manifest.json": b"[" * 100_000},
    "directory": {"manifest.json/layer.tar": b"", "index.json": "index.json"},
    "image inside": {f"image/{name}": data for name, data in oci_layout(labelled("it")).items()},
}


@pytest.mark.parametrize("name", RELEASES)
def test_a_release_is_no_image(keel: Keel, work: Path, name: str) -> None:
    data = pack(RELEASES[name] | {"label": b"release"})
    (work / "release").write_bytes(gzip.compress(data, 1) if len(name) % 2 else data)
    assert label(keel, "release") == "release"
    assert "no container image" in refusal(keel, "release", "", "--format", "oci")[1]


def test_format_tar_shows_the_archive(keel: Keel, work: Path) -> None:
    files = old_docker(labelled("it"))
    write(files, work / "image.tar")
    assert keel("cat", "--format", "tar", "image.tar:/manifest.json").data == files["manifest.json"]


def test_info_shows_an_image_and_its_layers(keel: Keel, work: Path) -> None:
    image = Image([pack({"a": b"1"}), pack({"b": b"22"})], "linux/arm/v7", ["v2", "stable"])
    layout = Layout()
    manifest = layout.image(image)
    write(layout.files(*(tagged(manifest, tag) for tag in image.tags)), work / "app.tar")
    stored = [compress(layer, "gzip") for layer in image.layers]

    report = keel.json("info", "app.tar")
    assert report["filesystem"]["format"] == "oci"
    assert report["images"] == [{
        "id": digest(encode(image.config())), "digest": manifest["digest"], "chosen": True,
        "tags": ["v2", "stable"], "platform": "linux/arm/v7",
        "layers": [{"digest": digest(data), "diff_id": digest(layer), "size": len(data),
                    "media_type": LAYER + "+gzip"} for layer, data in zip(image.layers, stored)]}]
    text = keel("info", "app.tar").out
    for word in "v2, stable", "linux/arm/v7", "seccomp", *map(digest, stored):
        assert word in text


def test_info_lists_the_choices_when_none_is_made(keel: Keel, work: Path) -> None:
    write(new_docker(labelled("one", tags=["app:v1"]), labelled("two", tags=["app:v2"])),
          work / "two.tar")
    for flags in [], ["--platform", HOST]:
        report = keel.json("info", "two.tar", *flags)
        assert report["filesystem"] is None
        assert [(image["tags"], image["chosen"]) for image in report["images"]] == [
            (["docker.io/library/app:v1"], False), (["docker.io/library/app:v2"], False)]
    assert [image["chosen"] for image in keel.json("info", "two.tar@v2")["images"]] == [False, True]
    assert "app:v1" in keel("info", "two.tar").out


def test_info_says_what_is_wrong_with_another_image(keel: Keel, work: Path) -> None:
    layout = Layout()
    good, bad = layout.image(labelled("good")), layout.image(labelled("bad"))
    layout.blobs[blob_path(bad)] = b" " * bad["size"]
    write(layout.files(tagged(good, "good"), tagged(bad, "bad\033[2J")), work / "layout")
    assert label(keel, "layout", "good") == "good"
    assert "digest mismatch" in keel.json("info", "layout:/")["images"][1]["problem"]


def test_info_counts_the_images_that_it_has_no_room_for(keel: Keel, work: Path) -> None:
    images = [Image([b""] * 50, f"linux/cpu{number}") for number in range(40)] + [labelled("it")]
    report = keel.json("info", write(old_docker(*images), work / "many.tar"))
    assert report["omitted_images"] and len(report["images"]) + report["omitted_images"] == 41
    assert report["images"][-1]["chosen"]


def test_info_on_plain_archives(keel: Keel, work: Path) -> None:
    (work / "x.tar.gz").write_bytes(gzip.compress(pack({"a": b"x" * 1000, "b": b"y" * 24})))
    with zipfile.ZipFile(work / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", "x" * 1000)
        archive.writestr("b", "y" * 24)
    for name, kind, codec in ("x.tar.gz", "tar", "gzip"), ("x.zip", "zip", "deflate"):
        lines = dict(line.split(":", 1) for line in keel("info", name).out.splitlines())
        shown = {key: value.strip() for key, value in lines.items()}
        assert list(shown) == ["size", "format", "compression", "entries", "data", "jail"]
        assert [shown[key] for key in ("format", "compression", "entries", "data")] == [
            kind, codec, "2", "1.0 KiB (1024 bytes)"]
        assert keel.json("info", name)["archive"] == {
            "format": kind, "compression": codec, "entries": 2, "data_bytes": 1024}


def test_the_platforms_of_a_public_image(keel: Keel) -> None:
    image = corpus() / "oci/hello-world-docker-v2-manifest-list.oci.tar"
    assert len(keel.json("info", image)["images"]) == 9
    for platform, machine in ("linux/amd64", 62), ("linux/arm64", 183), ("linux/riscv64", 243):
        assert keel("cat", "--platform", platform, f"{image}:/hello").data[18] == machine
