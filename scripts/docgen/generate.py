"""Rewrite the generated blocks of the reference page, the man page and the bash completion.

Usage: python3 -m scripts.docgen.generate DUMP_TABLES      (or `make docs`)

A block lies between two comment lines, "BEGIN GENERATED: NAME" and "END GENERATED". All else in
the files is written by hand. The results are checked in, so a build needs none of this.

    command-list    every command, in brief
    shared-flags    the flags that several commands take
    command NAME    one command and its own flags, where prose is to follow it
    other-commands  every command that has no such block in this file, so a new one needs none
"""

import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

from . import completion, manpage, markdown
from .tables import Tables, load

CHECKOUT = Path(__file__).resolve().parents[2]
WRITERS = {"docs/cli.md": markdown, "man/keel.1.scd": manpage,
           "packaging/completion.bash": completion}
BLOCK = re.compile(r"(?P<begin>BEGIN GENERATED: (?P<name>[\w -]*\w)[^\n]*\n)"
                   r"(?:(?!.*BEGIN GENERATED).*\n)*?(?P<end>.*END GENERATED)")


def refreshed(text: str, writer: ModuleType, tables: Tables) -> str:
    """`text` with each block as `writer` makes it from the tables."""
    names = [block["name"] for block in BLOCK.finditer(text)]
    if not len(names) == text.count("BEGIN GENERATED") == text.count("END GENERATED"):
        raise ValueError("a block lacks its first or last line")
    if "other-commands" not in names:
        raise ValueError("there is no other-commands block")
    sections = {f"command {command.name}": writer.command_section(command)
                for command in tables.commands}

    def body(name: str) -> str:
        if name == "command-list":
            return str(writer.command_list(tables))
        if name == "shared-flags":
            return str(writer.shared_flags(tables))
        if name == "other-commands":
            return "\n\n".join(section for key, section in sections.items() if key not in names)
        if name not in sections:
            raise ValueError(f"the tables have nothing for the block '{name}'")
        return str(sections[name])

    # Without an empty line before it, the closing comment would continue a table or a paragraph.
    return BLOCK.sub(lambda block: f"{block['begin']}{body(block['name'])}\n\n{block['end']}", text)


def read_tables(dump_tables: Path) -> Tables:
    return load(subprocess.check_output([dump_tables.absolute()], text=True))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    tables = read_tables(Path(sys.argv[1]))
    for name, writer in WRITERS.items():
        old = (CHECKOUT / name).read_text()
        try:
            new = refreshed(old, writer, tables)
        except ValueError as error:
            sys.exit(f"{name}: {error}")
        if new != old:
            (CHECKOUT / name).write_text(new)
            print(f"updated {name}")


if __name__ == "__main__":
    main()
