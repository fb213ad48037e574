"""The checks that `make lint` adds to the usual tools."""

import runpy

from support import ROOT

clashes = runpy.run_path(ROOT / "scripts/check_type_names.py")["clashes"]


def test_two_types_of_one_name_are_noticed(tmp_path):
    def file(name, *lines):
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    first = file("a.hpp", "namespace x::y {", "struct Block {", "};", "}  // namespace x::y")
    harmless = file(
        "b.cpp",
        *("namespace x::y {", "struct Block;", "namespace {", "struct Block {};"),
        *("}  // namespace", "namespace z {", "class Block {};", "}  // namespace z"),
        "}  // namespace x::y",
    )
    second = file("c.cpp", "namespace x {", "namespace y {", "class alignas(8) Block final : B {")
    assert list(clashes([first, harmless])) == []
    assert list(clashes([first, harmless, second])) == [
        f"{second}: x::y::Block is also defined in {first}"
    ]
