"""Damaged images, and servers that are killed or stall: the rest of the machine carries on."""

import re

import pytest

import trees
from guest import VERSION, Guest, crc

USE_DATA = "begin /data\nwrite /data/a works\ncommit\ncat /data/a\n"


def overwrite(image, offset, data):
    with image.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize("damage", ["magic", "superblock", "tables", "truncated", "empty"])
def test_a_corrupt_root_leaves_the_shell_and_data(tmp_path, damage):
    guest = Guest(tmp_path)
    image = guest.root.read_bytes()
    inodes = int.from_bytes(image[64:72], "little")
    guest.root.write_bytes({
        "magic": b"junk" + image[4:],
        "superblock": image[:4] + b"\xff" * 92 + image[96:],
        "tables": image[:inodes + 2] + trees.noise(60) + image[inodes + 62:],
        "truncated": image[:len(image) // 2],
        "empty": b"",
    }[damage])
    result = guest.run("cat /version\nmount\n" + USE_DATA, "-q", code=1)
    assert result.err.startswith("cat: /version: ") and "squashfs server" in result.err
    assert result.out.split()[:2] == ["/", "down"] and result.out.endswith("\nworks\n")
    assert guest.data_files() == {"a": b"works\n"}


@pytest.mark.parametrize(("image", "mount"), [("root", "/"), ("data", "/data")])
def test_an_image_that_does_not_mount_fails_even_an_empty_script(tmp_path, image, mount):
    guest = Guest(tmp_path)
    getattr(guest, image).write_bytes(trees.noise(1 << 16))
    assert guest.run("", "-q", code=1).err.startswith(f"mount: {mount}: ")


def test_a_damaged_file_fails_alone(tmp_path):
    guest = Guest(tmp_path, {"a": "text that compresses\n" * 20000})
    overwrite(guest.root, 120, trees.noise(50))
    result = guest.run("crc32 /a\ncat /version\n", "-q", code=1)
    assert result.err.startswith("crc32: /a: ") and result.out == VERSION


def test_a_corrupt_data_image_leaves_the_root_and_is_not_written(tmp_path):
    guest = Guest(tmp_path)
    overwrite(guest.data, 1024, trees.noise(50))
    before = guest.data.read_bytes()
    result = guest.run("write /data/a b\ncat /version\nls /\n", "-q", code=1)
    assert result.err.startswith("write: /data/a: the ext server failed: ")
    assert result.out.startswith(VERSION) and "data" in result.out.split()
    assert guest.data.read_bytes() == before


def test_a_write_that_the_host_refuses_is_an_error_in_the_guest(tmp_path):
    guest = Guest(tmp_path)
    result = guest.run("write /data/a b\nsync\ncat /version\naudit -f\n", "-q", code=1,
                       under=["prlimit", "--fsize=65536"])
    assert "input/output error" in result.err
    assert result.out.startswith(VERSION) and re.search(r" block +io ", result.out)


def pid_of(name, listing):
    return next(words[0] for words in map(str.split, listing.splitlines()) if words[-1] == name)


@pytest.mark.parametrize("server", ["squashfs", "overlay", "ext"])
def test_a_killed_server_is_replaced(tmp_path, server):
    guest = Guest(tmp_path)
    result = guest.run(f"""
        write /upper memory
        write /data/synced durable
        sync
        ps
        cat /version
        kill {server}
        kill {server}
        cat /version /data/synced
        ps
        {USE_DATA}
        cat /upper
        """, "-q", code=int(server == "overlay"))
    assert f"kernel: the {server} server was killed, and was restarted" in result.err
    before, _, after = result.out.partition(VERSION * 2 + "durable\n")
    for name in "squashfs", "overlay", "ext":
        assert (pid_of(name, before) != pid_of(name, after)) == (name == server)
    assert after.endswith("works\n" if server == "overlay" else "works\nmemory\n")
    assert guest.data_files() == {"synced": b"durable\n", "a": b"works\n"}


@pytest.mark.parametrize("server, path, other", [("squashfs", "/version", "/data/version"),
                                                 ("ext", "/data/version", "/version")])
def test_a_stalled_server_fails_its_caller_and_is_replaced(tmp_path, server, path, other):
    guest = Guest(tmp_path)
    guest.fill_data({"version": VERSION})
    result = guest.run(f"kill -s {server}\ncat {other}\ncat {path}\ncrc32 {path}\n",
                       "-q", "--server-timeout", 3, code=1)
    assert re.search(f"^cat: {path}: .*the {server} server made no progress for 3000 ms",
                     result.err, re.M)
    assert ("writes to /data may have been lost" in result.err) == (server == "ext")
    assert result.out == VERSION + crc(VERSION.encode(), path) + "\n"


def test_a_server_holds_only_what_it_needs(tmp_path):
    listing = Guest(tmp_path).run("caps squashfs\ncaps overlay\ncaps ext\n").out
    port = [["Endpoint", "---s-", "port"], ["SharedMemory", "rw---", "window"]]
    assert [line.split()[1:] for line in listing.splitlines() if "KIND" not in line] == [
        *port, ["Endpoint", "r----", "disk"], ["SharedMemory", "rw---", "blocks"],
        *port, ["Endpoint", "r---k", "lower"], ["SharedMemory", "rw---", "lower-window"],
        *port, ["Endpoint", "rw---", "disk"], ["SharedMemory", "rw---", "blocks"]]
