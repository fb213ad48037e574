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


def tangled(rng, shape, dtype):
    """Small integers in a view whose axes overlap, tie or interleave, as a sliding window's do."""
    strides = rng.choice([1, 1, 1, 2, 3, 5, -1], len(shape))
    reach = int(abs(strides) @ shape) if shape else 0
    memory = small_integers(rng, 2 * reach + 1, dtype)
    return np.lib.stride_tricks.as_strided(memory[reach:], shape, strides * memory.itemsize)


def awkward_copies(array):
    """The same values byte-swapped, misaligned, and as one field of a record."""
    yield array.astype(array.dtype.newbyteorder())
    misaligned = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, "u1"), offset=1)
    field = np.zeros(array.shape, [("value", array.dtype), ("padding", "f8")])["value"]
    for copy in (misaligned, field):
        copy[...] = array
        yield copy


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


#: Opens a program for `run_python` that watches or limits its own memory.
WATCHING_MEMORY = """
        import os, resource, time, numpy as np, einloom
        MiB = 2**20
        def status(key):
            with open("/proc/self/status") as lines:
                return next(int(line.split()[1]) << 10 for line in lines if line.startswith(key))
        def peak_of(work):
            einloom.empty_cache()
            with open("/proc/self/clear_refs", "w") as file:
                file.write("5")
            before = status("VmRSS")
            work()
            return status("VmHWM") - before
        def cap_address_space(spare):
            resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + spare, -1))
"""
