"""The layers hold: what is portable needs no host, and dependencies point one way."""

import os
import re
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KEEL_BUILD", CHECKOUT / "build"))
PORTABLE = ["base", "proto", "tx", "vfs", "volume", "servers"]

# The folders that each folder of src/ may include, beside itself and include/keel.
BELOW = {
    "base": set(),
    "proto": {"base"},
    "tx": {"base", "proto"},
    "vfs": {"base", "proto"},
    "volume": {"base", "proto", "tx"},
    "nohost": {"base"},
    "servers": {"base", "proto"},
    "linux": set(PORTABLE),
    "jobs": {*PORTABLE, "linux"},
    "cli": set(),
    "fuse": {*PORTABLE, "linux", "jobs", "cli"},
}
MACROS_ONLY = "base/compiler.h"
FREESTANDING = {"stdalign.h", "stdarg.h", "stdatomic.h", "stdbool.h", "stddef.h", "stdint.h"}
CODEC_HEADERS = re.compile(r"libdeflate\.h|zstd\w*\.h|lz4\.h|lzma\.h|lzo/\w+\.h")
CODEC_SYMBOLS = re.compile(r"(libdeflate|ZSTD|LZ4|lzma|lzo1x|__lzo)_\w+")
COMPILER_SYMBOLS = re.compile(r"mem(cpy|move|set|cmp)|__stack_chk_\w+|_GLOBAL_OFFSET_TABLE_")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def sources(folder):
    found = sorted((CHECKOUT / "src" / folder).rglob("*.[ch]"))
    assert found
    return found


def includes(path, opening):
    return re.findall(rf'^#\s*include\s*{opening}([^">]+)', path.read_text(), re.MULTILINE)


def objects(*folders):
    """The object file of every C file in the folders."""
    found = [next(BUILD.glob(f"CMakeFiles/*.dir/{path.relative_to(CHECKOUT)}.o"), None)
             for folder in folders for path in sources(folder) if path.suffix == ".c"]
    assert all(found), "run `make` first"
    return found


def symbols(files, *options):
    return set(run("nm", "--format=just-symbols", "--extern-only", *options, *files).split())


def test_every_folder_has_a_layer():
    assert {path.name for path in (CHECKOUT / "src").iterdir()} == set(BELOW)


@pytest.mark.parametrize("folder", BELOW)
def test_includes_point_down(folder):
    assert not [(path.name, name) for path in sources(folder) for name in includes(path, '"')
                if name.split("/")[0] not in BELOW[folder] | {folder} and name != MACROS_ONLY]


def test_no_server_includes_another():
    servers = [f"servers/{path.name}" for path in (CHECKOUT / "src/servers").glob("*/")
               if path.is_dir()]
    assert servers
    assert not [(path.name, name) for server in servers for path in sources(server)
                for name in includes(path, '"') if os.path.dirname(name) in set(servers) - {server}]


@pytest.mark.parametrize("folder", PORTABLE)
def test_portable_code_names_no_host(folder):
    for path in sources(folder):
        assert not [name for name in includes(path, "<") if name not in FREESTANDING
                    and not name.startswith("keel/") and not CODEC_HEADERS.fullmatch(name)], path
        assert not re.findall(r"^#\s*(?:el)?if.*\b_(?:_|[A-Z]).*", path.read_text(), re.MULTILINE)


@pytest.mark.parametrize("folder", PORTABLE)
def test_portable_objects_need_only_the_layers_below(folder):
    needed = symbols(objects(folder), "--undefined-only")
    needed -= symbols(objects(folder, *BELOW[folder]), "--defined-only")
    assert not [name for name in needed if not COMPILER_SYMBOLS.fullmatch(name)
                and not (folder == "servers" and CODEC_SYMBOLS.fullmatch(name))]


def test_portable_objects_have_no_mutable_globals():
    # A constant table of pointers is in .data.rel.ro, which only the loader writes.
    writable = re.compile(r"^\.t?(?:data|bss)(?!\.rel\.ro)\S*\s+[1-9]", re.MULTILINE)
    assert not [path for path in objects(*PORTABLE) if writable.search(run("size", "-A", path))]


def test_the_command_uses_only_the_public_api():
    internal = symbols([BUILD / "libkeel-internal.a"], "--defined-only")
    used = symbols(objects("cli"), "--undefined-only") & internal
    declared = "".join(path.read_text() for path in (CHECKOUT / "include/keel").iterdir())
    assert used and used <= set(re.findall(r"KEEL_API[^;(]*\b(keel_\w+)\(", declared))


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]])
@pytest.mark.parametrize("header", sorted(os.listdir(CHECKOUT / "include/keel")))
def test_a_public_header_compiles_alone(header, compiler):
    run(*compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only",
        "-I", CHECKOUT / "include", "-", input=f"#include <keel/{header}>\n")


def test_a_build_without_linux_has_the_engine(tmp_path):
    run("cmake", "-G", "Ninja", "-S", CHECKOUT, "-B", tmp_path, "-DKEEL_LINUX=OFF",
        "-DKEEL_TESTS=OFF", "-DCMAKE_BUILD_TYPE=None")
    run("cmake", "--build", tmp_path)
    defined = symbols([tmp_path / "libkeel.a"], "--defined-only")
    assert {"tx_begin", "tx_recover", "keel_tx_commit"} <= defined
    needed = symbols([tmp_path / "libkeel.a"], "--undefined-only") - defined
    assert not [name for name in needed if not COMPILER_SYMBOLS.fullmatch(name)]
