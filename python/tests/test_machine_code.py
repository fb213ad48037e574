"""The machine code of the GPU's contraction kernel has the instructions that it was written for."""

import os
import re
import subprocess
from importlib import metadata
from pathlib import Path

import pytest

import einloom
from einloom import _einloom

pytestmark = pytest.mark.skipif(not einloom.info()["has_cuda"], reason="built without CUDA")

PARAMETERS = Path(__file__).parents[2] / "src/cuda/kernels/gett/parameters.hpp"
SHAPES = re.findall(r"\{Unit::(\w+), +DType::(\w+),", PARAMETERS.read_text())
MULTIPLIES = {
    "halves": ["HMMA.16816.F32 ", "HMMA.16816.F32.BF16"],
    "tf32": ["HMMA.1688.F32.TF32"],
    "split_tf32": ["HMMA.1688.F32.TF32"],
    "doubles": ["DMMA"],
    "fma": [],
}


def tool(name):
    return next(f.locate() for f in metadata.files(f"nvidia-cuda-{name}") if f.name == name)


def main_loop(listing):
    """The shortest loop that closes a batch of asynchronous copies."""
    code = {int(at, 16): text for at, text in re.findall(r"/\*([0-9a-f]{4,5})\*/ +(.*?);", listing)}
    (commit,) = (at for at, text in code.items() if "LDGDEPBAR" in text)
    jumps = ((re.search(r"BRA.* 0x(\w+)", text), at) for at, text in code.items())
    loops = [(int(jump[1], 16), at) for jump, at in jumps if jump]
    first = max(start for start, end in loops if start < commit < end)
    last = max(end for start, end in loops if start == first)
    return "\n".join(text for at, text in code.items() if first <= at <= last)


@pytest.fixture(scope="module")
def main_loops():
    """By the kernel's place among the shapes, one for each architecture."""
    listing = subprocess.run(
        [tool("cuobjdump"), "--dump-sass", _einloom.__file__],
        env=os.environ | {"NVDISASM_PATH": str(tool("nvdisasm").parent)},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    loops = {}
    for function in listing.split("Function : ")[1:]:
        if name := re.match(r"\S*4gettILm(\d+)E", function):
            loops.setdefault(int(name[1]), []).append(main_loop(function))
    assert len(loops) == len(SHAPES)
    return loops


@pytest.mark.parametrize("index", range(len(SHAPES)))
def test_main_loop(main_loops, index):
    unit, staged = SHAPES[index]
    for loop in main_loops[index]:
        assert "LDGSTS.E.BYPASS.128" in loop
        assert not re.search(r"\b(LDL|STL)\b", loop), "it uses local memory"
        assert bool(re.search("[HD]MMA", loop)) == (unit != "fma")
        for instruction in MULTIPLIES[unit]:
            assert instruction in loop
        # That instruction cannot give a lane more than 32 bits.
        assert ("LDSM" in loop) == (unit != "fma" and staged in ("f16", "f32"))
