"""Record the library's ABI as C declarations, and check today's headers against the record with
this host's compiler.

No size or offset is recorded, so one record serves every architecture and compiler.
"""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

# Only keel allocates these, and never as an array or inside another struct.
MAY_GROW = {"keel_apply_op", "keel_change", "keel_entry", "keel_filesystem_info",
            "keel_image_info", "keel_patch_file", "keel_patch_hunk", "keel_progress"}

PRELUDE = """
#include <keel/keel.h>
#include <stdio.h>
#define REQUIRE(condition, complaint) if (!(condition)) puts(complaint);
#define TYPE(type, member) __typeof__(((struct type *)0)->member)
#define OLD(type) struct old_##type
#define SAME_SIZE(type) \\
    (sizeof(struct type) == sizeof(OLD(type)) && _Alignof(struct type) == _Alignof(OLD(type)))
#define SAME_MEMBER(type, member) \\
    (offsetof(struct type, member) == offsetof(OLD(type), member) && \\
     __builtin_types_compatible_p(TYPE(type, member), TYPE(old_##type, member)))
"""


def declarations(include: Path) -> list[str]:
    """What the headers declare: one line for each constant, struct, typedef and function."""
    found = []
    for header in sorted(include.glob("keel/*.h")):
        text = re.sub(r"/\*.*?\*/|\\\n", " ", header.read_text(), flags=re.DOTALL)
        found += re.findall(r"^#define (?!KEEL_API|KEEL_MUST_CHECK)\w+[ \t]+\S.*", text,
                            re.MULTILINE)
        text = re.sub(r"^#.*|KEEL_API|KEEL_MUST_CHECK", "", text, flags=re.MULTILINE)
        for item in re.findall(r"(?:[^;{]|\{[^}]*\})+;", text):
            if item.split()[0] == "enum":
                found += [f"#define {name} {value}" for name, value in enumerators(item)]
            else:
                found.append(item)
    return [" ".join(item.split()) for item in found]


def enumerators(enum: str) -> list[tuple[str, str]]:
    found = re.findall(r"(KEEL_\w+)(?: =\s+([^,}]+))?", enum)
    assert all(value for _, value in found), f"each needs its number: {enum}"
    return found


def members(body: str) -> Iterator[str]:
    for declaration in body.split(";")[:-1]:
        callback = re.search(r"\(\*(\w+)\)", declaration)
        yield from [callback[1]] if callback else re.findall(r"(\w+)(?:\[.*?\])?(?:,|$)",
                                                             declaration)


def checks_of_struct(name: str, body: str, record: list[str]) -> Iterator[str]:
    """New members may take the place of `reserved`. Options may grow under a new version."""
    yield f"OLD({name}) {{ {body} }};"
    for member in members(body):
        if member != "reserved":
            yield f'REQUIRE(SAME_MEMBER({name}, {member}), "{name}.{member} has moved or changed")'
    init = f"{name.upper()}_INIT"
    was = next((line.split(None, 2)[2] for line in record if f" {init} " in line), None)
    if was:
        yield (f"REQUIRE(SAME_SIZE({name}) || (struct {name}){init}.version > "
               f'((OLD({name})){was}).version, "{name} has grown without a new version")')
    elif name not in MAY_GROW:
        yield f'REQUIRE(SAME_SIZE({name}), "{name} has another size")'


def checks(record: list[str]) -> Iterator[str]:
    """Statements that print what is broken, unless they fail to compile or link."""
    for line in record:
        if constant := re.fullmatch(r"#define (\w+) ([^{]+)", line):
            yield f'REQUIRE(({constant[1]}) == ({constant[2]}), "{constant[1]} has another value")'
        elif struct := re.fullmatch(r"struct (\w+) \{(.*)\};", line):
            yield from checks_of_struct(struct[1], struct[2], record)
        elif named := re.search(r"(\w+)\(", line):
            name = named[1]
            yield line.replace(f"{name}(", f"old_{name}(", 1)
            yield (f"REQUIRE(__builtin_types_compatible_p(__typeof__({name}), "
                   f'__typeof__(old_{name})), "{name} has another type")')
            if not line.startswith("typedef"):
                yield f"__typeof__({name}) *volatile use_{name} = {name};"


def breaks(record: list[str], include: Path, library: Path, work: Path) -> str:
    """How these headers and this library fail a program that was built against the record."""
    (work / "abi.c").write_text("\n".join([PRELUDE, "int main(void) {", *checks(record), "}\n"]))
    built = subprocess.run(["cc", "-I", include, "abi.c", library, "-o", "abi"], cwd=work,
                           capture_output=True, text=True, check=False)
    if built.returncode:
        return built.stderr
    return subprocess.check_output([work / "abi"], text=True,
                                   env={"LD_LIBRARY_PATH": str(library.parent)})
