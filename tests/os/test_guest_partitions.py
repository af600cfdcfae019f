"""Volumes inside a larger file: IMAGE@pN, IMAGE@label=NAME and IMAGE@OFFSET."""

import pytest

import harness
import trees
from guest import MIB, SMALL_EXT2, VERSION, Card, Guest


@pytest.fixture
def guest(tmp_path):
    return Guest(tmp_path)


def test_root_and_data_are_two_partitions_of_one_file(guest):
    guest.data = harness.mkfs(guest.work / "small.img", "ext4", "8M")
    card = Card(guest.work / "a,size=512,,b@p1.img", [guest.data, guest.root])
    flags = "--root", f"{card.path}@p2", "--data", f"{card.path}@{card.starts[0]}"
    before = card.path.read_bytes()
    assert guest.run("write /data/a b\ncat /data/a /version\n", *flags, "-n").out == "b\n" + VERSION
    assert card.path.read_bytes() == before
    guest.run("cp /version /data\n", *flags)
    card.extract(1, guest.data)
    assert guest.data_files() == {"version": VERSION.encode()}


def test_a_server_cannot_write_past_the_end_of_its_partition(guest):
    """The filesystem is larger than its partition, which ends where the root's starts."""
    guest.data = harness.mkfs(guest.work / "small.img", "ext4", "8M")
    guest.data.write_bytes(guest.data.read_bytes()[:4 * MIB])
    card = Card(guest.work / "card.img", [guest.data, guest.root])
    harness.tool("truncate", "-s", "16M", card.path)
    before = card.path.read_bytes()
    result = guest.run("write /data/a b\n", "--root", guest.root, "--data", f"{card.path}@p1",
                       code=1)
    assert "truncated" in result.err and card.path.read_bytes() == before


def test_an_ext_root_is_only_read_and_the_only_volume_needs_no_selector(guest):
    root = harness.mkfs(guest.work / "root.img", "ext4", "8M", "-d", guest.tree)
    card = Card(guest.work / "card.img", [root])
    before = card.path.read_bytes()
    result = guest.run("write -a /version more\ncp /version /data\nrm /version\nmount\n",
                       "--root", card.path, "--data", guest.data)
    assert "overlay" in result.out and card.path.read_bytes() == before
    assert guest.data_files() == {"version": f"{VERSION}more\n".encode()}


def test_offsets_need_no_table_and_no_alignment(guest):
    data = harness.mkfs(guest.work / "small.img", SMALL_EXT2[0], "2M", *SMALL_EXT2[1:]).read_bytes()
    root = harness.mksquashfs(guest.tree, guest.root, "-nopad").read_bytes()
    head, firmware = trees.noise(777), guest.work / "firmware.bin"
    firmware.write_bytes(head + data + root)
    guest.run("cp /version /data\n", "--disk", f"{firmware}@{777 + len(data)}",
              "--disk", f"{firmware}@777")
    after = firmware.read_bytes()
    assert after[:777] == head and after[777 + len(data):] == root
    guest.data.write_bytes(after[777:777 + len(data)])
    assert guest.data_files() == {"version": VERSION.encode()}


def test_a_wrong_selector_says_why_before_the_guest_starts(guest):
    def refusal(*flags, code=2):
        return guest.keel("boot", *flags, code=code, env={"PATH": "/nowhere"}).err

    card = Card(guest.work / "card.img", [guest.root, guest.root])
    assert "several filesystems" in refusal("--root", "card.img")
    assert "card.img@p3: the image has no partition 3" in refusal("--root", "card.img@p3", code=1)
    assert "at byte 512" in refusal("--root", "card.img@512")
    assert "is given twice" in refusal("--root", "card.img@p1",
                                       "--data", f"./card.img@{card.starts[0]}")
    assert "overlaps card.img@p1" in refusal("--root", "card.img@p1", "--disk", "card.img")
    assert "not a path in one" in refusal("--root", "card.img@p1:/etc")
    assert "pN, label=NAME or an offset" in refusal("--root", "card.img@latest")
