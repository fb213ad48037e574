"""Random einsums, and other things that several test files need."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]


def small_integers(rng, shape, dtype="float64"):
    """Values whose sums of products are exact in any order, so results compare equal."""
    dtype = np.dtype(dtype)
    values = rng.integers(0 if dtype.kind in "bu" else -2, 2 if dtype.kind == "b" else 3, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-2, 3, shape)
    return np.asarray(values).astype(dtype)


def scattered(rng, array, steps=(1, 1, 2, -1)):
    """The same values, with random strides and gaps of zeros between them."""
    axes = rng.permutation(array.ndim)
    step = [int(rng.choice(steps)) for _ in axes]
    base = np.zeros([array.shape[a] * abs(s) for a, s in zip(axes, step, strict=True)], array.dtype)
    view = base[(*(slice(None, None, s) for s in step), ...)].transpose(np.argsort(axes))
    view[...] = array
    return view


def ring(rng, size=24):
    """A network whose intermediates are far larger than its operands: equation, operands."""
    return "abx,bcy,cdx,day->xy", [small_integers(rng, (size, size, 3)) for _ in range(4)]


def numpy_bytes_allocated(function):
    """The most that NumPy held at once while `function` ran."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, *launcher, **environment):
    """Runs a program in a new interpreter, which must succeed, and gives what it printed."""
    run = subprocess.run(
        [*launcher, sys.executable, "-c", textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=300,
        env={**os.environ, **environment},
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout
