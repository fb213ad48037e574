"""Checks that no two files define a type of the same qualified name.

C++ forbids that, but neither the compiler nor the linker has to notice: whatever is instantiated
for one type is silently used for the other. This relies on clang-format, which starts whatever is
declared in a namespace in the first column, and marks the end of each namespace.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

_FOLDERS = ("include", "src", "cli", "python/src", "tests", "bench")
#: Its headers take the place of the library's own, on purpose.
_STAND_INS = ROOT / "tests/cuda/emulator/include"

_OPENS = re.compile(r"(?:inline )?namespace ?([\w:]*) \{")
_CLOSES = re.compile(r"\} +// namespace")
_DEFINES = re.compile(
    r"(?:class|struct|union|enum(?: class| struct)?) (?:alignas\(\w+\) |\[\[.*?\]\] |EINLOOM_\w+ )*"
    r"([\w:]+)(?: final)?(?: \{| :|$)"
)


def types_in(text: str) -> Iterator[str]:
    """The qualified names of the types that have linkage, less specialisations."""
    namespaces: list[str] = []
    for line in text.splitlines():
        if opened := _OPENS.match(line):
            namespaces.append(opened[1])
        elif _CLOSES.match(line):
            namespaces.pop()
        elif (defined := _DEFINES.match(line)) and "" not in namespaces:
            yield "::".join([*namespaces, defined[1]])


def clashes(paths: Iterable[Path]) -> Iterator[str]:
    homes: dict[str, Path] = {}
    for path in paths:
        for name in types_in(path.read_text()):
            if (home := homes.setdefault(name, path)) != path:
                yield f"{path}: {name} is also defined in {home}"


def main() -> int:
    paths = [
        path
        for folder in _FOLDERS
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in {".hpp", ".cpp", ".cu", ".cuh"} and not path.is_relative_to(_STAND_INS)
    ]
    found = list(clashes(paths))
    for clash in found:
        print(clash, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
