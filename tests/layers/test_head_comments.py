"""Each file opens with a comment, and an invariant's label leads to exactly one definition."""

import re
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
LABEL = r"[A-Z][A-Z0-9]+-\d+"
NOT_LABELS = re.compile(r"(UTF|CRC|SHA|ISO)-\d+")


def texts(pattern, *folders):
    found = {path.relative_to(CHECKOUT): path.read_text()
             for folder in folders for path in (CHECKOUT / folder).rglob(pattern)}
    assert found
    return found


CODE = texts("*.[chS]", "src", "os", "include", "tests")
DEFINED = Counter(label for text in CODE.values()
                  for label in re.findall(rf"^ \* +({LABEL})  ", text, re.MULTILINE))


def test_a_source_file_opens_with_its_name_and_its_purpose():
    assert not [str(path) for path, text in texts("*.[ch]", "src", "os").items()
                if not re.match(rf"/\*(?:\n \*)? {re.escape(path.name)} - \S", text)]


def test_no_invariant_label_is_defined_twice():
    assert DEFINED and not [label for label, count in DEFINED.items() if count > 1]


def test_every_cited_invariant_is_defined():
    assert not [(str(path), label) for path, text in (CODE | texts("*.md", "docs")).items()
                for label in re.findall(rf"\b{LABEL}\b", text)
                if label not in DEFINED and not NOT_LABELS.fullmatch(label)]
