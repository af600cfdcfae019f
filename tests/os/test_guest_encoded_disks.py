"""qcow2, sparse and compressed disks, which a jailed helper decodes for QEMU."""

import os
import signal
from pathlib import Path

import pytest

import harness
import trees
from guest import LONG_ONLY, VERSION, Card, Guest, crc
from harness import tool

PAYLOAD = trees.noise(300_000)
SCRIPT = "cp /payload /data\ncrc32 /data/payload\n"
PRINTED = crc(PAYLOAD, "/data/payload") + "\n"


@pytest.fixture
def guest(tmp_path):
    return Guest(tmp_path, {"payload": PAYLOAD})


@pytest.fixture
def card(guest):
    guest.data = harness.mkfs(guest.work / "small.img", "ext4", "8M")
    return Card(guest.work / "card.img", [guest.data, guest.root])


def partitions_of(name):
    return "--root", f"{name}@p2", "--data", f"{name}@p1"


def qemu_img(guest, *arguments):
    return tool("qemu-img", *arguments, cwd=guest.work)


def test_a_qcow2_is_written_and_qemu_never_has_its_file(guest, card):
    qemu_img(guest, "convert", "-c", "-fraw", "-Oqcow2", "card.img", "card.qcow2")
    with guest.session(*partitions_of("card.qcow2")) as shell:
        assert shell.ask(SCRIPT) + "\n" == PRINTED
        assert not [fd for fd in Path(f"/proc/{shell.qemu()}/fd").iterdir()
                    if "card.qcow2" in os.readlink(fd)]
        shell.finish()
    qemu_img(guest, "check", "card.qcow2")
    qemu_img(guest, "convert", "-fqcow2", "-Oraw", "card.qcow2", "card.img")
    card.extract(1, guest.data)
    assert guest.data_files() == {"payload": PAYLOAD}


@LONG_ONLY
def test_what_was_synced_to_a_qcow2_outlasts_a_kill_of_keel(guest, card):
    qemu_img(guest, "convert", "-fraw", "-Oqcow2", "card.img", "card.qcow2")
    with guest.session(*partitions_of("card.qcow2")) as shell:
        shell.ask("cp /payload /data\nsync\ncat /version")
        shell.process.send_signal(signal.SIGKILL)
    assert guest.keel("cat", "card.qcow2@p1:/payload").data == PAYLOAD


@pytest.mark.parametrize("name, command", [
    pytest.param("card.simg", ["img2simg", "card.img", "card.simg"], marks=LONG_ONLY),
    ("card.img.gz", ["gzip", "-1", "card.img"]),
    pytest.param("card.img.xz", ["xz", "-0", "--block-size=1M", "card.img"], marks=LONG_ONLY),
])
def test_a_disk_that_cannot_be_written_boots_for_a_dry_run(guest, card, name, command):
    tool(*command, cwd=guest.work)
    assert guest.run(SCRIPT, "-n", *partitions_of(name)).out == PRINTED
    assert "keel convert" in guest.run("", *partitions_of(name), code=None).err


def test_a_compressed_root_needs_no_selector_and_an_archive_is_no_disk(guest):
    guest.data = harness.mkfs(guest.work / "small.img", "ext4", "4M")
    harness.mksquashfs(guest.tree, guest.root, "-nopad")
    tool("gzip", "-1", guest.root)
    assert guest.run("cat /version\n", "--root", "root.sqfs.gz").out == VERSION
    tool("gzip", "-1", guest.data)
    assert "keel convert" in guest.run("", "--root", "root.sqfs.gz", "--data", "small.img.gz",
                                       code=None).err
    tool("tar", "-cf", "root.tar", "tree/version", cwd=guest.work)
    assert "is an archive" in guest.run("", "--root", "root.tar", code=None).err


def test_a_header_that_keel_refuses_goes_to_nobody_else(guest):
    qemu_img(guest, "create", "-fqcow2", "-Fraw", "-b", guest.root, "top.qcow2")
    assert "backing file" in guest.run("", "--root", "top.qcow2", code=2).err
    qemu_img(guest, "convert", "-fraw", "-Oqcow2", guest.root, "root.qcow2")
    assert not guest.run("cat /version\n", "--root", "root.qcow2", "--format", "raw", code=2).out
