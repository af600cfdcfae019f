"""The library gives reason codes, and only the command speaks of flags and commands."""

import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
COMMAND = CHECKOUT / "src/cli"
LIBRARY = [path for path in sorted((CHECKOUT / "src").rglob("*.[ch]"))
           if COMMAND not in path.parents]
RECORD = (CHECKOUT / "tests/e2e/compat/records/cli.txt").read_text()
COMMANDS = "|".join(sorted(set(re.findall(r"^flag (\w+) ", RECORD, re.MULTILINE))))

STRING = r'"(?:[^"\\\n]|\\.)*"'
TOKEN = re.compile(rf"/\*.*?\*/|'(?:[^'\\]|\\.)+'|((?:{STRING}\s*)+)", re.DOTALL)
FLAG = re.compile(r"(?<![\w%-])(?:--[a-z][a-z-]+|(?<=[ (])-[A-Za-z])(?![a-z])")
KEEL_COMMAND = re.compile(rf"\bkeel (?:{COMMANDS})\b")
# The flags of other programs: in a quoted command line, or in one of these phrases.
OTHER_PROGRAMS = re.compile(r"""`(?!keel )\w[^`]*(?:`|$)|'(?:git|hg|svn|diff)\ [^']*'
    |^diff\ --\w+\ $|^--unified=0$|^--new-file$|^\w+\ -dc$|^unzip\ -p$|^\ -(?:dc|O)\ .*`
    |--no-color|--no-diff|--show-copies-as-adds|leave\ out\ -q|made\ without\ -u""", re.VERBOSE)
SEARCH = re.compile(r"\b(?:str\w*(?:str|cmp)|mem(?:mem|cmp|_compare)|span_(?:equal|\w+_with))\("
                    r"[^;{]*(?:(?:\.|->)(?:message|failure)|advice_add\w*)\b")


def strings(code):
    """The string literals of C code, with adjacent ones joined as the compiler joins them."""
    return ["".join(part[1:-1] for part in re.findall(STRING, run))
            for run in TOKEN.findall(code) if run]


def advice_in(code):
    return [text for text in strings(code)
            if KEEL_COMMAND.search(text) or FLAG.search(OTHER_PROGRAMS.sub("", text))]


def reasons():
    header = (CHECKOUT / "include/keel/reason.h").read_text()
    return re.findall(r"^\tKEEL_REASON_(\w+) = (\d+),", header, re.MULTILINE)


def test_no_string_of_the_library_names_a_flag_or_a_command():
    assert not [(path.name, text) for path in LIBRARY for text in advice_in(path.read_text())]


@pytest.mark.parametrize("code", [
    '"too deep; --max-depth raises the limit"', '"--force goes on"', '"only -r copies"',
    '"the root (-C)"', '"is -p%u right?"', '"run `keel "\n"recover`"', '"keel umount removes it"',
])
def test_advice_in_a_string_is_caught(code):
    assert advice_in(code)


def test_no_code_searches_a_message():
    assert not [path.name for top in ("src", "os", "examples")
                for path in (CHECKOUT / top).rglob("*.[ch]") if SEARCH.search(path.read_text())]


@pytest.mark.parametrize("code", [
    'strstr(err->message, FULL)', 'strcmp(hunk->failure, "x")', 'strncasecmp("x", err.message, 1)',
    'span_starts_with(span_str(err->message), "x")', 'strstr(advice_add(err).text, "--force")',
])
def test_a_search_of_a_message_is_caught(code):
    assert SEARCH.search(code)


def test_every_reason_has_a_number_and_a_name_of_its_own():
    table = (CHECKOUT / "src/base/reason.c").read_text()
    assert [int(number) for _, number in reasons()] == list(range(len(reasons())))
    assert re.findall(r'\[KEEL_REASON_(\w+)\] = "(\w+)"', table) == [
        (name, name.lower()) for name, _ in reasons()]


def test_every_reason_is_documented():
    section = (CHECKOUT / "docs/library.md").read_text().split("\n## Reasons\n")[1]
    rows = re.findall(r"^\| `(\w+)` \|[^|\n]+\|[^|\n]+\|$", section, re.MULTILINE)
    assert sorted(rows) == sorted(name.lower() for name, _ in reasons()[1:])


def test_every_reason_is_given_by_the_library_and_answered_by_the_command():
    def named_in(*paths):
        return set(re.findall(r"KEEL_REASON_(\w+)", "".join(path.read_text() for path in paths)))

    every = {name for name, _ in reasons()}
    assert named_in(*(path for path in LIBRARY if path.parent.name != "base")) == every
    # No flag frees space on a disk.
    assert every - named_in(COMMAND / "advice.c") == {"HOST_DISK_FULL"}


def test_the_guests_shell_advises_in_the_commands_words():
    guest = [text for text in strings((CHECKOUT / "os/shell/advice.c").read_text()) if "`" in text]
    assert guest and set(guest) <= set(strings((COMMAND / "advice.c").read_text()))
