"""Reading the root, writing to the overlay and to /data, and the shell's commands for that."""

import pytest

import harness
import trees
from guest import SMALL_EXT2, VERSION, Guest, contents, crc

MIXED = b"".join(trees.noise(3000, n) + b"keel %d " % n * 2000 for n in range(90))
FILES = {
    "bin/large": MIXED,
    "bin/noise": trees.noise(300_001),
    "etc/empty": b"",
    "etc/bytes": bytes(range(256)) + b"\x10\x10\x10\x17\x10",
    "var/sparse": trees.File({1 << 20: b"island"}, size=3 << 20),
    **{f"many/{n:04}{'x' * 200}": b"" for n in range(2000)},
}


@pytest.mark.parametrize("compressor", ["gzip", "xz", "zstd", "lz4", "lzo"])
def test_the_root_reads_as_on_the_host(tmp_path, compressor):
    files = {name: item for name, item in FILES.items()
             if compressor == "zstd" or not name.startswith("many/")}
    guest = Guest(tmp_path, files | {"many": trees.Dir(), "link": trees.Symlink("/bin/../etc")},
                  squash=("-comp", compressor))
    summed = ["/bin/large", "/bin/noise", "/etc/empty", "/var/sparse"]
    result = guest.run(f"cat /version /link/bytes\ncrc32 {' '.join(summed)}\nls /many\n")
    lines = [crc((guest.tree / path[1:]).read_bytes(), path) for path in summed]
    lines += sorted(path.name for path in (guest.tree / "many").iterdir())
    assert result.data == VERSION.encode() + FILES["etc/bytes"] + "\n".join([*lines, ""]).encode()
    table = [line.split()[:2] for line in result.err.splitlines()]
    assert table == [["/", "overlay"], ["/data", "ext4"]]


def test_the_overlay_takes_changes_and_forgets_them(tmp_path):
    guest = Guest(tmp_path, {"etc/a": "a\n", "etc/b": "b\n", "etc/sub/c": "c\n", "big": MIXED})
    image = guest.root.read_bytes()
    look = "ls /etc\ncat /version\ncrc32 /big\n"
    changed = guest.run("""
        write /version replaced
        write -a /big tail
        write /etc/new fresh
        rm /etc/a
        mv /etc/b /etc/moved
        rm -r /etc/sub
        mkdir /etc/sub
        ls /etc/sub
        cat /etc/new /etc/moved
        """ + look)
    assert changed.out.splitlines() == ["fresh", "b", "moved", "new", "sub", "replaced",
                                        crc(MIXED + b"tail\n", "/big")]
    assert guest.run(look).out.splitlines() == ["a", "b", "sub", VERSION[:-1], crc(MIXED, "/big")]
    assert guest.root.read_bytes() == image


@pytest.mark.parametrize("kind", [SMALL_EXT2, ("ext4",)], ids=["ext2", "ext4"])
def test_data_survives_a_reboot(tmp_path, kind):
    large = trees.noise(20 << 20)
    guest = Guest(tmp_path, {"large": large}, data=kind, squash=("-comp", "lz4"))
    guest.run("""
        mkdir -p /data/a/b
        write /data/a/b/note first
        write -a /data/a/b/note second
        cp /large /data/a
        write /data/gone soon
        rm /data/gone
        mv /data/a/b /data/c
        """)
    assert guest.data_files() == {"a": None, "a/large": large, "c": None,
                                  "c/note": b"first\nsecond\n"}
    assert guest.keel("cat", f"{guest.data}:/a/large").data == large
    again = guest.run("cat /data/c/note\ncrc32 /data/a/large\n")
    assert again.out.splitlines() == ["first", "second", crc(large, "/data/a/large")]


def test_words_and_names_stay_text(tmp_path):
    guest = Guest(tmp_path, {"odd/\033[2J\n": "", "odd/caf\u00e9": ""})
    result = guest.run(r"""
        # a comment
        write "/data/two words" 'a  \n'  b\ c "\x41\t\"" # another
        write -n -- /data/-n $HOME `x` *
        ls /odd""" + "\r\nwrite /data/keys \x03\x04\x10.")
    assert result.out == "\\x1b[2J\\x0a\ncaf\u00e9\n"
    assert guest.data_files() == {"two words": b'a  \\n b c A\t"\n', "-n": b"$HOME `x` *",
                                  "keys": b"\x03\x04\x10.\n"}


def test_a_name_cannot_reorder_or_break_the_line_that_shows_it(tmp_path):
    guest = Guest(tmp_path, {"odd/a\u202etxt.exe": "", "odd/b\u2066c\u2028d": ""})
    result = guest.run("ls /odd\n")
    assert result.out.splitlines() == [r"a\xe2\x80\xaetxt.exe", r"b\xe2\x81\xa6c\xe2\x80\xa8d"]


def test_trees_are_copied_and_moved_between_mounts(tmp_path):
    guest = Guest(tmp_path, {"app/bin/tool": trees.File("tool", mode=0o750),
                             "app/link": trees.Symlink("bin/tool")})
    result = guest.run("""
        cp -r /app /data/copy
        mv /app /data
        cp /version /data/copy/bin/tool
        ls -l /data/app/bin /data/app/link
        stat /app
        """, code=1)
    assert [line.split() for line in result.out.splitlines()] == [
        ["/data/app/bin:"], ["file", "0750", "4", "tool"],
        ["symlink", "0777", "8", "/data/app/link", "->", "bin/tool"]]
    assert "stat: /app: no such file" in result.err
    assert guest.data_files() == {
        "app": None, "app/bin": None, "app/bin/tool": b"tool", "app/link": b"-> bin/tool",
        "copy": None, "copy/bin": None, "copy/bin/tool": VERSION.encode(),
        "copy/link": b"-> bin/tool"}


def test_a_move_between_mounts_replaces_and_keeps_attributes(tmp_path):
    guest = Guest(tmp_path, {"app": trees.Dir(mode=0o750, mtime=5),
                             "app/link": trees.Symlink("nowhere", mtime=6),
                             "tool": trees.File("new", mode=0o6755, mtime=7,
                                                xattrs={"user.origin": b"root image"})},
                  squash=("-force-uid", "12", "-force-gid", "34"))
    guest.fill_data({"tool": "old", "twin": trees.HardLink("tool")})
    result = guest.run("""
        cp /tool /data/copy
        mv /tool /data
        mv /app /data
        stat /data/copy /data/tool /data/app /data/app/link
        """)
    copy, *moved = (line.split() for line in result.out.splitlines())
    assert copy[3:5] == ["mode=0755", "owner=0:0"]
    assert [(words[3], words[4], words[7]) for words in moved] == [
        (f"mode={mode}", "owner=12:34", f"mtime={mtime}")
        for mode, mtime in [("6755", 7), ("0750", 5), ("0777", 6)]]
    assert "root image" in harness.tool("debugfs", "-R", "ea_list /tool", guest.data)
    assert guest.data_files() == {"copy": b"new", "tool": b"new", "twin": b"old", "app": None,
                                  "app/link": b"-> nowhere"}


def test_a_move_that_does_not_fit_keeps_what_it_would_replace(tmp_path):
    large = trees.noise(1 << 16) * 128
    guest = Guest(tmp_path, {"large": large})
    guest.data.unlink()
    harness.mkfs(guest.data, "ext4", "4M")
    result = guest.run("write /data/large old\nmv /large /data\ncrc32 /large\n", code=1)
    assert "no free block" in result.err
    assert result.out.splitlines() == [crc(large, "/large")]
    assert guest.data_files() == {"large": b"old\n"}


def test_final_slashes_and_dots_mean_what_they_do_on_the_host(tmp_path):
    guest = Guest(tmp_path)
    guest.fill_data({"a/sub/file": "a", "a/kept": "from a", "kept": "mine", "gone/file": "",
                     "into": trees.Dir()})
    lines = ["cp -r /data/a/sub/.. /data/into", "cp -r /data/a /data/a/../b",
             "mv /data/a/ /data/c//", "rm -r /data/gone/", "rm -f /data/gone/"]
    guest.run("\n".join(lines))
    host = tmp_path / "seed"
    for line in lines:
        harness.tool(*line.replace("/data", ".").split(), cwd=host)
    assert guest.data_files() == {str(path.relative_to(host)): contents(path)
                                  for path in host.rglob("*")}


def test_the_deepest_tree_fits_the_stack(tmp_path):
    deep = "/".join("d" * 63)
    guest = Guest(tmp_path, {f"top/{deep}/leaf": "leaf"})
    result = guest.run(f"begin /data\ncp -r /top /data\ncommit\ncat /data/top/{deep}/leaf\n"
                       f"rm -r /data/top\nmkdir /top/{deep}/d\nrm -r /top\n", "-q", code=1)
    assert result.out == "leaf"
    assert result.err.startswith(f"rm: /top/{deep}/d: is more than 64 levels down")
    assert guest.data_files() == {}


MISTAKES = {
    "frobnicate": "frobnicate: unknown command",
    "cat": "cat: usage: cat PATH...",
    "ls -z": "ls: usage:",
    "cat /nothing": "cat: /nothing: no such file",
    "cat /data/dir": "cat: /data/dir: is a directory",
    "cat /database/kept": "cat: /database/kept: no such file",
    "mkdir /data/dir": "mkdir: /data/dir: already exists",
    "rm /data/dir": "rm: /data/dir: directory not empty",
    "rm -r /data": "rm: /data: is a mount point",
    "rm -r /self/data": "rm: /self/data: is a mount point",
    "rm -r /data/dir/..": "rm: /data/dir/..: is a mount point, or does not end in a name",
    "cp /data/dir/kept /data/dir": "cp: /data/dir/kept: is the source itself",
    "cp /data/dir /data/other": "cp: /data/dir: is not a regular file",
    "cp -r /data/dir /data/dir/in": "cp: /data/dir/in: is inside the source",
    "cp -r /data/dir /self/data/dir/in": "cp: /self/data/dir/in: is inside the source",
    "cp -r /self/data /data/dir/in": "cp: /data/dir/in: is inside the source",
    "rm -r /self/": "rm: /self: not a directory",
    "mv /dir /data": "mv: /data/dir: directory not empty",
    "mv /data/dir /version": "mv: /version: not a directory",
    "write /data/x 'open": "shell: a quote is not closed",
    "write /data/x \0": "shell: a NUL in the line",
    "write /data/x " + "x" * 66000: "shell: a line of more than 65536 bytes",
    "write /data/" + "n" * 256: "write: /data/" + "n" * 256 + ": name too long",
    "commit": "commit: no transaction is open",
    "kill init": "kill: init: is part of the kernel",
    "run /version": "run: /version: not a flat program",
    "run -g nothing /hello.flat": "run: nothing: no such capability",
}


def test_each_mistake_is_named_and_harms_nothing(tmp_path):
    guest = Guest(tmp_path, {"self": trees.Symlink("/"), "dir/kept": "another"})
    guest.fill_data({"dir/kept": "kept"})
    result = guest.run("\n".join([*MISTAKES, "cat /version"]), "-q", code=1)
    for line, wanted in zip(result.err.splitlines()[:-1], MISTAKES.values(), strict=True):
        assert line.startswith(wanted)
    assert result.out == VERSION
    assert guest.data_files() == {"dir": None, "dir/kept": b"kept"}


def test_a_full_disk_is_an_error_and_stays_clean(tmp_path):
    guest = Guest(tmp_path, {"large": b"x" * (9 << 20)}, squash=("-comp", "lz4"))
    harness.mkfs(guest.data, "ext4", "8M", "-F")
    result = guest.run("cp /large /data\nrm /data/large\nwrite /data/a room\n", code=1)
    assert "cp: /data/large: the volume has no free block" in result.err
    assert guest.data_files() == {"a": b"room\n"}


def test_the_examples_run(tmp_path):
    guest = Guest(tmp_path)
    count = "run -g /data/counter:rw /counter.flat /data/counter\n"
    result = guest.run("run /hello.flat world\nmkdir /data/counter\n" + count * 2)
    assert result.out == "hello, world\nrun 1\nrun 2\n"
    assert guest.data_files() == {"counter": None, "counter/runs": b"2"}
