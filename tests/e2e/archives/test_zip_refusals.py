"""A zip file that is cut, ambiguous, damaged or a bomb is refused with its cause, and harmlessly.

tests/unit/archive/zip tries every cut point and every flipped bit.
"""

import bz2
import zlib
from dataclasses import replace

import pytest

from harness import LONG, tool
from hostile import Sandbox
from trees import build, noise
from zips import (ALL_ONES, DEFLATE, DOS, ENCRYPTED, Member, deflate, extra, make_zip, streamed,
                  unicode_path)

TEXT = b"text" * 100
LARGE = noise(5000) * 300  # more than one read
LINK = 0o120777 << 16


@pytest.fixture
def refuse(keel, work, memory):
    sandbox = Sandbox(keel, memory)

    def run(data, cause, code=2):
        (work / "bad.zip").write_bytes(data)
        result = sandbox.run("sync", "--delete", "bad.zip", sandbox.dest)
        assert result.code == code and cause in result.err, (cause, result)
    return run


def test_a_cut(refuse):
    inner = make_zip([Member(b"inner")])
    whole = make_zip([Member(b"first"), Member(b"inner.zip", inner)])[:-2] + b"\7\0comment"
    landmarks = [4, whole.index(b"PK\3\4", 1), whole.index(inner) + len(inner),
                 whole.rindex(b"PK\1\2"), whole.rindex(b"PK\5\6"), len(whole) - 7, len(whole) - 1]
    for length in range(2, len(whole)) if LONG else landmarks:
        refuse(whole[:length], "truncated")


@pytest.mark.parametrize("form, name", [("ustar", "tar"), ("newc", "cpio")])
def test_a_damaged_archive_does_not_pass_for_a_zip_inside_it(refuse, work, form, name):
    (work / "app.jar").write_bytes(make_zip([Member(b"inner")]))
    tool("bsdtar", "--format", form, "-cf", "whole", "app.jar", cwd=work)
    refuse(b"!" + (work / "whole").read_bytes()[1:], f"damaged {name} archive")


def test_headers_that_disagree(refuse):
    for local, cause in [({"name": b"b"}, "name"), ({"name": b"ab"}, "name"),
                         ({"method": DEFLATE}, "compression method"), ({"size": 3}, "size"),
                         ({"packed_size": 3}, "compressed size"), ({"crc": 1}, "CRC"),
                         ({"flags": ENCRYPTED}, "encryption"),
                         ({"size": ALL_ONES, "extra": extra(1, "2Q", 5, 4)}, "size")]:
        refuse(make_zip([Member(b"a", local=local)]),
               f"entry 'a': its local header and the central directory disagree on the {cause}")
    named = Member(b"a", extra=unicode_path("a", b"a"))
    refuse(make_zip([replace(named, local={"extra": unicode_path("b", b"a")})]), "on the name")
    refuse(make_zip([replace(streamed(Member(b"a")), after=bytes(16))]), "data descriptor")
    refuse(make_zip([Member(b"a"), Member(b"b", offset=1)]), "local header is missing")


def test_a_directory_that_is_not_whole(refuse):
    members = [Member(b"a"), Member(b"b")]
    refuse(make_zip(members, count=1), "damaged central directory")
    refuse(make_zip(members, count=3), "damaged central directory")
    refuse(b"PK\1\0".join(make_zip(members, count=1).rsplit(b"PK\1\2", 1)), "damaged central")


def test_overlaps(refuse):
    kernel = Member(b"a", bytes(10 << 20), DEFLATE)
    kernel = replace(kernel, packed=kernel.body(), crc=zlib.crc32(kernel.data))
    refuse(make_zip([kernel] + [replace(kernel, offset=0)] * 20_000), "'a': it overlaps another")
    # The inner member is a part of the outer one's data, and junk hides that from their sum.
    inner = Member(b"inner")
    outer = Member(b"outer", inner.local_record(), after=bytes(100))
    quoted = replace(inner, offset=len(outer.local_record()) - 100 - len(outer.data))
    refuse(make_zip([outer, quoted]), "'inner': it overlaps another")
    refuse(make_zip([quoted, outer]), "'inner': it overlaps another")
    refuse(make_zip([Member(b"a", size=9, packed_size=9)]), "overlaps the central directory")
    refuse(make_zip([Member(b"a", offset=ALL_ONES, extra=extra(1, "Q", 2**64 - 1))]),
           "overlaps the central directory")


@pytest.mark.parametrize("data", [TEXT, LARGE], ids=["small", "large"])
def test_data_that_is_not_as_stated(refuse, data):
    packed = deflate(data)
    for changes, cause in [({"size": len(data) - 1}, "longer"),
                           ({"size": len(data) + 1}, "shorter"),
                           ({"size": 0, "crc": 0}, "longer"), ({"crc": 1}, "CRC"),
                           ({"packed": packed[:-9]}, "truncated"),
                           ({"packed": packed + bytes(99)}, "compressed size"),
                           ({"size": ALL_ONES - 1}, "cannot have the size")]:
        refuse(make_zip([replace(Member(b"a", data, DEFLATE, packed=packed), **changes)]), cause)
    refuse(make_zip([Member(b"a", data, crc=1)]), "CRC")
    refuse(make_zip([Member(b"a", data, size=1)]), "cannot have the size")


def test_damage_in_what_is_read_on_opening(refuse):
    refuse(make_zip([Member(b"empty", b"", crc=1)]), "CRC")
    refuse(make_zip([Member(b"link", attributes=LINK, crc=1)]), "CRC")
    refuse(make_zip([Member(b"link", b"x" * 5000, DEFLATE, attributes=LINK)]), "limit", code=1)


def test_damage_in_other_methods(refuse):
    refuse(make_zip([Member(b"a", TEXT, 12, packed=bz2.compress(TEXT), crc=1)]), "CRC")
    refuse(make_zip([Member(b"a", TEXT, 12, packed=bz2.compress(TEXT * 2))]), "longer")
    for method, name in (14, "lzma"), (93, "zstd"), (95, "xz"), (98, "ppmd"):
        refuse(make_zip([Member(b"a", TEXT, method)]), f"{name} data")


def test_paths_that_lead_out(refuse):
    refuse(make_zip([Member(b"../file")]), "'../file'")
    refuse(make_zip([Member(b"..\\file", host=DOS)]), "'../file'")
    refuse(make_zip([Member(b"a", extra=unicode_path("../file", b"a"))]), "'../file'")
    refuse(make_zip([Member(b"link", b"..", attributes=LINK), Member(b"link/file")]), "'link/file'")


def test_what_is_not_supported(keel, work):
    build(work, {"file": noise(50_000).hex() * 2})
    for name, command, cause in [
        ("password.zip", ["zip", "-P", "secret"], "entry 'file': encrypted"),
        ("aes.zip", ["7zz", "a", "-psecret", "-mem=AES256", "-mx1"], "entry 'file': encrypted"),
        ("wide.zip", ["7zz", "a", "-mm=Deflate64", "-mx1"], "method 9 (deflate64)"),
        ("split.zip", ["zip", "-s", "64k"], "split"),
    ]:
        tool(*command, name, "file", cwd=work)
        assert cause in keel("ls", f"{name}:/", code=2).err
    assert "split" in keel("ls", "split.z01:/", code=2).err
