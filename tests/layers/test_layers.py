"""The layers hold: what is portable needs no host, and dependencies point one way."""

import graphlib
import os
import re
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KEEL_BUILD", CHECKOUT / "build"))
CORE = {"src/base", "src/proto"}
PARSERS = {"src/block", "src/disks", "src/servers", "src/detect"}
PORTABLE = sorted({*CORE, "src/tx", "src/vfs", "src/imagestore", *PARSERS})
LIBRARY = {*PORTABLE, "src/linux"} - PARSERS
RING_3 = {*CORE, "src/tx", "src/imagestore", "os/common", "os/runtime"}

# The layers that each may include, beside itself and include/keel. A file is in the innermost.
BELOW = {
    "src/base": set(),
    "src/proto": {"src/base"},
    "src/tx": CORE,
    "src/vfs": CORE,
    "src/imagestore": {*CORE, "src/tx"},
    "src/nohost": {"src/base"},
    "src/block": CORE,
    "src/disks": {*CORE, "src/block"},
    "src/servers": {*CORE, "src/block"},
    "src/detect": {*CORE, "src/block", "src/disks", "src/servers"},
    "src/archive": {*CORE, *PARSERS, "src/linux"},
    "src/linux": LIBRARY,
    "src/linux/jail": {*CORE, "src/linux"},
    "src/linux/server": {*CORE, *PARSERS, "src/linux", "src/linux/jail"},
    "src/linux/archive_server": {*CORE, "src/servers", "src/archive", "src/linux",
                                 "src/linux/jail"},
    "src/tree": {*CORE, "src/vfs", "src/linux"},
    "src/location": {*LIBRARY, "src/tree"},
    "src/output": set(),
    "src/jobs/diff": {"src/base", "src/linux", "src/tree", "src/location"},
    "src/jobs": {*LIBRARY, "src/tree", "src/location", "src/output", "src/jobs/diff"},
    "src/mount": {*LIBRARY, "src/tree", "src/location", "src/jobs", "src/output"},
    "src/cli": {"src/output"},
    "src/cli/mount": {*CORE, "src/linux", "src/mount", "src/cli"},
    "os/common": CORE,
    "os/kernel": {*CORE, "src/vfs", "os/common"},
    "os/runtime": RING_3,
    "os/servers": {*RING_3, *PARSERS},
    "os/shell": RING_3,
}
# The order within a layer, lowest first. A folder may include only those of an earlier group.
# "." stands for the files at the top of the layer.
ORDER = {
    "src/tx": [{"."}, {"workspace"}, {"journal"}, {"execute"}, {"recovery"}, {"stage"}, {"commit"}],
    "src/archive": [{"."}, {"stream", "index"}, {"tar"}, {"zip", "oci"}, {"load"}],
    "src/linux": [{"sys"}, {".", "dirstore", "image"}, {"jail"},
                  {"server", "archive_server"}],
    "src/jobs": [{"common", "diff"},
                 {"apply", "boot", "browse", "convert", "export", "patch", "resize", "sync"},
                 {"create", "edit"}],  # they use sync
}
# Any layer may include these. They are macros and inline functions, and need no symbol.
HEADER_ONLY = {Path("src/base/compiler.h"), Path("src/base/escape.h")}
# The command fills in this struct, and needs no symbol of the mount for that.
MOUNT_OPTIONS = ("src/cli", Path("src/mount/options.h"))
FORMAT_TABLE = Path("src/servers/formats.c")
DISK_TABLE = Path("src/disks/formats.c")
FREESTANDING = {"stdalign.h", "stdarg.h", "stdatomic.h", "stdbool.h", "stddef.h", "stdint.h"}
COMPILER_HEADERS = FREESTANDING | {"cpuid.h"}
CODEC_HEADERS = re.compile(r"libdeflate\.h|zstd\w*\.h|lz4\.h|lzma\.h|lzo/\w+\.h|zlib\.h")
CODEC_SYMBOLS = re.compile(r"(libdeflate|ZSTD|LZ4|lzma|lzo1x|__lzo)_\w+|inflate\w*")
COMPILER_SYMBOLS = re.compile(r"mem(cpy|move|set|cmp)|__stack_chk_\w+|_GLOBAL_OFFSET_TABLE_")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def sources(*folders):
    """Relative to the checkout."""
    found = sorted(path.relative_to(CHECKOUT) for folder in folders
                   for path in (CHECKOUT / folder).rglob("*.[chS]"))
    assert found
    return found


def text_of(path):
    return (CHECKOUT / path).read_text()


def includes(path, opening):
    return re.findall(rf'^\s*#\s*include\s*{opening}([^">\n]+)', text_of(path), re.MULTILINE)


def our_headers(name):
    """What an include of `name` could find: src/ and os/ are both on the search path."""
    return [Path(top, name) for top in ("src", "os") if (CHECKOUT / top / name).is_file()]


def edges(*folders):
    """Each (file, header of ours that it includes)."""
    return [(path, header) for path in sources(*folders) for name in includes(path, '"')
            for header in our_headers(name)]


def layer_of(path):
    return next((str(folder) for folder in path.parents if str(folder) in BELOW), None)


def objects(*folders):
    """The object file of every C file in the folders."""
    found = [next(BUILD.glob(f"CMakeFiles/*.dir/{path}.o"), None)
             for path in sources(*folders) if path.suffix == ".c"]
    assert all(found), "run `make` first"
    return found


def symbols(files, *options):
    return set(run("nm", "--format=just-symbols", "--extern-only", *options, *files).split())


def test_every_file_has_a_layer():
    assert {layer_of(path) for path in sources("src", "os")} == set(BELOW)


def test_our_headers_are_included_in_quotes_by_their_one_full_name():
    """The checks below would not see an include that was spelled in any other way."""
    for path in sources("src", "os", "include"):
        assert not [name for name in includes(path, '"')
                    if len(our_headers(name)) != 1 or ".." in name or not name.endswith(".h")], path
        assert not [name for name in includes(path, "<") if our_headers(name) or ".." in name], path
        assert not includes(path, r'(?=[^"<\s])'), path
    assert not edges("include")


@pytest.mark.parametrize("layer", BELOW)
def test_includes_point_down(layer):
    assert not [(str(path), str(header)) for path, header in edges(layer)
                if layer_of(path) == layer and layer_of(header) not in BELOW[layer] | {layer}
                and header not in HEADER_ONLY and (layer, header) != MOUNT_OPTIONS]


@pytest.mark.parametrize("layer", ORDER)
def test_includes_point_down_within_a_layer(layer):
    rank = {Path(layer, name): index for index, group in enumerate(ORDER[layer]) for name in group}
    assert {path.parent for path in sources(layer)} <= set(rank)
    assert not [(str(path), str(header)) for path, header in edges(layer)
                if header.parent != path.parent
                and rank.get(header.parent, -1) >= rank[path.parent]]


def test_no_folders_of_src_include_each_other():
    """Within a layer too. The kernel is one whole: its drivers wait, and its waits need a clock."""
    order = graphlib.TopologicalSorter()
    for path, header in edges("src"):
        if path.parent != header.parent and path not in (FORMAT_TABLE, DISK_TABLE):  # each on top
            order.add(str(path.parent), str(header.parent))
    order.prepare()  # raises an error that names the cycle


def test_comparing_trees_needs_no_transaction_and_refuses_nothing():
    """Includes alone would not show it: the public headers declare the transaction too."""
    assert not [name for name in symbols(objects("src/jobs/diff"), "--undefined-only")
                if re.match(r"keel_(tx|reader|writer)_|(job_|location_)?(tx|begin)|sync_", name)]
    assert not [path for path in sources("src/jobs/diff") if "KEEL_EREFUSED" in text_of(path)]


def test_no_server_includes_another():
    assert not [(str(path), str(header)) for path, header in edges("src/servers")
                if header.is_relative_to("src/servers") and len(header.parts) > 3
                and header.parts[:3] != path.parts[:3] and path != FORMAT_TABLE]


@pytest.mark.parametrize("folder", [*PORTABLE, "os"])
def test_freestanding_code_names_no_host(folder):
    allowed = COMPILER_HEADERS if folder == "os" else FREESTANDING
    for path in sources(folder):
        assert not [name for name in includes(path, "<") if name not in allowed
                    and not name.startswith("keel/") and not CODEC_HEADERS.fullmatch(name)], path
        assert not re.findall(r"^\s*#\s*(?:el)?if.*\b_(?:_|[A-Z]).*", text_of(path), re.MULTILINE)


@pytest.mark.parametrize("folder", PORTABLE)
def test_portable_objects_need_only_the_layers_below(folder):
    needed = symbols(objects(folder), "--undefined-only")
    needed -= symbols(objects(folder, *BELOW[folder]), "--defined-only")
    assert not [name for name in needed if not COMPILER_SYMBOLS.fullmatch(name)
                and not (folder in ("src/block", "src/disks") and CODEC_SYMBOLS.fullmatch(name))]


def test_portable_objects_have_no_mutable_globals():
    # A constant table of pointers is in .data.rel.ro, which only the loader writes.
    writable = re.compile(r"^\.t?(?:data|bss)(?!\.rel\.ro)\S*\s+[1-9]", re.MULTILINE)
    assert not [path for path in objects(*PORTABLE) if writable.search(run("size", "-A", path))]


def test_the_command_uses_only_the_public_api():
    internal = symbols([BUILD / "libkeel-internal.a"], "--defined-only")
    command = set(objects("src/cli", "src/output")) - set(objects("src/cli/mount"))
    used = (symbols(command, "--undefined-only") - symbols(command, "--defined-only")) & internal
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
