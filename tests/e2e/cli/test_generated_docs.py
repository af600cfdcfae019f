"""The reference page, the man page and the completion, as scripts/docgen makes them."""

import re
import shlex

import pytest

from harness import BUILD, CHECKOUT, tool
from scripts.docgen import manpage, markdown
from scripts.docgen.generate import WRITERS, read_tables, refreshed
from scripts.docgen.tables import Command, Flag
from surface import commands


@pytest.fixture(name="tables")
def tables_fixture():
    return read_tables(BUILD / "dump-tables")


def rendered(scd):
    """The words that man(1) would show. A warning from groff shows up among them."""
    return " ".join(tool("sh", "-ec", 'printf %s "$0" | scdoc | '
                         "groff -man -ww -Tascii -P-cbu -rHY=0 -rLL=2000n 2>&1", scd).split())


@pytest.mark.parametrize("name", WRITERS)
def test_what_is_checked_in_is_current(tables, name):
    text = (CHECKOUT / name).read_text()
    assert text == refreshed(text, WRITERS[name], tables), "run `make docs`"


@pytest.mark.parametrize("name", WRITERS)
def test_a_new_flag_or_command_needs_no_edit_to_the_file(tables, name):
    tables.commands[0].flags.append(Flag("novel", "Do more."))
    tables.commands.append(Command("grow", "IMAGE", "Grow it", "Grow it.", [Flag("by", "So far.")]))
    text = refreshed((CHECKOUT / name).read_text(), WRITERS[name], tables)
    assert "--novel" in text and "--by" in text and "grow" in text


@pytest.mark.parametrize("old, new, message", [
    ("<!-- END GENERATED -->", "", "lacks its first or last line"),
    ("GENERATED: command sync", "GENERATED: command snyc", "nothing for the block 'command snyc'"),
    ("GENERATED: other-commands", "GENERATED: command-list", "no other-commands block"),
])
def test_a_damaged_block_is_refused(tables, old, new, message):
    with pytest.raises(ValueError, match=message):
        refreshed((CHECKOUT / "docs/cli.md").read_text().replace(old, new, 1), markdown, tables)


def test_no_command_has_two_flags_with_one_spelling(tables):
    for command in tables.commands:
        names = [name for flag in command.flags for name in (flag.name, *flag.letters)]
        assert len(names) == len(set(names)), command.name


def test_the_links_of_the_reference_lead_to_headings():
    docs = CHECKOUT / "docs"
    for page, anchor in re.findall(r"\]\(([\w-]+\.md|)#([^)]+)\)", (docs / "cli.md").read_text()):
        headings = re.findall(r"^#+ (.*)", (docs / (page or "cli.md")).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
                          for text in headings]


def test_the_man_page_renders_with_no_warning_or_stray_markup():
    text = rendered((CHECKOUT / "man/keel.1.scd").read_text())
    assert "--overlay[=size]" in text and "* stops at a slash, and ** does not" in text
    assert not re.findall(r"troff:|warning:|GENERATED|`|\\|\]\(", text)


@pytest.mark.parametrize("text", [
    r"a*b* _c_ d_e \fB \\ C++", "# one", "- one", "; one", ".keel is", ". one", "'one", "[ one",
    "| one", "one ++", "x - y ; z . # [ | ' " * 30 + "end",
])
@pytest.mark.parametrize("markup", ["{}", "`{}`"])
def test_any_text_reaches_the_man_page_as_it_is(text, markup):
    command = Command("try", "FILE", "", markup.format(text), [Flag("flag", markup.format(text))])
    page = f"KEEL(1)\n\n# COMMANDS\n\n{manpage.command_section(command)}\n"
    assert f"file {text} --flag {text} " in rendered(page)


def test_text_is_escaped_for_markdown():
    flag = Flag("flag", r"*a* _b_ <c> [d] \ e|f `g|*h*` [i](j.md).")
    lines = markdown.command_section(Command("try", "FILE", "", "1. one", [flag])).splitlines()
    assert r"1\. one" in lines
    assert lines[-1] == r"| `--flag` | \*a\* \_b\_ \<c\> \[d\] \\ e\|f `g\|*h*` [i](j.md) |"


def test_bash_offers_the_flags_of_the_help(keel):
    script = shlex.quote(str(CHECKOUT / "packaging/completion.bash"))
    for command in commands(keel):
        offered = tool("bash", "-euc", f""". {script}; COMP_WORDS=(keel {command} --) COMP_CWORD=2
                                           _keel keel --; echo "${{COMPREPLY[@]}}" """)
        assert offered.split() == re.findall(r"^  (?:-.,|   ) (--[\w-]+)",
                                             keel(command, "--help").out, re.MULTILINE)
