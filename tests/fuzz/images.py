"""Starting inputs for the targets that take an image, in the form that sparse.h describes."""
import os
import re
import struct
import subprocess
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Iterator

PIECE = 128
BLOCK = 1024
UUID = "6b65656c-7465-4737-8473-0123456789ab"
EPOCH = 1700000000
EROFS_SAMPLES = Path(__file__).resolve().parents[1] / "data/erofs"
JOURNAL_MAGIC = b"\xc0\x3b\x39\x98"

# The same tools make the same bytes every time.
ENVIRONMENT = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "LC_ALL": "C",
               "E2FSPROGS_FAKE_TIME": str(EPOCH), "E2FSCK_TIME": str(EPOCH),
               "E2FSCK_CONFIG": "e2fsck.conf", "GIT_CONFIG_NOSYSTEM": "1"}


def tool(*command: object, script: str = "", good: tuple[int, ...] = (0,)) -> bytes:
    done = subprocess.run([str(word) for word in command], input=script.encode(),
                          env=ENVIRONMENT, capture_output=True)
    if done.returncode not in good:
        raise SystemExit(f"{command[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout


def sparse(image: bytes | bytearray) -> bytes:
    pieces = [image[at:at + PIECE] for at in range(0, len(image), PIECE)]
    return b"".join(struct.pack("<H", number) + piece for number, piece in enumerate(pieces)
                    if piece != bytes(PIECE) or number == len(pieces) - 1)


def write_striped(path: Path, offsets: list[int]) -> None:
    """A few bytes at each offset: nearly all of a file's data is no use to a mutator."""
    with path.open("wb") as file:
        for offset in offsets:
            file.seek(offset)
            file.write(b"%d" % offset)


def squashfs() -> Iterator[bytes]:
    tree = Path("tree")
    (tree / "dir/sub").mkdir(parents=True)
    (tree / "empty").touch()
    (tree / "dir/tail").write_bytes(b"a fragment")
    (tree / "link").symlink_to("dir/tail")
    os.link(tree / "dir/tail", tree / "same")
    os.mkfifo(tree / "fifo")
    write_striped(tree / "file", [0, 4096, 8200])
    write_striped(tree / "striped", [0, 5 * 4096, 300 * 4096])
    with suppress(OSError):  # not every filesystem has xattrs
        for name in "file", "dir":
            os.setxattr(tree / name, "user.shared", b"long enough to be stored once")
            os.setxattr(tree / name, f"user.{name}", b"1")

    def pack(*options: str) -> bytes:
        tool("mksquashfs", tree, "image", "-noappend", "-nopad", "-b", 4096, "-all-root",
             "-all-time", EPOCH, "-mkfs-time", EPOCH, "-p", "null c 666 1 2 1 3", *options)
        return sparse(Path("image").read_bytes())

    plain = "-noI", "-noD", "-noF", "-noX"
    yield pack(*plain)
    yield pack(*plain, "-no-fragments", "-no-exports")
    # With the tables left plain, mutants of them reach each codec.
    for codec in "gzip", "lzo", "xz", "zstd", "lz4":
        yield pack("-comp", codec, "-noI", "-noX")
    yield pack("-comp", "lz4")
    yield pack("-comp", "lzma")
    yield pack("-comp", "zstd", "-Xcompression-level", "3", "-always-use-fragments")
    # More than a metadata block of names gives a directory an index.
    for number in range(40):
        os.link(tree / "empty", tree / f"dir/{number:0240}")
    yield pack(*plain)


def erofs() -> Iterator[bytes]:
    """The samples, and what only other options make. zero_crc.c wants checksums of zero."""
    def unsummed(path: Path) -> bytes:
        image = path.read_bytes()
        return sparse(image[:1028] + bytes(4) + image[1032:])

    yield from map(unsummed, sorted(EROFS_SAMPLES.glob("*.erofs")))
    Path("tree").mkdir()
    write_striped(Path("tree/file"), [0, 4096, 8200])
    for options in ("-zlz4", "-Elegacy-compress"), ("--chunksize=4096", "-Eforce-chunk-indexes"):
        tool("mkfs.erofs", *options, f"-T{EPOCH}", f"-U{UUID}", "--all-root", "image", "tree")
        yield unsummed(Path("image"))


def debugfs(script: str) -> bytes:
    return tool("debugfs", "-w", "-f", "-", "image", script=script)


def make_ext(options: str, blocks: int = 512) -> None:
    """Leave "image" with the names that fuzz_ext_write.c knows."""
    write_striped(Path("small"), [0])
    write_striped(Path("medium"), [0, 100])
    write_striped(Path("large"), [0, 4096, 8200])
    write_striped(Path("striped"), [4096 * n for n in (0, 2, 4, 6, 8, 10, 80, 20000)])
    Path("image").write_bytes(b"")
    tool("mke2fs", "-qF", "-b", BLOCK, "-N", 48, "-U", UUID, "-E", f"hash_seed={UUID}",
         *options.split(), "image", blocks)
    debugfs("\n".join([
        "mkdir dir", "mkdir dir/sub", "mkdir wide", "write large file", "write striped striped",
        "symlink link dir/sub", "ln file same", "sif file links_count 2", "mknod null c 1 3",
        "ea_set file user.a small", f"ea_set dir user.b {'b' * 200}",
        *([f"ea_set striped user.c {'c' * 1000}"] if "ea_inode" in options else []),
        "cd dir", "write small small", "write medium medium", f"symlink far {'x' * 100}",
        "cd /wide", *(f"mknod {number:0200} p" for number in range(6))]))
    tool("e2fsck", "-fyD", "image", good=(0, 1))


def deepen() -> None:
    """Give "image" an index and an extent tree of two levels each, in few bytes."""
    debugfs("\n".join(["ssv def_hash_version tea", "expand_dir wide", "expand_dir wide",
                       *(f"ln null wide/{number}" for number in range(130)),
                       *(f"fallocate striped {at} {at}" for at in range(400, 1060, 2))]))
    Path("e2fsck.conf").write_text("[options]\nindexed_dir_slack_percentage = 99\n")
    tool("e2fsck", "-fyD", "image", good=(0, 1))
    Path("e2fsck.conf").unlink()


def unseal_journal_block(block: memoryview, features: int) -> None:
    kind = block[7]
    if kind == 4:
        block[0xfc:0x100] = bytes(4)
    elif kind == 2:
        block[12:20] = bytes(8)
    elif features & 0x18:
        block[-4:] = bytes(4)
        tag_bytes, sum_at, sum_bytes = \
            (16, 12, 4) if features & 0x10 else (14 if features & 2 else 10, 4, 2)
        at, flags = 12, 0
        while kind == 1 and not flags & 8:
            flags = block[at + 7]
            block[at + sum_at:at + sum_at + sum_bytes] = bytes(sum_bytes)
            at += tag_bytes + (0 if flags & 2 else 16)


def unsealed() -> bytearray:
    """ "image" with zeros for every CRC-32C, as zero_crc.c wants it."""
    image = bytearray(Path("image").read_bytes())
    if not image[BLOCK + 0x65] & 4:  # metadata_csum
        return image

    def clear(at: int, count: int) -> None:
        image[at:at + count] = bytes(count)

    clear(2 * BLOCK - 4, 4)
    inodes, = struct.unpack_from("<I", image, BLOCK)
    per_group, = struct.unpack_from("<I", image, BLOCK + 0x28)
    inode_bytes, = struct.unpack_from("<H", image, BLOCK + 0x58)
    descriptor_bytes = image[BLOCK + 0xfe] or 32
    for group in range(inodes // per_group):
        at = 2 * BLOCK + group * descriptor_bytes
        for field, count in (0x18, 4), (0x1e, 2), (0x38, 4):
            clear(at + field, count if field < descriptor_bytes else 0)
        table, = struct.unpack_from("<I", image, at + 8)
        for number in range(per_group):
            for field in 0x7c, 0x82:
                clear(table * BLOCK + number * inode_bytes + field, 2 if field < inode_bytes else 0)

    features = 0
    for at in range(0, len(image), BLOCK):
        block = image[at:at + BLOCK]
        if block.startswith(JOURNAL_MAGIC) and block[4:7] == bytes(3):
            features = block[0x2b] if block[7] == 4 else features
            unseal_journal_block(memoryview(image)[at:at + BLOCK], features)
        elif block.startswith(b"\x0a\xf3"):  # extents
            clear(at + 12 + 12 * block[4], 4)
        elif block.startswith(b"\0\0\x02\xea"):  # xattrs
            clear(at + 0x10, 4)
        elif (block[-12:-4] == b"\0\0\0\0\x0c\0\0\xde"  # names
              or block[16:22] == b"\xf4\x03\x02\x02.."  # the root of their index
              or block.startswith(b"\0\0\0\0\0\x04\0\0")  # its other nodes
              or block[-8:-4] == b"\x04\xca\x10\x0b"):  # orphans
            clear(at + BLOCK - 4, 4)
    return image


EXT4 = "-t ext4 -O ^has_journal,^resize_inode"


def writable() -> Iterator[bytearray]:
    for options in ["-t ext2 -I 128 -O ^resize_inode", "-t ext2 -g 256 -O ^filetype", EXT4,
                    f"{EXT4},meta_bg,^64bit,^flex_bg,metadata_csum_seed -g 256",
                    f"{EXT4},^metadata_csum,uninit_bg,sparse_super2 -g 256"]:
        make_ext(options)
        yield unsealed()
    make_ext(EXT4, blocks=2048)
    deepen()
    yield unsealed()


def ext_read() -> Iterator[bytes]:
    yield from map(sparse, writable())
    for features in "inline_data,ea_inode", "bigalloc -C 4096", "casefold,large_dir":
        make_ext(f"{EXT4},{features}")
        yield sparse(unsealed())


def orphans(in_file: bool) -> str:
    """A script that leaves one file to delete and one to truncate."""
    gone, cut = (int(debugfs(f"stat {name}").split(b"Inode:")[1].split()[0])
                 for name in ("striped", "file"))
    more = f"feature orphan_present\nzap_block -f <12> -l 1 -p {cut} 0" if in_file else \
        f"sif <{gone}> dtime @{cut}"
    return f"sif striped links_count 0\nunlink striped\nssv last_orphan {gone}\n" \
        f"sif file size 100\n{more}"


def ext_replay() -> Iterator[bytes]:
    for options, journal, orphaned in [
            ("-t ext3", "", False), ("-t ext3", "-c", False), ("-t ext3", "", True),
            ("-t ext4", "-c -v 2", False), ("-t ext4 -O ^64bit", "-c -v 3", True),
            ("-t ext4 -O fast_commit", "-c -v 3", False),
            ("-t ext4 -O orphan_file", "-c -v 3", True)]:
        make_ext(f"{options} -O ^resize_inode", blocks=3072)
        sealed, old = Path("image").read_bytes(), unsealed()
        debugfs("mkdir new\nrm link\n" + (orphans("orphan_file" in options) if orphaned else ""))
        new = unsealed()
        new[-BLOCK:-BLOCK + 4] = JOURNAL_MAGIC  # which must be escaped
        changed = [at for at in range(0, len(old), BLOCK)
                   if old[at:at + BLOCK] != new[at:at + BLOCK]]
        numbers = ",".join(str(at // BLOCK) for at in changed)
        Path("blocks").write_bytes(b"".join(new[at:at + BLOCK] for at in changed))
        Path("image").write_bytes(sealed)
        # Unlike Linux, debugfs counts revoke blocks in the oldest kind of checksum.
        revoke = "" if journal == "-c" else "jw -r 3000"
        debugfs(f"jo {journal}\njw -b 3000 large\n{revoke}\njw -b {numbers} blocks\n"
                "jw -c -b 3001 large\njc")
        image = unsealed()
        for commit in re.finditer(JOURNAL_MAGIC + b"\0\0\0\2", bytes(image)):
            struct.pack_into(">QI", image, commit.start() + 48, EPOCH, 0)  # from the real clock
        if "fast_commit" in options:  # Linux would have told the journal
            image[image.index(JOURNAL_MAGIC) + 0x2b] |= 0x20
        yield sparse(image)


def ext_write() -> Iterator[bytes]:
    (lookup, create, crowd, write, stripe, truncate, set_attrs, link, unlink, rmdir, rename,
     open_, close, fsync, group, fallocate, grow) = range(17)
    # Nodes 1 to 4 are the first four names, and node 0 stays the root.
    script = bytes(byte for step in [
        *((lookup, name + 1, name, 0) for name in range(4)),
        (create, 0x15, 20, 0xfc), (create, 0x16, 21, 0x7f), (create, 0x17, 22, 0xf0),
        (write, 0x50, 0x22, 40), (stripe, 0x50, 0x29, 9), (write, 0x30, 0, 70),
        (stripe, 0x40, 0x23, 6), (stripe, 0x40, 0x2b, 9), (crowd, 0x25, 3, 9),
        (crowd, 0x65, 4, 6), (fsync, 0, 0, 0), (grow, 0, 0x28, 0),
        (fallocate, 0x30, 0x24, 35), (fallocate, 0x30, 0x22, 12), (fallocate, 0x40, 0x24, 49),
        (set_attrs, 0x10, 0, 0xff), (truncate, 0x40, 0x27, 1), (link, 0x03, 30, 0),
        (group, 0, 0, 0), (rename, 0x10, 21, 3 * 31), (unlink, 0x20, 9, 0), (group, 0, 0, 0),
        (rename, 0x02, 4, 3 * 10 + 2), (open_, 0x40, 0, 0), (unlink, 0, 3, 0),
        (grow, 0, 0x90, 0), (close, 0x40, 0, 0), (rmdir, 0, 7, 0)] for byte in step)
    for image in writable():
        yield sparse(script + image[len(script):])
    for options in ("-t ext3", "-t ext4 -O orphan_file,^resize_inode",
                    "-t ext4 -O ^has_journal -g 256 -E resize=8000"):
        make_ext(options, blocks=2048)
        image = unsealed()
        yield sparse(script + image[len(script):])
        image[1024 + 0x3d8:1024 + 0x3dc] = b"KER1"  # the erase mark, for a sweep
        yield sparse(script + image[len(script):])


def fat_volumes() -> Iterator[bytes]:
    """Small volumes of each width, with the names that fuzz_fat_write.c knows."""
    write_striped(Path("file"), [0, 600, 1500])
    os.utime("file", (EPOCH, EPOCH))
    for options, kibibytes in [("-F 12 -s 1 -r 16 -n LABEL", 128), ("-F 12 -f 1 -S 1024", 256),
                               ("-F 16 -s 1", 2200), ("-F 32 -s 1", 300)]:
        Path("image").unlink(missing_ok=True)
        tool("mkfs.fat", "--invariant", "-C", *options.split(), "image", kibibytes)
        if "32" not in options:  # mtools refuses so small a FAT32
            tool("env", f"SOURCE_DATE_EPOCH={EPOCH}", "mmd", "-i", "image", "::dir", "::dir/sub")
            for name in "file", "A long name.text", "dir/longfilename.txt":
                tool("mcopy", "-m", "-i", "image", "file", f"::{name}")
        yield Path("image").read_bytes()


def fat_read() -> Iterator[bytes]:
    yield from map(sparse, fat_volumes())


def fat_write() -> Iterator[bytes]:
    (lookup, create, crowd, write, truncate, unlink, rmdir, rename, open_, close, fsync, defer,
     group) = range(13)
    # Node 0 stays the root.
    script = bytes(byte for step in [
        (create, 0x01, 0, 1), (lookup, 0x01, 0, 0), (create, 0x02, 2, 0), (lookup, 0x02, 2, 0),
        (create, 0x13, 5, 0), (write, 0x30, 3, 40), (write, 0x20, 1, 9), (crowd, 0x10, 8, 9),
        (fsync, 0, 0, 0), (truncate, 0x30, 2, 0), (open_, 0x30, 0, 0), (unlink, 0x10, 5, 0),
        (group, 0, 0, 0), (rename, 0x10, 1, 3 * 6), (unlink, 0, 2, 0), (group, 0, 0, 0),
        (defer, 0, 0, 0), (crowd, 0, 30, 2), (rename, 0x01, 2, 3 * 4 + 2), (fsync, 0, 0, 0),
        (close, 0x30, 0, 0), (rmdir, 0x10, 1, 0)] for byte in step)
    for image in fat_volumes():
        yield sparse(image[:128] + script.ljust(256, b"\0") + image[384:])


def detect() -> Iterator[bytes]:
    squash = b"hsqs".ljust(1024, b"\0")
    make_ext(EXT4)
    ext = Path("image").read_bytes()[:2048]

    def disk(script: str, volumes: dict[int, bytes]) -> bytes:
        Path("image").write_bytes(bytes(96 << 10))
        tool("sfdisk", "image", script=script)
        image = bytearray(Path("image").read_bytes())
        for sector, volume in volumes.items():
            image[sector * 512:sector * 512 + len(volume)] = volume
        return sparse(image)

    yield sparse(squash)
    yield sparse(ext)
    yield disk("label: dos\nlabel-id: 1\n8,8\n16,8\n", {8: b"QFI\xfb", 16: ext})
    yield disk("label: dos\nlabel-id: 1\n8,8\n16,100,E\n24,8\n48,8\n", {8: ext, 48: squash})
    yield disk(f"label: gpt\nlabel-id: {UUID}\nstart=40,size=8,uuid={UUID}\n"
               f"start=48,size=8,uuid={UUID},name=root\n", {40: squash, 48: ext})

    # A GPT with an intent to grow its partition, at each stage. The fuzzer fixes the checksums.
    disk(f"label: gpt\nlabel-id: {UUID}\nstart=40,size=8,uuid={UUID}\n", {})
    for stage, entries_at in (1, 2), (2, 159):
        image = bytearray(Path("image").read_bytes())
        image[40 * 512:44 * 512] = ext
        struct.pack_into("<Q", image, 512 + 72, entries_at)
        struct.pack_into("<4s4I4Q64s", image, 768, b"KGR1", stage, 0, zlib.crc32(image[446:510]), 1,
                         8192, len(image), 2, 159, bytes(image[446:510]))
        yield sparse(image)

    # For the search: the headers of JFFS2, UBI and cramfs, at odd offsets.
    node, block = struct.pack("<2HI", 0x1985, 0x2003, 12), b"UBI#\1".ljust(60, b"\0")
    node += struct.pack("<I", zlib.crc32(node, 0xffffffff) ^ 0xffffffff)
    block += struct.pack(">I", zlib.crc32(block) ^ 0xffffffff)
    cramfs = struct.pack("<2I8x16s16x16s", 0x28cd3d45, 4096, b"Compressed ROMFS", b"label")
    yield sparse((squash + b"x" + 3 * node + 3 * block + cramfs + ext).ljust(8192, b"\0"))

    for order, encoding in ("<", 1), (">", 2):
        for word, bits in ("I", 1), ("Q", 2):
            header = struct.pack(f"{order}4s4B8s2HI3{word}I6H", b"\x7fELF", bits, encoding, 1, 0,
                                 b"AI\2", 2, 0, 1, 0, 0, 64, 0, 64, 0, 0, 64, 1, 0)
            section = struct.pack(f"{order}2I4{word}", 0, 1, 0, 0, 128, 4096 - 128)
            yield sparse((header.ljust(64, b"\0") + section).ljust(4096, b"\0") + squash)

    objects = b"".join(struct.pack("<I?I8x2Q552x", kind, True, number, 4096 * number, 2048)
                       for number, kind in enumerate([0x4001, 0x4004], 1))
    header = struct.pack("<32x10s46s2Q24x", b"SIF_MAGIC", b"01", 2, 128)
    yield sparse((header + objects).ljust(4096, b"\0") + squash.ljust(4096, b"\0") + ext)
