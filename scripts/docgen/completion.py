"""The generated blocks of packaging/completion.bash."""

import shlex
import textwrap

from .tables import Command, Tables


def array(words: list[str], indent: str) -> str:
    lines = textwrap.wrap(" ".join(map(shlex.quote, words)), 72, break_long_words=False,
                          break_on_hyphens=False)
    return "(" + f"\n{indent}".join(lines) + ")"


def command_list(tables: Tables) -> str:
    return "\tlocal commands=" + array([command.name for command in tables.commands], "\t\t")


def command_section(command: Command) -> str:
    """One branch of a case statement."""
    flags = array([f"--{flag.name}" for flag in command.flags], "\t\t\t")
    return f"\t{shlex.quote(command.name)})\n\t\tflags={flags} ;;"
