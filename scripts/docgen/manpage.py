"""The generated blocks of man/keel.1.scd, in the markup of scdoc(5).

What the user types is bold. A placeholder, such as SRC, is underlined and in lower case.
"""

import re
import textwrap
from itertools import groupby

from .tables import Command, Flag, Tables, spans


def placeholders(operands: str, flags: list[Flag]) -> set[str]:
    return set(re.findall(r"[A-Z]+", " ".join([operands, *(flag.value or "" for flag in flags)])))


def escape(text: str) -> str:
    return re.sub(r"[\\*_]|\+(?=\+)", r"\\\g<0>", text)


def styled(text: str, names: set[str], bold: bool) -> str:
    """scdoc cannot nest styles, so bold text is closed before each placeholder."""
    result = ""
    for is_name, words in groupby(re.findall(r"-\w+|\w+|\W", text), names.__contains__):
        run = "".join(words)
        if is_name:
            result += f"_{run.lower()}_"
        elif bold and run.strip():
            result += run.replace(run.strip(), f"*{escape(run.strip())}*")
        else:
            result += re.sub(r"\b([a-z]+)(\(\d\))", r"*\1*\2", escape(run))
    return result


def inline(text: str, names: set[str]) -> str:
    """A link to another page names that page. A link within docs/cli.md is only its text."""
    result = ""
    for span in spans(text):
        page = (span.link or "").partition("#")[0]
        result += styled(span.text, names, span.code) + (f" (docs/{escape(page)})" if page else "")
    return result


def paragraph(markup: str, indent: str = "") -> str:
    """At the start of a line, most punctuation opens a list, a table or a comment."""
    markup = re.sub(r"^[-#;[\]|:`]", r"\\\g<0>", markup)
    # An escaped dot would reach roff as a request, so an empty bold span goes before it instead.
    markup = re.sub(r"^\.", "**.", markup)
    glued = re.sub(r" (?![\w*(])", "\0", markup)
    lines = textwrap.fill(glued, 80, break_long_words=False, break_on_hyphens=False)
    return textwrap.indent(lines.replace("\0", " "), indent)


def syntax(text: str) -> str:
    """A usage line or a flag. Its brackets and dots are notation, and so are not bold."""
    names = set(re.findall(r"[A-Z]+", text))
    return "".join(part if re.fullmatch(r"[][]|\.\.\.", part) else styled(part, names, True)
                   for part in re.split(r"([][]|\.\.\.)", text))


def usage(command: Command) -> str:
    """Flags that have a letter are shown, and [flag...] stands for the others."""
    own = command.own_flags()
    switches = "".join(flag.letters[:1] for flag in own if not flag.value)
    words = [f"[-{switches}]"] if switches else []
    words += [f"[-{flag.letters[0]} {flag.value}]" for flag in own if flag.letters and flag.value]
    words += ["[FLAG...]"] if any(not flag.letters for flag in own) else []
    return syntax(" ".join(["keel", command.name, *words, command.operands]))


def flag_item(flag: Flag, text: str, names: set[str]) -> str:
    return ", ".join(map(syntax, flag.spellings())) + "\n" + paragraph(inline(text, names), "\t")


def command_list(tables: Tables) -> str:
    return "++\n".join(map(usage, tables.commands))


def shared_flags(tables: Tables) -> str:
    items = []
    for flag in tables.shared_flags:
        takers = tables.commands_with(flag)
        text = flag.text if takers == "all" else f"{flag.text} Commands: {takers}."
        items.append(flag_item(flag, text, placeholders("", [flag])))
    return "\n\n".join(items)


def command_section(command: Command) -> str:
    names = placeholders(command.operands, command.flags)
    return "\n\n".join([f"## {command.name}", usage(command),
                        paragraph(inline(command.text, names)),
                        *(flag_item(flag, flag.text, names) for flag in command.own_flags())])
