"""The commands and flags that dump_tables.c prints, and the markup in their texts."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass
class Flag:
    name: str
    text: str
    letters: str = ""
    value: str | None = None
    optional: bool = False
    shared: bool = False

    def spellings(self) -> list[str]:
        """Such as ["-j", "--jobs N"]."""
        value = f"[={self.value}]" if self.optional else f" {self.value}" if self.value else ""
        return [*(f"-{letter}" for letter in self.letters), f"--{self.name}{value}"]


@dataclass
class Command:
    name: str
    operands: str
    summary: str
    text: str
    flags: list[Flag]

    def own_flags(self) -> list[Flag]:
        return [flag for flag in self.flags if not flag.shared]


@dataclass
class Tables:
    commands: list[Command]
    shared_flags: list[Flag]

    def commands_with(self, shared: Flag) -> str:
        """Which commands take a shared flag, in the fewest words and with markup."""
        having = [command.name for command in self.commands
                  if any(flag.name == shared.name for flag in command.flags)]
        lacking = [command.name for command in self.commands if command.name not in having]
        if not lacking:
            return "all"
        return f"all but {listed(lacking)}" if len(lacking) < len(having) else listed(having)


class Span(NamedTuple):
    text: str
    code: bool = False
    link: str | None = None


def spans(text: str) -> Iterator[Span]:
    """Split a text at its `code` and [text](link). Every other character stands for itself."""
    for found in re.finditer(r"`([^`]+)`|\[([^][`]+)\]\(([^()\s]+)\)|(.[^`[]*)", text, re.DOTALL):
        code, label, link, plain = found.groups()
        yield Span(code or label or plain, bool(code), link)


def listed(names: list[str]) -> str:
    *most, last = (f"`{name}`" for name in names)
    return f"{', '.join(most)} and {last}" if most else last


def sentence(phrase: str) -> str:
    return f"{phrase[:1].upper()}{phrase[1:]}."


def load_flag(row: dict[str, Any]) -> Flag:
    return Flag(row["name"], row["doc"] or sentence(row["help"]), row["letters"], row["value"],
                row["optional"], row["shared"])


def load(dump: str) -> Tables:
    rows = json.loads(dump)
    commands = [Command(row["name"], row["operands"], row["summary"],
                        row["description"] or sentence(row["summary"]),
                        [load_flag(flag) for flag in row["flags"]]) for row in rows["commands"]]
    return Tables(commands, [load_flag(flag) for flag in rows["shared_flags"]])
