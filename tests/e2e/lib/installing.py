"""Use an installed keel as its user would: run the command, and build programs against it."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from debian_root import Shell
from harness import BUILD, CHECKOUT, Argument, mksquashfs, tool
from trees import assert_same, build, sample

EXAMPLES = ("config-update", "image-cat", "updater")

# The examples as their own CMakeLists.txt builds them, then as C++, and one of them statically.
PROJECT = f"""
cmake_minimum_required(VERSION 3.18)
project(user LANGUAGES C CXX)
add_subdirectory(examples c)
find_package(keel 0.1 REQUIRED)
foreach(name {" ".join(EXAMPLES)})
  configure_file(examples/${{name}}.c ${{name}}.cc COPYONLY)
  add_executable(cxx-${{name}} ${{PROJECT_BINARY_DIR}}/${{name}}.cc)
  set_target_properties(cxx-${{name}} PROPERTIES OUTPUT_NAME c++/${{name}})
  target_link_libraries(cxx-${{name}} keel::keel)
endforeach()
add_executable(static examples/image-cat.c namesakes.c)
target_link_libraries(static keel::static)
"""


def shell_with(prefix: Path, directory: Path, **more: str) -> Shell:
    """The environment of someone who has installed into `prefix`."""
    libraries = next(prefix.glob("lib*/**/libkeel.so.0")).parent
    return Shell(directory, {"PATH": f"{prefix}/bin:{os.environ['PATH']}",
                             "CMAKE_PREFIX_PATH": str(prefix), "LD_LIBRARY_PATH": str(libraries),
                             "PKG_CONFIG_PATH": str(libraries / "pkgconfig"), **more})


def clone(directory: Path) -> Path:
    """What is committed in the checkout, and nothing else."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("optional: the source is not a git repository")
    tool("git", "clone", "-q", "--depth=1", CHECKOUT.as_uri(), directory)
    return directory


def prepare(directory: Path) -> None:
    """Lay out an image, and a user's sources. One takes every name that keel uses inside."""
    mksquashfs(build(directory / "release", {**sample(), "version": "2\n"}), directory / "image")
    shutil.copytree(CHECKOUT / "examples", directory / "examples")
    (directory / "CMakeLists.txt").write_text(PROJECT)
    names = tool("nm", "--format=just-symbols", "--extern-only", "--defined-only",
                 BUILD / "libkeel-internal.a").split()
    assert "tx_begin" in names
    (directory / "namesakes.c").write_text("".join(
        f"char {name} = 1;\n" for name in set(names)
        if name.isidentifier() and not name.startswith(("keel_", "_"))))


def check_command(shell: Shell) -> None:
    shell("keel", "sync", "image", "dest")
    assert_same(shell.directory / "dest", shell.directory / "release")
    shell("keel", "export", "image", "-o", "image.tar")
    assert shell("tar", "-xOf", "image.tar", "--wildcards", "*version") == "2\n"


def check_examples(shell: Shell, programs: str) -> None:
    app = f"{programs}/app"
    assert "committing" in shell(f"{programs}/updater", "image", app)
    assert_same(shell.directory / app, shell.directory / "release")
    shell(f"{programs}/config-update", app, "port=1")
    assert (shell.directory / app / "app.conf").read_text() == "port=1"
    assert shell(f"{programs}/image-cat", "image:/version") == "2\n"


def check_static(shell: Shell, program: Argument) -> None:
    assert "libkeel" not in shell("ldd", program)
    assert shell(program, "image:/version") == "2\n"


def check_pkg_config(shell: Shell, static: Argument = "./static") -> None:
    flags = shlex.split(shell("pkg-config", "--cflags", "--libs", "keel"))
    for compiler, language in ("cc", "c"), ("c++", "c++"):
        (shell.directory / language).mkdir()
        for name in EXAMPLES:
            shell(compiler, "-Wall", "-Werror", "-x", language, f"examples/{name}.c", *flags,
                  "-o", f"{language}/{name}")
        check_examples(shell, language)

    flags = shlex.split(shell("pkg-config", "--static", "--cflags", "--libs", "keel"))
    shell("cc", "examples/image-cat.c", "namesakes.c", "-o", static,
          *["-l:libkeel.a" if flag == "-lkeel" else flag for flag in flags])
    check_static(shell, static)


def check_find_package(shell: Shell, static: Argument = "./static") -> None:
    (shell.directory / "out/c++").mkdir(parents=True)
    shell("cmake", "-G", "Ninja", "-B", "out")
    shell("cmake", "--build", "out")
    check_examples(shell, "out/c")
    check_examples(shell, "out/c++")
    shell("cp", "out/static", static)
    check_static(shell, static)
