"""Checks the AArch64 machine code of the floating-point register tiles.

Usage: hot_loops.py OBJDUMP OBJECT...

Each tile must have a loop of NEON fused multiply-adds, and no such loop may keep a vector on the
stack. A loop here is a run of instructions whose last branches back to its first, and that has no
other branches but the two of a loop of prefetches.
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterator

KERNEL = r"(?:multiply_strips|multiply_tile|UnrolledSteps)<(?:float|double)[^>]*>"
TILE = re.compile(rf"^\w+ <.*?({KERNEL}).*>:\n((?:.+\n)+)", re.M)
INSTRUCTION = re.compile(r"^ *(\w+):\t(.*?)(?: <.*)?$", re.M)
BRANCH = re.compile(r"(?:b|bl|b\.\w+|[ct]bn?z)\t(?:.*, )?(\w+)$")
PREFETCH_LOOP = re.compile(
    r"\tb\.eq\t.*\n(?:(?!.*\t(?:b\b|fmla)).*\n)*?.*\tprfm.*\n.*\n.*\tb\.ne\t.*"
)
VECTOR_FMA = re.compile(r"fmla\tv\d+\.(?:4s|2d)")
SPILL = re.compile(r"(?:ld|st)\w+\t[qds]\d.*\[sp")


def loops(listing: str) -> Iterator[list[str]]:
    run: dict[str, str] = {}
    for address, text in INSTRUCTION.findall(PREFETCH_LOOP.sub("\tnop", listing)):
        run[address] = text
        if branch := BRANCH.match(text):
            if branch[1] in run:
                yield list(run.values())[list(run).index(branch[1]) :]
            run = {}


def fault_of(listing: str) -> str | None:
    hot = [loop for loop in loops(listing) if any(map(VECTOR_FMA.match, loop))]
    if not hot:
        return "has no loop of fmla"
    spills = [text for loop in hot for text in loop if SPILL.match(text)]
    return f"spills: {'; '.join(spills)}" if spills else None


def main(objdump: str, *objects: str) -> int:
    command = [objdump, "--disassemble", "--demangle", "--no-show-raw-insn", *objects]
    tiles = TILE.findall(subprocess.check_output(command, text=True))
    faults = [f"{name} {fault}" for name, listing in tiles if (fault := fault_of(listing))]
    print(*faults, f"{len(tiles) - len(faults)} of {len(tiles)} tiles are clean", sep="\n")
    return 0 if tiles and not faults else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
