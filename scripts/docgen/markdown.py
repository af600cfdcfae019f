"""The generated blocks of docs/cli.md, in GitHub's Markdown."""

import re
import textwrap

from .tables import Command, Flag, Tables, spans


def escape(text: str) -> str:
    return re.sub(r"[][\\`*_<>&~$]", r"\\\g<0>", text)


def inline(text: str) -> str:
    return "".join(f"`{span.text}`" if span.code else
                   f"[{escape(span.text)}]({span.link})" if span.link else escape(span.text)
                   for span in spans(text))


def paragraph(text: str) -> str:
    """A line that began with punctuation or a number could be taken for a list or a heading."""
    text = re.sub(r"^(\d+(?=[.)])|(?=[-+#=|]))", r"\1\\", inline(text))
    glued = re.sub(r" (?![A-Za-z`[(])", "\0", text)
    lines = textwrap.fill(glued, 100, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ")


def table(header: list[str], rows: list[list[str]]) -> str:
    """A bar ends a cell even inside a code span, unless it is escaped."""
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
             for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def flag_row(flag: Flag) -> list[str]:
    return [", ".join(f"`{spelling}`" for spelling in flag.spellings()),
            inline(flag.text.removesuffix("."))]


def command_list(tables: Tables) -> str:
    return table(["Command", "Does"], [
        [f"[`keel {command.name} {command.operands}`](#{command.name})", escape(command.summary)]
        for command in tables.commands])


def shared_flags(tables: Tables) -> str:
    return table(["Flag", "Meaning", "Commands"], [
        [*flag_row(flag), inline(tables.commands_with(flag).capitalize())]
        for flag in tables.shared_flags])


def command_section(command: Command) -> str:
    parts = [f"## {command.name}", f"`keel {command.name} [FLAG...] {command.operands}`",
             paragraph(command.text)]
    if command.own_flags():
        parts.append(table(["Flag", "Meaning"], [flag_row(flag) for flag in command.own_flags()]))
    return "\n\n".join(parts)
