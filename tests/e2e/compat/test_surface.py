"""The ABI and the command line may grow, but what records/ holds must keep working."""

import re
import shutil

import pytest

from abi import breaks, declarations
from harness import CHECKOUT, Keel, tool
from surface import LIBRARY, command_line, recorded


def test_the_abi_is_kept(work):
    assert breaks(recorded("abi.txt"), CHECKOUT / "include", LIBRARY, work) == ""


def test_programs_that_are_linked_already_find_their_library_and_symbols():
    assert re.search(r"SONAME +libkeel\.so\.0\n", tool("objdump", "-p", LIBRARY))
    assert " keel_tx_begin@@KEEL_0.1\n" in tool("nm", "-D", "--with-symbol-versions", LIBRARY)


def test_the_command_line_is_kept(keel):
    present = set(command_line(keel))
    assert [fact for fact in recorded("cli.txt") if fact not in present] == []


def breaks_after(work, *edits):
    """What the check says once each (header, pattern, replacement) is made in today's headers."""
    include = shutil.copytree(CHECKOUT / "include", work / "include")
    for header, pattern, replacement in edits:
        path = include / "keel" / header
        text, made = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.DOTALL)
        assert made, pattern
        path.write_text(text)
    return breaks(declarations(CHECKOUT / "include"), include, LIBRARY, work)


def appending(header, struct):
    return header, rf"(struct {struct} {{.*?)}};", r"\1 uint64_t more; };"


def test_changes_to_the_abi_are_caught(work):
    assert set(breaks_after(
        work,
        ("error.h", "KEEL_EIO = -1", "KEEL_EIO = -99"),
        ("types.h", "KEEL_XATTR_MAX 65536", "KEEL_XATTR_MAX 4096"),
        ("types.h", "uid, gid", "gid, uid"),
        ("types.h", "typedef void keel_warning_fn", "typedef int keel_warning_fn"),
        ("tx.h", r"void keel_tx_free\(", "void keel_tx_free(int how, "),
        ("sync.h", "uint64_t done, total", "uint64_t done; int64_t total"),
        appending("tx.h", "keel_put"),
        appending("tx.h", "keel_tx_options"),
    ).splitlines()) == {
        "KEEL_EIO has another value",
        "KEEL_XATTR_MAX has another value",
        "keel_stat.uid has moved or changed",
        "keel_stat.gid has moved or changed",
        "keel_warning_fn has another type",
        "keel_tx_free has another type",
        "keel_progress.total has moved or changed",
        "keel_put has another size",
        "keel_tx_options has grown without a new version",
    }


def test_a_function_that_leaves_the_headers_or_the_library_is_caught(work):
    assert "keel_tx_mkdir" in breaks_after(work, ("tx.h", r"int keel_tx_mkdir\(", "int keel_md("))
    assert "keel_md" in breaks(declarations(work / "include"), work / "include", LIBRARY, work)


def test_additions_to_the_abi_pass(work):
    assert breaks_after(
        work,
        ("error.h", "KEEL_OK = 0,", "KEEL_OK = 0, KEEL_ENEW = -99,"),
        ("tx.h", "#endif", "KEEL_API void keel_new(void);\n#endif"),
        ("error.h", r"uint64_t reserved\[(\d+)\]", r"uint64_t more, reserved[\1 - 1]"),
        appending("sync.h", "keel_change"),
        appending("tx.h", "keel_tx_options"),
        ("tx.h", r"\.version = ", ".version = 1 + "),
    ) == ""


@pytest.mark.long
def test_changes_to_the_command_line_are_caught_and_additions_pass(program, work):
    """The changed keel is the real one behind a filter."""
    changed = work / "changed"
    changed.write_text(f"""#!/bin/bash
        '{program}' "$@" | sed 's/--quick/--hasty/; s/"data_bytes"/"bytes"/; s/^{{/{{"new":1,/
                                s/^      --strict/  -s, --strict/'
        code=${{PIPESTATUS[0]}}; exit $((code == 3 ? 1 : code))""")
    changed.chmod(0o755)
    assert set(recorded("cli.txt")) - set(command_line(Keel(changed, work))) == {
        "flag sync --quick",
        "run export image -o image.tar: .data_bytes int",
        "run recover stuck: exit 3",
    }
