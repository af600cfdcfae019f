"""The other filesystems in the guest: an EROFS root, and FAT for either disk."""

import os
import time

import harness
import trees
from guest import FAT, VERSION, Card, Guest, crc

TEXT = b"".join(b"line %d of a text that compresses\n" % n for n in range(20000))
# As libc spells it without tzdata. Summer is an hour ahead of winter.
ZONE = os.environ | {"TZ": "NST3:30NDT,M3.2.0,M11.1.0"}
JANUARY, JULY = 1_579_089_600, 1_594_814_400  # 12:00 UTC on the 15th, in 2020


def test_an_erofs_root(tmp_path):
    guest = Guest(tmp_path, {"dir/text": TEXT, "link": trees.Symlink("dir/text")})
    harness.tool("mkfs.erofs", "--quiet", "-zlz4", "root.erofs", guest.tree, cwd=tmp_path)
    result = guest.run("""
        crc32 /link
        write -a /dir/text more
        kill erofs
        crc32 /link
        run /hello.flat world
        """, "--disk", "root.erofs")
    assert result.out.splitlines()[:2] == [crc(TEXT, "/link"), crc(TEXT + b"more\n", "/link")]
    assert "world" in result.out and "the erofs server was killed, and was restarted" in result.err


def test_a_read_only_format_is_named_as_no_data_volume(tmp_path):
    guest = Guest(tmp_path)
    harness.tool("mkfs.erofs", "--quiet", "data.erofs", guest.tree, cwd=tmp_path)
    result = guest.run("mount\n", "--root", guest.root, "--data", "data.erofs", code=1)
    assert "it holds EROFS, and a data volume must be ext or FAT" in result.err


def test_the_shell_on_fat(tmp_path):
    guest = Guest(tmp_path, {"tree/A Long Name.txt": TEXT, "moved": trees.File("m", mode=0o600),
                             "link": trees.Symlink("version")}, data=FAT)
    result = guest.run("""
        cp -r /tree /data
        mv /moved /data/Größe
        mkdir -p /data/a/b
        write /data/a/b/lower.txt one
        write -a /data/A/B/LOWER.TXT two
        mv /data/a/b /data/tree
        rm /data/a
        sync
        kill vfat
        crc32 '/data/tree/a long name.TXT'
        cp -r /link /data
        write /data/a:b text
        """, "-q", code=1)
    assert result.out == crc(TEXT, "/data/tree/a long name.TXT") + "\n"
    assert [line.split(":")[0] for line in result.err.splitlines()] == [
        "kernel", "cp", "write", "keel"]
    assert guest.data_files() == {"tree": None, "tree/A Long Name.txt": TEXT, "Größe": b"m",
                                  "tree/b": None, "tree/b/lower.txt": b"one\ntwo\n"}


def test_times_on_fat_are_the_hosts_local_times(tmp_path):
    guest = Guest(tmp_path, {"winter": trees.File(mtime=JANUARY),
                             "summer": trees.File(mtime=JULY)}, data=FAT)
    harness.tool("mcopy", "-m", "-i", guest.data, guest.tree / "summer", "::mtools", env=ZONE)
    started = time.time()
    result = guest.run("mv /winter /data\nmv /summer /data\nwrite /data/now\nstat /data/mtools\n",
                       env=ZONE)
    assert result.out.endswith(f"mtime={JULY}\n")
    listing = " ".join(harness.tool("mdir", "-i", guest.data, "::").split())
    assert "winter 0 2020-01-15 8:30" in listing and "summer 0 2020-07-15 9:30" in listing
    guest.keel("sync", f"{guest.data}:/", "out", env=ZONE)
    assert started - 5 < (tmp_path / "out/now").stat().st_mtime <= time.time()


def test_a_card_with_an_ext_root_and_a_fat_boot_partition(tmp_path):
    guest = Guest(tmp_path, data=(*FAT, "-n", "bootfs"))
    root = harness.mkfs(tmp_path / "root.img", "ext4", "8M", "-d", guest.tree)
    card = Card(tmp_path / "pi.img", [guest.data, root])
    guest.run("begin /data\ncp /version /data/config.txt\ncommit\nrm /version\n",
              "--root", "pi.img@p2", "--data", "pi.img@label=bootfs")
    card.extract(1, guest.data)
    assert guest.data_files() == {"config.txt": VERSION.encode()}
    assert guest.run("cat /config.txt\n", "--root", "pi.img@label=bootfs").out == VERSION
