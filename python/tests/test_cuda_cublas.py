"""Which copy of cuBLAS is loaded, and when. Each program needs a process of its own."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import einloom
from einloom import _cublas

needs_gpu = pytest.mark.skipif(not einloom.info()["gpus"], reason=einloom.info()["why_no_gpu"])

PREAMBLE = """
import einloom
def loaded():
    return {line.split()[-1] for line in open("/proc/self/maps") if "libcublas.so" in line}
"""


def run(program):
    command = [sys.executable, "-c", PREAMBLE + program]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_folders_of_wheels_are_suggested(tmp_path, monkeypatch):
    (tmp_path / "nvidia").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    suggested = []
    monkeypatch.setattr(_cublas.native, "look_for_cublas_in", suggested.append)
    _cublas.suggest_wheels()
    assert suggested[:2] == [bytes(tmp_path / "nvidia" / x / "lib") for x in ("cu13", "cublas")]
    assert "nvidia" not in sys.modules


@needs_gpu
def test_info_finds_cublas_and_does_not_load_it():
    assert run("print(einloom.info()['why_no_cublas'], *loaded())") == []


@needs_gpu
def test_a_product_loads_the_wheels_copy_and_torch_still_works():
    if not all(map(importlib.util.find_spec, ["cupy", "torch", "nvidia"])):
        pytest.skip("it needs CuPy, and PyTorch from a wheel")
    copies = run("""
import cupy
a = cupy.ones((4096, 4096), "f2")
assert (einloom.einsum("ij,jk", a, a) == 4096).all()
print(*loaded())
import torch
b = torch.ones(64, 64, device="cuda")
assert (b @ b == 64).all()
""")
    assert ["nvidia" in Path(copy).parts for copy in copies] == [True]
